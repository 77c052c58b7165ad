"""Where an input's bytes are, and whether they have changed."""

import hashlib
import io
import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, NamedTuple

from veilcap.base.errors import FatalError, FormatError, VeilcapError
from veilcap.storage.change_time import change_time
from veilcap.storage.streams import RangeReader, open_ranges
from veilcap.storage.url import PIECE_BYTES, Place, Url

HEAD_BYTES = 4096  # enough to tell any file's kind
MAX_FILE_BYTES = 8 * 2**30
MAX_LOADED_BYTES = 2**27
_BUFFER_BYTES, _REMOTE_BUFFER_BYTES = 2**16, 2**18


class Fingerprint(NamedTuple):
    """What tells a changed file. The stamp spares reading it, and the digest has the last word."""

    size: int | None = None
    stamp: str | None = None  # a file's times, or an object's ETag
    digest: str | None = None

    def renewed(self, source: "Source") -> "Fingerprint | None":
        """As `source` has it now, or None if its content has changed."""
        now = source.fingerprint()._replace(digest=self.digest)
        if None not in (self.size, now.size) and self.size != now.size:
            return None
        if self.stamp and self.stamp == now.stamp:
            return now
        if self.digest is None:  # with no stamp either, the size was all that was kept
            return None if self.stamp else now
        try:
            return now if source.digest() == self.digest else None
        except FatalError:
            raise
        except VeilcapError:  # gone or locked, which is no reason to drop what was made from it
            return self


@dataclass(frozen=True, slots=True)
class Source:
    """A whole file, or `size` bytes of one from `offset` on (a member of a tar shard)."""

    name: str  # for results and messages; relative to the folder that was given, with `/`
    path: Place
    offset: int = 0
    size: int | None = None

    @staticmethod
    def holding(name: str, data: bytes) -> "Source":
        return _Loaded(name, Path(), 0, len(data), data)

    @property
    def remote(self) -> bool:
        return isinstance(self.path, Url) and self.path.is_remote

    @property
    def is_secret(self) -> bool:
        """Whether reading it decrypts it, as with a file in a vault."""
        return isinstance(self.path, Url) and self.path.is_secret

    @property
    def piece_bytes(self) -> int:
        """How much to read at a time: more where each read is a request."""
        return PIECE_BYTES if self.remote else 2**20

    def length(self) -> int:
        if self.size is not None:
            return self.size
        with self._explained():
            return self.path.length() if isinstance(self.path, Url) else _file(self.path).st_size

    def modified(self) -> int:
        """In nanoseconds since 1970. Now, if its store does not say."""
        with self._explained():
            if isinstance(self.path, Path):
                return self.path.stat().st_mtime_ns
            known = self.path if self.path.size is not None else self.path.described()
            return time.time_ns() if known.modified is None else known.modified

    def fingerprint(self) -> Fingerprint:
        """As much of it as costs no read and no request."""
        if isinstance(self.path, Url):
            return Fingerprint(self.path.size, self.path.stamp)
        try:
            status = self.path.stat()
        except (OSError, ValueError):
            return Fingerprint()
        # Programs put the modification time back after an edit, but not the time of change.
        return Fingerprint(status.st_size, f"{status.st_mtime_ns} {change_time(self.path, status)}")

    def fingerprint_now(self) -> Fingerprint:
        """By asking its store, whose listing may be hours old. Empty for what is in memory."""
        if self.size is not None:
            return Fingerprint()
        with self._explained():
            path = self.path.described() if isinstance(self.path, Url) else self.path
        return Source(self.name, path).fingerprint()

    def digest(self) -> str:
        """SHA-256, read piece by piece."""
        total = hashlib.sha256()
        for piece in self.pieces():
            total.update(piece)
        return total.hexdigest()

    def pieces(self, unit: int = 1) -> Iterator[bytes]:
        """In flat memory. All but the last are whole multiples of `unit` long."""
        step = self.piece_bytes // unit * unit
        length = self.length()
        for position in range(0, length, step):
            yield self.read_range(position, min(step, length - position))

    def loaded(self, under: int = MAX_LOADED_BYTES) -> "Source":
        """In memory, so that one read or request serves all uses. A larger file stays as it is."""
        if (self.size or self.fingerprint().size or 0) >= under:
            return self
        data = self.read(under)
        return self if len(data) == under else _Loaded(self.name, self.path, 0, len(data), data)

    def fetched(self) -> "Source":
        """In memory if it is small and remote, so that one request serves all uses."""
        # A vault keeps the objects that are being read in memory itself.
        return self.loaded(PIECE_BYTES) if self.remote and not self.is_secret else self

    def open(self) -> BinaryIO:
        """A seekable stream, which fetches only what is read from it."""
        if isinstance(self.path, Path) and self.size is None:
            with self._explained():
                _file(self.path)
                return self.path.open("rb")
        return self._open_ranges()

    def read(self, at_most: int | None = None) -> bytes:
        """All of it, or its first bytes."""
        if self.remote and at_most is not None and self.size is None:
            return self.read_range(0, at_most)  # its length would cost a request
        return self.read_range(0, self._count(self.length(), at_most))

    def read_range(self, start: int, count: int) -> bytes:
        """`count` bytes from `start` on. The caller keeps the range within `length()`."""
        with self._explained():
            if isinstance(self.path, Url):
                return self.path.read(self.offset + start, count)
            with self.path.open("rb") as file:
                file.seek(self.offset + start)
                return file.read(count)

    def _open_ranges(self) -> BinaryIO:
        buffer_bytes = _REMOTE_BUFFER_BYTES if self.remote else _BUFFER_BYTES
        return open_ranges(self.read_range, self.length(), buffer_bytes)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = error.strerror or error
            raise VeilcapError(f"{self.name}: cannot be read ({cause})") from error

    def _count(self, size: int, at_most: int | None) -> int:
        if (count := size if at_most is None else min(size, at_most)) > MAX_FILE_BYTES:
            raise FormatError(
                f"{self.name}: {size:,} bytes is past the limit of {MAX_FILE_BYTES:,}"
            )
        return count


def _file(path: Path) -> os.stat_result:
    """Opening anything but a file might wait without end."""
    if stat.S_ISDIR((status := path.stat()).st_mode):
        os.scandir(path).close()  # its error, if it is one that cannot be listed
        raise OSError(
            "a link to a folder that is listed elsewhere" if path.is_symlink() else "Is a directory"
        )
    if not stat.S_ISREG(status.st_mode):
        raise OSError("a pipe, a socket or a device, not a file")
    return status


@dataclass(frozen=True, slots=True)
class _Loaded(Source):
    data: bytes = field(default=b"", repr=False, compare=False)

    def pieces(self, unit: int = 1) -> Iterator[bytes]:
        yield self.data

    def loaded(self, under: int = MAX_LOADED_BYTES) -> Source:
        return self

    def open(self) -> BinaryIO:
        return io.BytesIO(self.data)

    def read(self, at_most: int | None = None) -> bytes:
        return self.data[:at_most]

    def read_range(self, start: int, count: int) -> bytes:
        return self.data[start : start + count]


@dataclass(frozen=True, slots=True)
class DecodedSource(Source):
    """A whole file that is decoded from the one at `path` as it is read, and is never stored."""

    decoded_length: int = field(kw_only=True)
    decode_range: RangeReader = field(kw_only=True, repr=False, compare=False)
    decoded_modified: int | None = field(default=None, kw_only=True)  # if it keeps its own time

    def length(self) -> int:
        return self.decoded_length

    def fingerprint_now(self) -> Fingerprint:
        return Fingerprint()  # no change to the stored file gets past its decoder

    def modified(self) -> int:
        return Source.modified(self) if self.decoded_modified is None else self.decoded_modified

    def loaded(self, under: int = MAX_LOADED_BYTES) -> Source:
        if self.decoded_length >= under:
            return self
        return _Loaded(self.name, self.path, 0, self.decoded_length, self.read())

    def open(self) -> BinaryIO:
        return self._open_ranges()

    def read(self, at_most: int | None = None) -> bytes:
        return self.read_range(0, self._count(self.decoded_length, at_most))

    def read_range(self, start: int, count: int) -> bytes:
        return self.decode_range(start, count)
