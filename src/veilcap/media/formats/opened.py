"""What every format's reader gives."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

Sides = tuple[int, int]  # width and height, as stored
Box = tuple[float, float, float, float]  # left, top, right, bottom, in shares of the upright sides
MAX_PIXELS = 220_000_000
_HIGHLIGHTS = 16  # how far floats from 0 to 1 may go past white
_LEAST_DPI = 50
_LEAST_STRETCH, _MOST_STRETCH = 1.2, 4.5


class Decoded(NamedTuple):
    image: Image.Image
    orientation: int = 1  # the turn that it still needs, as EXIF numbers them
    # Of the picture within the image. A reduced JPEG's last row and column hold only part of it.
    extent: tuple[float, float] | None = None
    pixel_aspect: float = 1  # a pixel's height over its width, before the turn


class OwnLine(NamedTuple):
    """A line of the text that a file holds as characters."""

    words: tuple[str, ...]
    boxes: tuple[Box, ...]  # one for each word
    font: str

    @property
    def text(self) -> str:
        return " ".join(self.words)


def _never_reduced(least: Sides) -> None:
    return None


class Opened(NamedTuple):
    """One page of a file. Its first page leads to the others."""

    size: Sides
    decode: Callable[[Sides], Decoded]  # at that size or more, which may be quicker than in full
    reduction: Callable[[Sides], Hashable] = _never_reduced  # equal for sizes that decode alike
    is_jpeg: bool = False
    pages: int = 1
    open_page: Callable[[int], "Opened"] | None = None
    own_lines: Callable[[], list[OwnLine]] = list

    def at_page(self, page: int) -> "Opened":
        if page == 1:
            return self
        if self.open_page is None or page > self.pages:
            raise ValueError(f"it has no page {page}")
        return check_size(self.open_page(page))


class TooLargeError(Exception):
    """A picture is empty, or has more than `MAX_PIXELS`."""


def check_size(opened: Opened) -> Opened:
    width, height = opened.size
    if not 0 < width * height <= MAX_PIXELS:
        raise TooLargeError(
            f"{width:,} x {height:,} is outside the limit of 1 to {MAX_PIXELS:,} pixels"
        )
    return opened


def loaded(image: Image.Image) -> Decoded:
    image.load()  # first, since a PNG's EXIF may follow its pixels
    if image.format != "TIFF":  # Pillow turns these itself
        with suppress(Exception):  # damaged metadata does not spoil the picture
            return Decoded(image, int(image.getexif().get(ExifTags.Base.Orientation, 1)))
    return Decoded(image)


def pixel_aspect(across: float, down: float) -> float:
    """From a scan's two resolutions. Values that no scanner or fax uses are taken for mistakes."""
    low, high = sorted((across, down))
    is_real = low >= _LEAST_DPI and _LEAST_STRETCH <= high / low <= _MOST_STRETCH
    return across / down if is_real else 1


def to_8_bits(values: NDArray[Any], bits: int | None = None) -> NDArray[np.uint8]:
    """Pillow's `convert` would clip deep values to white. `bits` is how many are in use."""
    levels = np.nan_to_num(values.astype(np.float32), copy=False)
    if values.dtype.kind in "ub" and values.itemsize <= 2:
        white = 2.0 ** (bits or 8 * values.itemsize) - 1
    else:  # these state no range
        peak = float(levels.max())
        white = next((top for top in (1.0, 255.0, 65535.0) if peak <= top), peak)
        if values.dtype.kind == "f" and peak <= _HIGHLIGHTS:
            white = 1.0
    scaled: NDArray[np.uint8] = np.rint(levels.clip(0, white) * (255 / white)).astype(np.uint8)
    return scaled
