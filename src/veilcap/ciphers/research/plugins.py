"""The table of research ciphers. Others add theirs by `register_cipher` or an entry point."""

import hashlib
import inspect
import re
import secrets
from collections.abc import Callable
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from veilcap.base.errors import VeilcapError
from veilcap.ciphers.research.built_in import BUILT_IN

ENTRY_POINT_GROUP = "veilcap.ciphers"
_TAKEN = ("age", "drpe", *BUILT_IN)
Function = Callable[[NDArray[Any], bytes], NDArray[Any]]


class Functions(NamedTuple):
    encrypt: Function
    decrypt: Function
    code: str = ""  # a digest of a plug-in's source, so that nothing cached outlives an edit


_registered = {name: Functions(x.encrypt, x.decrypt) for name, x in BUILT_IN.items()}


def register_cipher(name: str, encrypt: Function, decrypt: Function) -> None:
    """Let keys name this cipher, for as long as this process runs.

    `encrypt(pixels, key)` takes uint8 (height, width, 3) and 32 secret bytes, and returns an array
    of numbers. `decrypt(array, key)` undoes it.
    """
    if name in _TAKEN:
        raise VeilcapError(f"{name!r} is the name of a built-in cipher. Choose another.")
    if not (isinstance(name, str) and re.fullmatch(r"[\w.-]{1,64}", name)):
        raise VeilcapError(f"{name!r}: a cipher's name is up to 64 letters, digits, `.` and `-`")
    if not (callable(encrypt) and callable(decrypt)):
        raise VeilcapError(f"the cipher {name!r} needs two functions, `encrypt` and `decrypt`")
    _registered[name] = Functions(encrypt, decrypt, _digest_code(encrypt))


def find_functions(name: str) -> Functions:
    """Only installed or registered code is found, so a file cannot name code to run."""
    if name not in _registered:
        installed = entry_points(group=ENTRY_POINT_GROUP)
        if name not in installed.names:
            known = ", ".join(dict.fromkeys([*_TAKEN, *_registered, *sorted(installed.names)]))
            raise VeilcapError(
                f"There is no cipher named {name!r}. Install the package that provides it, "
                f"or choose one of: {known}."
            )
        try:
            found = installed[name].load()
            functions = found.encrypt, found.decrypt
        except Exception as error:
            raise VeilcapError(f"the cipher {name!r} cannot be loaded: {error!r}") from error
        register_cipher(name, *functions)
    return _registered[name]


def _digest_code(function: Function) -> str:
    try:
        file = Path(inspect.getfile(function))
        is_packaged = file.with_name("__init__.py").exists()
        modules = sorted(file.parent.rglob("*.py")) if is_packaged else [file]
        # With its name, since one file may register several versions under one name in turn.
        parts = [function.__qualname__.encode(), *(module.read_bytes() for module in modules)]
        if not getattr(function, "__closure__", None):
            return hashlib.sha256(b"".join(parts)).hexdigest()[:16]
    except (OSError, TypeError, AttributeError):
        pass
    return secrets.token_hex(8)  # as in a notebook or a closure, where nothing tells a change
