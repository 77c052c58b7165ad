"""Comparing words with a picture through a concept decoder's bank, at almost no cost."""

import re
from collections.abc import Sequence

import numpy as np

from veilcap.models.backends.graphs import cached_array
from veilcap.models.contract import Floats
from veilcap.models.description import SearchSettings
from veilcap.models.encoder_decoder.folder import StoredModel
from veilcap.models.search import Indices, Scores

_STANDS_OUT = 2  # standard deviations above a picture's mean cosine with the concepts
_REPEAT_COST = 3.0  # to the log-probability of a concept that the caption has named already
_NO_CONCEPT = -1


class ConceptCheck:
    def __init__(self, stored: StoredModel) -> None:
        bank = cached_array("check", [stored.identity], lambda: _bank(stored))
        self._embeddings, self._tokens = bank[:, :-1], bank[:, -1].astype(np.int64)
        self._rows = {int(token): row for row, token in enumerate(self._tokens)}
        words = stored.vocabulary.tokens(self._tokens.tolist())
        stems = [re.sub("e?s$|e$", "", word) for word in words]
        # For each token, a number that a concept shares with its plural.
        self.concepts = np.full(len(stored.vocabulary), _NO_CONCEPT)
        self.concepts[self._tokens] = np.unique(stems, return_inverse=True)[1]

    def support(self, embedding: Floats, tokens: Sequence[int]) -> float:
        """The picture's best cosine with "a photo of WORD", over the caption's words."""
        known = (self._embeddings[self._rows[token]] for token in tokens if token in self._rows)
        return float(max((word @ embedding for word in known), default=0))

    def prominence(self, embedding: Floats) -> Floats:
        """For each token, by how many deviations it passes `_STANDS_OUT`, or else 0."""
        cosines = np.einsum("cw,w->c", self._embeddings, embedding)  # BLAS would start threads
        deviations = (cosines - cosines.mean()) / max(cosines.std(), 1e-12)
        prominence = np.zeros(len(self.concepts), np.float32)
        prominence[self._tokens] = (deviations - _STANDS_OUT).clip(0)
        return prominence


class ConceptGuide:
    """Leads a search towards what the pictures show most clearly.

    A decoder prefers the words that it has often seen, so it would call an unusual animal a dog.
    """

    def __init__(self, check: ConceptCheck, embeddings: Floats, settings: SearchSettings) -> None:
        self._check, self._embeddings = check, embeddings
        self._support_weight = settings.support_weight or 0
        prominence = np.stack([check.prominence(embedding) for embedding in embeddings])
        self._favour = (settings.concept_weight or 0) * prominence  # (photos, vocabulary)

    def steer(self, photos: Indices, history: Indices, gains: Scores, choices: Indices) -> Scores:
        concepts = self._check.concepts[choices]  # (photos, beams, choices)
        said = self._check.concepts[history][:, :, None]  # (photos, beams, 1, tokens)
        is_repeat = (concepts[..., None] == said).any(3) & (concepts != _NO_CONCEPT)
        favour = self._favour[photos[:, None, None], choices]
        shifts = np.where(is_repeat, -_REPEAT_COST, favour.astype(float))
        # The probabilities must still add up to 1, with those of the tokens that are no choices.
        added = (np.exp(gains) * np.expm1(shifts)).sum(2, keepdims=True)
        steered: Scores = (gains + shifts - np.log1p(added)).astype(np.float32)
        return steered

    def bonus(self, photo: int, tokens: list[int]) -> float:
        return self._support_weight * self._check.support(self._embeddings[photo], tokens)


def _bank(stored: StoredModel) -> Floats:
    """Each concept's embedding by the text tower, and then its token."""
    weights = stored.read_weights()
    centre, distances, directions, tokens = (
        weights[f"decoder.{name}"]
        for name in ("centre", "distances", "directions", "concept_tokens")
    )
    embeddings = centre + distances[:, None] * directions
    return np.column_stack([embeddings, tokens]).astype(np.float32)
