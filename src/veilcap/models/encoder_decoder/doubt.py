"""Checking a caption against its picture with a concept decoder's bank, at almost no cost."""

from collections.abc import Sequence

import numpy as np

from veilcap.models.backends.graphs import cached_array
from veilcap.models.contract import Floats
from veilcap.models.encoder_decoder.folder import StoredModel


class ConceptCheck:
    def __init__(self, stored: StoredModel) -> None:
        bank = cached_array("check", [stored.identity], lambda: _bank(stored))
        self._embeddings = {int(row[-1]): row[:-1] for row in bank}

    def support(self, embedding: Floats, tokens: Sequence[int]) -> float:
        """The picture's best cosine with "a photo of WORD", over the caption's words."""
        known = (self._embeddings[token] for token in tokens if token in self._embeddings)
        return float(max((word @ embedding for word in known), default=0))


def _bank(stored: StoredModel) -> Floats:
    """Each concept's embedding by the text tower, and then its token."""
    weights = stored.read_weights()
    centre, distances, directions, tokens = (
        weights[f"decoder.{name}"]
        for name in ("centre", "distances", "directions", "concept_tokens")
    )
    embeddings = centre + distances[:, None] * directions
    return np.column_stack([embeddings, tokens]).astype(np.float32)
