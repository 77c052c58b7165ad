"""Which files and pages hold a query's words, and how much that counts."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from veilcap.index.connections import Connection
from veilcap.index.query import Kind, Term, as_name, as_phrase
from veilcap.index.words import NUMBER_BITS, PAGED, Texts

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
        # A code finds its file, even if that does not call itself an invoice.
        needed = [term for term in terms if term.kind is not Kind.WORD]
        part = np.setdiff1d(self.holders(needed), whole)
        part_gains = np.full(len(part), _EVERY_CODE)
        return Matches(np.concatenate([whole, part]), np.concatenate([gains, part_gains]))

    def holders(self, terms: Sequence[Term]) -> Keys:
        """The rows that hold them all; and one page of a document that has them on several."""
        if not terms:
            return np.zeros(0, np.int64)
        every_term = " AND ".join(term.forgiving for term in terms)
        if len(terms) == 1:
            return self._find(every_term, terms)
        if all(term.kind is Kind.NAME for term in terms):  # Anna with a brown dog is not Anna Brown
            every_term = f"{_WRITTEN_OR_VISIBLE}: ({every_term}) OR model: ({every_term})"
        found = self._find(every_term, terms)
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
            found.append(name if is_word and has_capital and self._is_listed(name) else term)
        return found

    def _is_listed(self, name: Term) -> bool:
        condition, values = _unstemmed([name], ["people"])
        query = f"SELECT 1 FROM words WHERE words MATCH ? AND {condition} LIMIT 1"
        return bool(self._connection.execute(query, [f"people: {name.exact}", *values]).fetchall())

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
        condition, values = _unstemmed([term])
        query = (
            "SELECT substr(place, 1, 32), page, words.rowid FROM words "
            f"CROSS JOIN files ON number = words.rowid & {NUMBER_MASK} "
            f"WHERE words MATCH ? AND {condition}"
        )
        rows = self._connection.execute(query, [f'"{PAGED}" AND {term.forgiving}', *values])
        return [_Page(*row) for row in rows]

    def _find(self, expression: str, terms: Sequence[Term] = (), most: int = -1) -> Keys:
        condition, values = _unstemmed(terms)
        query = f"SELECT rowid FROM words WHERE words MATCH ? AND {condition} LIMIT ?"
        rows = self._connection.execute(query, [expression, *values, most])
        return np.array(rows.fetchall(), np.int64).reshape(-1)


def _unstemmed(
    terms: Sequence[Term], columns: Sequence[str] = Texts._fields
) -> tuple[str, list[str]]:
    """A condition that the literal terms are there as they are. FTS5 compares only their stems."""
    joined = " || ' | ' || ".join(f"words.{column}" for column in columns)
    text = f"' ' || {joined} || ' '"
    for character in (10, 12):  # the ends of lines and of spellings
        text = f"replace({text}, char({character}), ' ')"
    text = f"replace(replace({text}, '  ', ' '), '  ', ' ')"  # of lines that have no word
    conditions, values = ["1"], []
    for term in terms:
        if term.is_literal:
            phrases = [f" {x} " for x in dict.fromkeys(term.spellings + term.misreadings)]
            conditions.append(f"({' OR '.join([f'instr({text}, ?)'] * len(phrases))})")
            values += phrases
    return " AND ".join(conditions), values
