"""A ResNet on shares. Only its comparisons and its rounding need messages.

The weights are public, so each server convolves its own share. Shares here are (photos, rows,
columns, channels, 2).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jax import Array
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from veilcap.private.comparing import maximum, relu
from veilcap.private.engine import AnyShare, Engine
from veilcap.private.shares import ONE, RING, Share, add_public, narrow, widen

HEAVIEST_FILTER = 2**31  # the sum of its weights' magnitudes, in fixed point: three limbs serve


class Ring(NamedTuple):
    """The ring in which maps are compared."""

    bits: int
    one: int  # of a map. A convolution's result has the weights' 18 fraction bits as well

    @property
    def largest(self) -> int:
        """Of an activation. SPU's rounding needs two spare bits of the 64."""
        return int(2**62 // (self.one * ONE))

    def limbs(self, weights: NDArray[np.int32]) -> tuple[int, ...]:
        """The bits at which to cut a share, so that each limb's float64 product is exact.

        A map's fraction bits past the 18th hold only noise. Without them two limbs often serve.
        """
        heaviest = int(np.abs(weights).sum((0, 1, 2), dtype=np.int64).max())
        return (*range((self.one // ONE).bit_length() - 1, 64, 53 - heaviest.bit_length()), 64)

    def enter(self, sums: Share) -> AnyShare:
        return narrow(sums) if self.bits == 32 else sums

    def rectify(self, engine: Engine, sums: AnyShare) -> Share:
        kept = relu(engine, sums)
        return truncate(engine, widen(kept) if self.bits == 32 else kept)


# Of a result with 46 fraction bits, the top half is a 32-bit share with 14: half the gates.
HALF, FULL = Ring(32, 2**28), Ring(64, ONE)


class Convolution(NamedTuple):
    weights: NDArray[np.int32]  # (rows, columns, inputs, outputs), in fixed point
    bias: NDArray[np.int64]  # with the result's fraction bits
    stride: int
    padding: int
    limbs: tuple[int, ...]  # see `Ring.limbs`

    def __call__(self, share: Share, rank: int) -> Share:
        weights = self.weights.reshape(-1, len(self.bias)).astype(np.float64)
        result = np.stack([self._on_photo(photo, weights) for photo in share])
        add_public(result, self.bias, rank)
        return result

    def _on_photo(self, share: Share, weights: NDArray[np.float64]) -> Share:
        cuts = np.array(self.limbs, RING).reshape(-1, 1, 1, 1, 1)
        starts, rounded = cuts[:-1], np.moveaxis(share, -1, 0) + 2 ** self.limbs[0] // 2
        limbs = (rounded >> starts) & (2 ** np.diff(cuts, axis=0) - 1)
        edges = [(0, 0)] * 2 + [(self.padding, self.padding)] * 2 + [(0, 0)]
        padded = np.pad(limbs.astype(np.float64, order="C"), edges)
        windows = sliding_window_view(padded, self.weights.shape[:3], axis=(2, 3, 4))
        windows = windows[:, :, :: self.stride, :: self.stride, 0]  # (limbs, 2, rows, columns, …)
        products = windows.reshape(-1, len(weights)) @ weights
        whole = products.astype(np.int64).view(RING).reshape(*windows.shape[:4], -1)
        total: Share = (whole << starts).sum(0)
        return np.moveaxis(total, 0, -1)


class Block(NamedTuple):
    path: list[Convolution]
    shortcut: Convolution | None


@dataclass(frozen=True)
class SharedEncoder:
    offset: NDArray[np.int64]  # minus each colour's mean; the deviation is in the stem's weights
    stem: list[Convolution]
    blocks: list[Block]
    ring: Ring

    def __call__(self, engine: Engine, pixels: Share) -> Share:
        """From pixels in 0-1 to the sum of the last maps' cells: (photos, channels, 2)."""
        centred = pixels.copy()
        add_public(centred, self.offset, engine.rank)
        ring = self.ring
        sums = self._convolve(engine, self.stem, centred * (ring.one // ONE))
        # Pooling first leaves a quarter as much to rectify, and gives the same result.
        maps = ring.rectify(engine, pool(engine, pool(engine, ring.enter(sums), axis=1), axis=2))
        for path, shortcut in self.blocks:
            around = shortcut(maps, engine.rank) if shortcut else maps * ONE
            maps = ring.rectify(engine, ring.enter(self._convolve(engine, path, maps) + around))
        return truncate(engine, maps.sum((1, 2)) * (ONE * ONE // ring.one))

    def _convolve(self, engine: Engine, layers: Sequence[Convolution], maps: Share) -> Share:
        for layer in layers[:-1]:
            maps = self.ring.rectify(engine, self.ring.enter(layer(maps, engine.rank)))
        return layers[-1](maps, engine.rank)


def truncate(engine: Engine, values: Share) -> Share:
    """Divides by `ONE`. With a constant that small, SPU would need 16 more spare bits."""
    engine.publish({"unit": np.array([1 / ONE], np.float32)})
    return engine.run(_times_unit, values.reshape(-1, 2), public=True)[0].reshape(values.shape)


def pool(engine: Engine, maps: AnyShare, axis: int) -> AnyShare:
    """A 3 x 3 maximum with stride 2 takes fewer comparisons as two passes, one along each axis."""
    last = maps.shape[axis] - 1
    centres = np.arange(0, last + 1, 2)
    three = (maps.take((centres + shift).clip(0, last), axis) for shift in (-1, 0, 1))
    return maximum(engine, *three)


def _times_unit(weights: Mapping[str, Array], values: Array) -> Array:
    return values * weights["unit"]
