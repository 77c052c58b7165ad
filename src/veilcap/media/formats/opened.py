"""What every format's reader gives."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

Sides = tuple[int, int]  # width and height, as stored
_HIGHLIGHTS = 16  # how far floats from 0 to 1 may go past white


class Decoded(NamedTuple):
    image: Image.Image
    orientation: int = 1  # the turn that it still needs, as EXIF numbers them


class Opened(NamedTuple):
    size: Sides
    decode: Callable[[Sides], Decoded]  # at that size or more, which may be quicker than in full
    pages: int = 1


def loaded(image: Image.Image) -> Decoded:
    image.load()  # first, since a PNG's EXIF may follow its pixels
    if image.format != "TIFF":  # Pillow turns these itself
        with suppress(Exception):  # damaged metadata does not spoil the picture
            return Decoded(image, int(image.getexif().get(ExifTags.Base.Orientation, 1)))
    return Decoded(image)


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
