"""Splitting numbers into ABY3's shares, and joining them again. It needs neither SPU nor torch.

A number x is held in fixed point as x0 + x1 + x2 (mod 2^64). Server i gets the pair (xi, xi+1),
so that a share is an array of the secret's shape with a last axis of two.
"""

import os
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from veilcap.base.errors import VeilcapError

SERVERS = 3
FRACTION_BITS = 18
ONE = 2**FRACTION_BITS
RING, HALF_RING = np.dtype("<u8"), np.dtype("<u4")
LARGEST_MESSAGE = 2**25  # SPU cuts a larger one into pieces

Share = NDArray[np.uint64]
HalfShare = NDArray[np.uint32]
Compiled = dict[str, tuple[bytes, int]]  # SPU's code for each function, and its number of results


def to_fixed(values: ArrayLike) -> NDArray[np.int64]:
    return np.asarray(np.rint(np.asarray(values, np.float64) * ONE), np.int64)


def split(values: ArrayLike) -> list[Share]:
    """Each server's share. Two of the three parts come straight from the operating system."""
    secret = to_fixed(values).view(RING)
    first, second = np.frombuffer(os.urandom(2 * secret.nbytes), RING).reshape(2, *secret.shape)
    parts = [first, second, secret - first - second]
    return [np.stack([parts[i], parts[(i + 1) % SERVERS]], axis=-1) for i in range(SERVERS)]


def join(shares: Sequence[Share]) -> NDArray[np.float64]:
    """Two servers hold each part, and so one server's damaged answer cannot pass."""
    for rank, share in enumerate(shares):
        if not np.array_equal(share[..., 1], shares[(rank + 1) % SERVERS][..., 0]):
            raise VeilcapError("the servers' answers do not fit together")
    total: Share = np.sum([share[..., 0] for share in shares], axis=0, dtype=RING)
    return np.asarray(total.view(np.int64) / ONE)


def narrow(share: Share) -> HalfShare:
    """A share of x / 2^32, modulo 2^32, with no message. Each part is rounded, so within 1.5."""
    return ((share + 2**31) >> 32).astype(HALF_RING)


def widen(share: HalfShare) -> Share:
    """A share of x · 2^32, with no message: what the smaller ring dropped now falls off the top."""
    return share.astype(RING) << np.uint64(32)


def add_public(share: Share, fixed: NDArray[np.int64], rank: int) -> None:
    """Add known numbers in place. They go into x0, which the first and last servers hold."""
    if rank == 0:
        share[..., 0] += fixed.view(RING)
    elif rank == SERVERS - 1:
        share[..., 1] += fixed.view(RING)
