"""The turned rectangles in which lines of text lie."""

import math
from typing import NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray

_TALL = 1.5  # a box this much higher than wide holds a line that runs up or down


class TextBox(NamedTuple):
    x: float  # of its centre, in pixels
    y: float
    length: float  # along the line
    height: float
    angle: float  # of the direction of reading, in degrees clockwise from the right

    @classmethod
    def around(cls, points: NDArray[np.float32]) -> Self:
        """The least box. Its line is taken to run to the right."""
        (x, y), (length, height), angle = cv2.minAreaRect(points)
        quarters = round(angle / 90)
        if quarters % 2:
            length, height = height, length
        return cls(x, y, length, height, angle - 90 * quarters)

    @property
    def is_tall(self) -> bool:
        return self.height >= _TALL * self.length

    @property
    def quarter(self) -> int:
        """0 for a line that runs to the right, 1 down, 2 to the left and 3 up."""
        return round(self.angle / 90) % 4

    def turned(self, quarters: int) -> Self:
        """The same place, read in another direction."""
        length, height = (self.height, self.length) if quarters % 2 else (self.length, self.height)
        return self._replace(length=length, height=height, angle=self.angle + 90 * quarters)

    def corners(self) -> NDArray[np.float32]:
        """(4, 2), clockwise from the top left of the first letter."""
        cos, sin = math.cos(math.radians(self.angle)), math.sin(math.radians(self.angle))
        signs = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
        offsets = signs * (self.length / 2, self.height / 2) @ [[cos, sin], [-sin, cos]]
        return np.asarray(offsets + np.array([self.x, self.y]), np.float32)

    def overlap(self, other: "TextBox") -> float:
        """The share of the smaller box that lies in both."""
        reach = (self.length + self.height + other.length + other.height) / 2
        if abs(self.x - other.x) > reach or abs(self.y - other.y) > reach:
            return 0
        shared, _ = cv2.intersectConvexConvex(self.corners(), other.corners())
        return shared / min(self.length * self.height, other.length * other.height)
