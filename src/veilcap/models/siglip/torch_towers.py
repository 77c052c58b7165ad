"""SigLIP's towers as `transformers` has them, for GPUs and `--backend torch`."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
import transformers
from numpy.typing import NDArray

from veilcap.models.backends.pretrained import as_array, as_tensor, load_pretrained
from veilcap.models.backends.runtime import Runtime
from veilcap.models.contract import Floats
from veilcap.models.search import Indices
from veilcap.models.siglip.spec import SiglipSpec


class TorchTowers:
    def __init__(self, spec: SiglipSpec, runtime: Runtime, data: Path | None) -> None:
        self._runtime = runtime
        self._find_folder = cache(partial(spec.snapshot.folder, data))  # hashed once

    def load_image_tower(self) -> Callable[[Floats], Floats]:
        return self._load(transformers.SiglipVisionModel)

    def load_text_tower(self) -> Callable[[Indices], Floats]:
        return self._load(transformers.SiglipTextModel)

    def _load(self, kind: Any) -> Callable[[NDArray[Any]], Floats]:
        tower = load_pretrained(kind, self._find_folder(), self._runtime)

        @torch.inference_mode()
        def embed(inputs: NDArray[Any]) -> Floats:
            return as_array(tower(as_tensor(inputs, tower)).pooler_output)

        return embed
