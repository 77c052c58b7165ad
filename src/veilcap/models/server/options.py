"""What a user says about a model server."""

from typing import NamedTuple

from veilcap.base.files import StrPath


class ServerOptions(NamedTuple):
    """--server, --trust-server and --api-key-file. None of them is ever stored."""

    url: str | None = None
    is_trusted: bool = False
    api_key_file: StrPath | None = None

    @property
    def are_given(self) -> bool:
        return self != NO_SERVER


NO_SERVER = ServerOptions()
