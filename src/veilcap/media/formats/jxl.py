"""JPEG XL, by libjxl. The header is read here, since the binding tells no size or depth."""

import struct
from collections.abc import Iterator
from typing import BinaryIO

from PIL import Image

from veilcap.base.extras import require
from veilcap.media.formats.code_points import CodePoints
from veilcap.media.formats.opened import Decoded, Opened, Sides, to_8_bits

SUFFIXES = {".jxl"}

_STREAM, _CONTAINER = b"\xff\x0a", b"\0\0\0\x0cJXL \r\n\x87\n"
_RATIOS = ((1, 1), (12, 10), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1))  # of width to height
_RGB, _D65, _CUSTOM = 0, 1, 2  # a colour space, a white point, and primaries


def accepts(head: bytes) -> bool:
    return head.startswith((_STREAM, _CONTAINER))


def open_file(file: BinaryIO) -> Opened:
    require("formats", "JPEG XL", "imagecodecs")
    import imagecodecs

    data = file.read()
    parts = (x[4 * (kind == b"jxlp") :] for kind, x in boxes(data) if kind in (b"jxlc", b"jxlp"))
    header = _Header(data if data.startswith(_STREAM) else b"".join(parts))
    size, bits = header.size(), header.depth()
    code_points = header.code_points()

    def decode(_: Sides) -> Decoded:
        values = imagecodecs.jpegxl_decode(data, index=0, numthreads=1)  # upright
        values = values.clip(0, 1) if values.dtype.kind == "f" else values  # HDR goes past white
        image = Image.fromarray(to_8_bits(values, bits))
        image.info["cicp"] = code_points
        return Decoded(image)

    return Opened(size, decode)


def boxes(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    at = 0
    while data.startswith(_CONTAINER) and at + 8 <= len(data):
        (length, kind), start = struct.unpack_from(">I4s", data, at), at + 8
        if length == 1:
            length, start = int.from_bytes(data[start : start + 8]), start + 8
        at = max(at + length, start) if length else len(data)
        yield kind, data[start:at]


class _Header:
    """The first fields of a stream, which must be asked for in their order."""

    def __init__(self, stream: bytes) -> None:
        self._bits = int.from_bytes(stream[2:64], "little")
        self._is_default = False

    def size(self) -> Sides:
        in_eights = self._take(1)

        def side() -> int:
            return 8 * (self._take(5) + 1) if in_eights else self._one_of(9, 13, 18, 30) + 1

        height, ratio = side(), self._take(3)
        wide, high = _RATIOS[ratio - 1]
        return height * wide // high if ratio else side(), height

    def depth(self) -> int:
        self._is_default = bool(self._take(1))
        if self._is_default:
            return 8
        if self._take(1):
            self._skip_extras()
        is_float = self._take(1)  # whose depth does not matter
        bits = (8, 10, 12)[choice] if (choice := self._take(2)) < 3 else self._take(6) + 1
        self._take(4 * is_float)  # the exponent's bits
        return bits

    def code_points(self) -> CodePoints | None:
        """Of RGB that has no further channel but a plain alpha. The numbers are CICP's."""
        if self._is_default:
            return None
        self._take(1)  # whether 16 bits suffice
        further_channels = self._take(2)
        if further_channels > 1 or (further_channels and not self._take(1)):
            return None
        self._take(1)  # whether it is coded in XYB
        if self._take(1) or self._take(1):  # sRGB, or an ICC profile
            return None
        if self._enum() != _RGB or self._enum() != _D65:
            return None
        primaries = self._enum()
        if primaries == _CUSTOM or self._take(1):  # the latter is a plain gamma
            return None
        return primaries, self._enum()

    def _enum(self) -> int:
        choice = self._take(2)
        return (0, 1, 2, 18)[choice] + self._take((0, 0, 4, 6)[choice])

    def _skip_extras(self) -> None:
        self._take(3)  # orientation
        if self._take(1):  # a size to be shown at
            self.size()
        if self._take(1):  # a preview's size
            lengths = (0, 0, 5, 9) if self._take(1) else (6, 8, 10, 12)
            self._one_of(*lengths)
            if not self._take(3):
                self._one_of(*lengths)
        if self._take(1):  # an animation's rate, loops and time codes
            for lengths in ((0, 0, 10, 30), (0, 0, 8, 10), (0, 3, 16, 32)):
                self._one_of(*lengths)
            self._take(1)

    def _take(self, count: int) -> int:
        self._bits, value = divmod(self._bits, 1 << count)
        return value

    def _one_of(self, *lengths: int) -> int:
        return self._take(lengths[self._take(2)])
