"""The step that chooses a picture's keywords by its embedding."""

from collections.abc import Iterable

from veilcap.documents.document import Part
from veilcap.models.contract import Floats
from veilcap.models.keywords.vocabulary import Vocabulary
from veilcap.steps.contract import Prepared, Step
from veilcap.steps.embedding import EmbeddingStep, as_stored


class KeywordStep(Step):
    """Gives a list of up to ten keywords. A blank picture has none."""

    name = "keywords"
    uses = (EmbeddingStep.name,)

    def __init__(self, vocabulary: Vocabulary) -> None:
        """The terms are embedded here, so that Ray's workers need not each do that."""
        self._identity, self._chooser = vocabulary.identity, vocabulary.chooser

    @property
    def identity(self) -> str:
        return self._identity

    def prepare(self, part: Part) -> None:
        return None

    def run(self, batch: Iterable[Prepared]) -> Iterable[list[str]]:
        return (self.choose(prepared.results[EmbeddingStep.name]) for prepared in batch)

    def choose(self, embedding: Floats | None) -> list[str]:
        return [] if embedding is None else self._chooser.choose(as_stored(embedding))
