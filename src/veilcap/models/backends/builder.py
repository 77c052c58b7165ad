"""Writing ONNX graphs straight from weights, without torch, and the int8 linear layer.

A few outlying channels spoil a transformer's activations in 8 bits. An orthogonal rotation of each
block of channels spreads them, and leaves the product as it was: x W = (x R)(Rᵀ W). This needs no
calibration data.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper
from scipy.linalg import hadamard
from threadpoolctl import threadpool_limits

Matrix = NDArray[np.float32]

RUNTIME = "com.microsoft"  # the domain of ONNX Runtime's own operators
_BLOCK = 64  # channels that are rotated together
_SMALL_BLOCK = 16
_PAGE = 2**16  # ONNX Runtime maps weights that start at a multiple of this


class Linear(NamedTuple):
    """x → x · weight + bias."""

    weight: Matrix  # (inputs, outputs)
    bias: Matrix | None = None


class Builder:
    """Values are named by strings."""

    def __init__(
        self, limit: int | None, file: BinaryIO | None = None, file_name: str = ""
    ) -> None:
        """`limit` is the largest 8-bit weight; None keeps everything in fp32.

        With a `file`, large weights go there at once, so that memory stays low.
        """
        self._file, self._file_name, self._limit = file, file_name, limit
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._inputs: list[Any] = []
        self._block, self._allows_per_row = _BLOCK, True

    def round_coarsely(self) -> None:
        """From here on, rotate smaller blocks, and give all rows one scale.

        In a vision tower that saves a sixth of the linear layers' time, and doubles their error.
        The graph must hold one picture, or each would depend on the others.
        """
        self._block, self._allows_per_row = _SMALL_BLOCK, False

    def input(self, name: str, kind: type, shape: Sequence[int | str]) -> str:
        element = helper.np_dtype_to_tensor_dtype(np.dtype(kind))
        self._inputs.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        return self.add_many(1, operator, *inputs, **attributes)[0]

    def add_many(self, count: int, operator: str, *inputs: Any, **attributes: Any) -> list[str]:
        """A node with `count` outputs. An input is a name, a constant, or None to leave it out."""
        names = ["" if x is None else x if isinstance(x, str) else self.constant(x) for x in inputs]
        outputs = [f"value.{len(self.nodes)}.{index}" for index in range(count)]
        self.nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return outputs

    def constant(self, value: Any) -> str:
        array, name = np.asarray(value), f"constant.{len(self.constants)}"
        if self._file is None or array.nbytes < _PAGE:
            self.constants.append(numpy_helper.from_array(array, name))
            return name
        offset = self._file.seek(-self._file.tell() % _PAGE, 1)
        self._file.write(np.ascontiguousarray(array).data)
        element = helper.np_dtype_to_tensor_dtype(array.dtype)
        tensor = TensorProto(name=name, data_type=element, dims=array.shape)
        tensor.data_location = TensorProto.EXTERNAL
        place = {"location": self._file_name, "offset": offset, "length": array.nbytes}
        for key, entry in place.items():
            tensor.external_data.add(key=key, value=str(entry))
        self.constants.append(tensor)
        return name

    def finish(self, outputs: Mapping[str, str]) -> bytes:
        named = [helper.make_node("Identity", [value], [name]) for name, value in outputs.items()]
        results = [helper.make_tensor_value_info(x, TensorProto.FLOAT, None) for x in outputs]
        graph = helper.make_graph(
            self.nodes + named, "veilcap", self._inputs, results, self.constants
        )
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid(RUNTIME, 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        return bytes(model.SerializeToString())

    def embedding(self, table: Matrix, indices: str) -> str:
        """Rows of `table`, of which only those in use are ever read into memory."""
        if self._limit is None:
            return self.add("Gather", table, indices)
        rounded, scale = round_to_int8(table, 127, axis=1)
        rows = self.add("Cast", self.add("Gather", rounded, indices), to=TensorProto.FLOAT)
        return self.add("Mul", rows, self.add("Gather", scale, indices))

    def linear(self, inputs: str, layer: Linear) -> str:
        """In fp32, whatever the precision."""
        product = self.add("MatMul", inputs, layer.weight)
        return product if layer.bias is None else self.add("Add", product, layer.bias)

    def quantized_linear(
        self, inputs: str, *layers: Linear, per_row: bool = True, rotate: bool = True
    ) -> list[str]:
        """Each layer on the same (..., channels), in the graph's precision.

        Without `per_row`, all rows share one scale. That is faster, and suits one photo's normed
        tokens; in a batch, it would make each photo depend on the others. A small decoder has no
        outlying channels, and is faster if it does not `rotate`.
        """
        if self._limit is None:
            return [self.linear(inputs, layer) for layer in layers]
        add, channels = self.add, len(layers[0].weight)
        block = math.gcd(channels, self._block)
        per_row = per_row and self._allows_per_row
        rotation = (hadamard(block) / math.sqrt(block)).astype(np.float32)  # its own transpose
        rows = add("MatMul", add("Reshape", inputs, [-1, block]), rotation) if rotate else inputs
        rows = add("Reshape", rows, [-1, channels])
        if per_row:
            step, zero = self.constant(np.float32(1)), self.constant(np.uint8(128))
            rounded, row_steps = self._quantize_rows(rows, zero)
        else:
            rounded, step, zero = self.add_many(3, "DynamicQuantizeLinear", rows)

        shape = add("Concat", add("Shape", inputs, end=-1), [-1], axis=0)
        outputs = []
        for weight, bias in layers:
            weight = _rotated(weight, rotation) if rotate else weight
            matrix, scale = round_to_int8(weight, self._limit, axis=0)
            operands = [rounded, matrix, step, scale.ravel(), zero, None]
            if per_row:
                output = add("MatMulIntegerToFloat", *operands, domain=RUNTIME)
                output = add("Mul", output, row_steps)
                output = output if bias is None else add("Add", output, bias)
            else:
                output = add("MatMulIntegerToFloat", *operands, bias, domain=RUNTIME)
            outputs.append(add("Reshape", output, shape))
        return outputs

    def _quantize_rows(self, rows: str, zero: str) -> tuple[str, str]:
        """(rows, channels) in 8 bits, and the size of each row's step, (rows, 1)."""
        add = self.add
        highest = add("ReduceMax", rows, [1], keepdims=0)
        lowest = add("ReduceMin", rows, [1], keepdims=0)
        peak = add("Max", highest, add("Neg", lowest), np.float32(1e-12))
        steps = add("Div", peak, np.float32(127))
        zeros = add("Expand", zero, add("Shape", steps))
        return add("QuantizeLinear", rows, steps, zeros, axis=0), add("Unsqueeze", steps, [1])


def round_to_int8(
    values: Matrix, limit: int, axis: int | tuple[int, ...], least_peak: float = 1e-12
) -> tuple[NDArray[np.int8], Matrix]:
    """`values` ≈ rounded · scale, where all values along `axis` share one scale."""
    peak = np.maximum(values.max(axis, keepdims=True), -values.min(axis, keepdims=True))
    scale = peak.clip(least_peak) / np.float32(limit)
    scaled = values / scale
    return np.rint(scaled, out=scaled).astype(np.int8), scale


def _rotated(weight: Matrix, rotation: Matrix) -> Matrix:
    blocks = np.ascontiguousarray(weight).reshape(-1, len(rotation), weight.shape[1])
    with threadpool_limits(1):  # or a weight's rounding would vary with the cores
        return (rotation @ blocks).reshape(weight.shape)
