"""Our circuit for signs, on SPU's gates."""

import numpy as np
import pytest
from engines import three_engines

from veilcap.private.comparing import is_negative, maximum, relu

RINGS = pytest.mark.parametrize("signed", [np.int32, np.int64])


@pytest.fixture(scope="module")
def run():
    with three_engines() as running:
        yield running


def anything(signed, shape, seed):
    limits = np.iinfo(signed)
    return np.random.default_rng(seed).integers(limits.min, limits.max, shape, signed, True)


def shared(values, first=None, second=None):
    if first is None:
        first, second = anything(values.dtype, (2, *values.shape), 0)
    parts = np.stack([first, second, values - first - second], axis=-1).view(f"u{values.itemsize}")
    return [parts[..., [rank, (rank + 1) % 3]] for rank in range(3)]


def opened(shares, join=np.add):
    for rank, share in enumerate(shares):
        assert np.array_equal(share[..., 1], shares[(rank + 1) % 3][..., 0])
    total = join.reduce([share[..., 0] for share in shares], dtype=shares[0].dtype)
    return total.view(f"i{total.itemsize}")


@RINGS
@pytest.mark.parametrize("count", [1, 64, 1001])
def test_signs_are_right_over_the_whole_ring(run, signed, count):
    values = anything(signed, count, 1) >> (np.arange(count) % np.iinfo(signed).bits).astype(signed)
    assert np.array_equal(opened(run(is_negative, shared(values)), np.bitwise_xor), values < 0)


@RINGS
def test_signs_are_right_where_a_carry_runs_far(run, signed):
    """Random parts would hardly ever pass a carry through every bit."""
    limits = np.iinfo(signed)
    powers = [2**bit for bit in range(0, limits.bits - 1, 5)]
    edges = np.array([limits.min, limits.max, 0, *powers, *(-x for x in powers)], signed)
    values, first, second = (x.ravel() for x in np.meshgrid(edges, edges, edges))
    signs = opened(run(is_negative, shared(values, first, second)), np.bitwise_xor)
    assert np.array_equal(signs, values < 0)


@RINGS
def test_relu_and_maximum_are_exact(run, signed):
    maps = anything(signed, (3, 2, 5, 7), 2) // 2  # so that their differences fit
    maps[1, 0], maps[:, 1, 0] = maps[0, 0], 0
    assert np.array_equal(opened(run(relu, shared(maps[0]))), maps[0].clip(0))
    assert np.array_equal(opened(run(maximum, *map(shared, maps))), maps.max(0))
