"""Putting hits in order: those that hold the words, and then those that only look like them."""

import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from veilcap.index.database import Database
from veilcap.index.entries import COLUMNS, FILES, Hit
from veilcap.index.query import Kind, Term
from veilcap.index.vectors import Cosines
from veilcap.index.videos import for_its_video
from veilcap.index.word_search import NUMBER_MASK, Keys, WordSearch
from veilcap.index.words import NUMBER_BITS, snippet

_LOOKED_UP = 64  # rows at once
_COMPARED_BY_TEXT = 128  # of the best hits
_TIE_BREAK = 1e-9
_IN_OTHER_SPELLINGS = 0.1  # what a word counts for that is there, but not as it was typed
_MOST_WORDS_BESIDE_A_CODE = 3  # a query with more describes a scene, as of a runner with a number

NO_COSINES = Cosines(np.zeros(0, np.int64), np.zeros(0, np.float32))


class Ranked(NamedTuple):
    hit: Hit
    key: int  # of its row of `words`


class Ranking:
    """For one search. `where` and `values` pick the files that may be listed."""

    def __init__(self, database: Database, where: str, values: list[object]) -> None:
        self._database, self._where, self._values = database, where, values

    def by_words(self, terms: list[Term], cosines: Cosines) -> Iterator[Ranked]:
        with self._database.reading() as connection:
            keys, gains = WordSearch(connection).matches(terms)
        scores = gains + _cosines_of(keys >> NUMBER_BITS, cosines)
        if len(terms) > 1:
            self._order_by_text(terms, keys >> NUMBER_BITS, gains, scores)
        return self._look_up("number", keys & NUMBER_MASK, scores, "words")

    def by_meaning(self, terms: list[Term], cosines: Cosines, least: float) -> Iterator[Ranked]:
        """What has no look must be held all the same: "Christmas 2019" lists only that year."""
        fits = cosines.values >= least
        pictures, scores = cosines.pictures[fits], cosines.values[fits].astype(np.float64)
        if not len(pictures):
            return
        with self._database.reading() as connection:
            search = WordSearch(connection)
            gains = search.rare_terms(terms)
            required = _required(terms)
            holders = search.holders(required)
        for place in np.flatnonzero(np.isin(pictures, list(gains))):
            scores[place] += gains[pictures[place]]
        if required:
            yield from self._among(holders, Cosines(pictures, scores.astype(np.float32)))
        else:
            yield from self._look_up("picture", pictures, scores, "meaning")

    def with_snippets(self, found: Iterable[Ranked], terms: list[Term]) -> list[Hit]:
        expression = " OR ".join(term.forgiving for term in terms)
        with self._database.reading() as connection:
            hits = [
                replace(hit, snippet=snippet(connection, key, hit, expression))
                if hit.matched == "words"
                else hit
                for hit, key in found
            ]
        return [for_its_video(self._database, hit) for hit in hits]

    def _order_by_text(
        self,
        terms: list[Term],
        pictures: Keys,
        gains: NDArray[np.float64],
        scores: NDArray[np.float64],
    ) -> None:
        """Documents that match equally swap scores, since their looks do not tell them apart."""
        best = np.argsort(-scores, kind="stable")[:_COMPARED_BY_TEXT]
        query = "SELECT id, text FROM pictures WHERE id IN (SELECT value FROM json_each(?))"
        texts = dict(self._database.rows(query, json.dumps(pictures[best].tolist())))
        likelihoods = {x: _likelihood(terms, texts.get(pictures[x]) or "") for x in best.tolist()}
        for gain in set(gains[best].tolist()):
            equals = [x for x in likelihoods if gains[x] == gain and likelihoods[x]]
            # Codes and names have no cosines, so their scores tie unless they are set apart.
            descending = scores[equals] + _TIE_BREAK * np.arange(len(equals), 0, -1)
            scores[sorted(equals, key=lambda x: -likelihoods[x])] = descending

    def _among(self, keys: Keys, fitting: Cosines) -> Iterator[Ranked]:
        keys = keys[np.isin(keys >> NUMBER_BITS, fitting.pictures)]
        scores = _cosines_of(keys >> NUMBER_BITS, fitting)
        return self._look_up("number", keys & NUMBER_MASK, scores, "meaning")

    def _look_up(
        self, column: str, values: Keys, scores: NDArray[np.float64], matched: str
    ) -> Iterator[Ranked]:
        """The rows of `files` that have these values in that column, the best first."""
        query = (
            f"SELECT {column}, number, {COLUMNS} FROM {FILES} "
            f"WHERE {column} IN (SELECT value FROM json_each(?)) AND {self._where}"
        )
        order = np.argsort(-scores, kind="stable")
        for start in range(0, len(order), _LOOKED_UP):
            batch = order[start : start + _LOOKED_UP]
            score_of = dict(zip(values[batch].tolist(), scores[batch].tolist(), strict=True))
            rows = self._database.rows(query, json.dumps(list(score_of)), *self._values)
            for value, number, *row in sorted(rows, key=lambda x: (-score_of[x[0]], x[2])):
                hit = Hit.of(row, round(score_of[value], 4), matched)
                yield Ranked(hit, hit.id << NUMBER_BITS | number)


def each_once(found: Iterable[Ranked]) -> Iterator[Ranked]:
    """A video is listed once, at its best frame. Pages are listed one by one."""
    seen: set[object] = set()
    for ranked in found:
        identity = ranked.key if ranked.hit.time is None else ranked.hit.path
        if identity not in seen:
            seen.add(identity)
            yield ranked


def _likelihood(terms: list[Term], text: str) -> float:
    """That words drawn from the text are these, as they were typed. Zero if it has none of them."""
    words = text.split()
    counts = [words.count(term.text) for term in terms]
    if not any(counts):
        return 0
    return math.prod((count + _IN_OTHER_SPELLINGS) / len(words) for count in counts)


def _required(terms: list[Term]) -> list[Term]:
    if sum(term.kind is Kind.WORD for term in terms) > _MOST_WORDS_BESIDE_A_CODE:
        return [term for term in terms if term.kind is Kind.PHRASE]
    return [term for term in terms if term.kind is not Kind.WORD]


def _cosines_of(pictures: Keys, cosines: Cosines) -> NDArray[np.float64]:
    """Zero for a blank picture, which has no embedding but may have words."""
    if not len(cosines.pictures):
        return np.zeros(len(pictures))
    places = np.searchsorted(cosines.pictures, pictures).clip(max=len(cosines.pictures) - 1)
    values = cosines.values[places].astype(np.float64)
    return np.where(cosines.pictures[places] == pictures, values, 0.0)
