"""The stubs that sync services and version control leave in place of a file kept elsewhere.

macOS's dataless files and Windows' files that are recalled on access are not stubs: the system
fetches their content when they are read, and a failure to do so is an ordinary error of reading.
"""

import os
from pathlib import Path
from typing import NamedTuple

from veilcap.base.errors import FatalError, VeilcapError
from veilcap.storage.sources import Source


class _Stub(NamedTuple):
    """It is named `prefix + NAME + suffix`. A larger file of such a name is someone's own."""

    prefix: str
    suffix: str
    max_bytes: int


FOLDER_STUB_SUFFIX = ".cloudf"  # odrive's
_RESILIO = (".rsls", ".rslsa", ".rslsc", ".rslsd", ".rslsi", ".rslsv", ".rslsz")
_GOOGLE_DRIVE = (".gdoc", ".gsheet", ".gslides", ".gdraw", ".gform", ".gmap", ".gsite")
_STUBS = (
    _Stub(".", ".icloud", 4096),
    _Stub("", ".nextcloud", 1),
    _Stub("", ".owncloud", 1),
    _Stub("", ".cloud", 1),  # odrive's
    _Stub("", FOLDER_STUB_SUFFIX, 1),
    *(_Stub("", suffix, 1) for suffix in _RESILIO),
    *(_Stub("", suffix, 1024) for suffix in _GOOGLE_DRIVE),
)
_BY_SUFFIX = {stub.suffix: stub for stub in _STUBS}
# Git LFS and git-annex leave a pointer under the file's own name.
_POINTERS = (b"version https://git-lfs.github.com/spec/v1\n", b"/annex/objects/")
_POINTER_BYTES = range(32, 1024)


def offloaded_name(name: str) -> str | None:
    """The name that a stub of this name would stand for. The name alone proves nothing."""
    stub = _stub_named(name)
    return name[len(stub.prefix) : -len(stub.suffix)] if stub else None


def stands_for(source: Source) -> str | None:
    """The name of the file or folder that a placeholder stands for. None for a real file."""
    size = source.fingerprint().size if source.size is None else source.size
    if size is None:
        return None
    folder, slash, name = source.name.rpartition("/")
    if (stub := _stub_named(name)) and size <= stub.max_bytes:
        return f"{folder}{slash}{offloaded_name(name)}"
    if size in _POINTER_BYTES and _head(source).startswith(_POINTERS):
        return source.name
    return None


def is_placeholder(source: Source) -> bool:
    return stands_for(source) is not None


def refuse_placeholder(source: Source) -> None:
    if name := stands_for(source):
        raise VeilcapError(
            f"{source.name}: is only a placeholder, and the content of {name} is kept elsewhere. "
            "Download or export it, and run again."
        )


def placeholder_of(path: Path) -> Path | None:
    """The stub that lies in place of `path`, or of a folder above it. A pointer is its own."""
    if os.path.lexists(path):
        return path if is_placeholder(Source(path.name, path)) else None
    while path.name and not os.path.lexists(path):
        for prefix, suffix, _ in _STUBS:
            stub = path.with_name(prefix + path.name + suffix)
            if is_placeholder(Source(stub.name, stub)):
                return stub
        path = path.parent
    return None


def _stub_named(name: str) -> _Stub | None:
    rest, dot, suffix = name.rpartition(".")
    stub = _BY_SUFFIX.get(dot + suffix)
    return stub if stub and rest.startswith(stub.prefix) and rest != stub.prefix else None


def _head(source: Source) -> bytes:
    try:
        return source.read(_POINTER_BYTES.stop)
    except FatalError:
        raise
    except VeilcapError:  # whoever needs the file's content reports the cause
        return b""
