"""Which words may be quoted: no marks or long numbers, nothing sensitive, and nobody's name.

No list holds every name. A list finds those that are ordinary words too, such as Rose, and a
classifier finds the others. The more personal a picture is, the stricter is the test.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

from veilcap.media.ocr import Line
from veilcap.models.contract import Floats
from veilcap.models.smolvlm.spec import Quoting, Rules

LETTERS = re.compile(r"[^\W\d_]{2}")
_WORD = re.compile(r"[^\W\d_]+")
# Words that may be parts of one name: with nothing but a space, a comma or a dot between them.
_PAIR = re.compile(r"\b(?=([^\W\d_]+)[,.]? ([^\W\d_]+)\b(?!['\u2019]))")
_ENDINGS = ("s", "es", "ed", "d", "ing")
_SURE_OF_WORDS, _SURE_OF_NAMES = 0.88, 0.95  # OCR's confidence in a line
_MOST_DOUBT = 0.4  # the number of misread letters to expect in a line that has an unknown word
_FRAME = 0.002  # of the picture's width. A line that comes nearer to a side may run on past it
_NAME_ODDS = 0.5  # the log-odds above which words are taken for a name
_BEFORE_NAME = {"with", "from", "to", "for", "by", "of"}


def any_word(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(patterns)})\b", re.IGNORECASE)


def is_only(words: re.Pattern[str], text: str) -> bool:
    return not LETTERS.search(words.sub("", text))


def _anywhere(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


class Quotable:
    def __init__(
        self,
        quoting: Quoting,
        rules: Rules,
        pieces: Sequence[str],
        name_odds: Callable[[list[str]], Floats],
    ) -> None:
        """`pieces` are the generator's tokens as text, the commonest first."""
        self._name_odds = name_odds
        self.mark = _anywhere(quoting.marks)
        self.personal_cue = _anywhere(quoting.personal_cues)
        self.medical_cue = _anywhere(quoting.medical_cues)
        self.sensitive = any_word([*rules.sensitive, *quoting.sensitive])
        self.place = any_word(quoting.places)
        self.paper = any_word(quoting.papers)
        self._name = any_word(quoting.names)
        self.heading = any_word([*quoting.headings, *quoting.papers])
        self._short_word = any_word(quoting.short_words)
        self._ranks = {piece: rank for rank, piece in enumerate(pieces)}

    def may_be_name(self, text: str) -> bool:
        """Whether it seems to hold a full name. The mildest test: for signs, sellers and charts."""
        return not self.place.search(text) and self._has_full_name(text)

    def is_title(self, text: str) -> bool:
        """For a page or a screen that is nobody's own. Even half of a name rules it out."""
        words = _WORD.findall(text)
        if not words or not words[0][0].isupper() or self._has_full_name(text):
            return False
        unknown = []
        for before, word in pairwise(["", *words]):
            if word[0].islower() or self.heading.fullmatch(word):
                continue
            if self._name.fullmatch(word):
                return False
            if self.is_ordinary(word):
                continue
            # Baker, and Lunch with Baker: an English word that is oftener written with a capital.
            stands_alone = len(words) == 1 or before.lower() in _BEFORE_NAME
            if stands_alone and f" {word.lower()}" in self._ranks:
                return False
            unknown.append(word)
        return not self._is_any_a_name(unknown)

    def is_nameless(self, text: str) -> bool:
        """For a person's paper or screen: a usual heading, with none but ordinary words."""
        words = _WORD.findall(text)
        if not self.heading.search(text) or not all(map(self.is_ordinary, words)):
            return False
        for before, word in pairwise(["", *words]):
            is_unlisted = word[0].isupper() and not self.heading.fullmatch(word)
            if is_unlisted and (self._name.fullmatch(word) or before.lower() in _BEFORE_NAME):
                return False
        return bool(words[0][0].isupper())

    def repeats_content(self, caption: str, line: str) -> bool:
        """Whether the caption has a longer word of the line that is not usual in headings."""
        shared = set(_WORD.findall(line.lower())) & set(_WORD.findall(caption.lower()))
        return any(len(word) > 4 and not self.heading.fullmatch(word) for word in shared)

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
        doubt = (1 - line.confidence) * len(line.text)
        is_sure = line.confidence >= _SURE_OF_NAMES and doubt <= _MOST_DOUBT
        return is_sure and not (may_be_cut and is_cut)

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

    def _has_full_name(self, text: str) -> bool:
        unknown = []
        for pair in _PAIR.finditer(text):
            first, last = pair.groups()
            if first[0].islower() or last[0].islower() or self.heading.fullmatch(last):
                continue
            # Capitals hide which words are names, as in "WE WILL TOW".
            shows_case = last.istitle() or len(text.split()) == 2
            if self._name.fullmatch(first) and shows_case:
                return True
            if not (self.is_ordinary(first) and self.is_ordinary(last)):
                unknown.append(f"{first} {last}")
        return self._is_any_a_name(unknown)

    def _is_any_a_name(self, texts: list[str]) -> bool:
        return bool(texts) and bool(self._name_odds(texts).max() > _NAME_ODDS)
