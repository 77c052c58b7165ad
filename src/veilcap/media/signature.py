"""Telling whether two files show the very same picture, though one was turned or saved again.

An embedding cannot tell that: two invoices of one layout are as close as a photo is to itself.
A signature instead holds the mean brightness of each cell of a fine grid. Saving a picture again
changes many cells a little. Another digit on a page changes a few cells, and leaves the rest alone.
"""

import hashlib
import io
import struct
from collections.abc import Iterator
from typing import NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from veilcap.media.colours import to_srgb
from veilcap.media.formats.opened import Decoded, Opened

Grid = NDArray[np.uint8]  # (cells, cells) or (cells, cells, 3)
Level = TypeVar("Level", bound=np.generic)

# Cells along each side. Two photos differ all over, so only a page needs the finest grid.
_COLOUR_CELLS, _PHOTO_CELLS, _PAGE_CELLS = 8, 128, 256
_GROUND = 20  # levels around its median, within which half of a page's cells lie
_PAPER = 200  # the least median of a light page
_EDGE_ABOVE_CHANGE = 4  # times as strong as any difference must a picture's strongest edge be
_SMALLEST_CELL = 6  # pixels along the longer side, so that a JPEG file's noise averages out
_NOISY_CELLS = 32  # noise touches at least so many cells, and one changed digit fewer
_HEADER = struct.Struct("<II8s?")
HEADER_BYTES = _HEADER.size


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
        if not _has_plain_ground(brightness):
            brightness = _reduced(brightness, min(cells, _PHOTO_CELLS))
        # Turning a JPEG file changes either its metadata alone, or all of its pixels a little.
        hashed = image if opened.is_jpeg else _in_fixed_orientation(image)
        digest = hashlib.sha256(struct.pack("<II", *hashed.size))
        digest.update(hashed.tobytes())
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

    @staticmethod
    def pixel_count(header: bytes) -> int:
        """Of the picture, from the first `HEADER_BYTES` of its signature."""
        shorter, longer, *_ = _HEADER.unpack(header)
        return int(shorter * longer)

    def to_bytes(self) -> bytes:
        """`_HEADER`, the colours as bytes, and then the brightness as a PNG file."""
        header = _HEADER.pack(*self.sides, bytes.fromhex(self.pixel_hash), self.is_jpeg)
        png = io.BytesIO()
        Image.fromarray(self.brightness).save(png, "PNG", compress_level=3)
        return header + self.colours.tobytes() + png.getvalue()

    @property
    def is_paper(self) -> bool:
        return _has_plain_ground(self.brightness) and bool(np.median(self.brightness) >= _PAPER)

    def summary(self) -> NDArray[np.int16]:
        """Its colours in rising order, which no turn changes: for finding candidates quickly."""
        return np.sort(self.colours.reshape(-1, 3), axis=0).ravel().astype(np.int16)

    def matches(self, other: Self) -> bool:
        """Whether both are of one picture, in any of its eight orientations."""
        if self.pixel_hash == other.pixel_hash:
            return True
        if self.sides != other.sides:
            return False
        is_lossless = not (self.is_jpeg or other.is_jpeg)
        cells = min(len(self.brightness), len(other.brightness))
        ours, theirs = _reduced(self.brightness, cells), _reduced(other.brightness, cells)
        orientations = zip(turns(other.colours), turns(theirs), strict=True)
        for turn, (colours, brightness) in enumerate(orientations):
            if _difference(self.colours, colours).max() > _MOST_COLOUR_CHANGE:
                continue
            peak, noise = _peak_and_noise(_difference(ours, brightness))
            if turn == 0 and is_lossless:
                continue  # some pixels differ, and neither a turn nor compression explains it
            base, factor, most = _TURNED if turn else _SAVED_AGAIN
            # Two dark skies differ as little as noise does, but they show no more than that either.
            if peak <= min(base + factor * noise, most, _strongest_edge(ours) / _EDGE_ABOVE_CHANGE):
                return True
        return False


def turns(pixels: NDArray[Level]) -> Iterator[NDArray[Level]]:
    """The picture as it is, and then in the seven other orientations that EXIF knows."""
    for mirrored in (pixels, pixels[:, ::-1]):
        for quarters in range(4):
            yield np.rot90(mirrored, quarters)


def _in_fixed_orientation(image: Image.Image) -> Image.Image:
    """The same for all eight orientations of a picture, chosen by its rows' and columns' sums."""
    green = np.asarray(image.getchannel("G"))
    rows, columns = green.sum(axis=1, dtype=np.uint32), green.sum(axis=0, dtype=np.uint32)
    sums_after = {
        None: (rows, columns),
        Image.Transpose.FLIP_LEFT_RIGHT: (rows, columns[::-1]),
        Image.Transpose.FLIP_TOP_BOTTOM: (rows[::-1], columns),
        Image.Transpose.ROTATE_180: (rows[::-1], columns[::-1]),
        Image.Transpose.TRANSPOSE: (columns, rows),
        Image.Transpose.ROTATE_90: (columns[::-1], rows),
        Image.Transpose.ROTATE_270: (columns, rows[::-1]),
        Image.Transpose.TRANSVERSE: (columns[::-1], rows[::-1]),
    }
    turn = min(sums_after, key=lambda turn: [sums.tolist() for sums in sums_after[turn]])
    return image if turn is None else image.transpose(turn)


def _has_plain_ground(brightness: Grid) -> bool:
    return bool(np.median(np.abs(brightness - np.median(brightness))) <= _GROUND)


def _strongest_edge(brightness: Grid) -> int:
    across = _difference(brightness[:, 1:], brightness[:, :-1])
    down = _difference(brightness[1:], brightness[:-1])
    return int(max(across.max(), down.max()))


def _reduced(grid: Grid, cells: int) -> Grid:
    return np.asarray(Image.fromarray(grid).reduce(len(grid) // cells))


def _difference(first: Grid, second: Grid) -> NDArray[np.int16]:
    return np.asarray(np.abs(first.astype(np.int16) - second))


def _peak_and_noise(differences: NDArray[np.int16]) -> tuple[int, int]:
    """The outermost cells are left out, since a JPEG file pads two of a picture's edges."""
    falling = np.sort(differences[1:-1, 1:-1], axis=None)[::-1]
    return int(falling[0]), int(falling[min(_NOISY_CELLS, len(falling) // 8)])
