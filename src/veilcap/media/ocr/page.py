"""What OCR is given to read."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

from veilcap.media.decoding import Pixels, Within, as_pixels
from veilcap.media.formats.opened import OwnLine, Sides

LONGEST_SIDE = 2000  # OCR asks for this size first, and for a larger one only to read small print


class Page(NamedTuple):
    """A photo, or one page of a document."""

    sides: Sides  # in full, and in either order
    pixels: Callable[[int], Pixels]  # upright, and shrunk if need be to this longer side
    own_lines: Sequence[OwnLine] = ()

    @classmethod
    def of(cls, pixels: Pixels) -> Self:
        sides = pixels.shape[1], pixels.shape[0]
        return cls(sides, lambda longest: as_pixels(pixels, Within(longest)))
