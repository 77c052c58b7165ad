"""Which terms fit a picture.

A cosine alone says little: a right term has 0.09 with one picture, and a wrong one 0.14 with
another. So each term is judged by how it stands among the built-in terms for that picture.
"""

from collections.abc import Iterable, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from veilcap.models.contract import Floats, unit
from veilcap.models.keywords.terms import Term

MAX_KEYWORDS = 10
VERSION = 3  # raise it with any change to the rules, so that stored keywords are chosen again

_LEAST_COSINE = 0.06  # a floor for pictures that nothing fits; it was not fitted
_CANDIDATES, _RUNNERS_UP = 12, 30

# The log-odds that a built-in term is right. The weights are those of a logistic regression on
# model-labelled grades of the 200 dev pictures of benchmarks/keywords.py: of all the candidates for
# half of them, and of the keywords that were given for the rest. Those grades and the fit are not
# in the repository, so judge any change by that benchmark, whose test pictures played no part.
_PER_GAP_TO_BEST = -20.4
_PER_LEAD_OVER_RUNNERS_UP = 38.9
_PER_COMMONNESS = 19.8
_IF_SIBLING_IS_BETTER = -1.63  # a leopard is seldom a cheetah too
_BASE = 0.15
# Of five thresholds from 0.7 to 1.3, this best traded right keywords for named objects on dev.
# A wrong term would bring wrong broader keywords with it, so those ask for 0.5 more.
_TO_GIVE, _TO_GIVE_BROADER = 0.85, 1.35

# A user's term must match the built-in one of this rank, and be close behind their own best. Both
# come from a small grid, on dev pictures, with twenty terms in English, German and Japanese.
_RANK_TO_REACH, _MOST_BEHIND = 20, 0.025
_SYNONYMS = 0.75  # the cosine between two terms, once what all texts share is taken away


class Chooser(Protocol):
    def choose(self, embedding: Floats) -> list[str]:
        """A picture's keywords, the surest first."""


class BuiltInChooser:
    def __init__(self, terms: Sequence[Term], embeddings: Floats) -> None:
        self.terms, self.embeddings = terms, embeddings
        self._centre = embeddings.mean(axis=0)
        # Everyday words lie near the centre of all texts, and rare ones far from it.
        nearness = embeddings @ unit(self._centre)
        self._commonness = nearness - nearness.mean()
        # If a bare "asian" could fit best, some people's pictures would get no keyword at all.
        self._is_ranked = np.array([bool(term.broader) or not term.is_sensitive for term in terms])

    def cosines(self, embedding: Floats) -> Floats:
        """(terms,). A term that only serves to check users' terms has the lowest that there is."""
        return np.where(self._is_ranked, self.embeddings @ embedding, np.float32(-1))

    def choose(self, embedding: Floats) -> list[str]:
        cosines = self.cosines(embedding)
        ranked = np.argsort(-cosines, kind="stable")[:_RUNNERS_UP]
        if cosines[ranked[0]] < _LEAST_COSINE:
            return []
        odds = self._log_odds(cosines, ranked)
        keywords: list[str | None] = []
        for rank in np.argsort(-odds, kind="stable"):
            term, is_best = self.terms[ranked[rank]], rank == 0
            if is_best or odds[rank] > _TO_GIVE:
                keywords.append(term.keyword)
                if is_best or odds[rank] > _TO_GIVE_BROADER or term.keyword is None:
                    keywords += term.broader
        return _first_distinct(keywords)

    def centred(self, embeddings: Floats) -> Floats:
        """Without what all texts share, so that their cosines tell how alike they mean."""
        return unit(embeddings - self._centre)

    def _log_odds(self, cosines: Floats, ranked: NDArray[np.intp]) -> Floats:
        candidates = ranked[:_CANDIDATES]
        groups_seen: set[tuple[str, ...]] = set()
        has_better_sibling = np.zeros(len(candidates))
        for rank, index in enumerate(candidates):
            term = self.terms[index]
            if term.keyword and term.broader:
                has_better_sibling[rank] = term.broader in groups_seen
                groups_seen.add(term.broader)
        odds = (
            _BASE
            + _PER_GAP_TO_BEST * (cosines[ranked[0]] - cosines[candidates])
            + _PER_LEAD_OVER_RUNNERS_UP * (cosines[candidates] - cosines[ranked].mean())
            + _PER_COMMONNESS * self._commonness[candidates]
            + _IF_SIBLING_IS_BETTER * has_better_sibling
        )
        return np.asarray(odds, np.float32)


class OwnChooser:
    """Among a user's terms, of which none may fit. The built-in ones show what a good fit is."""

    def __init__(self, terms: Sequence[str], embeddings: Floats, built_in: BuiltInChooser) -> None:
        self._terms, self._embeddings, self._built_in = terms, embeddings, built_in
        self._by_lower_case = {term.casefold(): term for term in terms}

    def choose(self, embedding: Floats) -> list[str]:
        cosines = self._embeddings @ embedding
        to_reach = np.sort(self._built_in.cosines(embedding))[-_RANK_TO_REACH]
        least = max(to_reach, cosines.max() - _MOST_BEHIND, _LEAST_COSINE)
        chosen: list[int] = []
        for index in np.argsort(-cosines, kind="stable")[: 2 * MAX_KEYWORDS]:
            if cosines[index] >= least and not self._is_synonym(index, chosen):
                chosen.append(index)
        # A broad term such as "vehicle" has a low cosine, but follows from a built-in keyword.
        implied = map(self._by_lower_case.get, self._built_in.choose(embedding))
        return _first_distinct([*(self._terms[index] for index in chosen), *implied])

    def _is_synonym(self, index: int, chosen: list[int]) -> bool:
        term, *others = self._built_in.centred(self._embeddings[[index, *chosen]])
        return any(term @ other > _SYNONYMS for other in others)


def _first_distinct(keywords: Iterable[str | None]) -> list[str]:
    return list(dict.fromkeys(filter(None, keywords)))[:MAX_KEYWORDS]
