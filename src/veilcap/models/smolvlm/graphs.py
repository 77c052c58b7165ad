"""SmolVLM as two ONNX graphs. The tests hold each to `transformers`' own model."""

import math
from pathlib import Path

import numpy as np

from veilcap.models.backends.builder import RUNTIME, Builder, Linear
from veilcap.models.backends.checkpoint import Checkpoint
from veilcap.models.siglip.graphs import vision_transformer
from veilcap.models.smolvlm.spec import Spec

_LONGEST = 512  # tokens in a prompt with its picture and its caption


def vision(graph: Builder, file: Path, spec: Spec) -> bytes:
    """`pixels`, (1, 3, size, size) in -1 to 1 → `patches`, (1, tokens, width), for `language`."""
    model = Checkpoint(file) / "model"
    pixels = graph.input("pixels", np.float32, [1, 3, spec.size, spec.size])
    tower = model / "vision_model"
    features, side, width = vision_transformer(graph, tower, spec.vision_heads, pixels)
    projection = model.linear("connector.modality_projection.proj")
    # Each square of `factor` x `factor` patches becomes one token.
    factor = math.isqrt(len(projection.weight) // width)
    squares = graph.add("Reshape", features, [side // factor, factor, side // factor, -1])
    squares = graph.add("Transpose", squares, perm=[0, 2, 1, 3])
    tokens = graph.add("Reshape", squares, [1, (side // factor) ** 2, -1])
    return graph.finish({"patches": graph.linear(tokens, projection)})


def language(graph: Builder, file: Path, spec: Spec) -> bytes:
    """Llama on `patches` and then `tokens`, after the cached `past.*` → `logits` and `cache.*`.

    `mask` is (photos, 1, groups * new, past + new), with each new token's row once for each of the
    query heads that share a key. `logits` are those of the `last` new tokens.
    """
    add, weights = graph.add, Checkpoint(file)
    model = weights / "model.text_model"
    table = model["embed_tokens.weight"]
    width = table.shape[1]
    head = width // spec.text_heads
    patches = graph.input("patches", np.float32, ["photos", "patches", width])
    tokens = graph.embedding(table, graph.input("tokens", np.int64, ["photos", "tokens"]))
    stream = add("Concat", patches, tokens, axis=1)
    positions = graph.input("positions", np.int64, ["photos", "new"])
    mask = graph.input("mask", np.float32, ["photos", 1, "queries", "all"])
    start = add("Neg", graph.input("last", np.int64, [1]))
    angles = np.outer(np.arange(_LONGEST), spec.rope_theta ** -(np.arange(0, head, 2) / head))
    waves = [graph.constant(wave(angles).astype(np.float32)) for wave in (np.cos, np.sin)]

    def norm(values: str, owner: Checkpoint) -> str:
        gain = owner["weight"]
        return add("SimplifiedLayerNormalization", values, gain, epsilon=spec.text_epsilon)

    outputs: dict[str, str] = {}
    for index, layer in enumerate(model.layers()):
        query, key, value, out = (layer.linear(f"self_attn.{x}_proj") for x in "qkvo")
        shared = key.weight.shape[1] // head
        # In this order, the queries that share a key pass for further tokens of that key's head.
        order = np.arange(width).reshape(shared, -1, head).swapaxes(0, 1).ravel()
        normed = norm(stream, layer / "input_layernorm")
        *turning, values = graph.quantized_linear(
            normed, Linear(query.weight[:, order]), key, value
        )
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
        stream = add("Add", stream, *graph.quantized_linear(attended, Linear(out.weight[order])))

        normed = norm(stream, layer / "post_attention_layernorm")
        gate, up = graph.quantized_linear(
            normed, *(layer.linear(f"mlp.{x}_proj") for x in ("gate", "up"))
        )
        hidden = add("Mul", add("QuickGelu", gate, alpha=1.0, domain=RUNTIME), up)  # SiLU
        stream = add("Add", stream, *graph.quantized_linear(hidden, layer.linear("mlp.down_proj")))

    normed = norm(add("Slice", stream, start, [_LONGEST], [1]), model / "norm")
    [logits] = graph.quantized_linear(normed, weights.linear("lm_head"))
    return graph.finish({"logits": logits} | outputs)


PARTS = {"vision": vision, "language": language}
