"""Telling whether one picture is a resized or recompressed copy of another.

Both are reduced to the finest grid of brightness that both have. Resizing blurs the whole picture
alike, and may move it by part of a pixel, so that is fitted and taken off. A camera that has moved
shows as more than that. Compression then leaves a little noise in many cells, while another digit
on a page, or a hand that has moved, leaves a few cells far above that noise.
"""

import io
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.fft import dctn

from veilcap.media.signature import Grid, Signature, turns

Floats = NDArray[np.float32]

_OUTLINE_CELLS, _FREQUENCIES = 32, 24
_UPPER_HALF = np.triu_indices(_FREQUENCIES)
DESCRIPTOR_LENGTH = len(_UPPER_HALF[0])
DESCRIPTOR_RADIUS = 5.0  # between copies' descriptors, in levels of 255

_FEWEST_CELLS = 64  # a coarser signature shows less than the thumbnail does
_FINE_CELLS = 192
_THUMBNAIL_CELL = 3  # pixels
_NOISY_SHARE = 0.02  # of the cells. Noise touches more of them, and a changed detail fewer
_MOST_MOTION = 0.75  # pixels of the smaller picture
_COLOUR_BLEED = 2500  # levels times pixels: compression smears a small picture's colours further
# In levels of 255:
_MOST_COLOUR_CHANGE = 12
_MOST_NOISE = 10
_FAINTEST_CHANGE = 3
# As factors:
_PEAK_ABOVE_NOISE = 3.5
_EDGE_ABOVE_PEAK = 4


def descriptor(thumbnail: bytes) -> Floats:
    """A point that lies near those of the picture's copies, in any orientation.

    These are the sizes of its lowest frequencies. Mirroring changes only their signs, and the
    sum with their transpose is the same after a quarter turn.
    """
    outline = _thumbnail_grid(thumbnail, _OUTLINE_CELLS)
    sizes = np.abs(dctn(outline, norm="ortho"))[:_FREQUENCIES, :_FREQUENCIES] / _OUTLINE_CELLS
    return np.asarray((sizes + sizes.T)[_UPPER_HALF] / np.sqrt(2), np.float32)


class Likeness(NamedTuple):
    """What is compared of a picture."""

    signature: Signature
    thumbnail: bytes

    def matches(self, other: Self) -> bool:
        """Whether one may be a copy of the other, in any of the eight orientations."""
        if self.signature.pixel_hash == other.signature.pixel_hash:
            return True
        pixels = min(self.signature.sides[1], other.signature.sides[1])  # along the longer side
        colours = self.signature.colours.astype(np.int16)
        colour_change = min(np.abs(colours - x).max() for x in turns(other.signature.colours))
        if colour_change > _MOST_COLOUR_CHANGE + _COLOUR_BLEED / pixels:
            return False

        cells = min(len(self.signature.brightness), len(other.signature.brightness))
        if cells >= _FEWEST_CELLS:
            ours, theirs = (_grid(x.signature.brightness, cells) for x in (self, other))
        else:
            cells = int(np.clip(pixels // _THUMBNAIL_CELL, cells, _FEWEST_CELLS))
            ours, theirs = (_thumbnail_grid(x.thumbnail, cells) for x in (self, other))
        differences, motion = _fit_resizing(ours, _turned_like(ours, theirs))
        if motion * pixels / cells > _MOST_MOTION:
            return False

        noise, peak = np.quantile(differences, 1 - _NOISY_SHARE), differences.max()
        # Two dark skies differ as little as noise does, but they show no more than that either.
        edge = max(np.abs(np.diff(ours, axis=axis)).max() for axis in (0, 1))
        limit = min(_FAINTEST_CHANGE + _PEAK_ABOVE_NOISE * noise, edge / _EDGE_ABOVE_PEAK)
        return bool(noise <= _MOST_NOISE and peak < limit)

    def distance(self, other: Self) -> float:
        """For choosing among pictures that all match a small copy, such as invoices.

        A small copy's thumbnail is noisier than its signature, but finer. The fourth power lets
        one differing digit outweigh that noise.
        """
        ours, theirs = (_thumbnail_grid(x.thumbnail, _FINE_CELLS) for x in (self, other))
        differences, _ = _fit_resizing(ours, _turned_like(ours, theirs))
        return float(np.square(np.square(differences)).mean())


def _turned_like(model: Floats, grid: Floats) -> Floats:
    return min(turns(grid), key=lambda turned: float(np.square(model - turned).sum()))


def _fit_resizing(first: Floats, second: Floats) -> tuple[Floats, float]:
    """How far the inner cells differ beyond what resizing explains, and their motion in cells.

    To first order, a shift adds a multiple of the first derivative along each axis, and a blur
    adds a multiple of the second. Clipped ringing changes the contrast and brightness a little.
    """
    mean = (first + second) / 2
    centre = mean[1:-1, 1:-1]
    above, below, left, right = mean[:-2, 1:-1], mean[2:, 1:-1], mean[1:-1, :-2], mean[1:-1, 2:]
    slopes = [(below - above) / 2, (right - left) / 2]
    curvatures = [above + below - 2 * centre, left + right - 2 * centre]
    tones = [centre - centre.mean(), np.ones_like(centre)]
    terms = np.reshape(slopes + curvatures + tones, (6, -1))
    differences = (first - second)[1:-1, 1:-1].ravel()
    products = terms @ terms.T
    weights = np.linalg.lstsq(products, terms @ differences, rcond=1e-7)[0]
    # Motion along an edge cannot be seen, so each direction counts as far as it has slopes.
    shift, slope_products = weights[:2], products[:2, :2]
    motion = np.sqrt(abs(shift @ slope_products @ shift) / max(slope_products.trace() / 2, 1))
    return np.abs(differences - weights @ terms), float(motion)


def _grid(brightness: Grid, cells: int) -> Floats:
    return _resized(Image.fromarray(brightness), cells)


def _thumbnail_grid(thumbnail: bytes, cells: int) -> Floats:
    with Image.open(io.BytesIO(thumbnail), formats=["JPEG"]) as image:
        image.draft("L", image.size)
        return _resized(image, cells)


def _resized(image: Image.Image, cells: int) -> Floats:
    return np.asarray(image.convert("F").resize((cells, cells), Image.Resampling.BILINEAR))
