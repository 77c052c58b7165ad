"""8-bit forms of exported ONNX graphs, in which no photo's result depends on another photo.

Convolutions use ranges that were measured in training. Linear layers are `Builder`'s, which scale
each row of their input as they run.
"""

import copy
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from veilcap.models.backends.builder import RUNTIME, Builder, Linear, round_to_int8
from veilcap.models.backends.graphs import NotExportableError, open_session
from veilcap.models.backends.weightless import set_repeated, values_read
from veilcap.models.description import Ranges

_LEAST_FILTER = 1e-5  # a smaller scale would overflow the bias of a filter that is all but zero


class _Rewriter(Builder):
    """Builds new nodes for a graph, and then puts them in the place of its own."""

    def __init__(self, model: onnx.ModelProto, limit: int) -> None:
        super().__init__(limit)
        self._model = model
        self.weights = {x.name: x for x in model.graph.initializer}

    def weight(self, name: str) -> NDArray[np.float32]:
        return numpy_helper.to_array(self.weights[name])

    def name_last_output(self, name: str) -> None:
        self.nodes[-1].output[0] = name

    def rewritten(self) -> onnx.ModelProto:
        graph = self._model.graph
        in_use = set(values_read(self.nodes, graph.output))
        constants = [*graph.initializer, *self.constants]
        set_repeated(graph.initializer, [x for x in constants if x.name in in_use])
        set_repeated(graph.node, self.nodes)
        if any(node.domain == RUNTIME for node in graph.node):
            self._model.opset_import.append(helper.make_opsetid(RUNTIME, 1))
        return self._model


def quantise_linear_layers(model: onnx.ModelProto, limit: int, *, rotate: bool) -> onnx.ModelProto:
    """Every product with a weight matrix. `limit` is the largest 8-bit weight."""
    graph = _Rewriter(model, limit)
    for node in model.graph.node:
        matrix = graph.weights.get(node.input[1]) if node.op_type == "MatMul" else None
        if matrix is None or len(matrix.dims) != 2:
            graph.nodes.append(node)
        else:
            graph.quantized_linear(node.input[0], Linear(graph.weight(matrix.name)), rotate=rotate)
            graph.name_last_output(node.output[0])
    return graph.rewritten()


def measure_ranges(model: onnx.ModelProto, photos: Iterable[NDArray[np.float32]]) -> Ranges:
    """Each activation's least and greatest value in a photo, on average. None in a transformer.

    Those that a convolution reads also get each channel's mean.
    """
    if not (names := _activations(model)):
        return {}
    probe = copy.deepcopy(model)
    probe.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    session = open_session(probe.SerializeToString())
    measures: dict[str, list[list[Any]]] = {name: [] for name in names}
    for photo in photos:
        activations = session.run(list(names), {"inputs": photo[None]})
        for name, values in zip(names, activations, strict=True):
            channel_means = values[0].reshape(values.shape[1], -1).mean(1)
            measures[name].append([values.min(), values.max(), *channel_means])

    convolved = {node.input[0] for node in model.graph.node if node.op_type == "Conv"}
    ranges = {}
    for name, label in names.items():
        low, high, *means = np.mean(measures[name], axis=0)
        kept = [min(low, 0), max(high, 1e-3), *(means if name in convolved else ())]
        ranges[label] = tuple(float(f"{value:.4g}") for value in kept)
    return ranges


def _round_filters(
    weight: NDArray[np.float32], means: Sequence[float], limit: int
) -> tuple[NDArray[np.int8], NDArray[np.float32], NDArray[np.float64]]:
    """The filters in 8 bits, their scales, and what rounding adds to each one's mean output.

    Inputs are far from zero on average, and neighbours are alike, so errors of one sign add up.
    Without care for that, CLIP's ResNet-50 loses a fifth of its features' cosine.
    """
    scale = np.abs(weight).max((1, 2, 3)).clip(_LEAST_FILTER) / np.float32(limit)
    exact = weight.reshape(*weight.shape[:2], -1) / scale[:, None, None]
    rounded = np.rint(exact)
    # Each kernel's errors are made to cancel, by rounding its nearest misses the other way.
    excess = np.rint((rounded - exact).sum(2, keepdims=True))
    ranks = ((exact - rounded) * np.sign(excess)).argsort(2, kind="stable").argsort(2)
    rounded = (rounded - np.sign(excess) * (ranks < np.abs(excess))).clip(-limit, limit)
    groups = np.reshape(means, (-1, weight.shape[1]))
    inputs = groups.repeat(len(weight) // len(groups), axis=0)
    drift = ((rounded - exact).sum(2) * inputs).sum(1) * scale
    return rounded.astype(np.int8).reshape(weight.shape), scale, drift


def quantise_convolutions(model: onnx.ModelProto, limit: int, ranges: Ranges) -> onnx.ModelProto:
    """Round each measured activation and each filter; ONNX Runtime fuses what lies between."""
    labels, graph = _activations(model), _Rewriter(model, limit)
    if set(labels.values()) != set(ranges):
        raise NotExportableError("The int8 ranges do not fit this encoder. Use --precision fp32.")
    steps: dict[str, np.float32] = {}  # of each activation that is rounded
    for node in model.graph.node:
        if node.op_type == "Conv" and node.input[0] in steps:
            means = ranges[labels[node.input[0]]][2:]
            node.input[1:] = _quantised_operands(graph, node, steps[node.input[0]], means, limit)
        graph.nodes.append(node)
        if (name := node.output[0]) in labels:
            low, high, *_ = ranges[labels[name]]
            steps[name] = step = np.float32((high - low) / 255)
            grid = graph.constant(step), graph.constant(np.uint8(round(-low / step)))
            node.output[0] = f"{name}.exact"
            graph.add("DequantizeLinear", graph.add("QuantizeLinear", node.output[0], *grid), *grid)
            graph.name_last_output(name)
    return graph.rewritten()


def _quantised_operands(
    graph: _Rewriter, node: onnx.NodeProto, step: np.float32, means: Sequence[float], limit: int
) -> list[str]:
    """A convolution's filters and bias, for an input that is rounded to multiples of `step`."""

    def restored(rounded: NDArray[Any], scale: NDArray[np.float32]) -> str:
        zeros = np.zeros(len(scale), rounded.dtype)
        return graph.add("DequantizeLinear", rounded, scale, zeros, axis=0)

    filters = graph.weight(node.input[1])
    bias: Any = sum(graph.weight(name) for name in node.input[2:] if name)
    if means:
        rounded, scale, drift = _round_filters(filters, means, limit)
        bias = bias - drift
    else:
        rounded, scale = round_to_int8(filters, limit, (1, 2, 3), _LEAST_FILTER)
        scale = scale.ravel()
    operands = [restored(rounded, scale)]
    if np.ndim(bias):
        bias_scale = scale * step
        rounded_bias = np.rint(bias / bias_scale.astype(float)).clip(-(2**30), 2**30)
        operands.append(restored(rounded_bias.astype(np.int32), bias_scale))
    return operands


def _activations(model: onnx.ModelProto) -> dict[str, str]:
    """What enters and leaves each convolution and residual sum, by name in the graph.

    The stem and the convolutions that read it stay in fp32: in ResNet-50 they are a twentieth of
    the work, and would double the squared error. The labels, such as "Relu 7", go by order,
    because names differ between versions of torch.
    """
    nodes = model.graph.node
    convolutions = [node for node in nodes if node.op_type == "Conv"]
    if len(convolutions) < 2:
        return {}
    exact = {node.input[0] for node in convolutions[:2]}
    relu_of = {node.input[0]: node.output[0] for node in nodes if node.op_type == "Relu"}
    wanted: set[str] = set()
    for node in nodes:
        if node.op_type == "Conv" or (node.op_type == "Add" and wanted.issuperset(node.input)):
            wanted |= {node.input[0], relu_of.get(node.output[0], node.output[0])}
    wanted -= exact | {relu_of.get(convolutions[0].output[0], convolutions[0].output[0])}
    seen: Counter[str] = Counter()
    labels = {}
    for node in (node for node in nodes if node.output[0] in wanted):
        seen[node.op_type] += 1
        labels[node.output[0]] = f"{node.op_type} {seen[node.op_type]}"
    return labels
