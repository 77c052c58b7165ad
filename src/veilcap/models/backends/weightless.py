"""ONNX graphs without weights, and how they become whole again without torch.

Such a graph takes each weight as an input, named `weight.` and then as in torch's state
dictionary. It is small, and it fits every model of its architecture. What an exporter would have
worked out from the weights is worked out here, once they are filled in.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto, helper, numpy_helper

from veilcap.models.backends.graphs import open_session

WEIGHT = "weight."
Arrays = dict[str, NDArray[Any]]

# Their results differ from run to run, or are not tensors.
_NEVER_FOLDED = ("Random", "Bernoulli", "Multinomial", "Dropout", "Sequence", "SplitToSequence")


def weight_names(model: onnx.ModelProto) -> list[str]:
    names = (given.name for given in model.graph.input)
    return [name.removeprefix(WEIGHT) for name in names if name.startswith(WEIGHT)]


def embed(model: onnx.ModelProto, weights: Arrays) -> None:
    """Make constants of some of the weights, in place."""
    for name, array in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(array, WEIGHT + name))
    embedded = {WEIGHT + name for name in weights}
    set_repeated(model.graph.input, [x for x in model.graph.input if x.name not in embedded])


def fill(graph: bytes, find_weight: Callable[[str], NDArray[Any]]) -> onnx.ModelProto:
    """The whole graph, in which each layer reads its weights directly, as quantising needs."""
    model = onnx.load_model_from_string(graph)
    if any(x.data_location == onnx.TensorProto.EXTERNAL for x in model.graph.initializer):
        raise ValueError("it refers to other files")
    constants: Arrays = {x.name: numpy_helper.to_array(x) for x in model.graph.initializer}
    constants |= {WEIGHT + name: find_weight(name) for name in weight_names(model)}

    nodes = _fold_constants(model, constants)
    nodes = _fold_batch_norms(nodes, constants, [x.name for x in model.graph.output])

    set_repeated(model.graph.node, nodes)
    set_repeated(model.graph.input, [x for x in model.graph.input if x.name not in constants])
    del model.graph.initializer[:]
    for name in values_read(model.graph.node, model.graph.output):
        if name in constants:
            model.graph.initializer.append(numpy_helper.from_array(constants[name], name))
    return model


def _fold_constants(model: onnx.ModelProto, constants: Arrays) -> list[NodeProto]:
    """Run the nodes that read only constants, such as a weight's transpose. Returns the others."""
    known, folded, kept = set(constants), [], []
    for node in model.graph.node:
        reads_constants = known.issuperset(values_read([node]))
        if reads_constants and not node.op_type.startswith(_NEVER_FOLDED):
            folded.append(node)
            known.update(node.output)
        else:
            kept.append(node)
    results = known - set(constants)
    wanted = [name for name in values_read(kept, model.graph.output) if name in results]
    if wanted:
        feed = {name: constants[name] for name in values_read(folded) if name in constants}
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feed.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in wanted]
        part = helper.make_model(
            helper.make_graph(folded, "constants", inputs, outputs),
            opset_imports=model.opset_import,
            ir_version=model.ir_version,
        )
        values = open_session(part.SerializeToString()).run(wanted, feed)
        constants.update(zip(wanted, values, strict=True))
    return kept


def _fold_batch_norms(
    nodes: list[NodeProto], constants: Arrays, outputs: list[str]
) -> list[NodeProto]:
    """Merge each batch norm into the convolution before it.

    gain · (W x + b - mean) / sqrt(variance + ε) + shift is a convolution too.
    """
    readers = Counter(outputs + [name for node in nodes for name in node.input])
    convolutions = {node.output[0]: node for node in nodes if node.op_type == "Conv"}
    kept = []
    for node in nodes:
        is_norm = node.op_type == "BatchNormalization" and readers[node.input[0]] == 1
        convolution = convolutions.get(node.input[0]) if is_norm else None
        if not convolution or any(x not in constants for x in _parameters(convolution, node)):
            kept.append(node)
            continue
        filters, *own_bias = (constants[name] for name in _parameters(convolution))
        gain, shift, mean, variance = (constants[name] for name in _parameters(node))
        epsilon = next((x.f for x in node.attribute if x.name == "epsilon"), 1e-5)
        scale = gain / np.sqrt(variance + epsilon)

        result = node.output[0]
        constants[f"{result}.filters"] = filters * scale.reshape(-1, *[1] * (filters.ndim - 1))
        constants[f"{result}.bias"] = (sum(own_bias) - mean) * scale + shift
        convolution.input[1:] = [f"{result}.filters", f"{result}.bias"]
        convolution.output[0] = result
    return kept


def _parameters(*nodes: NodeProto) -> list[str]:
    return [name for node in nodes for name in node.input[1:] if name]


def values_read(nodes: Iterable[NodeProto], outputs: Iterable[Any] = ()) -> list[str]:
    """The values that these nodes and outputs read, in order and once each."""
    names = []
    for node in nodes:
        names += node.input
        for attribute in node.attribute:  # the branches of an If read outer values too
            names += values_read(attribute.g.node)
    names += [output.name for output in outputs]
    return [name for name in dict.fromkeys(names) if name]


def set_repeated(field: Any, messages: list[Any]) -> None:
    """Set a repeated field. Protocol buffers have no assignment for one."""
    copies = [type(x).FromString(x.SerializeToString()) for x in messages]
    del field[:]
    field.extend(copies)
