"""The tuned model's networks as `transformers` has them, for GPUs and `--backend torch`."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from veilcap.models.backends.runtime import Runtime
from veilcap.models.pretrained import load_pretrained
from veilcap.models.search import Indices
from veilcap.models.smolvlm.networks import Cache, Floats, Tokens
from veilcap.models.smolvlm.spec import Spec


class TorchTowers:
    def __init__(self, spec: Spec, runtime: Runtime, data: Path | None) -> None:
        self._matcher = load_pretrained(
            transformers.SiglipModel, spec.matcher.folder(data), runtime
        )

    @torch.inference_mode()
    def embed_pictures(self, pixels: Floats) -> Floats:
        return _array(self._matcher.vision_model(self._tensor(pixels)).pooler_output)

    @torch.inference_mode()
    def embed_texts(self, tokens: Indices) -> Floats:
        return _array(self._matcher.text_model(self._tensor(tokens)).pooler_output)

    def _tensor(self, array: NDArray[Any]) -> torch.Tensor:
        tensor = torch.tensor(array, device=self._matcher.device)
        return tensor.to(self._matcher.dtype) if tensor.is_floating_point() else tensor


class TorchNetworks(TorchTowers):
    def __init__(self, spec: Spec, prefix: list[int], runtime: Runtime, data: Path | None) -> None:
        super().__init__(spec, runtime, data)
        self._writer = load_pretrained(
            transformers.SmolVLMForConditionalGeneration, spec.writer.folder(data), runtime
        )
        opening = Tokens.opening(prefix, self._writer.lm_head.in_features)
        _, cache = self.extend(transformers.DynamicCache(), opening, 1)
        self._prefix = [(layer.keys, layer.values) for layer in cache.layers]

    @torch.inference_mode()
    def see(self, pixels: Floats) -> Floats:
        model = self._writer.model
        features = model.vision_model(self._tensor(pixels)).last_hidden_state
        return _array(model.connector(features))

    def start(self) -> Cache:
        return transformers.DynamicCache(self._prefix)

    @torch.inference_mode()
    def select(self, cache: Cache, photos: Indices) -> Cache:
        cache.batch_select_indices(self._tensor(photos))
        return cache

    @torch.inference_mode()
    def extend(self, cache: Cache, tokens: Tokens, last: int) -> tuple[Floats, Cache]:
        language, kind = self._writer.model.text_model, self._writer.dtype
        patches, ids, positions, visible = (self._tensor(np.asarray(x)) for x in tokens)
        hidden = language(
            inputs_embeds=torch.cat([patches, language.embed_tokens(ids)], dim=1),
            attention_mask=(~visible[:, None]).to(kind) * torch.finfo(kind).min,
            position_ids=positions,
            cache=cache,
            use_cache=True,
        ).last_hidden_state
        return _array(self._writer.lm_head(hidden[:, -last:])), cache


def _array(tensor: torch.Tensor) -> Floats:
    return tensor.float().cpu().numpy()
