"""Telling a picture with nothing in it, of which any model would make something up."""

import colorsys
from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from veilcap.media.decoding import Pixels

_SIDE = 64  # shrunk to this, grain and dust are gone, but one word on a page is not
_RIM = 2  # cells on each side where a scanner leaves a shadow, which is smooth only along it
_DEGREE = 4  # of the polynomial that stands for smooth shading
# In levels of 255:
_MOST_TEXTURE = 40  # the deviation of the pixels themselves
_MOST_SHADING = 96  # from vignetting or uneven light
_MOST_GRAIN = 3  # its deviation, after shrinking
_FAINTEST_MARK = 6
# Where each ends on the colour wheel, in degrees.
_HUES = (
    (15, "red"),
    (45, "orange"),
    (70, "yellow"),
    (170, "green"),
    (255, "blue"),
    (300, "purple"),
    (340, "pink"),
    (360, "red"),
)


def describe_blank(pixels: Pixels) -> str | None:
    """A caption for a picture that is only smooth shading and grain; None for any other."""
    # Shrinking would average texture away. This also settles most photos at little cost.
    if pixels[::7, ::7].std((0, 1)).max() > _MOST_TEXTURE:
        return None
    small = Image.fromarray(pixels).resize((_SIDE, _SIDE), Image.Resampling.BOX)
    planes = [np.asarray(band, np.float32) for band in small.split()]
    if not all(map(_is_smooth, planes)):
        return None
    return f"A blank {_colour(*(float(plane.mean()) for plane in planes))} picture"


def _is_smooth(plane: NDArray[np.float32]) -> bool:
    inside, rim = slice(_RIM, -_RIM), np.r_[:_RIM, -_RIM:0]
    if np.ptp(inner := plane[inside, inside]) > _MOST_SHADING:
        return False
    smooth = _projection(len(inner))
    marks = inner - smooth @ inner @ smooth
    # From neighbours' differences and by the median, so that no edge or mark passes for grain.
    grain = np.median(np.abs(np.diff(marks))) / (0.6745 * np.sqrt(2))
    edges = np.concatenate([plane[rim, inside], plane.T[rim, inside]])
    strongest = max(np.abs(marks).max(), np.abs(edges - edges @ smooth).max())
    return bool(grain <= _MOST_GRAIN and strongest <= max(_FAINTEST_MARK, 5 * grain))


@cache
def _projection(side: int) -> NDArray[np.float64]:
    """Onto the polynomials along one axis."""
    basis, _ = np.linalg.qr(np.vander(np.linspace(-1, 1, side), _DEGREE + 1))
    return np.asarray(basis @ basis.T, np.float64)


def _colour(red: float, green: float, blue: float) -> str:
    low, high = min(red, green, blue), max(red, green, blue)
    if high - low < 32:
        return "black" if high < 48 else "white" if low > 208 else "grey"
    hue = 360 * colorsys.rgb_to_hsv(red, green, blue)[0]
    name = next(name for end, name in _HUES if hue <= end)
    return "brown" if name == "orange" and high < 176 else name
