"""What speaks for and against each keyword that a picture could get.

A cosine alone says little: a right term has 0.09 with one picture, and a wrong one 0.14 with
another. So each term is judged by how it stands among the built-in terms for that picture.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from veilcap.models.contract import Floats, unit
from veilcap.models.keywords.terms import Term

MEASURES = 5  # of a keyword's features, before its meaning

_CANDIDATES, _RUNNERS_UP = 8, 30  # terms that may give keywords, and that those are set against
_TEMPERATURE = 0.025  # of the softmax over the runners-up
_RIDGE = 0.1  # keeps the covariance of nearly equal terms invertible


class Evidence:
    def __init__(self, terms: Sequence[Term], embeddings: Floats) -> None:
        self._terms, self._embeddings = terms, embeddings
        self._centre = embeddings.mean(axis=0)
        # If a bare "asian" could fit best, some people's pictures would get no keyword at all.
        self._is_ranked = np.array([bool(term.broader) or not term.is_sensitive for term in terms])
        self._meanings = _meanings(terms, embeddings)

    def cosines(self, embedding: Floats) -> Floats:
        """(terms,). A term that only serves to check users' terms has the lowest that there is."""
        return np.where(self._is_ranked, self._embeddings @ embedding, np.float32(-1))

    def centred(self, embeddings: Floats) -> Floats:
        """Without what all texts share, so that their cosines tell how alike they mean."""
        return unit(embeddings - self._centre)

    def features(self, embedding: Floats, cosines: Floats) -> dict[str, Floats]:
        """For each keyword of the best terms, in their order: some measures, and then its meaning.

        From its meaning, a linear model learns which kinds of word tend to be right. A thing that
        can be seen is right more often than an activity or a place that goes with the subject.
        """
        ranked = np.argsort(-cosines, kind="stable")[:_RUNNERS_UP]
        softmax = np.exp(cosines[ranked] / _TEMPERATURE)
        shares: defaultdict[str, float] = defaultdict(float)
        for index, share in zip(ranked, softmax / softmax.sum(), strict=True):
            for keyword in self._terms[index].keywords:
                shares[keyword] += share  # so a leopard and a cheetah both speak for "animal"

        candidates, axis = ranked[:_CANDIDATES], unit(self._centre)
        centred = self.centred(self._embeddings[candidates])
        novelties = _novelties(centred, embedding - (embedding @ axis) * axis)
        features: dict[str, Floats] = {}
        for index, novelty in zip(candidates, novelties, strict=True):
            for keyword in self._terms[index].keywords:
                meaning = self._meanings[keyword]
                measures = [
                    np.log(shares[keyword]),
                    novelty,
                    cosines[ranked[0]] - cosines[index],
                    meaning @ embedding - cosines[index],  # a tuna sandwich is no "animal"
                    self._embeddings[index] @ axis,  # everyday words lie near the centre
                ]
                row = np.concatenate([measures, self.centred(meaning)], dtype=np.float32)
                features.setdefault(keyword, row)
        return features


def _meanings(terms: Sequence[Term], embeddings: Floats) -> dict[str, Floats]:
    """Each keyword's embedding: its own term's, or else the mean of the terms that bring it."""
    members = defaultdict(list)
    own: dict[str, Floats] = {}
    for index, term in enumerate(terms):
        for keyword in term.broader:
            members[keyword].append(index)
        if not term.is_sensitive:
            own.setdefault(term.keyword or term.text, embeddings[index])
    return {keyword: embeddings[rows].mean(axis=0) for keyword, rows in members.items()} | own


def _novelties(terms: Floats, picture: Floats) -> Floats:
    """How much of the picture each term explains that the terms before it do not.

    It is the residual of each term's score after a regression on the earlier ones' scores.
    """
    factor = np.linalg.cholesky(terms @ terms.T + _RIDGE * np.eye(len(terms)))
    return np.asarray(np.linalg.solve(factor, terms @ picture) * np.diag(factor), np.float32)
