"""Encoder-decoder models behind the caption-model contract."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Self

import numpy as np

from veilcap.base.extras import has_torch
from veilcap.media.decoding import Picture, as_planes
from veilcap.models import hub
from veilcap.models.backends.runtime import Runtime
from veilcap.models.contract import Answer, AttentionMaps, CaptionModel, Engine, Floats
from veilcap.models.description import InputSettings, SearchSettings
from veilcap.models.encoder_decoder.concept_check import ConceptCheck, ConceptGuide
from veilcap.models.encoder_decoder.folder import DESCRIPTION_FILE, WEIGHTS_FILE, StoredModel
from veilcap.models.encoder_decoder.frozen_decoder import FrozenDecoder
from veilcap.models.encoder_decoder.frozen_encoder import Encoded, FrozenEncoder
from veilcap.models.encoder_decoder.siglip_encoder import is_published_siglip
from veilcap.models.encoder_decoder.stored_graphs import GRAPHS_FILE

_CHEAP_BATCH = 32  # no more, since remote files wait in memory for a few batches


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
        if description.input.kind == "photo" and is_published_siglip(description.encoder_spec):
            return description.encoder.sha256
        return None

    def own_files(self) -> list[str]:
        graphs = [GRAPHS_FILE] if (self.folder / GRAPHS_FILE).exists() else []
        return [DESCRIPTION_FILE, WEIGHTS_FILE, *graphs]

    def for_scoring(self, text: str) -> str:
        return self.stored.vocabulary.for_scoring(text)

    def keep_in_cache(self) -> None:
        self.stored.require_graphs_or_torch()
        if file := self.stored.encoder_file():
            hub.keep_in_cache(file, self.stored.description.encoder)

    def load(self, device: str = "auto", backend: str = "auto", precision: str = "auto") -> Engine:
        stored = self.stored
        stored.require_graphs_or_torch()
        runtime = Runtime.choose(device, backend, precision, int8=stored.description.encoder.int8)
        if runtime.backend == "auto" and stored.graphs:
            runtime = replace(runtime, backend="onnx")
        return EncoderDecoderEngine(stored, runtime)


class EncoderDecoderEngine(Engine):
    def __init__(self, stored: StoredModel, runtime: Runtime) -> None:
        self.runtime, self._stored = runtime, stored
        self.encoder = FrozenEncoder.of(stored, runtime)
        self.decoder = FrozenDecoder(stored, runtime)
        self.decoder.prepare()  # this also refuses a damaged model
        self.encoder.prepare()
        decoder = stored.description.decoder
        has_check = decoder.name == "concept" and decoder.model_dump().get("checks")
        self._check = ConceptCheck(stored) if has_check else None
        self._can_trace = has_torch()
        self._attention = self.decoder.attention

    @property
    def batch_size(self) -> int:
        # A step of the beam costs much the same for few photos as for many. That shows beside a
        # cheap encoder, whose photos wait as one vector each.
        is_cheap = self.runtime.precision == "int8" and not self._stored.description.encoder.grid
        return _CHEAP_BATCH if is_cheap else self.encoder.batch_size

    @property
    def workers(self) -> int:
        return self.encoder.workers

    @property
    def has_attention(self) -> bool:
        return self._can_trace and self._stored.model.decoder.needs_grid

    def describe(
        self,
        pictures: Iterable[Picture],
        search: SearchSettings,
        prompt: str | None,
        embeddings: Floats | None = None,
    ) -> list[Answer]:
        encoded = self.encoder(map(as_planes, pictures))
        lengths = [max(np.linalg.norm(row), np.float32(1e-12)) for row in encoded.pooled]
        directions = np.asarray(encoded.pooled / np.array(lengths)[:, None], np.float32)
        guide = self._guide(directions, search)
        answers = []
        for index, best in enumerate(self.decoder(encoded, search, guide)):
            own = Encoded(encoded.pooled[index : index + 1], encoded.grid[index : index + 1])
            caption = self._stored.vocabulary.decode(best.tokens)
            trace = partial(self._trace, own, best.tokens) if self._can_trace else None
            embedding = directions[index]
            support = self._check.support(embedding, best.tokens) if self._check else np.inf
            uncertain = support < (search.doubt_below or -np.inf)
            answers.append(Answer(caption, best.confidence, uncertain, trace, embedding))
        return answers

    def _guide(self, embeddings: Floats, search: SearchSettings) -> ConceptGuide | None:
        if self._check and (search.support_weight or search.concept_weight):
            return ConceptGuide(self._check, embeddings, search)
        return None

    def _trace(self, encoded: Encoded, tokens: list[int]) -> AttentionMaps | None:
        return self._attention(encoded, tokens)
