"""A weight that is used at every step of a loop, with its gradient taken once.

Autograd would write and add a full-size gradient at each step, which on a CPU costs as much as
the products themselves. Here each step only notes its input and its output's gradient, and one
large product at the end gives the same sum. That saves 10% of a run with VNNI, and 3% with AVX2
alone (benchmarks/training_kernels.py).
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


def step_linear(weight: Tensor) -> Callable[[Tensor], Tensor]:
    """x → x @ weight.T, for (rows, width) inputs within one forward pass."""
    if not (torch.is_grad_enabled() and weight.requires_grad):
        return lambda inputs: F.linear(inputs, weight)
    device = weight.device.type
    if torch.is_autocast_enabled(device):
        weight = weight.to(torch.get_autocast_dtype(device))
    notes: list[tuple[Tensor, Tensor]] = []
    gathered = _Gather.apply(weight, notes)
    return lambda inputs: _Note.apply(inputs.to(gathered.dtype), gathered, notes)


class _Note(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, notes: list[Any]) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        ctx.notes = notes
        return F.linear(inputs, weight)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, None, None]:
        inputs, weight = ctx.saved_tensors
        ctx.notes.append((inputs.detach(), gradient))
        return gradient @ weight if ctx.needs_input_grad[0] else None, None, None


class _Gather(torch.autograd.Function):
    """Every `_Note` depends on this, so its backward pass runs after all of theirs."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, notes: list[Any]) -> Tensor:
        ctx.set_materialize_grads(False)
        ctx.notes = notes
        return weight.view_as(weight)

    @staticmethod
    def backward(ctx: Any, _: None) -> tuple[Tensor | None, None]:
        if not ctx.notes:
            return None, None
        inputs, gradients = map(torch.cat, zip(*ctx.notes, strict=True))
        ctx.notes.clear()
        return gradients.T @ inputs, None
