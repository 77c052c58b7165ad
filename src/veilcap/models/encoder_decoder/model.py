"""An encoder with a word decoder: the papers' models, users' own, and the small bundled ones."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Self

import numpy as np

from veilcap.media.decoding import Picture, as_planes
from veilcap.models import hub
from veilcap.models.backends.graphs import NotExportableError
from veilcap.models.backends.runtime import Runtime
from veilcap.models.contract import Answer, AttentionMaps, CaptionModel, Engine, Floats
from veilcap.models.description import InputSettings, SearchSettings
from veilcap.models.encoder_decoder.doubt import ConceptCheck
from veilcap.models.encoder_decoder.folder import DESCRIPTION_FILE, WEIGHTS_FILE, StoredModel
from veilcap.models.encoder_decoder.frozen_decoder import FrozenDecoder
from veilcap.models.encoder_decoder.frozen_encoder import Encoded, FrozenEncoder

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EncoderDecoderModel(CaptionModel):
    folder: Path
    encoder_data: Path | None = None

    @classmethod
    def of(cls, stored: StoredModel) -> Self:
        return cls(
            stored.name, stored.folder, stored.encoder_data and stored.encoder_data.absolute()
        )

    @cached_property
    def stored(self) -> StoredModel:
        return StoredModel(self.folder, self.encoder_data)

    @property
    def identity(self) -> str:
        return self.stored.identity

    @property
    def takes(self) -> InputSettings:
        return self.stored.description.input

    @property
    def size(self) -> int:
        return self.stored.description.encoder.size

    @property
    def search(self) -> SearchSettings:
        return self.stored.description.search

    @property
    def embedding_space(self) -> str | None:
        description = self.stored.description
        encoder = description.encoder
        as_published = (encoder.size, encoder.pooling, description.input.kind) == (
            224,
            "own",
            "photo",
        )
        return encoder.sha256 if as_published and not encoder.stored_with_model else None

    def own_files(self) -> list[str]:
        return [DESCRIPTION_FILE, WEIGHTS_FILE]

    def for_scoring(self, text: str) -> str:
        return self.stored.vocabulary.for_scoring(text)

    def keep_in_cache(self) -> None:
        if file := (encoder := self.stored.model.encoder).file:
            hub.keep_in_cache(file, encoder.settings)

    def load(self, device: str = "auto", backend: str = "auto", precision: str = "auto") -> Engine:
        int8 = self.stored.description.encoder.int8
        try:
            return EncoderDecoderEngine(
                self.stored, Runtime.choose(device, backend, precision, int8=int8)
            )
        except NotExportableError as error:
            if (backend, precision) != ("auto", "auto"):
                raise
            log.warning("warning: using torch, which is slower. %s", error)
            return EncoderDecoderEngine(self.stored, Runtime.choose(device, "torch"))


class EncoderDecoderEngine(Engine):
    def __init__(self, stored: StoredModel, runtime: Runtime) -> None:
        self.runtime, self._stored = runtime, stored
        spec = stored.description.encoder_spec
        self.encoder = FrozenEncoder(spec, lambda: stored.model.encoder, runtime)
        self.decoder = FrozenDecoder(stored, runtime)
        self.decoder.prepare()  # this also refuses a damaged model
        self.encoder.prepare()
        about = stored.description
        checks = about.decoder.name == "concept" and about.decoder.model_dump().get("checks")
        self._check = ConceptCheck(stored) if checks else None

    @property
    def batch_size(self) -> int:
        return self.encoder.batch_size

    @property
    def workers(self) -> int:
        return self.encoder.workers

    @property
    def has_attention(self) -> bool:
        return self._stored.model.decoder.needs_grid

    def describe(
        self,
        pictures: Iterable[Picture],
        search: SearchSettings,
        prompt: str | None,
        embeddings: Floats | None = None,
    ) -> list[Answer]:
        encoded, answers = self.encoder(map(as_planes, pictures)), []
        for index, best in enumerate(self.decoder(encoded, search)):
            own = Encoded(*(part[index : index + 1] for part in encoded))
            trace = partial(self._trace, own, best.tokens)
            caption = self._stored.vocabulary.decode(best.tokens)
            embedding = own.pooled[0] / max(np.linalg.norm(own.pooled[0]), np.float32(1e-12))
            support = self._check.support(embedding, best.tokens) if self._check else np.inf
            uncertain = support < (search.doubt_below or -np.inf)
            answers.append(Answer(caption, best.confidence, uncertain, trace, embedding))
        return answers

    def _trace(self, encoded: Encoded, tokens: list[int]) -> AttentionMaps | None:
        from veilcap.models.encoder_decoder.stepping import trace_attention  # this needs torch

        if not self.has_attention:
            return None
        model = self._stored.model
        maps = trace_attention(
            model.decoder, model.adapt(self.decoder.as_features(encoded)), tokens
        )
        return (
            None if maps is None else AttentionMaps(model.vocabulary.tokens(tokens), maps.numpy())
        )
