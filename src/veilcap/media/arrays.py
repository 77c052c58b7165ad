"""Pictures as data: a file's own samples, and any real array as 8-bit levels."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilcap.base.extras import require
from veilcap.media.decoding import explained, read_extent
from veilcap.media.formats import open_picture, tiff
from veilcap.storage.sources import Source

_DEEP_COLOUR = (b"\x10\x02", b"\x10\x04", b"\x10\x06")  # a PNG's depth and kind, which Pillow cuts


def read_samples(source: Source) -> NDArray[Any]:
    """(height, width, 1 to 4) as stored: not scaled, turned, colour-managed or laid on a ground."""
    read_extent(source)  # which refuses one that is too large
    with explained(source.name):
        if (data := source.read()).startswith(b"\x89PNG") and data[24:26] in _DEEP_COLOUR:
            require("formats", "A PNG of 16 bits in colour", "imagecodecs")
            import imagecodecs

            return np.asarray(imagecodecs.png_decode(data))
        if tiff.accepts(data) and (deep := tiff.deep_samples(io.BytesIO(data))) is not None:
            return deep
        opened = open_picture(io.BytesIO(data))
        image = opened.decode(opened.size).image
        if image.mode in ("1", "P", "PA", "CMYK", "YCbCr"):
            image = image.convert("RGBA" if image.has_transparency_data else "RGB")
        return np.atleast_3d(np.asarray(image))


def split_alpha(samples: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """One channel or three, and any others."""
    colours = 3 if samples.shape[2] >= 3 else 1
    return samples[..., :colours], samples[..., colours:]


def as_levels(array: NDArray[Any]) -> NDArray[np.uint8]:
    """Levels stay, whatever their type, and so do levels over 255. Other ranges are stretched."""
    if array.dtype == np.uint8:
        return array
    low, high = float(array.min()), float(array.max())
    for white in (255, 1):
        levels = array * (255 / white)
        if low >= 0 and high <= white and np.abs(levels - np.rint(levels)).max() < 1e-3:
            return np.asarray(np.rint(levels), np.uint8)
    return np.asarray(np.rint((array - low) * (255 / (high - low or 1))), np.uint8)
