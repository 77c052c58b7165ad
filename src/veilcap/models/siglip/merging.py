"""Token merging for a vision transformer's graph, after Bolya et al. (2023).

After a layer's attention, each even token finds the odd one whose keys are most like its own. If
their cosine passes that layer's threshold, the two are averaged. So a plain picture costs less than
a busy one, and what is unlike its surroundings stays apart.
"""

import numpy as np
from onnx import TensorProto

from veilcap.models.backends.builder import RUNTIME, Builder

_END = 2**31  # of a slice


class TokenMerger:
    """Keeps count of the patches that each token stands for. The graph has one picture."""

    def __init__(self, graph: Builder, heads: int, shape: tuple[int, ...], thresholds: str) -> None:
        """`shape` is (patches, width). The value `thresholds` has a cosine for each layer."""
        patches, self._width = shape
        self._graph, self._heads, self._thresholds = graph, heads, thresholds
        self._sizes = graph.constant(np.ones(patches, np.float32))  # (tokens,)
        self._token_of_patch = graph.constant(np.arange(patches))  # (patches,)

    def attend(self, queries: str, keys: str, values: str) -> str:
        """softmax(q·k / √d + log size), so that a token weighs as much as its patches would.

        The logarithm travels as one more channel of each head's keys, since ONNX Runtime's quickest
        kernel takes no bias.
        """
        add, heads = self._graph.add, self._heads
        scale = (self._width // heads) ** -0.5
        shape = add("Concat", [1], add("Shape", self._sizes), [heads, 1], axis=0)

        def widened(vectors: str, channel: object) -> str:
            by_head = add("Reshape", vectors, [0, 0, heads, -1])
            joined = add("Concat", by_head, add("Expand", channel, shape), axis=3)
            return add("Reshape", joined, [0, 0, -1])

        logarithms = add("Unsqueeze", add("Log", self._sizes), [1, 2])
        operands = widened(queries, np.float32(1 / scale)), widened(keys, logarithms), values
        return add("MultiHeadAttention", *operands, num_heads=heads, scale=scale, domain=RUNTIME)

    def merge(self, stream: str, keys: str, layer: int) -> str:
        """(1, tokens, width) → (1, fewer tokens, width), in their order."""
        add = self._graph.add
        sources, targets = self._pairs(keys, add("Gather", self._thresholds, layer))
        tokens = add("Range", 0, add("Size", self._sizes), 1)
        joined = add("ScatterElements", tokens, sources, targets)  # the token that each one joins
        stays = add("Equal", joined, tokens)
        kept = add("Compress", tokens, stays)
        places = add("CumSum", add("Cast", stays, to=TensorProto.INT64), 0, exclusive=1)
        self._token_of_patch = add("Gather", add("Gather", places, joined), self._token_of_patch)

        # Sums go by a product with (kept, sources), since a scattered sum's order would vary.
        joins = add(
            "Cast", add("Equal", add("Unsqueeze", kept, [1]), targets), to=TensorProto.FLOAT
        )
        joins = add("Mul", joins, add("Gather", self._sizes, sources))
        own = add("Unsqueeze", add("Gather", self._sizes, kept), [1])
        sizes = add("Add", own, add("ReduceSum", joins, [1]))
        self._sizes = add("Squeeze", sizes, [1])
        own_shares, joined_shares = add("Div", own, sizes), add("Div", joins, sizes)

        def mean(values: str) -> str:
            stayed = add("Mul", add("Gather", values, kept, axis=1), own_shares)
            arrived = add("MatMul", joined_shares, add("Gather", values, sources, axis=1))
            return add("Add", stayed, arrived)

        def lengths(vectors: str) -> str:
            return add("Sqrt", add("ReduceSumSquare", vectors, [2]))

        # A mean is shorter than its parts, so later layers would change it too much. It is given
        # their mean length, as in Kim et al. (2024), "Token Fusion".
        merged = mean(stream)
        return add("Mul", merged, add("Div", mean(lengths(stream)), lengths(merged)))

    def unmerge(self, stream: str) -> str:
        """Each token, copied back to the places of its patches."""
        return self._graph.add("Gather", stream, self._token_of_patch, axis=1)

    def _pairs(self, keys: str, threshold: str) -> tuple[str, str]:
        """The even tokens that merge, and the odd ones that they join."""
        add = self._graph.add
        by_head = add("Reshape", keys, [0, 0, self._heads, -1])
        summed = add("Squeeze", add("ReduceSum", by_head, [2]), [0, 2])  # (tokens, head width)
        directions = add("LpNormalization", summed)
        even, odd = (add("Slice", directions, [start], [_END], [0], [2]) for start in (0, 1))
        cosines = add("Gemm", even, odd, transB=1)
        is_alike = add("Greater", add("ReduceMax", cosines, [1], keepdims=0), threshold)
        rows = add("Squeeze", add("NonZero", is_alike), [0])
        columns = add("Gather", add("ArgMax", cosines, axis=1, keepdims=0), rows)
        return add("Mul", rows, 2), add("Add", add("Mul", columns, 2), 1)
