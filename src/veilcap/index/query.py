"""Reading a query. Quotation marks make a phrase, and all else is text, which FTS5 gets quoted."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from itertools import groupby
from typing import NamedTuple

from veilcap.index.spelling import closed_up, code_token, tokens

_MOST_TERMS = 64
_STOP_WORDS = {"a", "an", "and", "are", "at", "by", "for", "from"}
_STOP_WORDS |= {"in", "is", "of", "on", "the", "to", "with"}
# The quotation marks of most languages. After a digit, a mark stands for inches and opens nothing.
_QUOTES = '"\u201c\u201d\u201e\u00ab\u00bb\u300c\u300d\uff02'
_PHRASE = re.compile(rf"(?<![0-9])[{_QUOTES}]([^{_QUOTES}]*)[{_QUOTES}]")
_YEAR = re.compile(r"(18|19|20)\d\d")
_NUMBER_THAT_DESCRIBES = re.compile(r"\d+ (st|nd|rd|th|s)|\d\d? [a-z]{3,}( [a-z]+)*")  # 2-year-old
_ADDRESS_OR_FILE_NAME = re.compile(
    r"\w@\w|://|^www\.|\w\.(jpe?g|png|pdf|tiff?|heic|mp4|mov)$", re.I
)


class Kind(Enum):
    WORD = auto()  # only a word can describe what a picture looks like
    YEAR = auto()
    NAME = auto()
    CODE = auto()  # or a number
    PHRASE = auto()


class Term(NamedTuple):
    text: str  # as it was typed
    kind: Kind
    exact: str  # an expression for FTS5
    forgiving: str  # the same, but it also matches what OCR may have made of a code


def parse(query: str) -> list[Term]:
    terms: list[Term] = []
    # Every second piece lay between quotation marks.
    for place, piece in enumerate(_PHRASE.split(query)):
        if place % 2 == 0:
            terms += _unquoted(piece)
        elif tokens(piece):
            terms.append(_term(piece, Kind.PHRASE))
    if not any(re.search(r"[^\W\d_]", term.text) for term in terms):  # 42 is no count of anything
        terms = [x._replace(kind=Kind.CODE) if x.kind is Kind.WORD else x for x in terms]
    return list(dict.fromkeys(terms))[:_MOST_TERMS]


def spellings(text: str) -> list[str]:
    return list(dict.fromkeys([tokens(text), tokens(closed_up(text))]))


def as_phrase(text: str) -> str:
    return _any_of(spellings(text))


def _unquoted(text: str) -> Iterator[Term]:
    words = [word for word in text.split() if tokens(word)][:_MOST_TERMS]
    for are_groups, run in groupby(words, _may_be_group):
        found = list(run)
        terms = [_term(x, _kind_of(x)) for x in found if tokens(x) not in _STOP_WORDS]
        if are_groups and len(terms) > 1 and _kind_of("".join(found)) is Kind.CODE:
            yield from _grouped_code(found, terms)
        else:
            yield from terms


def _may_be_group(word: str) -> bool:
    return any(map(str.isdigit, word)) or (word.isupper() and len(word) <= 4)


def _grouped_code(words: list[str], terms: list[Term]) -> Iterator[Term]:
    """020 7946 0958 may be one number, which the file groups in another way, or three."""
    whole = _term(" ".join(words), Kind.CODE)
    for term in terms:
        yield term._replace(
            exact=f"({term.exact} OR {whole.exact})",
            forgiving=f"({term.forgiving} OR {whole.forgiving})",
        )


def _kind_of(word: str) -> Kind:
    spelled = tokens(word)
    digits = sum(map(str.isdigit, spelled))
    if _YEAR.fullmatch(spelled):
        return Kind.YEAR
    if _ADDRESS_OR_FILE_NAME.search(word):
        return Kind.CODE
    if not digits or not spelled.isascii() or _NUMBER_THAT_DESCRIBES.fullmatch(spelled):
        return Kind.CODE if digits >= 3 and not spelled.isascii() else Kind.WORD
    return Kind.CODE if digits >= 3 or len(spelled.replace(" ", "")) >= 4 else Kind.WORD


def _term(text: str, kind: Kind) -> Term:
    exact = spellings(text)
    if kind is not Kind.CODE:
        return Term(text, kind, _any_of(exact), _any_of(exact))
    whole, misread = code_token(text, forgiving=False), code_token(text, forgiving=True)
    if whole is None or misread is None:
        return Term(text, kind, _any_of(exact), _any_of(exact))
    if len(whole) > 6:  # as 02079460958, which OCR may have joined to the word before
        exact.append(tokens(whole))
    return Term(text, kind, _any_of([*exact, whole]), _any_of([*exact, whole, misread]))


def _any_of(phrases: list[str]) -> str:
    """Tokens hold no quotation mark, so none of them can be read as syntax."""
    return "(" + " OR ".join(f'"{phrase}"' for phrase in dict.fromkeys(phrases)) + ")"
