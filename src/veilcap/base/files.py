"""Writing files safely: atomically, never over a user's file unasked, and with room to spare."""

import json
import os
import secrets
import shutil
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, Protocol

import platformdirs

from veilcap.base.errors import FormatError, VeilcapError, check_version
from veilcap.base.permissions import inherit
from veilcap.base.secrecy import is_secret
from veilcap.base.wording import byte_size

StrPath = str | os.PathLike[str]
PARTIAL_FILES = ".veilcap-*.partial"
_DESCRIPTORS = Path("/proc/self/fd")


class Readable(Protocol):
    def read_bytes(self) -> bytes: ...


def cache_folder(name: str) -> Path:
    """An owner-only folder in the user's cache, which `VEILCAP_CACHE` moves."""
    root = Path(os.environ.get("VEILCAP_CACHE") or platformdirs.user_cache_dir("veilcap"))
    folder = root / name
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def refuse_existing(path: Path, *, overwrite: bool) -> None:
    if not overwrite and os.path.lexists(path):
        raise VeilcapError(f"{path}: already exists. Choose another name, or pass --overwrite.")


def make_folder(folder: Path) -> None:
    """With its parents. Those that secret work makes are owner-only."""
    if not folder.is_dir():
        if folder.parent != folder:
            make_folder(folder.parent)
        folder.mkdir(0o700 if is_secret() else 0o777, exist_ok=True)


@contextmanager
def atomic_writer(
    path: Path, *, overwrite: bool, private: bool = False, modified: int | None = None
) -> Iterator[BinaryIO]:
    """Open a file that appears at `path` whole or not at all. `modified` is in nanoseconds.

    It is owner-only if it is `private` or the work is secret. A file that it replaces keeps its
    owner, and gains no reader.
    """
    refuse_existing(path, overwrite=overwrite)
    make_folder(path.parent)
    private, replaces = private or is_secret(), overwrite and path.exists()
    partial = path.with_name(f"{_partial_prefix(path)}{secrets.token_hex(6)}.partial")
    try:
        with _create(partial, 0o600 if private or replaces else 0o666) as file:
            yield file
            file.flush()
            if replaces and not inherit(path, file.fileno(), private):
                _copy_into(path, file, private, modified)
                return
            nameless = not os.fstat(file.fileno()).st_nlink
            if nameless and modified is not None:
                os.utime(file.fileno(), ns=(modified, modified))
            os.fsync(file.fileno())
            if nameless:
                with suppress(FileExistsError):
                    _name(file, path)
                    return
                _name(file, partial)  # only a file with a name can replace another
        if modified is not None:
            os.utime(partial, ns=(modified, modified))
        if overwrite:
            partial.replace(path)
        else:
            _publish_new(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def _create(partial: Path, mode: int) -> BinaryIO:
    """Without a name where the system can, so that not even a kill leaves a part behind."""
    if sys.platform == "linux" and _DESCRIPTORS.is_dir():
        with suppress(OSError):
            return os.fdopen(os.open(partial.parent, os.O_TMPFILE | os.O_RDWR, mode), "r+b")
    return open(partial, "x+b", opener=lambda name, flags: os.open(name, flags, mode))


def _name(file: BinaryIO, path: Path) -> None:
    folder = os.open(_DESCRIPTORS, os.O_RDONLY)  # only thus does `os.link` follow the link
    try:
        os.link(str(file.fileno()), path, src_dir_fd=folder)
    except OSError as error:  # it would name the descriptor
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        os.close(folder)


def _copy_into(path: Path, file: BinaryIO, private: bool, modified: int | None) -> None:
    """Someone else's file stays theirs only if it is written in place."""
    if private and path.stat().st_mode & 0o077:
        raise VeilcapError(f"{path}: is someone else's, and cannot be made owner-only")
    file.seek(0)
    with path.open("r+b") as target:
        shutil.copyfileobj(file, target)
        target.truncate()
        os.fsync(target.fileno())
    if modified is not None:
        with suppress(PermissionError):  # only its owner may
            os.utime(path, ns=(modified, modified))


def _publish_new(partial: Path, path: Path) -> None:
    try:
        os.link(partial, path)  # unlike a rename, fails if someone else got there first
    except OSError:  # it exists by now, or the file system has no hard links
        refuse_existing(path, overwrite=False)
        partial.replace(path)


def write_atomic(path: Path, data: bytes | str, *, overwrite: bool, private: bool = False) -> None:
    with atomic_writer(path, overwrite=overwrite, private=private) as file:
        file.write(data.encode() if isinstance(data, str) else data)


def _partial_prefix(path: Path) -> str:
    return f".veilcap-{zlib.crc32(os.fsencode(path.name)):08x}-"


def remove_partials(paths: Iterable[Path]) -> None:
    """What a killed process had written of these files. Other jobs' partial files stay."""
    prefixes: dict[Path, set[str]] = {}
    for path in paths:
        prefixes.setdefault(path.parent, set()).add(_partial_prefix(path))
    for folder, wanted in prefixes.items():
        for partial in folder.glob(PARTIAL_FILES):
            if partial.name[: partial.name.rfind("-") + 1] in wanted:
                partial.unlink(missing_ok=True)


def read_versioned(file: Readable, format_name: str, newest: int) -> dict[str, Any]:
    """One of our own JSON files, checked for its kind and version."""
    try:
        stored = json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{file}: is damaged ({error})") from error
    if not isinstance(stored, dict) or stored.get("format") != format_name:
        raise FormatError(f"{file}: is not a {format_name} file")
    check_version(file, stored.get("version"), newest)
    return stored


@contextmanager
def exclusive(lock: Path, busy: str) -> Iterator[None]:
    """Hold the file `lock`, or fail with the message `busy`. A killed process lets go of it."""
    import filelock

    make_folder(lock.parent)
    try:
        held = filelock.FileLock(lock, mode=0o600 if is_secret() else 0o644).acquire(blocking=False)
    except filelock.Timeout:
        raise VeilcapError(busy) from None
    with held:
        yield


def _nearest_existing(path: Path) -> Path:
    return next(x for x in (path.absolute(), *path.absolute().parents) if x.exists())


def require_writable_folder(folder: Path) -> None:
    """Refuse, before any work is done, a folder that could be neither written to nor made."""
    if not (existing := _nearest_existing(folder)).is_dir():
        raise VeilcapError(f"{folder}: cannot be a folder, since {existing} is a file")
    if not os.access(existing, os.W_OK):
        raise VeilcapError(f"{folder}: cannot be written to, for want of permission")


def require_space(folder: Path, needed: int, purpose: str) -> None:
    """Refuse, before any work is done, a job that would fill the disk under `folder`."""
    folder = folder.absolute()
    if needed:
        require_writable_folder(folder)
    free = shutil.disk_usage(_nearest_existing(folder)).free
    if needed > free:
        raise VeilcapError(
            f"{folder}: {byte_size(needed)} is needed for {purpose}, but only {byte_size(free)} "
            f"is free. Free {byte_size(needed - free)} more, or use another disk."
        )
