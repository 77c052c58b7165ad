"""From torch to ONNX graphs without weights. A decoder becomes two, `start` and `step`."""

import copy
import logging
import warnings
from collections.abc import Callable, Sequence
from dataclasses import astuple
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper
from torch import Tensor, nn

from veilcap.models.backends import weightless
from veilcap.models.backends.checkpoint import Checkpoint
from veilcap.models.backends.graphs import NotExportableError, prepared
from veilcap.models.description import BUILT_IN_DECODERS
from veilcap.models.encoder_decoder.decoders import digest_code
from veilcap.models.encoder_decoder.decoders.contract import Decoder, State
from veilcap.models.encoder_decoder.encoder import Encoder, Features, repository_of
from veilcap.models.encoder_decoder.folder import BACKBONE, StoredModel
from veilcap.models.encoder_decoder.network import Model
from veilcap.models.encoder_decoder.siglip_encoder import is_published_siglip
from veilcap.models.encoder_decoder.stepping import next_token_scores
from veilcap.models.encoder_decoder.stored_graphs import GRAPHS_FILE, StoredGraphs
from veilcap.models.encoder_decoder.tensor_files import as_arrays
from veilcap.text.vocabulary import START

# (photos, rows, steps) of two examples. The axes on which they differ are left free in the graph.
# No size is 1, which the exporter would take for a constant.
_EXAMPLES = ((3, 2, 7), (5, 4, 6))


class _Traced(nn.Module):
    """Its weights have the names that they have in a whole model."""

    def __init__(self, run: Callable[..., Any], modules: dict[str, nn.Module]) -> None:
        super().__init__()
        for name, module in modules.items():
            self.add_module(name, module)
        self._run = partial(run)  # or a module would be registered a second time

    def forward(self, *inputs: Tensor) -> Any:
        return self._run(*inputs)


def save_graphs(stored: StoredModel) -> Path:
    """Write `graphs.zip` into a model's folder, so that the model runs without torch."""
    model, encoder = stored.model, stored.model.encoder
    parts = {part: trace_decoder(model, part) for part in ("start", "step")}
    if not is_published_siglip(encoder.spec):
        parts["encoder"] = _with_missing_weights(trace_encoder(encoder), model)
    repository = repository_of(encoder.settings) if encoder.file else None
    file = stored.folder / GRAPHS_FILE
    StoredGraphs(stored.fingerprint, repository, parts).save(file)
    return file


def export_encoder(encoder: Encoder) -> onnx.ModelProto:
    """The whole graph, in fp32."""
    return weightless.fill(trace_encoder(encoder), _weights_of(encoder).__getitem__)


def trace_encoder(encoder: Encoder) -> bytes:
    """One photo a run: `inputs` → `pooled` and `grid`."""

    def trace() -> onnx.ModelProto:
        on_cpu = encoder if encoder.mean.device.type == "cpu" else copy.deepcopy(encoder).cpu()
        example = {"inputs": torch.zeros(1, *encoder.input_shape)}
        return _export(_Traced(on_cpu, {"encoder": on_cpu}), [example, example], Features._fields)

    architecture = [encoder.settings.model_dump(), encoder.kind, encoder.normalisation.model_dump()]
    return _cached("encoder", [*architecture, version("timm")], trace)


def trace_decoder(model: Model, part: str) -> bytes:
    choice = model.description.decoder
    architecture = [choice.model_dump(), astuple(model.decoder.sizes), model.cells]
    architecture.append(model.description.encoder.grid)
    if choice.name not in BUILT_IN_DECODERS:
        architecture.append(digest_code(choice.name))
    trace = _trace_start if part == "start" else _trace_step
    return _cached(f"decoder's {part}", architecture, partial(trace, model))


def _cached(label: str, architecture: object, trace: Callable[[], onnx.ModelProto]) -> bytes:
    """Tracing takes seconds, and gives one graph for all the models of an architecture."""
    return prepared(
        f"graph of the {label}",
        architecture,
        lambda _: trace().SerializeToString(),
        lambda graph, _: graph,
    )


def _weights_of(encoder: Encoder) -> weightless.Arrays:
    return as_arrays(encoder.state_dict(prefix="encoder."))


def _with_missing_weights(graph: bytes, model: Model) -> bytes:
    """Put in the encoder's weights that neither the folder nor the hub's file has as they are.

    timm alters some as it loads them, such as the first filters for a ciphertext's six channels.
    """
    exported, own = onnx.load_model_from_string(graph), model.own_weights()
    weights, file = _weights_of(model.encoder), model.encoder.file
    published = set(Checkpoint(file).names()) if file else set()

    def is_on_hub(name: str) -> bool:
        hub_name = name.removeprefix(BACKBONE)
        if not file or hub_name not in published or weights[name].dtype != np.float32:
            return False
        return np.array_equal(Checkpoint(file)[hub_name], weights[name])

    missing = [x for x in weightless.weight_names(exported) if not (x in own or is_on_hub(x))]
    weightless.embed(exported, {name: weights[name] for name in missing})
    return bytes(exported.SerializeToString())


def _trace_start(model: Model) -> onnx.ModelProto:
    """The encoder's `pooled` and `grid` → the state, with one row for each photo."""

    def start(pooled: Tensor, grid: Tensor) -> list[Tensor]:
        return list(_flatten(_start(model, pooled, grid)).values())

    examples = [_blank_features(model, photos)._asdict() for photos, _, _ in _EXAMPLES]
    outputs = list(_flatten(_start(model, **examples[0])))
    modules = {name: module for name, module in model.named_children() if name != "encoder"}
    return _export(_Traced(start, modules), examples, outputs)


def _trace_step(model: Model) -> onnx.ModelProto:
    """`tokens`, the state and `choices` → the likeliest next tokens, and the rows' next state."""
    decoder = model.decoder
    if type(decoder).reorder is not Decoder.reorder:
        raise NotExportableError("This decoder reorders its state itself. Use --backend torch.")
    examples = []
    for photos, rows, steps in _EXAMPLES:
        tokens = torch.full((photos, rows), START)
        with torch.no_grad():
            state = _start(model, *_blank_features(model, photos))
            state = decoder.reorder(state, torch.arange(photos), torch.zeros_like(tokens))
            for _ in range(steps):
                state = decoder.step(state, tokens).state
        examples.append({"tokens": tokens} | _flatten(state))

    def step(tokens: Tensor, *parts: Tensor) -> list[Tensor]:
        rows = dict(zip(state.rows, parts, strict=False))
        shared = dict(zip(state.shared, parts[len(rows) :], strict=True))
        logits, after, _ = decoder.step(State(rows, shared), tokens)
        if any(after.shared[name] is not shared[name] for name in shared):
            raise ValueError("a step must pass on `state.shared` as it is")
        return [next_token_scores(logits), *(after.rows[name] for name in rows)]

    outputs = ["all_scores", *(f"next.rows.{name}" for name in state.rows)]
    exported = _export(_Traced(step, {"decoder": decoder}), examples, outputs)
    graph, shape = exported.graph, ["photos", "rows", "choices"]
    graph.input.append(helper.make_tensor_value_info("choices", TensorProto.INT64, [1]))
    graph.node.append(helper.make_node("TopK", ["all_scores", "choices"], ["scores", "words"]))
    graph.output[0].CopyFrom(helper.make_tensor_value_info("scores", TensorProto.FLOAT, shape))
    graph.output.insert(1, helper.make_tensor_value_info("words", TensorProto.INT64, shape))
    return exported


def _start(model: Model, pooled: Tensor, grid: Tensor) -> State:
    grid = grid if model.decoder.needs_grid else grid[:, :0]
    return model.decoder.start(model.adapt(Features(pooled, grid)), 1)


def _blank_features(model: Model, photos: int) -> Features:
    sizes = model.decoder.sizes
    return Features(torch.ones(photos, sizes.pooled), torch.ones(photos, model.cells, sizes.grid))


def _flatten(state: State) -> dict[str, Tensor]:
    parts = {"rows": state.rows, "shared": state.shared}
    return {f"{kind}.{name}": x.clone() for kind, part in parts.items() for name, x in part.items()}


def _export(
    traced: _Traced,
    examples: Sequence[dict[str, Tensor]],
    outputs: Sequence[str],
) -> onnx.ModelProto:
    first, second = examples
    inputs = tuple(x.contiguous() for x in first.values())
    free = torch.export.Dim.DYNAMIC
    shapes = tuple(
        {axis: free for axis, size in enumerate(x.shape) if size != second[name].shape[axis]}
        for name, x in first.items()
    )
    for name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            traced.eval(),
            inputs,
            input_names=list(first),
            output_names=list(outputs),
            dynamic_shapes=(shapes,) if any(shapes) else None,
            dynamo=True,
            optimize=False,
            verbose=False,
        )
        assert program is not None
        # The weights become inputs first, or optimising would mix them into new constants.
        graph = program.model.graph
        for name in traced.state_dict():
            if name in graph.initializers:
                weight = graph.initializers.pop(name)
                if weight.uses():
                    weight.const_value, weight.name = None, weightless.WEIGHT + name
                    graph.inputs.append(weight)
        program.optimize()
    exported: onnx.ModelProto = program.model_proto
    del exported.graph.value_info[:]
    described = [
        exported.graph,
        *exported.graph.node,
        *exported.graph.input,
        *exported.graph.output,
    ]
    for part in described:
        del part.metadata_props[:]  # stack traces with this machine's paths, and torch's signature
    return exported
