"""Approximate nearest neighbours among many points, by a forest of random projection trees.

A tree halves the points again and again, each time along the line between two of them. Points in
one leaf are compared exactly. That takes n log n steps, even if thousands of points lie close
together, as invoices of one layout do: their halves are then split by what differs among them.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Indices = NDArray[np.int32]

NONE = -1
_TREES = 4  # one may part two close points, but hardly all
_LEAF = 512
_PROJECTED_AT_ONCE = 4096


def earlier_neighbours(points: Floats, radius: float, most: int) -> Indices:
    """(points, most): for each, the nearest of those before it that lie within `radius`.

    Rows begin with the nearest, and are filled up with `NONE`. They are the same in every run.
    """
    random = np.random.default_rng(0)
    nearest = np.full((len(points), most), NONE, np.int32)
    distances = np.full(nearest.shape, np.inf, np.float32)
    for _ in range(_TREES if len(points) > _LEAF else 1):
        for leaf in _leaves(points, np.arange(len(points), dtype=np.int32), random):
            within = _distances(points[leaf])  # (leaf, leaf)
            within[(within > radius) | (leaf[None, :] >= leaf[:, None])] = np.inf
            for row in np.flatnonzero(np.isfinite(within).any(axis=1)):
                point = leaf[row]
                is_new = np.isfinite(within[row]) & ~np.isin(leaf, nearest[point])
                others = np.concatenate([nearest[point], leaf[is_new]])
                lengths = np.concatenate([distances[point], within[row, is_new]])
                kept = np.argsort(lengths, kind="stable")[:most]
                nearest[point], distances[point] = others[kept], lengths[kept]
    return nearest


def _leaves(points: Floats, members: Indices, random: np.random.Generator) -> Iterator[Indices]:
    if len(members) <= _LEAF:
        yield members
        return
    first, second = points[random.choice(members, 2, replace=False)]
    pieces = np.array_split(members, len(members) // _PROJECTED_AT_ONCE + 1)
    positions = np.concatenate([points[piece] @ (first - second) for piece in pieces])
    for half in np.array_split(members[np.argsort(positions)], 2):
        yield from _leaves(points, half, random)


def _distances(points: Floats) -> Floats:
    """(points, points), by |a - b|² = |a|² + |b|² - 2 a·b."""
    centred = points - points[:1]  # or rounding would swamp the distances within a crowd
    products = centred @ centred.T
    lengths = products.diagonal()
    return np.asarray(np.sqrt(np.maximum(lengths[:, None] + lengths - 2 * products, 0)), np.float32)
