"""Which terms fit a picture."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from veilcap.models.contract import Floats
from veilcap.models.keywords.evidence import MEASURES, Evidence
from veilcap.models.keywords.terms import Term

MAX_KEYWORDS = 10
VERSION = 5  # raise it with any change to the rules, so that stored keywords are chosen again
# Of a logistic regression on a keyword's features, with its bias last: tools/keyword_weights.py.
WEIGHTS_FILE = Path(__file__).with_name("weights.npy")

_LEAST_COSINE = 0.06  # a floor for pictures that nothing fits; it was not fitted
_TO_GIVE = 0.2  # the log-odds of being right, which trade wrong keywords for missing ones

# A user's term must match the built-in one of this rank, and be close behind their own best. Both
# come from a small grid, on dev pictures, with twenty terms in English, German and Japanese.
_RANK_TO_REACH, _MOST_BEHIND = 20, 0.025
_SYNONYMS = 0.75  # the cosine between two terms, once what all texts share is taken away


class Chooser(Protocol):
    def choose(self, embedding: Floats) -> list[str]:
        """A picture's keywords, the best fitting first."""


class BuiltInChooser:
    def __init__(self, terms: Sequence[Term], embeddings: Floats) -> None:
        self.terms, self.embeddings = terms, embeddings
        self.evidence = Evidence(terms, embeddings)
        self._weights, self._bias = np.split(np.load(WEIGHTS_FILE), [-1])
        if len(self._weights) != MEASURES + embeddings.shape[1]:  # the meanings of another model
            self._weights = np.pad(self._weights[:MEASURES], (0, embeddings.shape[1]))
        self._synonyms = {term.keyword: term.synonym for term in terms if term.synonym}

    def choose(self, embedding: Floats) -> list[str]:
        cosines = self.evidence.cosines(embedding)
        if cosines.max() < _LEAST_COSINE:
            return []
        features = self.evidence.features(embedding, cosines)
        odds = {keyword: row @ self._weights + self._bias[0] for keyword, row in features.items()}
        least = min(_TO_GIVE, max(odds.values(), default=0))  # the likeliest is always given
        keywords = [keyword for keyword in odds if odds[keyword] >= least]
        return _first_distinct([*keywords, *map(self._synonyms.get, keywords)])


class OwnChooser:
    """Among a user's terms, of which none may fit. The built-in ones show what a good fit is."""

    def __init__(self, terms: Sequence[str], embeddings: Floats, built_in: BuiltInChooser) -> None:
        self._terms, self._embeddings, self._built_in = terms, embeddings, built_in
        self._by_lower_case = {term.casefold(): term for term in terms}

    def choose(self, embedding: Floats) -> list[str]:
        cosines = self._embeddings @ embedding
        to_reach = np.sort(self._built_in.evidence.cosines(embedding))[-_RANK_TO_REACH]
        least = max(to_reach, cosines.max() - _MOST_BEHIND, _LEAST_COSINE)
        chosen: list[int] = []
        for index in np.argsort(-cosines, kind="stable")[: 2 * MAX_KEYWORDS]:
            if cosines[index] >= least and not self._is_synonym(index, chosen):
                chosen.append(index)
        # A broad term such as "vehicle" has a low cosine, but follows from a built-in keyword.
        implied = map(self._by_lower_case.get, self._built_in.choose(embedding))
        return _first_distinct([*(self._terms[index] for index in chosen), *implied])

    def _is_synonym(self, index: int, chosen: list[int]) -> bool:
        term, *others = self._built_in.evidence.centred(self._embeddings[[index, *chosen]])
        return any(term @ other > _SYNONYMS for other in others)


def _first_distinct(keywords: Iterable[str | None]) -> list[str]:
    return list(dict.fromkeys(filter(None, keywords)))[:MAX_KEYWORDS]
