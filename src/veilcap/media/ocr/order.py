"""The order in which a person would read a picture's lines."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from veilcap.media.ocr.boxes import TextBox

_PROSE = 12  # times its height is a line of running text long, at least
_COLUMN_LINES = 5  # of running text on each side of a gutter


def reading_order(boxes: Sequence[TextBox]) -> list[int]:
    """Row by row, however the page is turned or skewed. Running text goes column by column."""
    if not boxes:
        return []
    angle = np.radians(_page_angle(boxes))
    upright = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    corners = np.array([box.corners() for box in boxes]) @ upright
    (lefts, tops), (rights, bottoms) = corners.min(axis=1).T, corners.max(axis=1).T
    middles, heights = (tops + bottoms) / 2, bottoms - tops

    def by_rows(indexes: list[int]) -> list[int]:
        rows: list[list[int]] = []
        for index in sorted(indexes, key=lambda index: middles[index]):
            first = rows[-1][0] if rows else index
            if rows and middles[index] - middles[first] < min(heights[[index, first]]) / 2:
                rows[-1].append(index)
            else:
                rows.append([index])
        return [index for row in rows for index in sorted(row, key=lambda index: lefts[index])]

    def by_columns(indexes: list[int]) -> list[int]:
        prose = [x for x in indexes if rights[x] - lefts[x] >= _PROSE * heights[x]]
        # Boxes reach past their letters, so those of two columns may touch.
        starts, ends = lefts + heights / 2, rights - heights / 2
        gutter = _gutter(starts[prose], ends[prose])
        if gutter is None:
            return by_rows(indexes)
        # A line across the gutter, such as a heading, ends the columns above it.
        ordered, left, right = list[int](), list[int](), list[int]()
        for index in by_rows(indexes):
            if starts[index] < gutter < ends[index]:
                ordered += [*by_columns(left), *by_columns(right), index]
                left, right = [], []
            else:
                (left if ends[index] <= gutter else right).append(index)
        return ordered + by_columns(left) + by_columns(right)

    return by_columns(list(range(len(boxes))))


def _gutter(starts: NDArray[np.float64], ends: NDArray[np.float64]) -> float | None:
    """The place that has most lines of running text on both of its sides, and few across it."""
    if len(starts) < 2 * _COLUMN_LINES:
        return None
    before = np.searchsorted(np.sort(ends), ends, side="right")
    after = len(starts) - np.searchsorted(np.sort(starts), ends)
    beside, across = np.minimum(before, after), len(starts) - before - after
    best = np.argmax(beside)
    if beside[best] < max(_COLUMN_LINES, across[best] / 2):
        return None
    return float(ends[best] + starts[starts >= ends[best]].min()) / 2


def _page_angle(boxes: Sequence[TextBox]) -> float:
    """The median among the longer lines that run the way that most of the text does."""
    lengths: Counter[int] = Counter()
    for box in boxes:
        lengths[box.quarter] += round(box.length)
    [(quarter, _)] = lengths.most_common(1)
    along = sorted((box for box in boxes if box.quarter == quarter), key=lambda box: box.length)
    skews = [(box.angle + 45) % 90 - 45 for box in along[len(along) // 2 :]]
    return 90 * quarter + float(np.median(skews))
