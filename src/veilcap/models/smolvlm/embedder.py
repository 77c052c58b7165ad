"""SigLIP 2 alone, as a caption model that says nothing: its answers hold only embeddings."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from veilcap.base.files import StrPath
from veilcap.media.decoding import Picture
from veilcap.models.contract import Answer, CaptionModel, Engine, Floats
from veilcap.models.description import SearchSettings
from veilcap.models.siglip import embedder as siglip


@dataclass(frozen=True)
class Embedder(CaptionModel):
    inner: siglip.Embedder

    @classmethod
    def bundled(cls, encoder_data: StrPath | None = None) -> Self:
        return cls("search", None, siglip.Embedder.bundled(encoder_data))

    @property
    def identity(self) -> str:
        return self.embedding_space

    @property
    def embedding_space(self) -> str:
        return self.inner.embedding_space

    @property
    def size(self) -> int:
        return self.inner.size

    @property
    def search(self) -> SearchSettings:
        return SearchSettings()

    def load(
        self, device: str = "auto", backend: str = "auto", precision: str = "auto"
    ) -> "EmbedderEngine":
        return EmbedderEngine(self.inner.load(device, backend, precision))


class EmbedderEngine(Engine):
    def __init__(self, inner: siglip.LoadedEmbedder) -> None:
        self.inner = inner

    @property
    def batch_size(self) -> int:
        return self.inner.batch_size

    def describe(
        self,
        pictures: Iterable[Picture],
        search: SearchSettings,
        prompt: str | None,
        embeddings: Floats | None = None,
    ) -> list[Answer]:
        photos = [np.asarray(picture, np.uint8) for picture in pictures]
        return [Answer("", 0.0, embedding=x) for x in self.inner.embed_images(photos)]


class NoModel(CaptionModel, Engine):
    """For a pass that only reads visible text."""

    identity, size, search, batch_size = "", 64, SearchSettings(), 4

    def load(self, device: str = "auto", backend: str = "auto", precision: str = "auto") -> Engine:
        return self

    def describe(
        self,
        pictures: Iterable[Picture],
        search: SearchSettings,
        prompt: str | None,
        embeddings: Floats | None = None,
    ) -> list[Answer]:
        return [Answer("", 0.0) for _ in pictures]
