"""The tags of a TIFF structure, which EXIF and most RAW files are, with their bytes as stored.

Picture libraries refuse a RAW file's directories, and keep only the first number of a packet that
a writer has declared as numbers.
"""

import struct
from typing import NamedTuple

from veilcap.media.metadata.spans import MAX_BLOCK_BYTES, Span

_BIG_TIFF = 43
_MOST_ENTRIES = 4096
# By the number of each type: byte, text, short, long, rational, and so on.
_FORMATS = {1: "B", 2: "B", 3: "H", 4: "L", 5: "LL", 6: "b", 7: "B", 8: "h", 9: "l", 10: "ll"}
_FORMATS |= {11: "f", 12: "d", 13: "L", 16: "Q", 17: "q", 18: "Q", 129: "B"}


class Value(NamedTuple):
    stored: Span
    endian: str  # as `struct` spells it
    format: str  # likewise, of one item

    def numbers(self, at_most: int = 3) -> list[float]:
        """A fraction whose denominator is 0 counts as 0."""
        item = struct.Struct(self.endian + self.format)
        data = self.stored.read(0, at_most * item.size)
        items = item.iter_unpack(data[: len(data) // item.size * item.size])
        return [x[0] if len(x) == 1 else x[1] and x[0] / x[1] for x in items]


Tags = dict[int, Value]


class Tiff:
    """Its version number is not checked, since Olympus and Panasonic change it."""

    def __init__(self, span: Span) -> None:
        head = span.read(0, 16)
        self._span, self._endian = span, {b"II": "<", b"MM": ">"}[head[:2]]
        is_big = struct.unpack_from(f"{self._endian}H", head, 2)[0] == _BIG_TIFF
        self._count = struct.Struct(self._endian + ("Q" if is_big else "H"))
        self._entry = struct.Struct(self._endian + ("HHQQ" if is_big else "HHLL"))
        self._inline_bytes = 8 if is_big else 4
        (self.first,) = struct.unpack_from(self._endian + ("8xQ" if is_big else "4xL"), head)

    def directory(self, offset: int) -> Tags:
        """No value is read yet. A directory that is cut short gives the entries that it has."""
        if len(head := self._span.read(offset, self._count.size)) < self._count.size:
            return {}
        count, size = min(self._count.unpack(head)[0], _MOST_ENTRIES), self._entry.size
        table = self._span.part(offset + len(head), count * size)
        data, tags = table.read(), {}
        for at in range(0, len(data) - size + 1, size):
            tag, kind, items, pointer = self._entry.unpack_from(data, at)
            if kind not in _FORMATS:
                continue
            length = items * struct.calcsize(self._endian + _FORMATS[kind])
            if length <= self._inline_bytes:
                stored = table.part(at + size - self._inline_bytes, length)
            else:
                stored = self._span.part(pointer, min(length, MAX_BLOCK_BYTES))
            tags[tag] = Value(stored, self._endian, _FORMATS[kind])
        return tags
