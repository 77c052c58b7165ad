"""A picture as OCR looks at it: small at first, and in full only if it turns out to hold text."""

import math
from collections.abc import Sequence
from functools import cached_property

import cv2
import numpy as np

from veilcap.media.decoding import Pixels
from veilcap.media.formats.opened import Box
from veilcap.media.ocr.boxes import TextBox
from veilcap.media.ocr.networks import LINE_HEIGHT
from veilcap.media.ocr.page import LONGEST_SIDE, Page

_MOST_PIXELS = 48_000_000  # a larger picture is shrunk to this
_LEAST_SHORT_SIDE = 400  # of the overview of a long picture
_INK = 16  # levels of 255 by which ink differs from the ground
_MARGIN = 32  # pixels of the overview that are kept around the ink
_SPARSE = 0.15  # the greatest share of ink in a drawing or a page
_LONGEST_LINE = 200  # times its height. A longer one is squeezed to this
_SQUEEZE, _SHORT_LINE = 0.8, 4  # any but a short line is read as well, and sooner, when narrower


class Canvas:
    """All places and lengths are in the pixels of the full, upright picture."""

    def __init__(self, page: Page, erased: Sequence[Box] = ()) -> None:
        """`erased` is painted over, since its words are known already."""
        self._page, self._erased = page, erased
        longer, shorter = max(page.sides), min(page.sides)
        self._full_side = round(longer * min(math.sqrt(_MOST_PIXELS / (longer * shorter)), 1))
        overview_side = max(LONGEST_SIDE, round(_LEAST_SHORT_SIDE * longer / shorter))
        self._overview = self._load(min(overview_side, max(self._full_side, LONGEST_SIDE)))
        self._overview_scale = min(max(self._overview.shape[:2]) / self._full_side, 1)
        self.sides = np.array(self._overview.shape[1::-1]) / self._overview_scale

        ink = ink_in(self._overview)
        left, top, width, height = cv2.boundingRect(ink)
        self.is_blank = not width
        self.is_sparse = cv2.countNonZero(ink) < _SPARSE * width * height
        start = np.array([left, top]) - _MARGIN
        end = start + np.array([width, height]) + 2 * _MARGIN
        # The empty margins are left out, so that a few words on a wide ground are seen large.
        self.origin = np.maximum(start / self._overview_scale, 0)
        self.extent = np.minimum(end / self._overview_scale, self.sides) - self.origin

    def shrunk_to(self, sides: tuple[int, int]) -> Pixels:
        """What lies within `origin` and `extent`."""
        pixels = self._at_least(0.9 * max(sides) / max(self.extent))
        factors = np.array(pixels.shape[1::-1]) / self.sides
        left, top = np.rint(self.origin * factors).astype(int)
        right, bottom = np.rint((self.origin + self.extent) * factors).astype(int)
        return _resized(pixels[top:bottom, left:right], sides)

    def line(self, box: TextBox, *, is_quick: bool = False) -> Pixels:
        """Upright, at the recogniser's height. A quick one decodes nothing more."""
        pixels = self._overview if is_quick else self._at_least(0.6 * LINE_HEIGHT / box.height)
        factors = np.array(pixels.shape[1::-1]) / self.sides
        elongation = float(np.clip(box.length / box.height, 0.25, _LONGEST_LINE))
        width = round(LINE_HEIGHT * max(elongation * _SQUEEZE, min(elongation, _SHORT_LINE)))
        # Warping takes no averages, so large letters are cut out larger and then shrunk.
        excess = min(max(round(box.height * factors[0] / LINE_HEIGHT), 1), 4)
        sides = width * excess, LINE_HEIGHT * excess
        target = np.array([(0, 0), (sides[0], 0), sides], np.float32) - 0.5
        source = (box.corners()[:3] * factors - 0.5).astype(np.float32)
        matrix = cv2.getAffineTransform(source, target)
        cut = cv2.warpAffine(
            pixels, matrix, sides, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
        )
        return _resized(np.asarray(cut, np.uint8), (width, LINE_HEIGHT))

    def _at_least(self, scale: float) -> Pixels:
        return self._overview if min(scale, 1) <= self._overview_scale else self._full

    @cached_property
    def _full(self) -> Pixels:
        return self._load(self._full_side)

    def _load(self, longest: int) -> Pixels:
        pixels = self._page.pixels(longest)
        if self._erased:
            pixels = pixels.copy()
        height, width = pixels.shape[:2]
        for box in self._erased:
            left, top, right, bottom = np.rint(np.multiply(box, (width, height) * 2)).astype(int)
            word = pixels[max(top - 2, 0) : bottom + 2, max(left - 2, 0) : right + 2]
            word[:] = np.median(word[0], axis=0)
        return pixels


def ink_in(pixels: Pixels) -> Pixels:
    """(height, width), which is not 0 where a pixel differs from the commonest colour."""
    stride = max(min(pixels.shape[:2]) // 32, 1)
    ground = np.median(pixels[::stride, ::stride], axis=(0, 1))
    return ~np.asarray(cv2.inRange(pixels, ground - _INK, ground + _INK), np.uint8)


def _resized(pixels: Pixels, sides: tuple[int, int]) -> Pixels:
    """OpenCV averages quickly only by whole factors, so it halves first."""
    while pixels.shape[1] >= 2 * sides[0] and pixels.shape[0] >= 2 * sides[1]:
        halves = pixels.shape[1] // 2, pixels.shape[0] // 2
        pixels = np.asarray(cv2.resize(pixels, halves), np.uint8)
    return np.asarray(cv2.resize(pixels, sides), np.uint8)
