"""Which lines of a picture stand out, by their sizes and places alone."""

import math
from collections.abc import Sequence
from statistics import median

from veilcap.media.ocr import Line

# Places and lengths are in shares of the picture's sides.
_LEAST_SIGN_AREA = 0.005  # of a sign's largest line
_EDGE = 0.13  # the strips at the top and the bottom in which credits and stamps are put
_TALLEST_OVERLAY = 0.09
_TITLE_ZONE, _TITLE_BAR = 0.4, 0.15  # below the first line
_SMALLER_ON_SIGN = 0.4  # times the largest line's letters, for a line to be read with it
_SMALLER_IF_SURE, _SURE = 0.2, 0.995  # the same, for a line that OCR is that sure of
_SAME_SIZE = 0.85
_ABOVE_BODY = 1.12  # times the usual line's letters, for a line to be a heading
_ALONE_IN_BAR = 1.2  # times its size, is what a line counts for that has the first row to itself
_LOWER_IS_LESS = 1.2  # the share of its size that a line loses over the picture's height


def letter_size(line: Line) -> float:
    """The root of a letter's area. A height alone would favour slanted lines, whose box is tall."""
    return math.sqrt(line.height * line.width / len(line.text))


def is_at_edge(line: Line) -> bool:
    is_outside = line.top > 1 - _EDGE or line.top + line.height < _EDGE
    return is_outside and line.height < _TALLEST_OVERLAY


def sign_lines(lines: Sequence[Line]) -> list[Line]:
    """The largest line and those around it, in reading order."""
    largest = max(lines, key=lambda line: line.width * line.height, default=None)
    if largest is None or largest.width * largest.height < _LEAST_SIGN_AREA:
        return []
    large = []
    for line in lines:
        least = _SMALLER_IF_SURE if line.confidence >= _SURE else _SMALLER_ON_SIGN
        if letter_size(line) >= least * letter_size(largest):
            large.append(line)
    return _joined(largest, large, reach=1.5)


def title_lines(lines: Sequence[Line], *, has_title_bar: bool = False) -> list[Line]:
    """A large line near the top, with those that it runs on to. In a title bar, any size does."""
    if not lines:
        return []
    first = min(lines, key=lambda line: line.top)  # a dialog or a photographed page begins low
    is_alone = sum(line.top < first.top + first.height for line in lines) == 1

    def weight(line: Line) -> float:
        bonus = _ALONE_IN_BAR if has_title_bar and is_alone and line is first else 1
        return bonus * _title_size(line) * (1 - _LOWER_IS_LESS * (line.top - first.top))

    title = max((line for line in lines if line.top - first.top < _TITLE_ZONE), key=weight)
    usual = median(letter_size(line) for line in lines)
    is_in_bar = has_title_bar and title.top - first.top < _TITLE_BAR
    if len(lines) > 1 and not is_in_bar and letter_size(title) < _ABOVE_BODY * usual:
        return []
    alike = [x for x in lines if _SAME_SIZE < letter_size(x) / letter_size(title) < 1 / _SAME_SIZE]
    return _joined(title, alike, reach=0.3)


def _title_size(line: Line) -> float:
    """A title is level, so its height counts for more, and wide capitals for less."""
    return math.sqrt(line.height * letter_size(line))


def _joined(first: Line, lines: Sequence[Line], reach: float) -> list[Line]:
    """Those that a chain of neighbours links to `first`. `reach` is in heights of a line."""
    linked, waiting = {first}, [first]
    while waiting:
        line = waiting.pop()
        found = {x for x in lines if x not in linked and _are_neighbours(line, x, reach)}
        linked |= found
        waiting += found
    return [line for line in lines if line in linked]


def _are_neighbours(one: Line, other: Line, reach: float) -> bool:
    across = max(one.left, other.left) - min(one.left + one.width, other.left + other.width)
    down = max(one.top, other.top) - min(one.top + one.height, other.top + other.height)
    height = min(one.height, other.height)
    is_stacked = across < 0 and down < reach * height
    is_beside = down < -height / 2 and across < reach * one.width / len(one.text)
    return is_stacked or is_beside
