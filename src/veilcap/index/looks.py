"""Whether any picture looks like a query. Something is always nearest, so cosines do not tell.

The figures were chosen for SigLIP 2 with benchmarks/search_quality.py. In any other embedding
space, the least cosine alone decides.
"""

import json
import math
from functools import cached_property

import numpy as np

from veilcap.index.database import Database
from veilcap.index.vectors import Cosines, Floats, unpack
from veilcap.models.keywords.embeddings import built_in_embeddings
from veilcap.models.person_names import name_log_odds, name_weights
from veilcap.models.siglip.embedder import Embedder

_MOST_WORDS_OF_A_NAME = 4

_RIVAL = 0.03  # if the best picture fits, so do those this close to it
_CANDIDATES = 32
_KEYWORD_SHARE, _LEAST_LEAD = 0.6, 0.0078


class Looks:
    def __init__(self, database: Database, embedder: Embedder) -> None:
        self._database, self._embedder = database, embedder

    def prepare(self) -> None:
        """Load now what a search would wait for."""
        if self._is_calibrated:
            _ = self._keywords

    def least_cosine(self, cosines: Cosines, fits: float) -> float:
        """That a hit by meaning needs: about `fits`, or infinity if none is to be listed."""
        if not self._is_calibrated:
            return with_rivals(cosines, fits)
        if not self._is_shown(cosines):
            return math.inf
        return min(fits, float(cosines.values.max()) - _RIVAL)

    def is_name(self, query: str, embedding: Floats) -> bool:
        """A name fits any portrait a little, so it would list strangers."""
        is_short = len(query.split()) <= _MOST_WORDS_OF_A_NAME
        return is_short and bool(name_log_odds(embedding, self._embedder.embedding_space) > 0)

    def _is_shown(self, cosines: Cosines) -> bool:
        """A cello fits "violin" well, but "cello" far better, and so needs a higher cosine."""
        if not (count := min(_CANDIDATES, len(cosines.values))):
            return False
        best = np.argpartition(cosines.values, -count)[-count:]
        with_query = dict(zip(cosines.pictures[best].tolist(), cosines.values[best], strict=True))
        rows = self._database.rows(
            "SELECT * FROM embeddings WHERE picture IN (SELECT value FROM json_each(?))",
            json.dumps(list(with_query)),
        )
        for picture, vector in sorted(rows, key=lambda row: -with_query[row[0]]):
            with_best_keyword = (self._keywords @ unpack(vector)).max()
            if with_query[picture] - _KEYWORD_SHARE * with_best_keyword >= _LEAST_LEAD:
                return True
        return False

    @property
    def _is_calibrated(self) -> bool:
        """The figures here were chosen in the space that the name classifier was fitted in."""
        return name_weights(self._embedder.embedding_space) is not None

    @cached_property
    def _keywords(self) -> Floats:
        return built_in_embeddings(self._embedder, ("cpu", "auto", "auto"))


def with_rivals(cosines: Cosines, fits: float) -> float:
    """`fits`, or less if the best picture reaches it only just."""
    best = float(cosines.values.max(initial=0))
    return min(fits, best - _RIVAL) if best >= fits else fits
