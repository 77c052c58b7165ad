"""SmolVLM's networks as `transformers` has them, for GPUs and `--backend torch`."""

from pathlib import Path

import numpy as np
import torch
import transformers

from veilcap.models.backends.pretrained import as_array, as_tensor, load_pretrained
from veilcap.models.backends.runtime import Runtime
from veilcap.models.contract import Floats
from veilcap.models.search import Indices
from veilcap.models.smolvlm.networks import Cache, Tokens
from veilcap.models.smolvlm.spec import Spec


class TorchNetworks:
    def __init__(self, spec: Spec, prefix: list[int], runtime: Runtime, data: Path | None) -> None:
        self._model = load_pretrained(
            transformers.SmolVLMForConditionalGeneration, spec.generator.folder(data), runtime
        )
        opening = Tokens.opening(prefix, self._model.lm_head.in_features)
        _, cache = self.extend(transformers.DynamicCache(), opening, 1)
        self._prefix = [(layer.keys, layer.values) for layer in cache.layers]

    @torch.inference_mode()
    def encode_image(self, pixels: Floats, thresholds: Floats | None = None) -> Floats:
        """It merges no tokens: a GPU gains more from batches of one shape."""
        model = self._model.model
        features = model.vision_model(as_tensor(pixels, self._model)).last_hidden_state
        return as_array(model.connector(features))

    def start(self) -> Cache:
        return transformers.DynamicCache(self._prefix)

    @torch.inference_mode()
    def select(self, cache: Cache, photos: Indices) -> Cache:
        cache.batch_select_indices(as_tensor(photos, self._model))
        return cache

    @torch.inference_mode()
    def extend(self, cache: Cache, tokens: Tokens, last: int) -> tuple[Floats, Cache]:
        language, kind = self._model.model.text_model, self._model.dtype
        patches, ids, positions, visible = (as_tensor(np.asarray(x), self._model) for x in tokens)
        hidden = language(
            inputs_embeds=torch.cat([patches, language.embed_tokens(ids)], dim=1),
            attention_mask=(~visible[:, None]).to(kind) * torch.finfo(kind).min,
            position_ids=positions,
            cache=cache,
            use_cache=True,
        ).last_hidden_state
        return as_array(self._model.lm_head(hidden[:, -last:])), cache
