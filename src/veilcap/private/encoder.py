"""A ResNet on shares. Only its comparisons and its rounding need messages.

The weights are public, so each server convolves its own share. Shares here are (photos, rows,
columns, channels, 2). Maps have 28 fraction bits, and a convolution's result 46. Its top half is a
32-bit share with 14, so comparisons run in that ring, at half the cost.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from veilcap.private.engine import AnyShare, Engine
from veilcap.private.shares import ONE, RING, HalfShare, Share, add_public, narrow, widen

MAP_ONE = 2**28
LARGEST_ACTIVATION = 2**16  # as in half precision. SPU's rounding needs two spare bits of the 64

# A share is cut into limbs of 22 bits, so that a float64 product is exact: 22 + 31 = 53.
_LIMB_BITS = 22
_LIMB_STARTS = np.arange(0, 64, _LIMB_BITS, dtype=RING).reshape(-1, 1, 1, 1, 1)
HEAVIEST_FILTER = 2**31  # the sum of its weights' magnitudes, in fixed point


class Convolution(NamedTuple):
    weights: NDArray[np.int32]  # (rows, columns, inputs, outputs), in fixed point
    bias: NDArray[np.int64]  # with the result's fraction bits
    stride: int
    padding: int

    def __call__(self, share: Share, rank: int) -> Share:
        weights = self.weights.reshape(-1, len(self.bias)).astype(np.float64)
        result = np.stack([self._on_photo(photo, weights) for photo in share])
        add_public(result, self.bias, rank)
        return result

    def _on_photo(self, share: Share, weights: NDArray[np.float64]) -> Share:
        limbs = (np.moveaxis(share, -1, 0) >> _LIMB_STARTS) & (2**_LIMB_BITS - 1)
        edges = [(0, 0)] * 2 + [(self.padding, self.padding)] * 2 + [(0, 0)]
        padded = np.pad(limbs.astype(np.float64, order="C"), edges)
        windows = sliding_window_view(padded, self.weights.shape[:3], axis=(2, 3, 4))
        windows = windows[:, :, :: self.stride, :: self.stride, 0]  # (limbs, 2, rows, columns, …)
        products = windows.reshape(-1, len(weights)) @ weights
        whole = products.astype(np.int64).view(RING).reshape(*windows.shape[:4], -1)
        total: Share = (whole << _LIMB_STARTS).sum(0)
        return np.moveaxis(total, 0, -1)


class Block(NamedTuple):
    path: list[Convolution]
    shortcut: Convolution | None


@dataclass(frozen=True)
class SharedEncoder:
    offset: NDArray[np.int64]  # minus each colour's mean; the deviation is in the stem's weights
    stem: list[Convolution]
    blocks: list[Block]

    def __call__(self, engine: Engine, pixels: Share) -> Share:
        """From pixels in 0-1 to the sum of the last maps' cells: (photos, channels, 2)."""
        centred = pixels.copy()
        add_public(centred, self.offset, engine.rank)
        sums = narrow(_convolve_all(engine, self.stem, centred * (MAP_ONE // ONE)))
        # Pooling first leaves a quarter as much to rectify, and gives the same result.
        maps = _rectify(engine, pool(engine, pool(engine, sums, axis=1), axis=2))
        for path, shortcut in self.blocks:
            around = shortcut(maps, engine.rank) if shortcut else maps * ONE
            maps = _rectify(engine, narrow(_convolve_all(engine, path, maps) + around))
        return truncate(engine, maps.sum((1, 2)) * (ONE * ONE // MAP_ONE))


def _convolve_all(engine: Engine, layers: Sequence[Convolution], maps: Share) -> Share:
    for layer in layers[:-1]:
        maps = _rectify(engine, narrow(layer(maps, engine.rank)))
    return layers[-1](maps, engine.rank)


def _rectify(engine: Engine, sums: HalfShare) -> Share:
    return truncate(engine, widen(each(engine, relu, sums)))


def truncate(engine: Engine, values: Share) -> Share:
    """Divides by `ONE`. With a constant that small, SPU would need 16 more spare bits."""
    engine.publish({"unit": np.array([1 / ONE], np.float32)})
    return each(engine, _times_unit, values, public=True)


def pool(engine: Engine, maps: AnyShare, axis: int) -> AnyShare:
    """A 3 x 3 maximum with stride 2 takes fewer comparisons as two passes, one along each axis."""
    last = maps.shape[axis] - 1
    centres = np.arange(0, last + 1, 2)
    three = [maps.take((centres + shift).clip(0, last), axis) for shift in (-1, 0, 1)]
    return each(engine, _largest, *three)


def each(engine: Engine, function: Callable[..., Array], *maps: AnyShare, **fixed: Any) -> AnyShare:
    """Value by value, so that maps of one size share their compiled code."""
    flat = (x.reshape(-1, 2) for x in maps)
    return np.asarray(engine.run(function, *flat, **fixed)[0]).reshape(maps[0].shape)


def relu(values: Array) -> Array:
    return jnp.maximum(values, 0)


def _times_unit(weights: Mapping[str, Array], values: Array) -> Array:
    return values * weights["unit"]


def _largest(first: Array, second: Array, third: Array) -> Array:
    return jnp.maximum(jnp.maximum(first, second), third)
