"""Where the lines of text are, by the detector's map of their cores (DB, Liao et al., 2020)."""

import math
from collections.abc import Iterator
from itertools import pairwise, product
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from veilcap.media.decoding import Pixels
from veilcap.media.ocr.boxes import TextBox
from veilcap.media.ocr.canvas import Canvas, ink_in
from veilcap.media.ocr.networks import Networks

_GRID = 32  # the detector takes sides that are multiples of this
_TILE = 2048  # pixels a side, which bounds the detector's memory
_CONTEXT = 96  # pixels around a tile that the detector also sees
_THINNEST_CORE = 3  # pixels
_UNCLIP = 1.6  # a line reaches past its core by this, times the core's area over its perimeter
_ENDS = 2.4  # times that reach for both ends, since a core often stops short of the last letter


class Thresholds(NamedTuple):
    pixel: float  # the least probability of a pixel in a core
    core: float  # and of a whole core, on average


CLEAR, FAINT = Thresholds(0.3, 0.5), Thresholds(0.1, 0.15)


def find_boxes(
    networks: Networks, canvas: Canvas, scale: float, least: Thresholds = CLEAR
) -> list[TextBox]:
    width, height = (max(round(side * scale / _GRID), 1) * _GRID for side in canvas.extent)
    probabilities = _text_map(networks, canvas.shrunk_to((width, height)))
    factors = canvas.extent / (width, height)
    boxes = []
    for core in _cores(probabilities, least):
        reach = _UNCLIP * core.length * core.height / (2 * (core.length + core.height))
        box = core._replace(length=core.length + _ENDS * reach, height=core.height + 2 * reach)
        corners = box.corners() * factors + canvas.origin
        boxes.append(TextBox.around(corners.astype(np.float32)))
    return boxes


def _text_map(networks: Networks, pixels: Pixels) -> NDArray[np.float32]:
    """The tiles' maps are joined before lines are looked for, so that no line is cut in two."""
    if max(pixels.shape[:2]) <= _TILE:
        return networks.text_map(pixels)
    whole = np.zeros(pixels.shape[:2], np.float32)
    for rows, columns in product(*map(_tiles, whole.shape)):
        top, left = max(rows[0] - _CONTEXT, 0), max(columns[0] - _CONTEXT, 0)
        tile = pixels[top : rows[1] + _CONTEXT, left : columns[1] + _CONTEXT]
        if ink_in(tile).any():
            found = networks.text_map(tile)
            inside = found[rows[0] - top : rows[1] - top, columns[0] - left : columns[1] - left]
            whole[slice(*rows), slice(*columns)] = inside
    return whole


def _tiles(side: int) -> list[tuple[int, int]]:
    """The starts and ends of nearly equal parts."""
    cuts = np.linspace(0, side // _GRID, math.ceil(side / _TILE) + 1)
    return list(pairwise(round(cut) * _GRID for cut in cuts))


def _cores(probabilities: NDArray[np.float32], least: Thresholds) -> Iterator[TextBox]:
    mask = cv2.dilate((probabilities > least.pixel).view(np.uint8), np.ones((2, 2), np.uint8))
    for outline in cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        core = TextBox.around(outline.astype(np.float32))
        if min(core.length, core.height) < _THINNEST_CORE:
            continue
        left, top, width, height = cv2.boundingRect(outline)
        inside = np.zeros((height, width), np.uint8)
        corners = np.rint(core.corners() - (left, top)).astype(np.int32)
        cv2.fillConvexPoly(inside, corners, 1)
        mean = cv2.mean(probabilities[top : top + height, left : left + width], inside)[0]
        if mean >= least.core:
            yield core
