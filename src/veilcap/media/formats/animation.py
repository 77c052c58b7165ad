"""Which frame stands for an animation."""

from contextlib import suppress

import numpy as np
from PIL import Image

FORMATS = (
    "GIF",
    "PNG",
    "WEBP",
    "AVIF",
)  # the further pictures of a JPEG or HEIC file are no frames

_CLEAR_CONTRAST = 32  # in levels of 255. A first frame with this much needs no comparison
_JUDGED_AT = 64  # pixels a side
_MOST_FRAMES, _MOST_PIXELS = 500, 200_000_000  # that are decoded in the search


def representative_frame(image: Image.Image) -> Image.Image:
    """The first frame, unless it shows far less than a later one, as when the picture fades in."""
    first_contrast = _contrast(image)
    if first_contrast >= _CLEAR_CONTRAST:
        return image
    best, to_beat = image.copy(), 2 * first_contrast
    with suppress(Exception):  # at the end, or at a damaged frame
        for index in range(1, min(_MOST_FRAMES, _MOST_PIXELS // (image.width * image.height))):
            image.seek(index)
            if (contrast := _contrast(image)) > to_beat:
                best, to_beat = image.copy(), contrast
    return best


def _contrast(frame: Image.Image) -> float:
    """The deviation of the channel that varies most. What is transparent has no colour."""
    small = frame.convert("RGBA").resize((_JUDGED_AT, _JUDGED_AT), Image.Resampling.BOX)
    return float(np.asarray(small.convert("RGBa")).std(axis=(0, 1)).max())
