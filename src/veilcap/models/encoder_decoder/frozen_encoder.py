"""Running an encoder that does not learn, on either back end."""

import hashlib
import json
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from veilcap.models import hub
from veilcap.models.backends import hardware
from veilcap.models.backends.graphs import GRAPH_VERSION, open_graph
from veilcap.models.backends.runtime import Runtime
from veilcap.models.contract import Floats
from veilcap.models.description import COLOUR, EncoderSpec
from veilcap.models.encoder_decoder import siglip_encoder
from veilcap.models.encoder_decoder.folder import StoredModel

if TYPE_CHECKING:
    from veilcap.models.encoder_decoder.encoder import Encoder


class Encoded(NamedTuple):
    """`Features` as arrays."""

    pooled: Floats
    grid: Floats


class FrozenEncoder:
    """Arrays in, features out. After `prepare`, `workers` threads may call it at once."""

    def __init__(
        self,
        spec: EncoderSpec,
        network: Callable[[], "Encoder"],
        runtime: Runtime,
        stored: StoredModel | None = None,
    ) -> None:
        """`network` is called only if torch must run or export the encoder."""
        self.spec, self.runtime = spec, runtime
        self._network, self._stored = network, stored
        self.batch_size = 16 if runtime.device == "cpu" else 64
        self._encode: Callable[[Iterable[Floats]], list[Floats]] | None = None

    @classmethod
    def of(cls, stored: StoredModel, runtime: Runtime) -> Self:
        return cls(stored.description.encoder_spec, lambda: stored.model.encoder, runtime, stored)

    @property
    def workers(self) -> int:
        # Torch uses every core itself, so its workers take turns, and read while they wait.
        if self._is_on_onnx or self.runtime.device != "cpu":
            return hardware.cores()
        return min(4, hardware.cores())

    @cached_property
    def identity(self) -> str:
        """Changes whenever the features of an input would."""
        settings, kind, normalisation, ranges = self.spec
        weights = settings.sha256
        if settings.stored_with_model:
            from veilcap.models.encoder_decoder.torch_backend import digest_weights

            weights = digest_weights(self._network())
        parts = [settings.name.removeprefix("timm/"), weights, settings.size, settings.grid, kind]
        parts += [normalisation.model_dump(), self.runtime.precision]
        if settings.pooling != "own":
            parts.append(settings.pooling)
        if settings.two_streams and kind == "ciphertext":
            parts.append("two streams")
        if self.runtime.precision == "int8":
            parts += [ranges or "rotated", hardware.int8_weight_limit(), GRAPH_VERSION]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]

    def prepare(self) -> None:
        if self._encode:
            return
        if self._is_on_onnx:
            self._encode = partial(_one_by_one, self._open_graph())
        else:
            from veilcap.models.encoder_decoder.torch_backend import TorchEncoder

            self._encode = TorchEncoder(self._network(), self.runtime)

    def __call__(self, inputs: Iterable[Floats]) -> Encoded:
        """Each input is (channels, size, size). ONNX Runtime takes them as they come."""
        assert self._encode
        return Encoded(*self._encode(inputs))

    def export(self) -> bytes:
        """The whole graph, in the runtime's precision: `inputs` → `pooled` and `grid`."""
        from veilcap.models.backends import quantise, weightless

        limit = hardware.int8_weight_limit() if self.runtime.precision == "int8" else None
        if siglip_encoder.is_published_siglip(self.spec):
            return siglip_encoder.export_encoder(self.spec, self._siglip_file(), limit)
        if self._stored and self._stored.graphs:
            graph = weightless.fill(
                self._stored.graphs.parts["encoder"], self._stored.find_weights()
            )
        else:
            from veilcap.models.encoder_decoder.export import export_encoder

            graph = export_encoder(self._network())
        if limit and self.spec.ranges:
            graph = quantise.quantise_convolutions(graph, limit, self.spec.ranges)
        elif limit:
            graph = quantise.quantise_linear_layers(graph, limit, rotate=True)
        return bytes(graph.SerializeToString())

    @property
    def _is_on_onnx(self) -> bool:
        # Never by the size of a job, so that a photo gets one caption however it arrives.
        settings = self.spec.settings
        repays_export = settings.pretrained and settings.name != COLOUR
        return self.runtime.backend == "onnx" or (self.runtime.backend == "auto" and repays_export)

    def _open_graph(self) -> Callable[[Floats], list[Floats]]:
        if siglip_encoder.is_published_siglip(self.spec):
            return siglip_encoder.open_encoder(self.spec, self._siglip_file, self.runtime.precision)
        session = open_graph("encoder", self._graph_identity(), self.export)
        return lambda inputs: session.run(None, {"inputs": inputs})

    def _graph_identity(self) -> Any:
        stored, settings = self._stored, self.spec.settings
        if not (stored and stored.graphs):
            return self.identity
        # With the stored graph's own hash, so that one model's file can never serve another model.
        weights = stored.identity if settings.stored_with_model else settings.sha256
        quantising = [self.runtime.precision, self.spec.ranges, hardware.int8_weight_limit()]
        return [stored.graphs.digest("encoder"), weights, *quantising]

    def _siglip_file(self) -> Path:
        settings = self.spec.settings
        data = self._stored.encoder_data if self._stored else None
        return hub.encoder_file(settings.name, settings, data)[0]


def _one_by_one(encode: Callable[[Floats], list[Floats]], inputs: Iterable[Floats]) -> list[Floats]:
    outputs = [encode(photo[None]) for photo in inputs]
    return [np.concatenate(part) for part in zip(*outputs, strict=True)]
