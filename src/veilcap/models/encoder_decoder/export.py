"""From torch to ONNX. A decoder becomes two graphs, `start` and `step`, through its contract."""

import copy
import logging
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import onnx
import torch
from onnx import TensorProto, helper
from torch import Tensor, nn

from veilcap.models.backends.graphs import NotExportableError
from veilcap.models.encoder_decoder.decoders.contract import Decoder, State
from veilcap.models.encoder_decoder.encoder import Encoder, Features
from veilcap.models.encoder_decoder.network import Model
from veilcap.models.encoder_decoder.stepping import next_token_scores
from veilcap.text.vocabulary import START

# (photos, rows, steps) of two examples. The axes on which they differ are left free in the graph.
# No size is 1, which the exporter would take for a constant.
_EXAMPLES = ((3, 2, 7), (5, 4, 6))


class _Traced(nn.Module):
    def __init__(self, owner: nn.Module, run: Callable[..., Any]) -> None:
        super().__init__()
        self.owner, self.run = owner, run

    def forward(self, *inputs: Tensor) -> Any:
        return self.run(*inputs)


def export_encoder(encoder: Encoder) -> onnx.ModelProto:
    """One photo a run: `inputs` → `pooled` and `grid`."""
    if encoder.mean.device.type != "cpu":
        encoder = copy.deepcopy(encoder).cpu()
    example = {"inputs": torch.zeros(1, *encoder.input_shape)}
    return _export(encoder, encoder, [example, example], Features._fields)


def export_start(model: Model) -> onnx.ModelProto:
    """The encoder's `pooled` and `grid` → the state, with one row for each photo."""

    def start(pooled: Tensor, grid: Tensor) -> list[Tensor]:
        return list(_flatten(_start(model, pooled, grid)).values())

    examples = [_blank_features(model, photos)._asdict() for photos, _, _ in _EXAMPLES]
    return _export(model, start, examples, list(_flatten(_start(model, **examples[0]))))


def export_step(model: Model) -> onnx.ModelProto:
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
    exported = _export(decoder, step, examples, outputs)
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
    owner: nn.Module,
    run: Callable[..., Any],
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
            _Traced(owner, run).eval(),
            inputs,
            input_names=list(first),
            output_names=list(outputs),
            dynamic_shapes=(shapes,) if any(shapes) else None,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    exported: onnx.ModelProto = program.model_proto
    del exported.graph.value_info[:]
    for node in exported.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    return exported
