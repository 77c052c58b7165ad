"""Searching for captions with a stored model's decoder, on either back end."""

from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from veilcap.models.backends import hardware
from veilcap.models.backends.graphs import open_graph
from veilcap.models.backends.runtime import Runtime
from veilcap.models.contract import AttentionMaps
from veilcap.models.description import BUILT_IN_DECODERS, SearchSettings
from veilcap.models.encoder_decoder.folder import StoredModel
from veilcap.models.encoder_decoder.frozen_encoder import Encoded
from veilcap.models.search import Guide, Hypothesis, Indices, Scores, beam_search

if TYPE_CHECKING:
    from veilcap.models.encoder_decoder.torch_backend import TorchDecoder

PARTS = ("start", "step")


class FrozenDecoder:
    """Features in, captions out. After `prepare`, several threads may call it at once."""

    def __init__(self, stored: StoredModel, runtime: Runtime) -> None:
        self.stored, self.runtime = stored, runtime
        self._sessions: list[Any] = []

    def prepare(self) -> None:
        if self.runtime.backend == "onnx":
            self._sessions = [
                open_graph(f"decoder's {part}", self._identity(part), partial(self.export, part))
                for part in PARTS
            ]
        else:
            self._on_torch  # noqa: B018  # loads it

    def __call__(
        self, encoded: Encoded, settings: SearchSettings, guide: Guide | None = None
    ) -> list[Hypothesis]:
        if not self._sessions:
            return self._on_torch.search(*encoded, settings, guide)
        start, step = self._sessions
        vocabulary = self.stored.vocabulary
        stepper = OnnxStepper(start, step, encoded, len(vocabulary))
        not_last = vocabulary.ids_of(settings.not_last)
        never = vocabulary.phrases_of(settings.never or ())
        return beam_search(stepper, len(encoded.pooled), settings, not_last, never, guide)

    def attention(self, encoded: Encoded, tokens: list[int]) -> AttentionMaps | None:
        """For one photo. Torch traces it, whichever back end wrote the caption."""
        return self._on_torch.attention(*encoded, tokens)

    def export(self, part: str) -> bytes:
        """The whole graph of one of `PARTS`, in the runtime's precision."""
        from veilcap.models.backends import quantise, weightless

        if self.stored.graphs:
            bare = self.stored.graphs.parts[part]
        else:
            from veilcap.models.encoder_decoder.export import trace_decoder

            bare = trace_decoder(self.stored.model, part)
        graph = weightless.fill(bare, self.stored.find_weights())
        if self.runtime.precision == "int8":
            limit = hardware.int8_weight_limit()
            graph = quantise.quantise_linear_layers(graph, limit, rotate=False)
        return bytes(graph.SerializeToString())

    @cached_property
    def _on_torch(self) -> "TorchDecoder":
        from veilcap.models.encoder_decoder.torch_backend import TorchDecoder

        return TorchDecoder(self.stored.model, self.runtime.device)

    def _identity(self, part: str) -> list[Any]:
        stored, name = self.stored, self.stored.description.decoder.name
        identity = [stored.identity, self.runtime.precision, hardware.int8_weight_limit()]
        if stored.graphs:
            identity.append(stored.graphs.digest(part))
        elif name not in BUILT_IN_DECODERS:
            from veilcap.models.encoder_decoder.decoders import digest_code

            identity.append(digest_code(name))
        return identity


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
