"""Optional parts of veilcap, and what to say when one is not installed."""

from importlib.util import find_spec
from pathlib import Path

from veilcap.base.errors import VeilcapError

_PROJECT = "./client" if Path(__file__).parents[2].name == "veilcap_client" else "."


class MissingExtraError(VeilcapError):
    """The message says what to install."""


def require(extra: str, purpose: str, *modules: str) -> None:
    """Refuse `purpose` unless the top-level `modules` are installed. None of them is imported."""
    if missing := [name for name in modules if find_spec(name) is None]:
        raise MissingExtraError(
            f"{purpose} needs {' and '.join(missing)}. Install the extra `{extra}`: "
            f"in veilcap's folder, run pip install '{_PROJECT}[{extra}]'"
        )
