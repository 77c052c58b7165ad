"""Signs and maxima of many shared values, by a circuit that works on 64 of them at once.

SPU's own comparison moves the bits of each value about, one value at a time, and that is nearly all
of its cost. Here a word holds the same bit of 64 values. The circuit is ABY3's (Mohassel and Rindal
2018, section 5.3), and every gate that needs a message or randomness is still SPU's.
"""

import numpy as np
from jax import Array

from veilcap.private.engine import AnyShare, Bits, Engine
from veilcap.private.shares import RING, SERVERS


def relu(engine: Engine, values: AnyShare) -> AnyShare:
    flat = values.reshape(-1, 2)  # so that maps of one size share their compiled code
    [negatives] = engine.run(_product, flat, is_negative(engine, flat))
    return np.asarray(flat - negatives).reshape(values.shape)


def maximum(engine: Engine, largest: AnyShare, *others: AnyShare) -> AnyShare:
    for other in others:
        largest = other + relu(engine, largest - other)
    return largest


def is_negative(engine: Engine, values: AnyShare) -> Bits:
    """From (values, 2) in either ring, to a bit for each: the top bit of x0 + x1 + x2."""

    def both(first: AnyShare, second: AnyShare) -> AnyShare:
        [words] = engine.run(_and, *(x.reshape(-1, 2).view(Bits) for x in (first, second)))
        return np.asarray(words).reshape(first.shape)

    # Read as bits, this is a share of x0 ^ x1 ^ x2. Zeroing two parts leaves a share of the other.
    sums, held = _bit_planes(values), (engine.rank + np.arange(2)) % SERVERS
    x0, x1, x2 = (sums * (held == part) for part in range(SERVERS))
    carries = _doubled(both(x0 ^ x2, x1 ^ x2) ^ x2)  # full adders leave two numbers to add
    differ = sums ^ carries
    # Whether each run of bits below the top one makes a carry, or passes one on.
    makes, passes = _doubled(both(sums, carries)), _doubled(differ)
    while len(makes) > 1:
        carried, passes = both(np.stack([passes[1::2]] * 2), np.stack([makes[::2], passes[::2]]))
        makes = makes[1::2] ^ carried
    packed = np.ascontiguousarray((differ[-1] ^ makes[0]).T).view(np.uint8)
    return np.unpackbits(packed, axis=1, count=len(values)).T.view(Bits)


def _bit_planes(values: AnyShare) -> AnyShare:
    """(bits, words, 2), lowest bit first. The last word is filled with zeros."""
    padded = np.ascontiguousarray(np.pad(values, [(0, -len(values) % 64), (0, 0)]))
    octets = padded.view(np.uint8).T.copy()  # (2 x bytes, values)
    packed = np.stack([np.packbits(octets & (1 << bit), axis=1) for bit in range(8)], axis=1)
    return np.stack(list(packed.view(RING).reshape(2, 8 * values.itemsize, -1)), axis=-1)


def _doubled(planes: AnyShare) -> AnyShare:
    return np.concatenate([np.zeros_like(planes[:1]), planes[:-1]])


def _and(first: Array, second: Array) -> Array:
    return first & second


def _product(values: Array, bits: Array) -> Array:
    return values * bits
