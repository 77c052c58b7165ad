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
    """`pixels`, (1, 3, size, size) in -1 to 1 → `patches`, (1, tokens, width), for `language`.

    A model that merges tokens also takes `thresholds`, (1, layers).
    """
    model = Checkpoint(file) / "model"
    pixels = graph.input("pixels", np.float32, [1, 3, spec.size, spec.size])
    tower = model / "vision_model"
    thresholds = None
    if spec.merging:
        graph.round_coarsely()  # its error is still a tenth of merging's
        thresholds = graph.add("Squeeze", graph.input("thresholds", np.float32, [1, "layers"]), [0])
    features, side, width = vision_transformer(graph, tower, spec.vision_heads, pixels, thresholds)
    projection = model.linear("connector.modality_projection.proj")
    # Each square of `factor` x `factor` patches becomes one token.
    factor = math.isqrt(len(projection.weight) // width)
    squares = graph.add("Reshape", features, [side // factor, factor, side // factor, -1])
    squares = graph.add("Transpose", squares, perm=[0, 2, 1, 3])
    tokens = graph.add("Reshape", squares, [1, (side // factor) ** 2, -1])
    if spec.merging:  # the tower is then so quick that this product's time counts
        return graph.finish({"patches": graph.quantized_linear(tokens, projection)[0]})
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
    patches = graph.input("patches", np.float32, ["photos", "patches", width])
    tokens = graph.embedding(table, graph.input("tokens", np.int64, ["photos", "tokens"]))
    stream = add("Concat", patches, tokens, axis=1)
    attention = _Attention(graph, spec, width)
    start = add("Neg", graph.input("last", np.int64, [1]))

    def rms_norm(values: str, norm: Checkpoint) -> str:
        return add(
            "SimplifiedLayerNormalization", values, norm["weight"], epsilon=spec.text_epsilon
        )

    for index, layer in enumerate(model.layers()):
        normed = rms_norm(stream, layer / "input_layernorm")
        stream = add("Add", stream, attention.add_layer(normed, layer / "self_attn", index))
        normed = rms_norm(stream, layer / "post_attention_layernorm")
        stream = add("Add", stream, _feed_forward(graph, normed, layer / "mlp"))

    normed = rms_norm(add("Slice", stream, start, [_LONGEST], [1]), model / "norm")
    [logits] = graph.quantized_linear(normed, weights.linear("lm_head"))
    return graph.finish({"logits": logits} | attention.caches)


class _Attention:
    """Grouped-query attention with rotary positions. It adds the inputs that it needs."""

    def __init__(self, graph: Builder, spec: Spec, width: int) -> None:
        self._graph, self._width = graph, width
        self._head = head = width // spec.text_heads
        self._positions = graph.input("positions", np.int64, ["photos", "new"])
        self._mask = graph.input("mask", np.float32, ["photos", 1, "queries", "all"])
        angles = np.outer(np.arange(_LONGEST), spec.rope_theta ** -(np.arange(0, head, 2) / head))
        self._cos = graph.constant(np.cos(angles).astype(np.float32))
        self._sin = graph.constant(np.sin(angles).astype(np.float32))
        self.caches: dict[str, str] = {}  # the outputs that hold every layer's keys and values

    def add_layer(self, inputs: str, weights: Checkpoint, index: int) -> str:
        graph, head = self._graph, self._head
        query, key, value, out = (weights.linear(f"{part}_proj") for part in "qkvo")
        key_heads = key.weight.shape[1] // head
        # In this order, the queries that share a key pass for further tokens of that key's head.
        order = np.arange(self._width).reshape(key_heads, -1, head).swapaxes(0, 1).ravel()
        query, out = Linear(query.weight[:, order]), Linear(out.weight[order])

        queries, keys, values = graph.quantized_linear(inputs, query, key, value)
        queries = graph.add("Reshape", self._rotate(queries), [0, -1, key_heads * head])
        past_shape: list[int | str] = ["photos", key_heads, "past", head]
        past_keys = graph.input(f"past.{index}.keys", np.float32, past_shape)
        past_values = graph.input(f"past.{index}.values", np.float32, past_shape)
        operands = queries, self._rotate(keys), values, None, None, self._mask
        attended, all_keys, all_values = graph.add_many(
            3,
            "MultiHeadAttention",
            *operands,
            past_keys,
            past_values,
            num_heads=key_heads,
            domain=RUNTIME,
        )
        self.caches |= {f"cache.{index}.keys": all_keys, f"cache.{index}.values": all_values}
        [result] = graph.quantized_linear(graph.add("Reshape", attended, [0, -1, self._width]), out)
        return result

    def _rotate(self, values: str) -> str:
        operands = values, self._positions, self._cos, self._sin
        return self._graph.add("RotaryEmbedding", *operands, domain=RUNTIME)


def _feed_forward(graph: Builder, inputs: str, mlp: Checkpoint) -> str:
    gate, up = graph.quantized_linear(inputs, mlp.linear("gate_proj"), mlp.linear("up_proj"))
    gate = graph.add("QuickGelu", gate, alpha=1.0, domain=RUNTIME)  # SiLU
    [result] = graph.quantized_linear(graph.add("Mul", gate, up), mlp.linear("down_proj"))
    return result


PARTS = {"vision": vision, "language": language}
