"""SigLIP 2 alone, as a caption model that says nothing: its answers hold only embeddings."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from veilcap.base.files import StrPath
from veilcap.media.decoding import Picture
from veilcap.models.backends.runtime import Runtime
from veilcap.models.contract import Answer, CaptionModel, Engine
from veilcap.models.description import SearchSettings
from veilcap.models.folder import DEFAULT
from veilcap.models.hub import ENCODER_FILE
from veilcap.models.smolvlm.matcher import Matcher
from veilcap.models.smolvlm.model import TunedModel
from veilcap.models.smolvlm.networks import OnnxTowers, Towers
from veilcap.models.smolvlm.spec import Spec


@dataclass(frozen=True)
class Embedder(CaptionModel):
    spec: Spec
    encoder_data: Path | None = None

    @classmethod
    def bundled(cls, encoder_data: StrPath | None = None) -> Self:
        data = None if encoder_data is None else Path(encoder_data).absolute()
        default = TunedModel.bundled(DEFAULT, data)
        return cls("search", None, default.spec, default.encoder_data)

    @property
    def identity(self) -> str:
        return self.embedding_space

    @property
    def embedding_space(self) -> str:
        return self.spec.matcher.files[ENCODER_FILE]

    @property
    def size(self) -> int:
        return self.spec.matcher_size

    @property
    def search(self) -> SearchSettings:
        return SearchSettings()

    def keep_in_cache(self) -> None:
        self.spec.matcher.keep_in_cache(self.encoder_data)
        self.load("cpu").matcher.texts([""])  # prepares the text tower, which `load` leaves

    def load(
        self, device: str = "auto", backend: str = "auto", precision: str = "auto"
    ) -> "EmbedderEngine":
        return EmbedderEngine(self, Runtime.choose(device, backend, precision, int8=True))


class EmbedderEngine(Engine):
    def __init__(self, model: Embedder, runtime: Runtime) -> None:
        spec, data = model.spec, model.encoder_data
        self._runtime, self._turn = runtime, threading.Lock()
        towers: Towers
        if runtime.backend == "torch":
            from veilcap.models.smolvlm.torch_networks import TorchTowers

            towers = TorchTowers(spec, runtime, data)
        else:
            towers = OnnxTowers(spec, runtime.precision, data)
        self.matcher = Matcher(spec, towers, data)

    @property
    def batch_size(self) -> int:
        return 8 if self._runtime.device == "cpu" else 64

    def describe(
        self, pictures: Iterable[Picture], search: SearchSettings, prompt: str | None
    ) -> list[Answer]:
        photos = [np.asarray(picture, np.uint8) for picture in pictures]
        with self._turn:
            return [Answer("", 0.0, embedding=x) for x in self.matcher.pictures(photos)]


class NoModel(CaptionModel, Engine):
    """For a pass that only reads visible text."""

    identity, size, search, batch_size = "", 64, SearchSettings(), 4

    def load(self, device: str = "auto", backend: str = "auto", precision: str = "auto") -> Engine:
        return self

    def describe(
        self, pictures: Iterable[Picture], search: SearchSettings, prompt: str | None
    ) -> list[Answer]:
        return [Answer("", 0.0) for _ in pictures]
