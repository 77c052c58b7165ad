"""Keywords for the requests that ask for them. Nothing is loaded until the first one does."""

import logging
from collections.abc import Callable
from functools import cached_property

from starlette.exceptions import HTTPException

from veilcap.base.errors import VeilcapError
from veilcap.models.keywords.vocabulary import Vocabulary
from veilcap.steps.config import CaptionConfig
from veilcap.steps.embedding import EmbeddingStep
from veilcap.steps.keywords import KeywordStep
from veilcap.steps.outcomes import Outcome
from veilcap.steps.runner import ReadPart, Runner

log = logging.getLogger(__name__)


class Keywords:
    """Used by one thread alone."""

    def __init__(self, vocabulary: Vocabulary, config: CaptionConfig) -> None:
        self._vocabulary, self._config = vocabulary, config

    def choose(self, captioned: Outcome, read_again: Callable[[Runner], ReadPart]) -> list[str]:
        """The bundled models have embedded the upload already. For others, it is read again."""
        if self._config.is_experiment:
            raise VeilcapError("keywords are chosen for photos, and this model is shown none")
        results = captioned.results
        shares_space = (
            self._config.model.embedding_space == self._vocabulary.embedder.embedding_space
        )
        needs_embedding = EmbeddingStep.name not in results and not shares_space
        try:
            step = KeywordStep(self._vocabulary)
            embedder = self._embedder if needs_embedding else None
        except VeilcapError as error:  # the model's files are at fault, and no business of clients
            log.error("error: keywords cannot be chosen. %s", error)
            raise HTTPException(500, "keywords cannot be chosen: the log says why") from None
        if embedder:
            results = embedder.finish([read_again(embedder)])[0].results
        if EmbeddingStep.name in results:
            return step.choose(results[EmbeddingStep.name])
        return step.choose(results["caption"].embedding)

    @cached_property
    def _embedder(self) -> Runner:
        step = EmbeddingStep(self._vocabulary.embedder, self._config.runtime)
        return Runner([step], self._config.pipeline)
