"""Three schemes from the literature, each a fixed map from one value to one place. Not secure.

Stored files depend on every detail, so all draws come from SHAKE-256.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import permutations, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from veilcap.ciphers.hashing import shake
from veilcap.media.decoding import Pixels

_BLOCK = 16  # JPEG's unit with halved colour, so that compression never mixes two blocks
_ORDERS = np.array(list(permutations(range(3))))
_Places = NDArray[np.int64]


class Shuffle(NamedTuple):
    """c = p[origin] XOR stream, over a picture's values in the order row, column, channel."""

    origin: _Places
    stream: Pixels


@dataclass(frozen=True)
class Scheme:
    draw: Callable[[bytes, int, int], Shuffle]

    def encrypt(self, pixels: Pixels, key: bytes) -> Pixels:
        origin, stream = self.draw(key, *pixels.shape[:2])
        return pixels.ravel()[origin] ^ stream

    def decrypt(self, array: Pixels, key: bytes) -> Pixels:
        origin, stream = self.draw(key, *array.shape[:2])
        pixels = np.empty(array.size, np.uint8)
        pixels[origin] = array ^ stream
        return pixels.reshape(array.shape)


def _draws(key: bytes, label: str, *shape: int) -> NDArray[np.uint32]:
    stream = shake("veilcap research", 1, label, *shape, key, length=4 * math.prod(shape))
    return np.frombuffer(stream, "<u4").reshape(shape)


def _places(height: int, width: int) -> _Places:
    return np.arange(3 * height * width).reshape(height, width, 3)


@functools.lru_cache(maxsize=2)
def _blocks(key: bytes, height: int, width: int) -> Shuffle:
    """Encryption-then-compression: blocks are shuffled, turned, flipped, negated and recoloured."""
    places, by_shape = _places(height, width), dict[tuple[int, ...], list[tuple[slice, slice]]]()
    for top, left in product(range(0, height, _BLOCK), range(0, width, _BLOCK)):
        box = np.s_[top : top + _BLOCK, left : left + _BLOCK]
        by_shape.setdefault(places[box].shape, []).append(box)  # those at the edges are smaller
    origin, stream = np.empty_like(places), np.empty(places.shape, np.uint8)
    for (rows, columns, _), boxes in by_shape.items():
        ranks, *choices = _draws(key, f"blocks {rows} {columns}", 5, len(boxes))
        for box, source, turns, flip, negate, order in zip(
            boxes, ranks.argsort(kind="stable"), *choices, strict=True
        ):
            block = np.rot90(places[boxes[source]], turns % 4 if rows == columns else turns & 2)
            origin[box] = (block[:, ::-1] if flip % 2 else block)[..., _ORDERS[order % 6]]
            stream[box] = 255 * (negate % 2)
    return Shuffle(origin, stream)


@functools.lru_cache(maxsize=2)
def _pixelwise(key: bytes, height: int, width: int) -> Shuffle:
    """Learnable encryption: no pixel moves, but its values are negated and swapped at random."""
    orders = _ORDERS[_draws(key, "pixelwise order", height, width) % 6]
    negated = _draws(key, "pixelwise negation", height, width, 3) % 2
    origin = np.take_along_axis(_places(height, width), orders, axis=2)
    return Shuffle(origin, (255 * negated).astype(np.uint8))


@functools.lru_cache(maxsize=2)
def _chaos(key: bytes, height: int, width: int) -> Shuffle:
    """Orbits of the logistic map: one is sorted for a permutation, and the next is a key stream."""
    count, orbits = 3 * height * width, 1024  # many short orbits, since NumPy runs them abreast
    x, rate = (_draws(key, "chaos", 2, orbits) + 0.5) / 2**32
    rate, steps = 4 - rate / 1000, []
    for _ in range(100 + 2 * math.ceil(count / orbits)):
        steps.append(x := rate * x * (1 - x))  # products alone, which round alike on every machine
    values = np.array(steps[100:]).T.reshape(2, -1)[:, :count].reshape(2, height, width, 3)
    origin = values[0].argsort(axis=None, kind="stable").reshape(height, width, 3)
    return Shuffle(origin, (values[1] * 2**40).astype(np.uint64).astype(np.uint8))


BUILT_IN = {"blocks": Scheme(_blocks), "pixelwise": Scheme(_pixelwise), "chaos": Scheme(_chaos)}
