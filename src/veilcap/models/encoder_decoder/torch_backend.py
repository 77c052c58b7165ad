"""Running an encoder-decoder model on torch, with arrays in and out."""

import threading
from collections.abc import Iterable

import numpy as np
import torch

from veilcap.models.backends.runtime import Runtime
from veilcap.models.contract import AttentionMaps, Floats
from veilcap.models.description import SearchSettings
from veilcap.models.encoder_decoder.encoder import Encoder, Features
from veilcap.models.encoder_decoder.network import Model
from veilcap.models.encoder_decoder.stepping import trace_attention
from veilcap.models.encoder_decoder.tensor_files import as_arrays
from veilcap.models.encoder_decoder.weights import digest
from veilcap.models.search import Guide, Hypothesis


class TorchEncoder:
    """Torch uses every core itself, so callers take turns."""

    def __init__(self, network: Encoder, runtime: Runtime) -> None:
        self._network, self._runtime = network.to(runtime.device), runtime
        self._lock = threading.Lock()

    def __call__(self, inputs: Iterable[Floats]) -> list[Floats]:
        stacked = np.stack(list(inputs))  # read before the lock is taken
        with self._lock, torch.inference_mode(), self._runtime.autocast():
            features = self._network.eval()(torch.from_numpy(stacked).to(self._runtime.device))
            return [part.float().contiguous().cpu().numpy() for part in features]


class TorchDecoder:
    def __init__(self, model: Model, device: str) -> None:
        self._model, self._device = model.to(device), device
        self._lock = threading.Lock()

    def search(
        self, pooled: Floats, grid: Floats, settings: SearchSettings, guide: Guide | None
    ) -> list[Hypothesis]:
        with self._lock:
            return self._model.search(self._features(pooled, grid), settings, guide)

    def attention(self, pooled: Floats, grid: Floats, tokens: list[int]) -> AttentionMaps | None:
        """Where it looks as it writes `tokens` for one photo, if it reports that."""
        model = self._model
        if not model.decoder.needs_grid:
            return None
        maps = trace_attention(model.decoder, model.adapt(self._features(pooled, grid)), tokens)
        if maps is None:
            return None
        return AttentionMaps(model.vocabulary.tokens(tokens), maps.numpy())

    def _features(self, pooled: Floats, grid: Floats) -> Features:
        if not self._model.decoder.needs_grid:
            grid = grid[:, :0]
        return Features(*(torch.from_numpy(part).to(self._device) for part in (pooled, grid)))


def digest_weights(network: Encoder) -> str:
    return digest(as_arrays(network.state_dict()))
