"""The text that a PDF's page holds as characters. The caller holds PDFium's lock."""

import ctypes
import math
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from veilcap.media.formats.opened import OwnLine

_MOST_CHARACTERS = 500_000  # on one page
_HYPHENS = "\x02\ufffe"  # PDFium's marks for a hyphen that ends a line
_SAMPLED = 50  # characters, whose directions show which way a page is up
_MOST_UNKNOWN = 0.2  # the share of a line's characters that may lack a meaning


class _Character(NamedTuple):
    text: str  # empty if its font does not say what it means
    place: int  # PDFium's index


def own_lines(page: Any) -> list[OwnLine]:
    """In the file's order. A line that is broken, or lies off the page, is left out."""
    to_shares, found = _to_shares(page), []
    with closing(_upright_layer(page)) as layer:
        for line in _lines(layer):
            runs = groupby(line, lambda character: character.text.isspace())
            words = [list(run) for is_space, run in runs if not is_space]
            letters = [character for word in words for character in word]
            unknown = sum(not character.text for character in letters)
            if not letters or unknown > _MOST_UNKNOWN * len(letters):
                continue
            texts, boxes = [], []
            for word in words:
                corners = _corners(layer, word) @ to_shares[:2] + to_shares[2]
                (left, top), (right, bottom) = corners.min(axis=0), corners.max(axis=0)
                if left < 1 and top < 1 and right > 0 and bottom > 0 and (text := _joined(word)):
                    texts.append(text)
                    boxes.append((max(left, 0), max(top, 0), min(right, 1), min(bottom, 1)))
            if texts:
                font = _font(layer, letters[len(letters) // 2].place)
                found.append(OwnLine(tuple(texts), tuple(boxes), font))
    return found


def _upright_layer(page: Any) -> Any:
    """PDFium takes the lines of a page that is shown sideways for one line, and reverses them."""
    from pypdfium2 import raw

    layer, shown = page.get_textpage(), page.get_rotation()
    places = range(0, layer.count_chars(), layer.count_chars() // _SAMPLED + 1)
    angles = (raw.FPDFText_GetCharAngle(layer, place) for place in places)  # clockwise
    needed = Counter(90 * (round(-math.degrees(angle) / 90) % 4) for angle in angles)
    upright = max(needed, key=needed.__getitem__, default=shown)
    if upright == shown:
        return layer
    layer.close()
    page.set_rotation(upright)
    try:
        return page.get_textpage()
    finally:
        page.set_rotation(shown)


def _lines(layer: Any) -> Iterator[list[_Character]]:
    from pypdfium2 import raw

    line: list[_Character] = []
    for place in range(min(layer.count_chars(), _MOST_CHARACTERS)):
        code = raw.FPDFText_GetUnicode(layer, place)
        text = chr(code) if code <= 0x10FFFF else "\ufffd"
        if raw.FPDFText_HasUnicodeMapError(layer, place) == 1:
            line.append(_Character("", place))
        elif text in _HYPHENS:
            yield [*line, _Character("-", place)]
            line = []
        elif text in "\r\n":
            yield line
            line = []
        else:
            is_unknown = text == "\ufffd" or unicodedata.category(text) in ("Cc", "Co")
            line.append(_Character("" if is_unknown and not text.isspace() else text, place))
    yield line


def _joined(word: list[_Character]) -> str:
    """PDFium gives a character past U+FFFF as two surrogates."""
    text = "".join(character.text for character in word)
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")


def _corners(layer: Any, word: list[_Character]) -> NDArray[np.float64]:
    """Of its first and last character, in points."""
    boxes = [layer.get_charbox(character.place, loose=True) for character in (word[0], word[-1])]
    return np.reshape(boxes, (-1, 2))


def _font(layer: Any, place: int) -> str:
    from pypdfium2 import raw

    name = ctypes.create_string_buffer(256)
    raw.FPDFText_GetFontInfo(layer, place, name, len(name), None)
    return name.value.decode("latin-1")


def _to_shares(page: Any) -> NDArray[np.float64]:
    """(3, 2): the affine map from points to shares of the turned and cropped page."""
    from pypdfium2 import raw

    x, y, points = ctypes.c_double(), ctypes.c_double(), []
    shares = [(0, 0), (1, 0), (0, 1)]
    for across, down in shares:
        raw.FPDF_DeviceToPage(page, 0, 0, 1, 1, 0, across, down, x, y)
        points.append((x.value, y.value, 1))
    return np.asarray(np.linalg.solve(points, shares), np.float64)
