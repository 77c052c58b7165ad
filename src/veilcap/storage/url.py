"""A file or folder behind an fsspec URL."""

import errno
import posixpath
import re
import secrets
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any, Self, cast

from veilcap.storage.faults import Refusal, explain, is_cut_off

CONNECTIONS, PIECE_BYTES = 16, 2**24
_READS = 3  # of a body that breaks off
WEB_SCHEMES = ("http", "https")
SCHEME = r"(?:[a-z]+::)*([a-z][a-z0-9+.-]+)://"  # one letter would be a Windows drive
_STAMPS = ("ETag", "etag", "mtime", "CRC", "created")  # as listings name what an edit changes
_ONE_AT_A_TIME = threading.RLock()  # only fsspec's asynchronous file systems suit threads


def is_url(text: str) -> bool:
    return re.match(SCHEME, text, re.IGNORECASE) is not None


@dataclass(frozen=True, slots=True)
class Root:
    """A URL as the user gave it, which every file under it shares."""

    system: Any = field(repr=False)
    path: str = field(repr=False)
    shown: str
    container: str  # "::s3://bucket/photos.zip", for a URL inside an archive
    secrets: tuple[str, ...] = field(repr=False)


@dataclass(frozen=True, slots=True, eq=False)
class Url:
    """It fails with `OSError` as a `Path` does, and never shows a password or signature."""

    root: Root
    below: str = ""  # as the store spells it: `..` and `//` mean nothing there
    size: int | None = None  # if a listing gave it
    stamp: str | None = None  # likewise
    modified: int | None = None  # likewise, in nanoseconds

    def __str__(self) -> str:
        return _join(self.root.shown, self.below) + self.root.container

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Url) and self.address == other.address

    def __hash__(self) -> int:
        return hash(self.address)

    def __truediv__(self, name: str) -> Self:
        return type(self)(self.root, _join(self.below, name))

    def as_root(self) -> Self:
        """The same place, as if the user had given it."""
        shown = _join(self.root.shown, self.below)
        return replace(self, root=replace(self.root, path=self._path, shown=shown), below="")

    @property
    def address(self) -> str:
        """Tells one file from another. It may hold a query's secrets, so it is never shown."""
        query = self._path.partition("?")[2] if self.on_web else ""
        return str(self).rstrip("/") + query

    @property
    def is_remote(self) -> bool:
        """Whether each read is a request."""
        return True

    @property
    def is_secret(self) -> bool:
        """Whether reading it decrypts it."""
        return False

    @property
    def is_fault(self) -> bool:
        """Whether it stands for files that could not be listed. Reading it reports the cause."""
        return False

    @property
    def parent(self) -> Self:
        """Itself, if it is the top of its store."""
        path, shown = self._path.rstrip("/"), _join(self.root.shown, self.below).rstrip("/")
        name = path.rpartition("/")[2]
        if not name or not shown.endswith(f"/{name}") or shown.endswith(f"://{name}"):
            return self
        path, shown = path[: -len(name)].removesuffix("/"), shown[: -len(name) - 1]
        return type(self)(replace(self.root, path=path, shown=shown))

    @property
    def on_web(self) -> bool:
        return self.root.shown.startswith(tuple(f"{scheme}://" for scheme in WEB_SCHEMES))

    @property
    def name(self) -> str:
        shown = self.root.shown.partition("?")[0] if self.on_web else self.root.shown
        return _join(shown, self.below).rstrip("/").rpartition("/")[2]

    @property
    def suffix(self) -> str:
        """Empty for a URL that ends in a slash, which marks a folder."""
        return (
            "" if (self.below or self.root.shown)[-1] == "/" else posixpath.splitext(self.name)[1]
        )

    def with_name(self, name: str) -> Self:
        def renamed(path: str) -> str:
            return path[: path.rfind("/") + 1] + name

        if self.below:
            return type(self)(self.root, renamed(self.below))
        root = self.root
        return type(self)(replace(root, path=renamed(root.path), shown=renamed(root.shown)))

    def listed_with(self) -> Self:
        """The folder that the user gave, or else this file's own."""
        return type(self)(self.root) if self.below else self.with_name("")

    def files(self) -> list[Self]:
        """Every file under this folder, with its size. For a file, the file itself."""
        with self._asking() as system:
            system.invalidate_cache()
            found = system.find(self._path, detail=True)
            system.invalidate_cache()  # or it would keep the whole listing
        start = len(self._path.strip("/"))
        files = []
        for path, details in found.items():
            if details["type"] != "directory" and not path.endswith("/"):
                below = path.removeprefix("/")[start + bool(start) :]
                files.append((self / below)._described(details))
        return files

    def files_like(self, names: Iterable["Place"]) -> list[Self]:
        """At least those of `files()` that are versions, partners or sidecars of `names`."""
        return self.files()

    def exists(self) -> bool:
        return bool(self.files())

    def is_dir(self) -> bool:
        return any(file.below != self.below for file in self.files())

    def is_file(self) -> bool:
        return any(file.below == self.below for file in self.files())

    def described(self) -> Self:
        """With its size and stamp, which takes a request."""
        try:
            with self._asking() as system:
                details = system.info(self._path)
        except OSError as error:
            if self._on_s3 and not isinstance(error, FileNotFoundError):
                self.read(0, 1)  # the answer to HEAD has no body, which would name the cause
            raise
        if details["type"] == "directory":
            raise IsADirectoryError(errno.EISDIR, "Is a directory", str(self))
        return self._described(details)

    def _described(self, details: dict[str, Any]) -> Self:
        if isinstance(created := details.get("created"), datetime):  # listings give a number
            details = details | {"created": created.timestamp()}
        stamp = next((str(details[name]) for name in _STAMPS if name in details), None)
        moment = details.get("LastModified", details.get("mtime"))
        seconds = moment.timestamp() if isinstance(moment, datetime) else moment
        modified = int(seconds * 10**9) if isinstance(seconds, int | float) else None
        return replace(self, size=details.get("size"), stamp=stamp, modified=modified)

    def length(self) -> int:
        size = self.described().size if self.size is None else self.size
        return len(self.read_bytes()) if size is None else size

    def read(self, start: int, count: int) -> bytes:
        """Up to `count` bytes, in one request."""
        if count == 0 or (self.size is not None and start >= self.size):
            return b""  # stores refuse an empty range
        with self._asking() as system:
            data = _get(system, self._path, start=start, end=start + count)
        # A web server may ignore the range.
        return data[start : start + count] if len(data) > count else data

    def read_bytes(self) -> bytes:
        with self._asking() as system:
            return bytes(_get(system, self._path))

    def write(self, pieces: Iterable[bytes], *, overwrite: bool) -> Self:
        """The file appears whole or not at all. Returns it, with the stamp that the store gave."""
        data, rest = bytearray(), iter(pieces)
        for piece in rest:
            data += piece
            if len(data) > PIECE_BYTES:
                self._stream(chain([bytes(data)], rest), overwrite)
                return self.described()
        with self._asking() as system:
            put = _put if system.async_impl else _write_and_rename
            answer = put(system, self._path, bytes(data), overwrite)
        if not isinstance(answer, dict):  # only object stores say what they have stored
            return self.described()
        return self._described({**answer, "size": len(data)})

    def _stream(self, pieces: Iterable[bytes], overwrite: bool) -> None:
        """An object store shows an upload once it is committed. Other servers need a rename."""
        with self._asking() as system:
            partial = _prepare(system, self._path, overwrite)
            is_store = system.async_impl
            file = system.open(self._path if is_store else partial, "wb", autocommit=not is_store)
        try:
            for piece in pieces:  # not within `_asking`, which would take their errors for its own
                with self._asking():
                    file.write(piece)
            with self._asking():
                file.close()
                file.commit() if is_store else system.mv(partial, self._path)
        except BaseException:
            with suppress(Exception):  # the first error is the one to report
                file.close()
            with suppress(Exception):
                file.discard() if is_store else system.rm_file(partial)
            raise

    def unlink(self) -> None:
        with self._asking() as system:
            system.rm_file(self._path)  # `rm` would expand `*` and `[`

    @property
    def _path(self) -> str:
        return _join(self.root.path, self.below)

    @property
    def _on_s3(self) -> bool:
        return "s3" in self.root.system.protocol

    def _is_down(self) -> bool:
        try:
            self.root.system.call_s3("head_bucket", Bucket=self._path.partition("/")[0])
        except Exception as error:
            return not 400 <= Refusal.of(error).status < 500
        return False

    @contextmanager
    def _asking(self) -> Iterator[Any]:
        system = self.root.system
        if self._on_s3:
            system.retries = 1  # botocore retries, and s3fs would multiply its attempts
        try:
            with nullcontext() if system.async_impl else _ONE_AT_A_TIME:
                yield system
        except MemoryError:
            raise
        except Exception as error:  # each store's library has errors of its own
            down = self._on_s3 and Refusal.of(error).status == 500 and self._is_down()
            raise explain(error, str(self), self.root.secrets, self.on_web, down) from None


Place = Path | Url


def _join(folder: str, name: str) -> str:
    return f"{folder.removesuffix('/')}/{name}" if folder and name else folder or name


def _get(system: Any, path: str, **span: int) -> bytes:
    for _ in range(_READS - 1):
        try:
            return cast(bytes, system.cat_file(path, **span))
        except Exception as error:
            if not is_cut_off(error):
                raise
    return cast(bytes, system.cat_file(path, **span))


def _put(system: Any, path: str, data: bytes, overwrite: bool) -> object:
    try:
        return system.pipe_file(path, data, mode="overwrite" if overwrite else "create")
    except OSError as error:
        refusal = Refusal.of(error)
        if (
            overwrite
            or refusal.is_general
            or isinstance(error, PermissionError | FileNotFoundError)
        ):
            raise
        # Stores word a failed condition in many ways, and some take no conditions.
        if system.exists(path):
            # An attempt may have been stored, though its answer said otherwise.
            if refusal.retries and _get(system, path, start=0, end=len(data) + 1) == data:
                return system.info(path, refresh=True)
            raise FileExistsError from error
        if error.errno != errno.ENOSYS:
            raise
        return system.pipe_file(path, data)


def _write_and_rename(system: Any, path: str, data: bytes, overwrite: bool) -> None:
    """For servers of ordinary files, such as SFTP, which show a file while it is written."""
    system.pipe_file(partial := _prepare(system, path, overwrite), data)
    system.mv(partial, path)


def _prepare(system: Any, path: str, overwrite: bool) -> str:
    """The name to write under, until the file is whole."""
    folder = posixpath.dirname(path)
    system.invalidate_cache()
    if not overwrite and system.exists(path):
        raise FileExistsError
    if not system.async_impl:
        system.makedirs(folder, exist_ok=True)
    return posixpath.join(folder, f".veilcap-{secrets.token_hex(6)}.partial")
