"""What the lines say, and which way they run."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from veilcap.media.ocr.boxes import TextBox
from veilcap.media.ocr.canvas import Canvas
from veilcap.media.ocr.networks import Networks, Reading

LEAST_CONFIDENCE = 0.8  # below this, the recogniser reads textures as letters
SURE = 0.95  # a reading that needs no second try
_SETTLED = 40  # characters that were read in one direction, after which it is trusted
_TRIED_BOTH_WAYS = 3  # lines, whatever the classifier says, until one has been read


class ReadBox(NamedTuple):
    box: TextBox  # which runs the way that it was read
    reading: Reading

    @property
    def is_legible(self) -> bool:
        return self.reading.confidence >= LEAST_CONFIDENCE


class LineReader:
    """Reads the lines of one picture. The longest ones show which way the others are likely to run.

    No line is turned on the classifier's word alone, since that loses some lines of a clean page.
    """

    def __init__(self, networks: Networks, canvas: Canvas) -> None:
        self._networks, self._canvas = networks, canvas
        self._characters: Counter[int] = Counter()  # that were read, by `TextBox.quarter`
        self._count = 0

    def read(self, boxes: Iterable[TextBox]) -> list[ReadBox]:
        return [self._read(box) for box in sorted(boxes, key=elongation, reverse=True)]

    def _read(self, box: TextBox) -> ReadBox:
        box = box.turned(self._likeliest_quarter(box))
        line = self._canvas.line(box)
        best = ReadBox(box, self._networks.recognise(line))
        is_settled = self._characters[box.quarter] >= _SETTLED
        is_doubtful = best.reading.confidence < (LEAST_CONFIDENCE if is_settled else SURE)
        if is_doubtful and (self._is_among_first() or self._networks.is_upside_down(line)):
            flipped = ReadBox(box.turned(2), self._networks.recognise(line[::-1, ::-1]))
            # An upright line is likelier than one that is upside down, so that must be sure.
            if box.quarter or flipped.reading.confidence >= SURE:
                best = max(best, flipped, key=_evidence)
        if best.reading.confidence >= SURE:
            self._characters[best.box.quarter] += len(best.reading.text)
        self._count += 1
        return best

    def _is_among_first(self) -> bool:
        return not self._characters and self._count < _TRIED_BOTH_WAYS

    def _likeliest_quarter(self, box: TextBox) -> int:
        quarters: tuple[int, ...] = (0, 1, 2, 3)  # a square may be a single letter of any line
        if box.is_tall:
            quarters = (1, 3)
        elif box.turned(1).is_tall:
            quarters = (0, 2)
        return max(quarters, key=self._characters.__getitem__)


def elongation(box: TextBox) -> float:
    return max(box.length / box.height, box.height / box.length)


def _evidence(read: ReadBox) -> float:
    """Upside down, the recogniser may be sure of a few characters and pass over the rest."""
    return float((read.reading.probabilities - 0.7).sum())
