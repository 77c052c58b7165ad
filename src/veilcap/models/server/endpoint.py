"""Where a model server is, and the API key that it is sent."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from yarl import URL

from veilcap.base.errors import VeilcapError
from veilcap.base.files import StrPath
from veilcap.storage.web import is_loopback, proxy_for
from veilcap.text.reading import decode_text

API_KEY_VARIABLE = "VEILCAP_API_KEY"
_CHAT = "/chat/completions"
_EXAMPLE = "http://localhost:11434"


@dataclass(frozen=True)
class Endpoint:
    base: URL  # of the API, such as http://localhost:11434/v1
    api_key: str | None = field(repr=False)

    @classmethod
    def parse(cls, address: str, api_key_file: StrPath | None = None) -> Self:
        return cls(_base_url(address), _read_api_key(api_key_file))

    @property
    def chat_url(self) -> URL:
        return self.base.with_path(self.base.raw_path + _CHAT, encoded=True)

    @property
    def is_loopback(self) -> bool:
        return is_loopback(self.base.raw_host or "")

    @property
    def has_tls(self) -> bool:
        return self.base.scheme == "https"

    def proxy(self) -> URL | None:
        """A proxy may be another machine, so it never gets what is meant for this one."""
        return None if self.is_loopback else proxy_for(self.base)


def _base_url(address: str) -> URL:
    """No message repeats the address, since a faulty one may hold a password."""
    try:
        url = URL(address.strip())
        is_valid = url.scheme in ("http", "https") and bool(url.host and url.port)
    except ValueError:
        is_valid = False
    if not is_valid:
        raise VeilcapError(f"--server: give an http or https address, such as {_EXAMPLE}")
    if url.user or url.password or url.query_string or url.fragment:
        raise VeilcapError(
            "--server: the address may hold no user, password, ? or #. Give an API key with "
            f"--api-key-file or ${API_KEY_VARIABLE}."
        )
    if url.host in ("0.0.0.0", "::"):
        raise VeilcapError(
            f"--server: {url.host} is where a server listens. To reach this machine, give an "
            f"address such as {_EXAMPLE}"
        )
    path = url.raw_path.rstrip("/")
    return url.with_path(path.removesuffix(_CHAT) or "/v1", encoded=True)


def _read_api_key(file: StrPath | None) -> str | None:
    """Never an argument, since other users of the machine can see those."""
    text = os.environ.get(API_KEY_VARIABLE)
    if file is not None:
        with Path(file).open("rb") as stream:  # it may be a pipe, from a store of secrets
            text = decode_text(stream.read(16384), str(file), has_option=False)
    elif not text:
        return None
    api_key, source = text.strip(), file or API_KEY_VARIABLE
    # The flag is easily taken for --key, and the server must never be sent that.
    # Every other kind of key file has several lines.
    if "AGE-SECRET-KEY-" in api_key.upper():
        raise VeilcapError(f"{source}: holds a key for photos, and not a server's API key")
    if not re.fullmatch(r"[!-~]{1,8192}", api_key):
        raise VeilcapError(f"{source}: an API key is one line of ASCII characters, with no spaces")
    return api_key
