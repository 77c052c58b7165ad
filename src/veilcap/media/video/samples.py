"""A frame in miniature: enough to compare it with others, and to tell how sharp it is."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

SIZE = 256, 144  # to which every frame is squashed
_FINE, _COARSE = 4, 16  # pixels along the side of a cell
# In levels of 255:
_GRAIN = 4  # below this contrast, differences count for less
_FAINTEST_MARK = 12


class Grid(NamedTuple):
    """The mean colours of a frame's cells."""

    colours: NDArray[np.uint8]  # (3, cells)
    variance: float

    @classmethod
    def of(cls, image: Image.Image) -> Self:
        planes = np.array([np.asarray(band).ravel() for band in image.split()])
        return cls(planes, float(planes.var(axis=1, dtype=np.float32).mean()))

    def distance(self, other: Self) -> float:
        """0 for the same picture, and 1 or more for unrelated ones, however faint both are.

        It is sqrt(mean((a - b)²) / (var a + var b)), and unrelated a and b have equal terms there.
        """
        difference = self.colours.astype(np.float32) - other.colours
        squares = float(np.square(difference).mean())
        return float(np.sqrt(squares / (self.variance + other.variance + 2 * _GRAIN**2)))


class Sample(NamedTuple):
    time: float
    since: float  # where its shot begins, if it is the first of one
    fine: Grid  # it tells two slides apart
    coarse: Grid  # it changes little when the camera shakes
    sharpness: float  # how far its most abrupt pixels stand out from their neighbours

    @classmethod
    def of(cls, image: Image.Image, time: float, since: float) -> Self:
        """`image` is RGB at `SIZE`."""
        fine = image.reduce(_FINE)
        coarse = fine.reduce(_COARSE // _FINE)
        return cls(time, since, Grid.of(fine), Grid.of(coarse), _sharpness(image))

    @property
    def is_blank(self) -> bool:
        return bool(np.ptp(self.fine.colours, axis=1).max() < _FAINTEST_MARK)

    @property
    def focus(self) -> float:
        """Its sharpness, whatever its contrast."""
        return self.sharpness / float(np.sqrt(self.fine.variance + 1))


def _sharpness(image: Image.Image) -> float:
    """Of the second differences across and down, the weaker: a swing blurs only along itself.

    The fourth power lets a few sharp edges count for more than grain all over.
    """
    grey = np.asarray(image.convert("L"), np.float32)
    across = grey[:, :-2] + grey[:, 2:] - 2 * grey[:, 1:-1]
    down = grey[:-2] + grey[2:] - 2 * grey[1:-1]
    weaker = min(np.square(np.square(bends)).mean() for bends in (across, down))
    return float(weaker**0.25)
