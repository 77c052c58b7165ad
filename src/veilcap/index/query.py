"""Reading a query. Quotation marks make a phrase, and all else is text, which FTS5 gets quoted."""

import re
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from itertools import groupby
from typing import NamedTuple

from veilcap.index.inflections import may_be_name, other_forms
from veilcap.index.spelling import closed_up, code_token, name_token, tokens

_MOST_TERMS = 64
_STOP_WORDS = {"a", "an", "and", "are", "at", "by", "for", "from"}
_STOP_WORDS |= {"in", "is", "of", "on", "the", "to", "with"}
_LONGEST_PREFIX = 3
_LABELS_OF_ANY_CODE = {"id", "no", "nr", "num", "ref", "tel"}
# The quotation marks of most languages. After a digit, a mark stands for inches and opens nothing.
_QUOTES = '"\u201c\u201d\u201e\u00ab\u00bb\u300c\u300d\uff02'
_PHRASE = re.compile(rf"(?<![0-9])[{_QUOTES}]([^{_QUOTES}]*)[{_QUOTES}]")
_LEAD_IN = re.compile(r"^(photos?|pictures?|images?) +(of|with|from) +", re.I)
_TITLE = re.compile(r"\b([Dd]r|[Mm](r|rs|s))\.? +(?=[^\W\d])")
_POSSESSIVE = re.compile(r"(?<=\w)['\u2019]s\b", re.I)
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
    spellings: tuple[str, ...]  # runs of tokens, of which a file must hold one
    misreadings: tuple[str, ...] = ()  # what OCR may have made of a code
    forms: tuple[str, ...] = ()  # of a word, such as its plural

    @property
    def exact(self) -> str:
        """An expression for FTS5."""
        if not self.forms:
            return _any_of(self.spellings)
        # Only its very spelling finds a name: "wood" does not find a file that lists Anna Woods.
        forms = " OR ".join(map(self._unless_name, self.forms))
        return f"({_any_of(self.spellings)} OR (({forms}) NOT people: {_any_of(self.forms)}))"

    @property
    def forgiving(self) -> str:
        if not self.misreadings:
            return self.exact
        return _any_of(self.spellings + self.misreadings)

    def as_possible_name(self) -> "Term":
        """Manning still finds the Mannings, but not "man" or "manned"."""
        return self._replace(forms=tuple(x for x in self.forms if x.startswith(self.spellings)))

    def _unless_name(self, form: str) -> str:
        is_singular = f"{form}s" in self.spellings  # "lodgings" finds Lodging
        if is_singular or not may_be_name(form):
            return f'"{form}"'
        return f'("{form}" NOT "{name_token(form)}")'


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


def identifying(terms: Sequence[Term]) -> list[Term]:
    """Those that find a file by themselves, since "invoice 4821" may not call itself an invoice.

    A few letters beside a number may be part of the code, so "po 4821" does not find INV-4821.
    """
    found = []
    for place, term in enumerate(terms):
        word = term.spellings[0]
        is_beside_code = any(x.kind is Kind.CODE for x in terms[max(place - 1, 0) : place + 2])
        may_be_prefix = len(word) <= _LONGEST_PREFIX and word.isascii() and word.isalpha()
        is_part_of_code = is_beside_code and may_be_prefix and word not in _LABELS_OF_ANY_CODE
        if term.kind is not Kind.WORD or is_part_of_code:
            found.append(term)
    return found


def without_lead_in(query: str) -> str:
    """No file needs to hold the first words of "photos of Anna"."""
    return _LEAD_IN.sub("", query)


def as_phrase(text: str) -> str:
    return _any_of(_spellings(text))


def as_name(text: str) -> Term:
    """Without the 's of "Anna's". Two words also match in the order of "Smith, Anna"."""
    words = _POSSESSIVE.sub("", text).split()
    orders = " ".join(words), " ".join(reversed(words))
    return Term(text, Kind.NAME, tuple(x for order in orders for x in _spellings(order)))


def _spellings(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys([tokens(text), tokens(closed_up(text))]))


def _unquoted(text: str) -> Iterator[Term]:
    words = [word for word in _TITLE.sub("", text).split() if tokens(word)][:_MOST_TERMS]
    for are_groups, run in groupby(words, _may_be_group):
        found = list(run)
        if are_groups and _is_grouped_code(found):
            yield from _grouped_code(found)
        else:
            yield from (_term(x, _kind_of(x)) for x in found if tokens(x) not in _STOP_WORDS)


def _may_be_group(word: str) -> bool:
    return _has_digit(word) or (word.isupper() and len(word) <= 4)


def _is_grouped_code(groups: list[str]) -> bool:
    """As SW1A 1AA is. "NYC 2019" is a word and a year."""
    has_number = any(_has_digit(x) and _kind_of(x) is not Kind.YEAR for x in groups)
    return len(groups) > 1 and has_number and _kind_of("".join(groups)) is Kind.CODE


def _grouped_code(groups: list[str]) -> Iterator[Term]:
    """4821 7730 may be one number, which the file groups in another way, or two."""
    numbers = [x.strip("+()") for x in groups if _has_digit(x)]
    if len(numbers) > 2 and all(map(str.isalnum, numbers)) and min(map(len, numbers)) < 4:
        # Any receipt holds 06, 12 and 34 somewhere, so such groups count only side by side.
        start = next(place for place, group in enumerate(groups) if _has_digit(group))
        end = max(place for place, group in enumerate(groups) if _has_digit(group)) + 1
        groups = [*groups[:start], " ".join(groups[start:end]), *groups[end:]]
    whole = _term(" ".join(groups), Kind.CODE)
    for term in (_term(x, Kind.CODE) for x in groups if tokens(x) not in _STOP_WORDS):
        yield term._replace(
            spellings=term.spellings + whole.spellings,
            misreadings=term.misreadings + whole.misreadings,
        )


def _has_digit(word: str) -> bool:
    return any(map(str.isdigit, word))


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
    if kind is Kind.WORD:
        return _word(text)
    spellings = _spellings(text)
    whole, misread = code_token(text, forgiving=False), code_token(text, forgiving=True)
    if kind is not Kind.CODE or whole is None or misread is None:
        return Term(text, kind, spellings)
    if len(whole) > 6:  # as 02079460958, which OCR may have joined to the word before
        spellings += (tokens(whole),)
    return Term(text, kind, (*spellings, whole), (misread,))


def _word(text: str) -> Term:
    spellings, forms = _spellings(text), []
    for spelling in spellings:
        *before, last = spelling.split()
        forms += [" ".join([*before, form]) for form in other_forms(last)]
    term = Term(text, Kind.WORD, spellings, forms=tuple(forms))
    return term.as_possible_name() if text.istitle() and may_be_name(spellings[0]) else term


def _any_of(phrases: Iterable[str]) -> str:
    """Tokens hold no quotation mark, so none of them can be read as syntax."""
    return "(" + " OR ".join(f'"{phrase}"' for phrase in dict.fromkeys(phrases)) + ")"
