"""Which words may be quoted: no marks or long numbers, nothing sensitive, and nobody's name.

No list holds every name. So a heading is quoted only if it is shown to be made of other words.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

from veilcap.media.ocr import Line
from veilcap.models.smolvlm.spec import Quoting, Rules

_WORD = re.compile(r"[^\W\d_]+")
_ENDINGS = ("s", "es", "ed", "d", "ing")
_SURE_OF_WORDS, _SURE_OF_NAMES = 0.88, 0.95  # OCR's confidence in a line
_FRAME = 0.002  # of the picture's width. A line that comes nearer to a side may run on past it
_LONGEST_NAME = 3  # words
_BEFORE_NAME = {"with", "from", "to", "for", "by", "of"}


def any_word(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(patterns)})\b", re.IGNORECASE)


def _anywhere(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


class Quotable:
    def __init__(self, quoting: Quoting, rules: Rules, pieces: Sequence[str]) -> None:
        """`pieces` are the generator's tokens as text, the commonest first."""
        self.mark = _anywhere(quoting.marks)
        self.personal_cue = _anywhere(quoting.personal_cues)
        self.sensitive = any_word([*rules.sensitive, *quoting.sensitive])
        self.place = any_word(quoting.places)
        self.paper = any_word(quoting.papers)
        self._name = any_word(quoting.names)
        self.heading = any_word([*quoting.headings, *quoting.papers])
        self._short_word = any_word(quoting.short_words)
        self._ranks = {piece: rank for rank, piece in enumerate(pieces)}

    def is_nameless(self, text: str) -> bool:
        """Whether it is a heading of ordinary words that cannot be read as a name."""
        words = _WORD.findall(text)
        if not words or not words[0][0].isupper():
            return False
        if not all(self.is_ordinary(word) for word in words):
            return False
        capitalised = [word for word in words if word[0].isupper()]
        if any(self._name.fullmatch(word) for word in capitalised):
            return False
        is_known = [bool(self.heading.fullmatch(word)) for word in words]
        for before, word, known in zip(words, words[1:], is_known[1:], strict=False):
            if before.lower() in _BEFORE_NAME and word[0].isupper() and not known:
                return False  # Lunch With Baker
        if len(capitalised) == len(words) or len(capitalised) > 1:
            return any(is_known)  # Order History, but not River Stone
        return True

    def may_be_name(self, text: str) -> bool:
        """A weaker test, for signs and sellers, most of whose own words are in no dictionary."""
        words = _WORD.findall(text)
        if len(words) < 2 or self.place.search(text):
            return False
        pairs = pairwise(words)
        if any(self._name.fullmatch(a) and a.istitle() and b.istitle() for a, b in pairs):
            return True
        if len(words) > _LONGEST_NAME or not all(word[0].isupper() for word in words):
            return False
        return bool(self._name.fullmatch(words[0])) or not all(map(self.is_ordinary, words))

    def repeats_name(self, caption: str, line: str, is_personal: bool) -> bool:
        """The generator reads a little too, and may write a name in small letters."""
        words, said = _WORD.findall(line), _WORD.findall(caption.lower())
        for word, following in pairwise([*words, ""]):
            if not (len(word) > 2 and word[0].isupper() and word.lower() in said):
                continue
            is_whole = following[:1].isupper() and (word.lower(), following.lower()) in pairwise(
                said
            )
            if self._name.fullmatch(word) and (is_whole or is_personal):
                return True
            if is_whole and is_personal and not self.is_ordinary(word):
                return True
        return False

    def is_legible(self, line: Line, may_be_cut: bool = True) -> bool:
        """Ordinary words are seldom misreadings. Others need more confidence, and must be whole."""
        if all(map(self.is_ordinary, _WORD.findall(line.text))):
            return line.confidence >= _SURE_OF_WORDS
        is_cut = line.left < _FRAME or line.left + line.width > 1 - _FRAME
        return line.confidence >= _SURE_OF_NAMES and not (may_be_cut and is_cut)

    def is_partial(self, line: Line) -> bool:
        """Whether it starts or ends within a word, as on a sign that is partly hidden."""
        words = line.text.split()
        return any(
            word.isalpha() and len(word) < 3 and not self._short_word.fullmatch(word)
            for word in (words[0], words[-1])
        ) or any(re.match(r"-[^\W\d]", word) for word in words)

    def is_ordinary(self, word: str) -> bool:
        """The tokenizer serves as a dictionary: a name is commoner with a capital than without."""
        if self.heading.fullmatch(word):
            return True
        word = word.lower()
        stems = [word.removesuffix(ending) for ending in _ENDINGS if len(word) > len(ending) + 3]
        for form in (word, *stems):
            rank = self._ranks.get(f" {form}")
            if rank is not None and rank < self._ranks.get(f" {form.title()}", len(self._ranks)):
                return True
        return False
