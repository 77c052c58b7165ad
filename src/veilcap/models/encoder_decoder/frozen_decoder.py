"""Searching for captions with a stored model's decoder, on either back end."""

import logging
import threading
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from veilcap.models.backends import hardware
from veilcap.models.backends.graphs import NotExportableError, open_graph
from veilcap.models.backends.runtime import Runtime
from veilcap.models.description import BUILT_IN_DECODERS, SearchSettings
from veilcap.models.encoder_decoder.folder import StoredModel
from veilcap.models.encoder_decoder.frozen_encoder import Encoded
from veilcap.models.search import Hypothesis, Indices, Scores, beam_search

if TYPE_CHECKING:
    from veilcap.models.encoder_decoder.encoder import Features

log = logging.getLogger(__name__)

PARTS = ("start", "step")


class FrozenDecoder:
    """Features in, captions out. After `prepare`, several threads may call it at once."""

    def __init__(self, stored: StoredModel, runtime: Runtime) -> None:
        self.stored, self.runtime = stored, runtime
        self._sessions: list[Any] = []
        self._turn = threading.Lock()

    def prepare(self) -> None:
        if self.runtime.backend == "onnx" and not self._sessions:
            identity = [self.stored.identity, self.runtime.precision, hardware.int8_weight_limit()]
            if (name := self.stored.description.decoder.name) not in BUILT_IN_DECODERS:
                from veilcap.models.encoder_decoder.decoders import digest_code

                identity.append(digest_code(name))
            try:
                self._sessions = [
                    open_graph(f"decoder's {part}", identity, partial(self.export, part))
                    for part in PARTS
                ]
            except NotExportableError:
                log.info("ONNX Runtime cannot run this decoder, so torch does.")
        if not self._sessions:
            self.stored.model.to(self.runtime.device)

    def __call__(self, encoded: Encoded, settings: SearchSettings) -> list[Hypothesis]:
        if not self._sessions:
            with self._turn:
                return self.stored.model.search(self.as_features(encoded), settings)
        start, step = self._sessions
        stepper = OnnxStepper(start, step, encoded, len(self.stored.vocabulary))
        not_last = self.stored.vocabulary.ids_of(settings.not_last)
        never = self.stored.vocabulary.phrases_of(settings.never or ())
        return beam_search(stepper, len(encoded.pooled), settings, not_last, never)

    def as_features(self, encoded: Encoded) -> "Features":
        import torch

        from veilcap.models.encoder_decoder.encoder import Features

        grid = encoded.grid if self.stored.model.decoder.needs_grid else encoded.grid[:, :0]
        parts = (torch.from_numpy(x).to(self.runtime.device) for x in (encoded.pooled, grid))
        return Features(*parts)

    def export(self, part: str) -> bytes:
        from veilcap.models.backends.quantise import quantise_products
        from veilcap.models.encoder_decoder.export import export_start, export_step

        graph = (export_start if part == "start" else export_step)(self.stored.model)
        if self.runtime.precision == "int8":
            graph = quantise_products(graph, hardware.int8_weight_limit())
        return bytes(graph.SerializeToString())


class OnnxStepper:
    def __init__(self, start: Any, step: Any, encoded: Encoded, vocabulary: int) -> None:
        self._step, self._vocabulary = step, vocabulary
        self._row_names = [output.name.removeprefix("next.") for output in step.get_outputs()[2:]]
        names = [output.name for output in start.get_outputs()]
        state = dict(zip(names, start.run(None, encoded._asdict()), strict=True))
        self._rows = {name: x for name, x in state.items() if name.startswith("rows.")}
        self._shared = {name: x for name, x in state.items() if name not in self._rows}

    def step(self, tokens: Indices, choices: int) -> tuple[Scores, Indices]:
        feed = {"tokens": tokens, "choices": np.array([min(choices, self._vocabulary)])}
        scores, words, *rows = self._step.run(None, feed | self._rows | self._shared)
        self._rows = dict(zip(self._row_names, rows, strict=True))
        return scores, words

    def reorder(self, photos: Indices, parents: Indices) -> None:
        self._rows = {name: x[photos[:, None], parents] for name, x in self._rows.items()}
        self._shared = {
            name: x if len(x) == len(photos) else x[photos] for name, x in self._shared.items()
        }
