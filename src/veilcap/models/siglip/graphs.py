"""SigLIP's two towers as ONNX graphs. The tests hold each to `transformers`' own model."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from veilcap.models.backends.builder import RUNTIME, Builder, Linear
from veilcap.models.backends.checkpoint import Checkpoint
from veilcap.models.siglip.merging import TokenMerger

_EPSILON = 1e-6

Attend = Callable[[str, str, str], str]  # of queries, keys and values


class PatchFeatures(NamedTuple):
    value: str  # its name in the graph; (1, side * side, width), row by row
    side: int
    width: int


def image_tower(graph: Builder, file: Path, heads: int) -> bytes:
    """`pixels`, (1, 3, size, size) in -1 to 1 → `pooled`, (1, width), and `patches`' features."""
    pixels = graph.input("pixels", np.float32, [1, 3, "size", "size"])
    pooled, patches = image_features(graph, file, heads, pixels)
    return graph.finish({"pooled": pooled, "patches": patches.value})


def image_features(
    graph: Builder, file: Path, heads: int, pixels: str
) -> tuple[str, PatchFeatures]:
    add, tower = graph.add, Checkpoint(file) / "vision_model"
    patches = vision_transformer(graph, tower, heads, pixels)

    # The head is one learned query that attends to every patch.
    head = tower / "head"
    weights = np.split(head["attention.in_proj_weight"], 3)
    biases = np.split(head["attention.in_proj_bias"], 3)
    query = head["probe"] @ weights[0].T + biases[0]
    keys, values = graph.quantized_linear(
        patches.value, Linear(weights[1].T, biases[1]), Linear(weights[2].T, biases[2])
    )
    attended = add("MultiHeadAttention", query, keys, values, num_heads=heads, domain=RUNTIME)
    attended = graph.linear(attended, head.linear("attention.out_proj"))

    hidden = _layer_norm(graph, attended, head / "layernorm")
    hidden = add("FastGelu", graph.linear(hidden, head.linear("mlp.fc1")), domain=RUNTIME)
    pooled = add("Add", attended, graph.linear(hidden, head.linear("mlp.fc2")))
    return add("Squeeze", pooled, [1]), patches


def text_tower(graph: Builder, file: Path, heads: int) -> bytes:
    """`tokens`, (1, length), padded to the full length → `embedding`, (1, 1, width)."""
    tower = Checkpoint(file) / "text_model"
    positions = tower["embeddings.position_embedding.weight"]
    table = tower["embeddings.token_embedding.weight"]
    tokens = graph.input("tokens", np.int64, [1, len(positions)])
    stream = graph.add("Add", graph.embedding(table, tokens), positions)
    for layer in (tower / "encoder").layers():
        stream, _ = _attention(graph, stream, layer, _plain_attention(graph, heads))
        stream = _feed_forward(graph, stream, layer)
    last = graph.add("Gather", stream, [-1], axis=1)
    normed = _layer_norm(graph, last, tower / "final_layer_norm")
    return graph.finish({"embedding": graph.linear(normed, tower.linear("head"))})


TOWERS = {"image_tower": image_tower, "text_tower": text_tower}


def vision_transformer(
    graph: Builder, tower: Checkpoint, heads: int, pixels: str, thresholds: str | None = None
) -> PatchFeatures:
    """The layers before the head. SmolVLM has the same ones.

    With `thresholds`, tokens are merged on the way. See `TokenMerger`.
    """
    positions = tower["embeddings.position_embedding.weight"]
    projection = tower.linear("embeddings.patch_embedding")
    side = math.isqrt(len(positions))
    patch = math.isqrt(len(projection.weight) // 3)

    patches = graph.add("Reshape", pixels, [3, side, patch, side, patch])
    patches = graph.add("Transpose", patches, perm=[1, 3, 0, 2, 4])
    patches = graph.add("Reshape", patches, [1, side * side, -1])
    offsets = tower["embeddings.patch_embedding.bias"] + positions
    stream = graph.linear(patches, Linear(projection.weight, offsets))

    merger = TokenMerger(graph, heads, positions.shape, thresholds) if thresholds else None
    for index, layer in enumerate((tower / "encoder").layers()):
        attend = merger.attend if merger else _plain_attention(graph, heads)
        stream, keys = _attention(graph, stream, layer, attend)
        stream = merger.merge(stream, keys, index) if merger else stream
        stream = _feed_forward(graph, stream, layer)
    normed = _layer_norm(graph, stream, tower / "post_layernorm")
    return PatchFeatures(merger.unmerge(normed) if merger else normed, side, positions.shape[1])


def _plain_attention(graph: Builder, heads: int) -> Attend:
    return partial(graph.add, "MultiHeadAttention", num_heads=heads, domain=RUNTIME)


def _attention(graph: Builder, stream: str, layer: Checkpoint, attend: Attend) -> tuple[str, str]:
    """The stream after a layer's attention, and that layer's keys."""
    normed = _layer_norm(graph, stream, layer / "layer_norm1")
    projections = [layer.linear(f"self_attn.{part}_proj") for part in "qkv"]
    queries, keys, values = graph.quantized_linear(normed, *projections, per_row=False)
    attended = attend(queries, keys, values)
    [attended] = graph.quantized_linear(attended, layer.linear("self_attn.out_proj"))
    return graph.add("Add", stream, attended), keys


def _feed_forward(graph: Builder, stream: str, layer: Checkpoint) -> str:
    normed = _layer_norm(graph, stream, layer / "layer_norm2")
    [hidden] = graph.quantized_linear(normed, layer.linear("mlp.fc1"), per_row=False)
    hidden = graph.add("FastGelu", hidden, domain=RUNTIME)
    [hidden] = graph.quantized_linear(hidden, layer.linear("mlp.fc2"))
    return graph.add("Add", stream, hidden)


def _layer_norm(graph: Builder, stream: str, norm: Checkpoint) -> str:
    return graph.add("LayerNormalization", stream, norm["weight"], norm["bias"], epsilon=_EPSILON)
