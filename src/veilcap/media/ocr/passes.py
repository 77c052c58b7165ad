"""OCR of one picture, from coarse to fine. A photo with no text ends after the first pass."""

import math

import numpy as np

from veilcap.media.ocr.boxes import TextBox
from veilcap.media.ocr.canvas import Canvas
from veilcap.media.ocr.detection import FAINT, find_boxes
from veilcap.media.ocr.lines import Line
from veilcap.media.ocr.networks import Networks, Reading
from veilcap.media.ocr.order import reading_order
from veilcap.media.ocr.recognition import LineReader, ReadBox, elongation
from veilcap.media.ocr.scripts import without_lookalikes

# The detector's time goes by the pixels that it sees.
_FIRST_SHARE, _FIRST_LEAST, _FIRST_MOST = 0.28, 215_000, 400_000
_SECOND_LEAST, _SECOND_OF_PAGE, _SECOND_MOST = 720_000, 1_000_000, 2_000_000
_FIRST_SHORT_SIDE, _SECOND_SHORT_SIDE = 320, 640  # a long picture is not shrunk below these
_FIRST_ENLARGEMENT, _SECOND_ENLARGEMENT = 1.5, 2  # at most
_SPARSE_SCALE = 0.4  # a large drawing's small print would vanish below this

_LINE = 3  # times its height is a box long that looks like a line
_PAGE_LINES = 12
_TRIED = 4  # boxes of the first pass that are read to see whether there is text
_LIKELY = 0.6  # the confidence of such a reading that calls for the second pass
_SMALL_PRINT, _SMALL_LINES = 14, 3  # so many lines under so many pixels call for a finer pass
_SAME_PLACE = 0.3  # the overlap of two passes' boxes


def read_lines(networks: Networks, canvas: Canvas) -> list[Line]:
    if canvas.is_blank:
        return []
    passes = _detect(networks, canvas)
    reader = LineReader(networks, canvas)
    read = reader.read(passes.pop()) if passes else []
    for boxes in reversed(passes):  # large letters show better in a coarser pass
        taken = [each.box for each in read if each.is_legible]
        read += reader.read(x for x in boxes if all(x.overlap(y) < _SAME_PLACE for y in taken))
    legible = without_lookalikes(read)
    if all(len(each.reading.text) == 1 for each in legible):  # a wheel is no O
        return []
    return [_as_line(legible[index], canvas) for index in reading_order([x.box for x in legible])]


def _detect(networks: Networks, canvas: Canvas) -> list[list[TextBox]]:
    """The boxes of each pass, or no pass if there is no text."""
    area, short_side = float(canvas.extent.prod()), float(canvas.extent.min())

    def scale_for(pixels: float, least_side: int, enlargement: float) -> float:
        return min(max(math.sqrt(pixels / area), min(least_side / short_side, 1)), enlargement)

    pixels = np.clip(_FIRST_SHARE * area, _FIRST_LEAST, _FIRST_MOST)
    scale = scale_for(pixels, _FIRST_SHORT_SIDE, _FIRST_ENLARGEMENT)
    passes = [find_boxes(networks, canvas, scale, FAINT)]
    least_scale = _SPARSE_SCALE if canvas.is_sparse else 0
    if scale >= least_scale and not _holds_text(networks, canvas, passes[0]):
        return []

    # A page's print is of few sizes, and a finer pass follows if it is small.
    is_page = sum(elongation(box) > _LINE for box in passes[0]) >= _PAGE_LINES
    pixels = np.clip(area, _SECOND_LEAST, _SECOND_OF_PAGE if is_page else _SECOND_MOST)
    scale = scale_for(pixels, _SECOND_SHORT_SIDE, _SECOND_ENLARGEMENT)
    scale = scale if is_page else max(scale, least_scale)
    passes.append(find_boxes(networks, canvas, scale))
    while scale < 0.8 and _has_small_print(passes[-1], scale):
        scale = min(2 * scale, 1)
        passes.append(find_boxes(networks, canvas, scale))
    return passes


def _holds_text(networks: Networks, canvas: Canvas, boxes: list[TextBox]) -> bool:
    """The detector also marks fences, leaves and whole objects, so some boxes are read."""
    for box in sorted(boxes, key=elongation, reverse=True)[:_TRIED]:
        line = canvas.line(box.turned(1) if box.is_tall else box, is_quick=True)
        reading = networks.recognise(line)
        if not _is_likely(reading) and networks.is_upside_down(line):
            reading = networks.recognise(line[::-1, ::-1])
        if _is_likely(reading):
            return True
    return sum(elongation(box) > _LINE for box in boxes) > _TRIED  # lines too small to be read yet


def _is_likely(reading: Reading) -> bool:
    return len(reading.text) >= 2 and reading.confidence >= _LIKELY


def _has_small_print(boxes: list[TextBox], scale: float) -> bool:
    heights = [min(box.length, box.height) * scale for box in boxes if elongation(box) > _LINE]
    return sum(height < _SMALL_PRINT for height in heights) >= _SMALL_LINES


def _as_line(read: ReadBox, canvas: Canvas) -> Line:
    corners = (read.box.corners() / canvas.sides).clip(0, 1)
    return Line.around(corners, read.reading.text, read.reading.confidence)
