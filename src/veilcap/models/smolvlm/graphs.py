"""SmolVLM and SigLIP as four ONNX graphs. The tests hold each to `transformers`' own model."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import safetensors

from veilcap.base.progress import progress
from veilcap.models.backends.builder import RUNTIME, Affine, Builder, Matrix
from veilcap.models.smolvlm.spec import Spec

_SIGLIP_EPSILON = 1e-6
_LONGEST = 512  # tokens in a prompt with its picture and its caption


@dataclass(frozen=True)
class Weights:
    """The tensors of a file whose names start with `prefix`."""

    file: Path
    prefix: str = ""

    def __truediv__(self, name: object) -> "Weights":
        return replace(self, prefix=f"{self.prefix}{name}.")

    def __getitem__(self, name: str) -> Matrix:
        # Opened for each tensor, or the whole file would end up in memory.
        with safetensors.safe_open(self.file, "np") as file:
            return np.asarray(file.get_tensor(self.prefix + name), np.float32)

    def _names(self) -> list[str]:
        with safetensors.safe_open(self.file, "np") as file:
            names = file.keys()
        return [x.removeprefix(self.prefix) for x in names if x.startswith(self.prefix)]

    def linear(self, name: str) -> Affine:
        own = self / name
        weight = own["weight"]
        bias = own["bias"] if "bias" in own._names() else None
        return Affine(weight.reshape(len(weight), -1).T, bias)

    def layers(self) -> Iterable["Weights"]:
        layers = self / "layers"
        count = len({name.partition(".")[0] for name in layers._names()})
        with progress("preparing", count, "layer") as bar:
            for index in range(count):
                yield layers / index
                bar.update()


def vision(graph: Builder, file: Path, spec: Spec) -> bytes:
    """`pixels`, (1, 3, size, size) in -1 to 1 → `patches`, (1, tokens, width), for `language`."""
    model = Weights(file) / "model"
    features, side, width = _vision_tower(graph, model / "vision_model", spec.vision_heads)
    projection = model.linear("connector.modality_projection.proj")
    # Each square of `factor` x `factor` patches becomes one token.
    factor = math.isqrt(len(projection.weight) // width)
    squares = graph.add("Reshape", features, [side // factor, factor, side // factor, -1])
    squares = graph.add("Transpose", squares, perm=[0, 2, 1, 3])
    tokens = graph.add("Reshape", squares, [1, (side // factor) ** 2, -1])
    return graph.finish({"patches": graph.affine(tokens, projection)})


def language(graph: Builder, file: Path, spec: Spec) -> bytes:
    """Llama on `patches` and then `tokens`, after the cached `past.*` → `logits` and `cache.*`.

    `mask` is (photos, 1, groups * new, past + new), with each new token's row once for each of the
    query heads that share a key. `logits` are those of the `last` new tokens.
    """
    add, weights = graph.add, Weights(file)
    model = weights / "model.text_model"
    table = model["embed_tokens.weight"]
    width = table.shape[1]
    head = width // spec.text_heads
    patches = graph.input("patches", np.float32, ["photos", "patches", width])
    tokens = graph.look_up(table, graph.input("tokens", np.int64, ["photos", "tokens"]))
    stream = add("Concat", patches, tokens, axis=1)
    positions = graph.input("positions", np.int64, ["photos", "new"])
    mask = graph.input("mask", np.float32, ["photos", 1, "queries", "all"])
    start = add("Neg", graph.input("last", np.int64, [1]))
    angles = np.outer(np.arange(_LONGEST), spec.rope_theta ** -(np.arange(0, head, 2) / head))
    waves = [graph.constant(wave(angles).astype(np.float32)) for wave in (np.cos, np.sin)]

    def norm(values: str, owner: Weights) -> str:
        gain = owner["weight"]
        return add("SimplifiedLayerNormalization", values, gain, epsilon=spec.text_epsilon)

    outputs: dict[str, str] = {}
    for index, layer in enumerate(model.layers()):
        query, key, value, out = (layer.linear(f"self_attn.{x}_proj") for x in "qkvo")
        shared = key.weight.shape[1] // head
        # In this order, the queries that share a key pass for further tokens of that key's head.
        order = np.arange(width).reshape(shared, -1, head).swapaxes(0, 1).ravel()
        normed = norm(stream, layer / "input_layernorm")
        *turning, values = graph.products(normed, Affine(query.weight[:, order]), key, value)
        queries, keys = (
            add("RotaryEmbedding", x, positions, *waves, domain=RUNTIME) for x in turning
        )
        queries = add("Reshape", queries, [0, -1, shared * head])
        names = f"{index}.keys", f"{index}.values"
        past = [
            graph.input(f"past.{x}", np.float32, ["photos", shared, "past", head]) for x in names
        ]
        operands = queries, keys, values, None, None, mask, *past
        attended, *cache = graph.add_many(
            3, "MultiHeadAttention", *operands, num_heads=shared, domain=RUNTIME
        )
        outputs |= {f"cache.{name}": part for name, part in zip(names, cache, strict=True)}
        attended = add("Reshape", attended, [0, -1, width])
        stream = add("Add", stream, *graph.products(attended, Affine(out.weight[order])))

        normed = norm(stream, layer / "post_attention_layernorm")
        gate, up = graph.products(normed, *(layer.linear(f"mlp.{x}_proj") for x in ("gate", "up")))
        hidden = add("Mul", add("QuickGelu", gate, alpha=1.0, domain=RUNTIME), up)  # SiLU
        stream = add("Add", stream, *graph.products(hidden, layer.linear("mlp.down_proj")))

    normed = norm(add("Slice", stream, start, [_LONGEST], [1]), model / "norm")
    [logits] = graph.products(normed, weights.linear("lm_head"))
    return graph.finish({"logits": logits} | outputs)


def picture_embedding(graph: Builder, file: Path, spec: Spec) -> bytes:
    """SigLIP: `pixels`, (1, 3, size, size) in -1 to 1 → `embedding`, (1, 1, width)."""
    add, tower = graph.add, Weights(file) / "vision_model"
    patches, *_ = _vision_tower(graph, tower, spec.matcher_heads)
    head = tower / "head"
    parts = (np.split(head[f"attention.in_proj_{x}"], 3) for x in ("weight", "bias"))
    query, *others = (Affine(weight.T, bias) for weight, bias in zip(*parts, strict=True))
    operands = (
        head["probe"] @ query.weight + np.asarray(query.bias),
        *graph.products(patches, *others),
    )
    pooled = add("MultiHeadAttention", *operands, num_heads=spec.matcher_heads, domain=RUNTIME)
    pooled = graph.affine(pooled, head.linear("attention.out_proj"))
    hidden = _layer_norm(graph, pooled, head / "layernorm")
    hidden = add("FastGelu", graph.affine(hidden, head.linear("mlp.fc1")), domain=RUNTIME)
    embedding = add("Add", pooled, graph.affine(hidden, head.linear("mlp.fc2")))
    return graph.finish({"embedding": embedding})


def text_embedding(graph: Builder, file: Path, spec: Spec) -> bytes:
    """SigLIP: `tokens`, (1, length), padded to the full length → `embedding`."""
    tower = Weights(file) / "text_model"
    positions = tower["embeddings.position_embedding.weight"]
    table = tower["embeddings.token_embedding.weight"]
    tokens = graph.input("tokens", np.int64, [1, len(positions)])
    stream = graph.add("Add", graph.look_up(table, tokens), positions)
    stream = _encoder(graph, stream, tower / "encoder", spec.matcher_heads)
    last = graph.add("Gather", stream, [-1], axis=1)
    normed = _layer_norm(graph, last, tower / "final_layer_norm")
    return graph.finish({"embedding": graph.affine(normed, tower.linear("head"))})


PARTS = {part.__name__: part for part in (vision, language, picture_embedding, text_embedding)}


def _vision_tower(graph: Builder, tower: Weights, heads: int) -> tuple[str, int, int]:
    """The patches' features, how many patches lie along a side, and the features' width."""
    positions = tower["embeddings.position_embedding.weight"]
    embedding = tower.linear("embeddings.patch_embedding")
    side, patch = math.isqrt(len(positions)), math.isqrt(len(embedding.weight) // 3)
    offsets = tower["embeddings.patch_embedding.bias"] + positions
    pixels = graph.input("pixels", np.float32, [1, 3, side * patch, side * patch])
    patches = graph.add("Reshape", pixels, [3, side, patch, side, patch])
    patches = graph.add("Transpose", patches, perm=[1, 3, 0, 2, 4])
    patches = graph.add("Reshape", patches, [1, side * side, -1])
    stream = graph.affine(patches, embedding._replace(bias=offsets))
    stream = _encoder(graph, stream, tower / "encoder", heads)
    return _layer_norm(graph, stream, tower / "post_layernorm"), side, positions.shape[1]


def _encoder(graph: Builder, stream: str, encoder: Weights, heads: int) -> str:
    add = graph.add
    for layer in encoder.layers():
        normed = _layer_norm(graph, stream, layer / "layer_norm1")
        projections = (layer.linear(f"self_attn.{x}_proj") for x in "qkv")
        operands = graph.products(normed, *projections, by_row=False)
        attended = add("MultiHeadAttention", *operands, num_heads=heads, domain=RUNTIME)
        stream = add("Add", stream, *graph.products(attended, layer.linear("self_attn.out_proj")))
        normed = _layer_norm(graph, stream, layer / "layer_norm2")
        [hidden] = graph.products(normed, layer.linear("mlp.fc1"), by_row=False)
        hidden = add("FastGelu", hidden, domain=RUNTIME)
        stream = add("Add", stream, *graph.products(hidden, layer.linear("mlp.fc2")))
    return stream


def _layer_norm(graph: Builder, stream: str, norm: Weights) -> str:
    operands = stream, norm["weight"], norm["bias"]
    return graph.add("LayerNormalization", *operands, epsilon=_SIGLIP_EPSILON)
