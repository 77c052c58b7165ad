"""Text in a script that the recogniser does not know, such as Cyrillic, Hebrew or Thai.

It passes over most such letters, and is often sure of a Latin lookalike for the rest. So its
confidence does not show them, but the gaps that it leaves do.
"""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from veilcap.media.ocr.networks import Reading
from veilcap.media.ocr.recognition import SURE, ReadBox, elongation

_LINE = 3  # times its height is a box long that must hold several characters
_FEWEST_CHARACTERS = 0.9  # for each height of its length. Chinese has 1 or more, and Latin 2
_FOREIGN_PAGE = 0.25  # the share of the lines' length that has gaps
_FOREIGN_LINES = 2  # at least
_LEAST_WORD = 0.6  # the confidence of a word, in a line that is legible as a whole

_NUMBER = re.compile(r"\W*\d[\d\W]*")
_LATIN = re.compile(r"[!-~]+")
_UNMISTAKABLE = re.compile(r"[DFGQSVZdfgijlqsvz]")  # no Cyrillic letter is read as one of these
_GREEK_BESIDE_LATIN = re.compile(
    r"(?=.*[A-Za-z]{2})(?=.*[\u0391-\u03a8\u03b1-\u03bb\u03bd-\u03c9])"
)


def without_lookalikes(read: Sequence[ReadBox]) -> list[ReadBox]:
    """The legible lines. Those among foreign text keep only their numbers and Latin words."""
    lines = [each for each in read if elongation(each.box) >= _LINE]
    foreign = [each for each in lines if _has_gaps(each)]
    is_foreign_page = len(foreign) >= _FOREIGN_LINES and _share(foreign, lines) >= _FOREIGN_PAGE
    is_mostly_legible = _share([each for each in lines if each.is_legible], lines) >= 0.5
    kept = []
    for each in read:
        # Hebrew and Thai look like Latin capitals when they are upside down.
        if not each.is_legible or (each.box.quarter == 2 and not is_mostly_legible):
            continue
        is_suspect = is_foreign_page or _has_gaps(each)
        if text := " ".join(_trusted_words(each, is_suspect)):
            confidences = np.full(len(text), each.reading.confidence, np.float32)
            kept.append(ReadBox(each.box, Reading(text, confidences)))
    return kept


def _share(some: Sequence[ReadBox], lines: Sequence[ReadBox]) -> float:
    whole = sum(line.box.length for line in lines)
    return sum(line.box.length for line in some) / whole if whole else 1


def _has_gaps(read: ReadBox) -> bool:
    """A blurred line or a fence gives doubtful letters or nothing, but no spaces."""
    text = read.reading.text
    density = len(text.replace(" ", "")) / elongation(read.box)
    return density < _FEWEST_CHARACTERS and ("  " in text or text != text.strip())


def _trusted_words(read: ReadBox, is_suspect: bool) -> Iterator[str]:
    for match in re.finditer(r"\S+", read.reading.text):
        word, probabilities = match[0], read.reading.probabilities[slice(*match.span())]
        if is_suspect:
            is_latin = (
                read.box.quarter == 0 and _LATIN.fullmatch(word) and _UNMISTAKABLE.search(word)
            )
            if probabilities.min() >= SURE and (is_latin or _NUMBER.fullmatch(word)):
                yield word
        elif probabilities.mean() >= _LEAST_WORD and not _GREEK_BESIDE_LATIN.match(word):
            yield word
