"""Google's SigLIP, whose published file names its weights otherwise than timm does."""

from pathlib import Path

import safetensors
import torch
from torch import Tensor

from veilcap.models.siglip.spec import ENCODERS

# The name on the hub → timm's architecture.
ARCHITECTURES = dict.fromkeys(ENCODERS, "vit_base_patch16_siglip_224")
TIMM_OPTIONS = {"act_layer": "gelu_tanh"}

_RENAMES = {
    "embeddings.patch_embedding": "patch_embed.proj",
    "embeddings.position_embedding.weight": "pos_embed",
    "encoder.layers": "blocks",
    "layer_norm": "norm",
    "self_attn.out_proj": "attn.proj",
    "post_layernorm": "norm",
    "head.probe": "attn_pool.latent",
    "head.attention.out_proj": "attn_pool.proj",
    "head.layernorm": "attn_pool.norm",
    "head.mlp": "attn_pool.mlp",
}


def read_vision_tower(file: Path) -> dict[str, Tensor]:
    """The photo half of the file, as timm's state dictionary."""
    weights = {}
    with safetensors.safe_open(file, "pt") as stored:
        for key in stored.keys():  # noqa: SIM118
            if (name := key.removeprefix("vision_model.")) != key:
                for theirs, ours in _RENAMES.items():
                    name = name.replace(theirs, ours)
                weights[name] = stored.get_tensor(key)
    weights["pos_embed"] = weights["pos_embed"][None]
    for name in [name for name in weights if "self_attn.q_proj" in name]:
        parts = [weights.pop(name.replace("q_proj", f"{part}_proj")) for part in "qkv"]
        weights[name.replace("self_attn.q_proj", "attn.qkv")] = torch.cat(parts)
    for kind in ("weight", "bias"):
        query, *others = weights.pop(f"head.attention.in_proj_{kind}").chunk(3)
        weights[f"attn_pool.q.{kind}"], weights[f"attn_pool.kv.{kind}"] = query, torch.cat(others)
    return weights
