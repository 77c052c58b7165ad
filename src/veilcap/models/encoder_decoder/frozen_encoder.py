"""Running an encoder that does not learn, on the fastest back end."""

import hashlib
import json
import logging
import threading
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from veilcap.models.backends import hardware
from veilcap.models.backends.graphs import GRAPH_VERSION, NotExportableError, open_graph
from veilcap.models.backends.runtime import Runtime
from veilcap.models.description import COLOUR, EncoderSpec

if TYPE_CHECKING:
    from veilcap.models.encoder_decoder.encoder import Encoder

log = logging.getLogger(__name__)


class Encoded(NamedTuple):
    """`Features` as arrays."""

    pooled: NDArray[np.float32]
    grid: NDArray[np.float32]


class FrozenEncoder:
    """Arrays in, features out. After `prepare`, `workers` threads may call it at once."""

    def __init__(
        self, spec: EncoderSpec, network: Callable[[], "Encoder"], runtime: Runtime
    ) -> None:
        self.spec, self.runtime, self._network = spec, runtime, network
        self.batch_size = 16 if runtime.device == "cpu" else 64
        self._session: Any = None
        self._turn = threading.Lock()

    @property
    def workers(self) -> int:
        # Torch uses every core itself, so its workers take turns, and read while they wait.
        if self._session or self.runtime.device != "cpu":
            return hardware.cores()
        return min(4, hardware.cores())

    @cached_property
    def identity(self) -> str:
        """Changes whenever the features of an input would."""
        settings, kind, normalisation, ranges = self.spec
        weights = settings.sha256
        if settings.stored_with_model:
            from veilcap.models.encoder_decoder.weights import digest

            weights = digest(self._network().state_dict())
        parts = [settings.name.removeprefix("timm/"), weights, settings.size, settings.grid, kind]
        parts += [normalisation.model_dump(), self.runtime.precision]
        if settings.pooling != "own":
            parts.append(settings.pooling)
        if settings.two_streams and kind == "ciphertext":
            parts.append("two streams")
        if self.runtime.precision == "int8":
            parts += [ranges, hardware.int8_weight_limit(), GRAPH_VERSION]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]

    def prepare(self) -> None:
        backend, settings = self.runtime.backend, self.spec.settings
        # Never by the size of a job, so that a photo gets one caption however it arrives.
        repays = settings.pretrained and settings.name != COLOUR
        if not self._session and (backend == "onnx" or (backend == "auto" and repays)):
            try:
                self._session = open_graph("encoder", self.identity, self.export)
            except NotExportableError:
                if backend == "onnx":
                    raise
                log.info("ONNX Runtime cannot run this encoder, so torch does.")
        if not self._session:
            self._network().to(self.runtime.device)

    def __call__(self, inputs: Iterable[NDArray[np.float32]]) -> Encoded:
        """Each input is (channels, size, size). ONNX Runtime takes them as they come."""
        if self._session:
            outputs = [self._session.run(None, {"inputs": photo[None]}) for photo in inputs]
            return Encoded(*map(np.concatenate, zip(*outputs, strict=True)))
        import torch

        stacked = np.stack(list(inputs))  # read before the turn is taken
        with self._turn, torch.inference_mode(), self.runtime.autocast():
            batch = torch.from_numpy(stacked).to(self.runtime.device)
            features = self._network().eval()(batch)
            return Encoded(*(part.float().contiguous().cpu().numpy() for part in features))

    def export(self) -> bytes:
        from veilcap.models.backends import quantise
        from veilcap.models.encoder_decoder.export import export_encoder

        graph, limit = export_encoder(self._network()), hardware.int8_weight_limit()
        if self.runtime.precision == "int8" and self.spec.ranges:
            graph = quantise.quantise_convolutions(graph, limit, self.spec.ranges)
        elif self.runtime.precision == "int8":
            graph = quantise.quantise_products(graph, limit)
        return bytes(graph.SerializeToString())
