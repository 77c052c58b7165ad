"""Which of a receipt's first lines name its seller."""

import re
from collections.abc import Sequence

from veilcap.media.ocr import Line
from veilcap.models.smolvlm.quotable import LETTERS, Quotable, any_word, is_only
from veilcap.models.smolvlm.spec import Quoting

_FIRST_LINES, _MOST_CHARACTERS = 5, 120
_GREETING = re.compile(r"^\W*(?:welcome to|thanks?(?: you)? for \w+ (?:at|with)) ", re.IGNORECASE)
_TRAILING_CODE = re.compile(r"\s*(?:#|\(?\w*\d{4}|\d+/\w).*")
_BRACKETS = re.compile(r"\s*\([^)]*\)?|^[^(]*\)")  # which may run over two lines


class Sellers:
    def __init__(self, quoting: Quoting, words: Quotable) -> None:
        self._words = words
        self._not_seller = any_word(quoting.not_sellers)
        self._street = any_word(quoting.streets)
        forms = "|".join(quoting.legal_forms)
        self._legal_form = re.compile(rf"(?:(?:^|\W+)(?:{forms})\b)+\W*$", re.IGNORECASE)

    def lines(self, lines: Sequence[Line]) -> list[Line]:
        """The first that names a business, or else the very first, if that is nobody's name."""
        top = sorted(lines, key=lambda line: line.top)[:_FIRST_LINES]
        earlier: list[Line] = []
        for line in filter(self._may_name_seller, top):
            name = line._replace(text=self._name_in(line.text))
            if not self._words.place.search(line.text):
                earlier.append(name)
            elif not self._is_generic(name.text):
                return [name]
            elif earlier and not name.text:  # (NORTH) LTD
                return earlier[-1:]
            elif earlier and not self._words.may_be_name(earlier[-1].text):
                # "COFFEE" ends the name that the line before began, but "Store 0421" does not.
                return earlier[-1:] if _TRAILING_CODE.search(line.text) else [earlier[-1], name]
        return [line for line in earlier[:1] if not self._words.may_be_name(line.text)]

    def _may_name_seller(self, line: Line) -> bool:
        if len(line.text) > _MOST_CHARACTERS:
            return False
        text = self._name_in(line.text)
        if self._not_seller.search(text) or text.count(",") > 1:
            return False
        has_number, is_business = re.search(r"\d", text), self._words.place.search(line.text)
        if self._street.search(text):  # Mill Street Bakery, but not Mill Street
            return not has_number and bool(self._words.place.search(self._street.split(text)[-1]))
        return bool(is_business or (LETTERS.search(text) and not re.match(r"\W*\d", text)))

    def _is_generic(self, name: str) -> bool:
        """As "Coffee Shop" is, but not "Quickmart"."""
        words = self._words
        return is_only(words.place, name) and all(map(words.is_ordinary, name.split()))

    def _name_in(self, text: str) -> str:
        """As a person would say it: with no branch, registration number or legal form."""
        text = _TRAILING_CODE.sub("", _BRACKETS.sub("", _GREETING.sub("", text)))
        return self._legal_form.sub("", text).strip()


def without_capitals(name: str) -> str:
    """Tills print in capitals. Initials keep theirs, and so does a name of one word, as IKEA."""
    if not name.isupper() or " " not in name:
        return name
    word = r"\b(?=\w*[AEIOUY])[^\W\d_]{3,}(?:'S)?|\b(?:OF|IN|ON|AT|TO)\b"
    return re.sub(word, lambda found: found[0].capitalize(), name)
