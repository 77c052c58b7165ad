"""Telling whether two files show the very same picture, though one was turned or saved again.

An embedding cannot tell that: two invoices of one layout are as close as a photo is to itself.
A signature instead holds the mean brightness of each cell of a fine grid. Saving a picture again
changes many cells a little. Another digit on a page changes a few cells, and leaves the rest alone.
"""

import hashlib
import io
import struct
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from veilcap.media.colours import to_srgb
from veilcap.media.formats.opened import Decoded, Opened

Grid = NDArray[np.uint8]  # (cells, cells) or (cells, cells, 3)

# Cells along each side. Two photos differ all over, so only a page needs the finest grid.
_COLOUR_CELLS, _PHOTO_CELLS, _PAGE_CELLS = 8, 64, 256
_FLAT_SHARE = 0.25  # of a page's or a screenshot's cells, at least, have one and the same level
_SMALLEST_CELL = 6  # pixels along the longer side, so that a JPEG file's noise averages out
_NOISY_CELLS = 32  # noise touches at least so many cells, and one changed digit fewer
_HEADER = struct.Struct("<II8s?")


class _Tolerance(NamedTuple):
    """How far any one cell may differ, in levels of 255: `base + factor * noise`, up to `most`."""

    base: int
    factor: float
    most: int


_SAVED_AGAIN = _Tolerance(1, 1.5, 8)
_TURNED = _Tolerance(2, 2, 20)  # a JPEG file's blocks then lie elsewhere in the picture
_MOST_COLOUR_CHANGE = 8


class Signature(NamedTuple):
    """Of the pixels as they are stored, so that a new EXIF orientation does not change it."""

    sides: tuple[int, int]  # the shorter and the longer one
    pixel_hash: str
    is_jpeg: bool
    colours: Grid
    brightness: Grid

    @classmethod
    def of(cls, opened: Opened, decoded: Decoded) -> Self:
        image, cells = to_srgb(decoded.image), _PAGE_CELLS
        while cells > _COLOUR_CELLS and cells * _SMALLEST_CELL > max(opened.size):
            cells //= 2
        width, height = decoded.extent or image.size
        grid = image.resize((cells, cells), Image.Resampling.BILINEAR, (0, 0, width, height))
        brightness = np.asarray(grid.convert("L"))
        if np.bincount(brightness.ravel()).max() < _FLAT_SHARE * brightness.size:
            brightness = _reduced(brightness, min(cells, _PHOTO_CELLS))
        digest = hashlib.sha256(struct.pack("<II", *image.size))
        digest.update(image.tobytes())
        sides = min(opened.size), max(opened.size)
        colours = _reduced(np.asarray(grid), _COLOUR_CELLS)
        return cls(sides, digest.hexdigest()[:16], opened.is_jpeg, colours, brightness)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        file = io.BytesIO(data)
        shorter, longer, digest, is_jpeg = _HEADER.unpack(file.read(_HEADER.size))
        colours = np.frombuffer(file.read(3 * _COLOUR_CELLS**2), np.uint8)
        colours = colours.reshape(_COLOUR_CELLS, _COLOUR_CELLS, 3)
        brightness = np.asarray(Image.open(io.BytesIO(file.read()), formats=["PNG"]))
        return cls((shorter, longer), digest.hex(), is_jpeg, colours, brightness)

    def to_bytes(self) -> bytes:
        """`_HEADER`, the colours as bytes, and then the brightness as a PNG file."""
        header = _HEADER.pack(*self.sides, bytes.fromhex(self.pixel_hash), self.is_jpeg)
        png = io.BytesIO()
        Image.fromarray(self.brightness).save(png, "PNG", compress_level=3)
        return header + self.colours.tobytes() + png.getvalue()

    def summary(self) -> NDArray[np.int16]:
        """Its colours in rising order, which no turn changes: for finding candidates quickly."""
        return np.sort(self.colours.reshape(-1, 3), axis=0).ravel().astype(np.int16)

    def matches(self, other: Self) -> bool:
        """Whether both are of one picture, in any of its eight orientations."""
        if self.pixel_hash == other.pixel_hash:
            return True
        if self.sides != other.sides:
            return False
        cells = min(len(self.brightness), len(other.brightness))
        ours, theirs = _reduced(self.brightness, cells), _reduced(other.brightness, cells)
        orientations = zip(turns(other.colours), turns(theirs), strict=True)
        for turn, (colours, brightness) in enumerate(orientations):
            if _difference(self.colours, colours).max() > _MOST_COLOUR_CHANGE:
                continue
            peak, noise = _peak_and_noise(_difference(ours, brightness))
            if turn == 0 and noise == 0 and not (self.is_jpeg or other.is_jpeg):
                return False  # some pixels differ, and neither a turn nor compression explains it
            base, factor, most = _TURNED if turn else _SAVED_AGAIN
            if peak <= min(base + factor * noise, most):
                return True
        return False


def turns(pixels: Grid) -> Iterator[Grid]:
    """The picture as it is, and then in the seven other orientations that EXIF knows."""
    for mirrored in (pixels, pixels[:, ::-1]):
        for quarters in range(4):
            yield np.rot90(mirrored, quarters)


def _reduced(grid: Grid, cells: int) -> Grid:
    return np.asarray(Image.fromarray(grid).reduce(len(grid) // cells))


def _difference(first: Grid, second: Grid) -> NDArray[np.int16]:
    return np.asarray(np.abs(first.astype(np.int16) - second))


def _peak_and_noise(differences: NDArray[np.int16]) -> tuple[int, int]:
    """The outermost cells are left out, since a JPEG file pads two of a picture's edges."""
    falling = np.sort(differences[1:-1, 1:-1], axis=None)[::-1]
    return int(falling[0]), int(falling[min(_NOISY_CELLS, len(falling) // 8)])
