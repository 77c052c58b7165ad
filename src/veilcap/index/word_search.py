"""Which files and pages hold a query's words, and how much that counts."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from veilcap.index.connections import Connection
from veilcap.index.inflections import may_be_name
from veilcap.index.query import Kind, Term, as_name, as_phrase, identifying
from veilcap.index.spelling import name_token
from veilcap.index.words import NUMBER_BITS, PAGED

Keys = NDArray[np.int64]  # of rows of `words`
NUMBER_MASK = 2**NUMBER_BITS - 1

# What is added to a cosine. True ones lie between 0.08 and 0.2.
_EVERY_TERM, _EVERY_CODE = 1.0, 0.5
_NOT_THE_MODELS, _LONE_VISIBLE_WORD, _SIDE_BY_SIDE, _RARE_TERMS = 0.1, 0.04, 0.1, 0.02
_RARE = 200  # a term in this many files says little by itself
_MOST_TERMS_OF_A_NAME = 3  # without capitals. Each pair of words that is tried costs a look-up
_WRITTEN, _WRITTEN_OR_VISIBLE = "{people own name}", "{people own name visible}"


class Matches(NamedTuple):
    keys: Keys
    gains: NDArray[np.float64]


class _Page(NamedTuple):
    document: str  # its place, without #page=N
    number: int
    key: int


class WordSearch:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def matches(self, terms: Sequence[Term]) -> Matches:
        """The rows that hold every term, and those that hold at least every code and phrase."""
        whole = self.holders(terms)
        gains = np.full(len(whole), _EVERY_TERM)
        if len(whole):
            gains += self._gains(terms, whole)
        kinds = {term.kind for term in terms}
        if Kind.WORD not in kinds or kinds.isdisjoint({Kind.CODE, Kind.PHRASE}):
            return Matches(whole, gains)
        part = np.setdiff1d(self.holders(identifying(terms)), whole)
        part_gains = np.full(len(part), _EVERY_CODE)
        return Matches(np.concatenate([whole, part]), np.concatenate([gains, part_gains]))

    def holders(self, terms: Sequence[Term]) -> Keys:
        """The rows that hold them all; and one page of a document that has them on several."""
        if not terms:
            return np.zeros(0, np.int64)
        every_term = " AND ".join(term.forgiving for term in terms)
        if len(terms) == 1:
            return self._find(every_term)
        if all(term.kind is Kind.NAME for term in terms):  # Anna with a brown dog is not Anna Brown
            every_term = f"{_WRITTEN_OR_VISIBLE}: ({every_term}) OR model: ({every_term})"
        found = self._find(every_term)
        return np.concatenate([found, np.array(self._spread_over_pages(terms), np.int64)])

    def rare_terms(self, terms: Sequence[Term]) -> dict[int, float]:
        """By picture: a small gain for each telling term, where the others are missing."""
        gains: dict[int, float] = defaultdict(float)
        for term in terms if len(terms) > 1 else ():
            keys = self._find(f"{_WRITTEN_OR_VISIBLE}: {term.forgiving}", most=_RARE)
            for picture in set((keys >> NUMBER_BITS).tolist()) if len(keys) < _RARE else ():
                gains[picture] += _RARE_TERMS / len(terms)
        return gains

    def with_names(self, terms: Sequence[Term]) -> list[Term]:
        """Words become names where some file's metadata lists such a person.

        One word needs a capital for that: Rose, but not rose. Two words of one person's name become
        one term, since Anna Jones beside Bob Smith is not Anna Smith.
        """
        found: list[Term] = []
        rest = list(terms)
        while rest:
            term = rest.pop(0)
            is_word, has_capital = term.kind is Kind.WORD, term.text[0].isupper()
            may_begin_name = is_word and (has_capital or len(terms) <= _MOST_TERMS_OF_A_NAME)
            if may_begin_name and rest and rest[0].kind is Kind.WORD:
                both = as_name(f"{term.text} {rest[0].text}")
                if self._is_listed(both):
                    found.append(both)
                    del rest[0]
                    continue
            name = as_name(term.text)
            is_name = is_word and has_capital and self._is_listed(name)
            found.append(name if is_name else self._narrowed(term))
        return found

    def _is_listed(self, name: Term) -> bool:
        return self._is_held(f"people: {name.exact}")

    def _narrowed(self, term: Term) -> Term:
        """Where a file has Manning, "manning" is taken to mean that, and not "man"."""
        word = term.spellings[0]
        if term.forms and may_be_name(word) and self._is_held(f'"{name_token(word)}"'):
            return term.as_possible_name()
        return term

    def _is_held(self, expression: str) -> bool:
        return len(self._find(expression, most=1)) > 0

    def _gains(self, terms: Sequence[Term], keys: Keys) -> NDArray[np.float64]:
        def matching(expression: str) -> NDArray[np.bool_]:
            return np.isin(keys, self._find(expression))

        exact = " AND ".join(term.exact for term in terms)
        gains = np.zeros(len(keys))
        gains[matching(f"{_WRITTEN_OR_VISIBLE}: ({exact})")] = _NOT_THE_MODELS
        if len(terms) > 1:
            phrase = as_phrase(" ".join(term.text for term in terms))
            gains += _SIDE_BY_SIDE * matching(f"{_WRITTEN_OR_VISIBLE}: {phrase}")
        elif terms[0].kind is Kind.WORD and gains.any():
            # A receipt that lists "chicken" must not come before every photo of one.
            gains[(gains > 0) & ~matching(f"{_WRITTEN}: {exact}")] = _LONE_VISIBLE_WORD
        return gains

    def _spread_over_pages(self, terms: Sequence[Term]) -> list[int]:
        """Of each document that has every term, but on no one page: its most telling page."""
        held: dict[_Page, list[Term]] = defaultdict(list)
        documents: set[str] | None = None
        for term in terms:
            pages = [
                x for x in self._pages_with(term) if documents is None or x.document in documents
            ]
            if not (documents := {page.document for page in pages}):
                return []
            for page in pages:
                held[page].append(term)

        def weight(page: _Page) -> tuple[int, int, bool, int]:
            telling = sum(term.kind is not Kind.WORD for term in held[page])
            # The first page may hold a term only in the file's name or metadata.
            return telling, len(held[page]), page.number > 1, -page.number

        best = {x.document: x for x in sorted(held, key=weight)}  # the last one stays
        return [best[x].key for x in sorted(documents or ()) if len(held[best[x]]) < len(terms)]

    def _pages_with(self, term: Term) -> list[_Page]:
        query = (
            "SELECT substr(place, 1, 32), page, words.rowid FROM words "
            f"CROSS JOIN files ON number = words.rowid & {NUMBER_MASK} "
            "WHERE words MATCH ?"
        )
        rows = self._connection.execute(query, [f'"{PAGED}" AND {term.forgiving}'])
        return [_Page(*row) for row in rows]

    def _find(self, expression: str, most: int = -1) -> Keys:
        query = "SELECT rowid FROM words WHERE words MATCH ? LIMIT ?"
        rows = self._connection.execute(query, [expression, most])
        return np.array(rows.fetchall(), np.int64).reshape(-1)
