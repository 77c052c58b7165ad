"""What has been read from a picture or a page."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from veilcap.media.formats.opened import OwnLine


class Line(NamedTuple):
    """A run of text. Its box is in shares of the upright picture's width and height."""

    text: str
    confidence: float  # from 0 to 1. A PDF's own text has 1
    left: float
    top: float
    width: float
    height: float

    @classmethod
    def around(cls, points: ArrayLike, text: str, confidence: float) -> Self:
        """`points` holds pairs of x and y. The numbers are rounded, since an index stores them."""
        pairs = np.reshape(points, (-1, 2))
        numbers = confidence, *pairs.min(axis=0), *np.ptp(pairs, axis=0)
        return cls(text, *(round(float(number), 5) for number in numbers))


class PageText(NamedTuple):
    lines: tuple[Line, ...] = ()  # in reading order

    @classmethod
    def of(cls, own_lines: Iterable[OwnLine]) -> Self:
        return cls(tuple(Line.around(line.boxes, line.text, 1) for line in own_lines))

    @property
    def text(self) -> str:
        return "\n".join(line.text for line in self.lines)
