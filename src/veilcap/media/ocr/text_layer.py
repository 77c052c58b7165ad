"""How far a PDF's own text stands for what its page shows."""

import heapq
from collections.abc import Sequence
from difflib import SequenceMatcher

import numpy as np

from veilcap.media.formats.opened import Box, OwnLine
from veilcap.media.ocr.boxes import TextBox
from veilcap.media.ocr.canvas import Canvas
from veilcap.media.ocr.lines import Line, PageText
from veilcap.media.ocr.networks import Networks
from veilcap.media.ocr.page import Page

_FONTS_CHECKED = 4  # the commonest ones
_SHORTEST_SAMPLE, _LONGEST_SAMPLE = 8, 24  # characters
_SURE = 0.97  # OCR's confidence, at which it may contradict the file
_LEAST_LIKENESS = 0.4
_LARGEST_ERASED = 0.06  # of the page's sides. A watermark's box would hide the scan under it


def true_lines(networks: Networks, page: Page) -> list[OwnLine]:
    """Without the fonts whose characters are not the letters that they draw.

    Some programs number a font's letters as they please. The page looks right, but its text is
    nonsense. So OCR reads a few words in each font.
    """
    by_font: dict[str, list[OwnLine]] = {}
    for line in page.own_lines:
        by_font.setdefault(line.font, []).append(line)
    if not by_font:
        return []
    canvas = Canvas(page)
    fonts = sorted(by_font, key=lambda font: len(by_font[font]), reverse=True)[:_FONTS_CHECKED]
    false = set()
    for font in fonts:
        samples = sorted(by_font[font], key=lambda line: len(line.text), reverse=True)[:2]
        if all(_is_contradicted(networks, canvas, line) for line in samples):
            false.add(font)
    return [line for line in page.own_lines if line.font not in false]


def erasable(lines: Sequence[OwnLine]) -> list[Box]:
    """The words that OCR need not see."""
    return [box for line in lines for box in line.boxes if not _is_large(box)]


def merged(own: Sequence[OwnLine], seen: Sequence[Line]) -> PageText:
    """Each keeps its order. A large word was not erased, so OCR may have read it again."""
    large = [
        (word, box)
        for line in own
        for word, box in zip(line.words, line.boxes, strict=True)
        if _is_large(box)
    ]
    further = [line for line in seen if not any(_repeats(line, *each) for each in large)]
    lines = heapq.merge(PageText.of(own).lines, further, key=lambda line: line.top)
    return PageText(tuple(lines))


def _is_large(box: Box) -> bool:
    left, top, right, bottom = box
    return min(right - left, bottom - top) >= _LARGEST_ERASED


def _repeats(line: Line, word: str, box: Box) -> bool:
    left, top, right, bottom = box
    width = min(right, line.left + line.width) - max(left, line.left)
    height = min(bottom, line.top + line.height) - max(top, line.top)
    covered = max(width, 0) * max(height, 0) / ((right - left) * (bottom - top))
    return covered >= 0.5 or (covered > 0 and line.text in word)


def _is_contradicted(networks: Networks, canvas: Canvas, line: OwnLine) -> bool:
    lengths = np.cumsum([len(word) for word in line.words])
    count = int(np.searchsorted(lengths, _LONGEST_SAMPLE)) + 1
    held = "".join(line.words[:count])
    # OCR cannot judge a script that it does not know.
    unknown = [letter for letter in held if letter.isalpha() and letter not in networks.alphabet]
    if len(held) < _SHORTEST_SAMPLE or len(unknown) > len(held) / 4:
        return False
    corners = np.reshape(line.boxes[:count], (-1, 2)) * canvas.sides
    (left, top), (right, bottom) = corners.min(axis=0), corners.max(axis=0)
    box = TextBox((left + right) / 2, (top + bottom) / 2, right - left + 8, bottom - top + 4, 0)
    for quarters in (1, 3) if box.is_tall else (0,):
        reading = networks.recognise(canvas.line(box.turned(quarters), is_quick=True))
        seen = reading.text.replace(" ", "")
        if len(seen) >= _SHORTEST_SAMPLE and reading.confidence >= _SURE:
            return SequenceMatcher(None, held.lower(), seen.lower()).ratio() < _LEAST_LIKENESS
    return False
