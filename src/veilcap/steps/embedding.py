"""The step that puts a picture into SigLIP 2's space, for search and for choosing a caption."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from veilcap.documents.document import Part
from veilcap.media.blank import describe_blank
from veilcap.media.decoding import Pixels, as_pixels
from veilcap.models.contract import Floats
from veilcap.steps.contract import OVERVIEW, Prepared, Step

if TYPE_CHECKING:  # the light client has no models
    from veilcap.models.siglip.embedder import Embedder, LoadedEmbedder


# `default` chooses among its captions by the embedding of the very picture that it is shown.
_FIRST_SIZE = 512


class EmbeddingStep(Step):
    """Gives a vector of length 1, or None for a blank picture."""

    name = "embedding"

    def __init__(
        self,
        embedder: "Embedder",
        runtime: tuple[str, str, str] = ("auto", "auto", "auto"),
        loaded: "LoadedEmbedder | None" = None,
    ) -> None:
        """`runtime` is the device, the back end and the precision."""
        self._embedder, self._runtime, self._loaded = embedder, runtime, loaded

    @property
    def identity(self) -> str:
        return self._embedder.embedding_space

    @property
    def batching(self) -> tuple[int, int]:
        return self._model().batch_size, 2

    def load(self) -> None:
        self._model().prepare(texts=False)

    def prepare(self, part: Part) -> Pixels | None:
        pixels = part.pixels(_FIRST_SIZE, OVERVIEW)
        return None if describe_blank(pixels) else as_pixels(pixels, self._embedder.size)

    def run(self, batch: Iterable[Prepared]) -> list[Floats | None]:
        pictures = [prepared.value for prepared in batch]
        shown = [picture for picture in pictures if picture is not None]
        embeddings = iter(self._model().embed_images(shown) if shown else ())
        return [None if picture is None else as_stored(next(embeddings)) for picture in pictures]

    def _model(self) -> "LoadedEmbedder":
        self._loaded = self._loaded or self._embedder.load(*self._runtime, two_batches=True)
        return self._loaded


class EmbeddingOfCaptionStep(Step):
    """Stands in for `EmbeddingStep` after a caption model whose own encoder is SigLIP 2."""

    name = EmbeddingStep.name
    uses = ("caption",)

    def __init__(self, space: str) -> None:
        self._space = space

    @property
    def identity(self) -> str:
        return self._space

    def prepare(self, part: Part) -> None:
        return None

    def run(self, batch: Iterable[Prepared]) -> Iterable[Floats | None]:
        return (prepared.results["caption"].embedding for prepared in batch)


def as_stored(embedding: Floats) -> Floats:
    """Rounded as an index keeps it, so that a caption is the same with or without one."""
    return embedding.astype(np.float16).astype(np.float32)
