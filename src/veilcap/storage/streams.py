"""A seekable stream over anything that can give a range of its bytes."""

import errno
import io
import os
from collections.abc import Callable
from typing import Any, BinaryIO

RangeReader = Callable[[int, int], bytes]  # (start, count) → bytes


def open_ranges(read_range: RangeReader, length: int, buffer_bytes: int) -> BinaryIO:
    """`read_range` is never asked for anything past `length`."""
    return io.BufferedReader(_RangeStream(read_range, length), buffer_bytes)


class _RangeStream(io.RawIOBase):
    def __init__(self, read_range: RangeReader, length: int) -> None:
        self._read_range = read_range
        self._length = length
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._length}
        position = origins[whence] + offset
        if position < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        data = self._take(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return self._take(self._length)  # in one request, and not in many small ones

    def _take(self, at_most: int) -> bytes:
        count = min(at_most, self._length - self._position)
        data = self._read_range(self._position, count) if count > 0 else b""
        self._position += len(data)
        return data
