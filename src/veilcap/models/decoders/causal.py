"""Causal convolution over captions that lie end to end, with no padding between them.

Each function takes every token's position in its caption, and returns a `Convolve`.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

# (tokens, width) inputs and (outputs, kernel * width) weights, newest tap first → (tokens, outputs)
Convolve = Callable[[Tensor, Tensor], Tensor]

_TILE = 8  # inputs; a longer tile would lose too many digits


def quickest(position: Tensor, kernel: int, width: int) -> Convolve:
    """Tiles need fp32, and enough tokens to repay the transform of the weights."""
    exact = position.device.type == "cpu" and not torch.is_autocast_enabled("cpu")
    repays = 3 <= kernel <= 6 and len(position) >= width
    return (by_tiles if exact and repays else by_windows)(position, kernel)


def by_windows(position: Tensor, kernel: int) -> Convolve:
    tokens = torch.arange(len(position), device=position.device)
    rows = _rows(position, tokens[:, None], -torch.arange(kernel, device=position.device))
    return lambda inputs, weight: F.linear(_gather(inputs, rows).flatten(1), weight)


def by_tiles(position: Tensor, kernel: int) -> Convolve:
    """Toom-Cook: with 5 taps, 8 products give 4 outputs, where windows take 20.

    With Vn the evaluation of a polynomial of n terms at 8 points, a tile x and taps g give
    y = V4ᵀ[(V5·g) * (V8⁻ᵀ·x)] (Lavin and Gray 2016).
    """
    span = _TILE - kernel + 1
    place = position % span
    starts = (place == 0).nonzero()[:, 0]
    rows = _rows(position, starts, torch.arange(1 - kernel, span)[:, None])  # (8, tiles)
    outputs = place * len(starts) + (place == 0).cumsum(0) - 1
    from_tile = _evaluation(_TILE).inverse().T.float()
    from_taps, to_outputs = _evaluation(kernel).flip(1).float(), _evaluation(span).T.float()

    def convolve(inputs: Tensor, weight: Tensor) -> Tensor:
        tiles = (from_tile @ _gather(inputs, rows).flatten(1)).view(*rows.shape, -1)
        taps = weight.unflatten(1, (kernel, -1)).transpose(0, 1).flatten(1)
        taps = (from_taps @ taps).view(_TILE, len(weight), -1)
        products = _Products.apply(tiles, taps).flatten(1)
        return F.embedding(outputs, (to_outputs @ products).view(-1, len(weight)))

    return convolve


class _Products(torch.autograd.Function):
    """`tiles @ taps.mT`. Autograd's gradient of the taps would need a slow, transposing copy."""

    @staticmethod
    def forward(ctx: Any, tiles: Tensor, taps: Tensor) -> Tensor:
        ctx.save_for_backward(tiles, taps)
        return tiles @ taps.mT

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        tiles, taps = ctx.saved_tensors
        return gradient @ taps, gradient.mT @ tiles


def _evaluation(terms: int) -> Tensor:
    """(8, terms). The points are tan θ, spread evenly in θ, and each row is scaled to be finite."""
    angle = torch.arange(_TILE, dtype=torch.float64)[:, None] * torch.pi / _TILE
    power = torch.arange(terms)
    # Unrounded, cos(π/2) is 6e-17. Its powers make gradients denormal, which slows Intel cores.
    return angle.sin() ** power * angle.cos().round(decimals=15) ** power.flip(0)


def _rows(position: Tensor, tokens: Tensor, offsets: Tensor) -> Tensor:
    """The tokens at those offsets, counted from 1, with 0 for any outside the caption."""
    rows = (tokens + offsets).clamp(0, len(position) - 1)
    return (rows + 1) * (position[rows] == position[tokens] + offsets)


def _gather(inputs: Tensor, rows: Tensor) -> Tensor:
    return F.embedding(rows, F.pad(inputs, (0, 0, 1, 0)), padding_idx=0)
