"""What has been read from a picture or a page."""

from typing import NamedTuple


class Line(NamedTuple):
    """A run of text. Its box is in shares of the upright picture's width and height."""

    text: str
    confidence: float  # from 0 to 1. A PDF's own text has 1
    left: float
    top: float
    width: float
    height: float


class PageText(NamedTuple):
    lines: tuple[Line, ...] = ()  # in reading order

    @property
    def text(self) -> str:
        return "\n".join(line.text for line in self.lines)
