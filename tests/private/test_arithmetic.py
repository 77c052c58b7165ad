"""Shares, and the pieces of the model that are ours rather than SPU's."""

import os
import pickle

import jax
import numpy as np
import pytest
import spu
from hypothesis import given
from hypothesis import strategies as st
from spu.utils import simulation

from veilcap.base.errors import VeilcapError
from veilcap.models.search import _repeats_ngram
from veilcap.private import decoder, engine
from veilcap.private.encoder import FULL, HALF, HEAVIEST_FILTER, Convolution
from veilcap.private.offer import Offer
from veilcap.private.shares import ONE, RING, join, narrow, split, to_fixed, widen
from veilcap.text.vocabulary import END


@given(st.lists(st.floats(-1000, 1000), min_size=1, max_size=20))
def test_shares_join_to_what_was_split(values):
    assert join(split(values)) == pytest.approx(values, abs=1 / ONE)


@given(st.lists(st.floats(-65_535, 65_535), min_size=1, max_size=20))
def test_a_share_goes_to_the_half_ring_and_back_with_no_message(values):
    back = [widen(narrow(share * HALF.one)) for share in split(values)]
    assert join(back) / HALF.one == pytest.approx(values, abs=1.6 / 2**14)


def test_all_randomness_comes_from_the_system(monkeypatch):
    monkeypatch.setattr(os, "urandom", lambda count: b"\x01" * count)
    assert split([0.25, 0.75])[0].tobytes() == b"\x01" * 32


@pytest.mark.parametrize("rank", range(3))
@pytest.mark.parametrize("part", range(2))
def test_one_damaged_answer_is_noticed(rank, part):
    shares = split([5.0])
    shares[rank][0, part] ^= 1 << 18
    with pytest.raises(VeilcapError, match="do not fit together"):
        join(shares)


def test_spu_lays_shares_out_as_we_do():
    io, values = spu.Io(3, engine.configuration()), np.array([[0.5, -3.25, 7]], np.float32)
    theirs = io.make_shares(values, spu.Visibility.VIS_SECRET)
    assert join([engine.from_spu(share) for share in theirs]).tolist() == values.tolist()
    assert io.reconstruct([engine.to_spu(x) for x in split(values)]).tolist() == values.tolist()


def test_spu_lays_public_numbers_out_as_we_do():
    values = np.array([[0.5, -3.25, 7], [1 / ONE, 0, -4096]], np.float32).T
    io = spu.Io(3, engine.configuration())
    [theirs, *_] = io.make_shares(values.copy(), spu.Visibility.VIS_PUBLIC)
    ours = engine.public_to_spu(values)
    assert (ours.meta, ours.share_chunks) == (theirs.meta, theirs.share_chunks)


@pytest.mark.parametrize("ring", [HALF, FULL])
def test_a_local_convolution_equals_the_stock_one(ring):
    rng = np.random.default_rng(0)
    maps, weights, bias = (rng.normal(size=x).astype("f") for x in [(2, 7, 7, 3), (3, 3, 3, 4), 4])
    fixed = to_fixed(weights).astype(np.int32)
    ours = Convolution(fixed, to_fixed(bias) * ring.one, 2, 1, ring.limbs(fixed))

    def stock(maps):
        layout = "NHWC", "HWIO", "NHWC"
        convolve = jax.lax.conv_general_dilated
        return convolve(maps, weights, (2, 2), [(1, 1)] * 2, dimension_numbers=layout) + bias

    expected = simulation.sim_jax(simulation.Simulator(3, engine.configuration()), stock)(maps)
    shares = split(maps * (ring.one // ONE))
    found = join([ours(share, rank) for rank, share in enumerate(shares)]) / ring.one
    assert found == pytest.approx(expected, abs=2e-4)


@pytest.mark.parametrize(
    ("ring", "total", "limbs"),
    [(FULL, HEAVIEST_FILTER, 3), (FULL, 2**21, 2), (HALF, 2**27, 3), (HALF, 2**26, 2)],
)
def test_a_local_convolution_is_exact_for_the_heaviest_filter(ring, total, limbs):
    """Or two servers with unlike processors could disagree about the part that both hold."""
    weights = np.full((3, 3, 1, 2), [1, -((total - 1) // 9 - 1 | 1)], np.int32)
    convolve = Convolution(weights, np.zeros(2, np.int64), 1, 0, ring.limbs(weights))
    assert len(convolve.limbs) - 1 == limbs
    step = ring.one // ONE
    found = convolve(np.full((1, 3, 3, 1, 2), 2**64 - step, RING), 0)
    assert found[0, 0, 0].tolist() == [[-step * int(x) % 2**64] * 2 for x in weights.sum((0, 1, 2))]


def test_the_bits_that_a_convolution_drops_leave_no_bias():
    weights = np.full((1, 1, 1, 1), ONE, np.int32)
    convolve = Convolution(weights, np.zeros(1, np.int64), 1, 0, HALF.limbs(weights))
    shares = split(np.zeros((1, 100, 100, 1)))
    errors = join([convolve(share, rank) for rank, share in enumerate(shares)]) / HALF.one * ONE
    assert abs(errors.mean()) < 0.05 < np.abs(errors).max() <= 1.5


def test_the_sigmoid_is_close_everywhere(folded):
    x = np.concatenate([np.linspace(-12, 12, 2001), [-500, 500]]).astype("f")
    found = jax.jit(decoder.sigmoid)(x, pickle.loads(folded.computation).decoder.weights["sigmoid"])
    assert np.abs(found - jax.nn.sigmoid(x)).max() < 4e-4


@pytest.mark.parametrize("count", [5, 27, 28, 200])
def test_the_tournament_picks_the_first_largest(count):
    scores = np.random.default_rng(count).integers(-3, 3, (50, count)).astype("f")
    scores[0], scores[0, -1] = -decoder.RULED_OUT, 1 - decoder.RULED_OUT
    assert np.array_equal(jax.jit(decoder.best)(scores), np.eye(count)[scores.argmax(1)])


def test_the_tournament_compiles_to_no_chain_of_gates():
    """Each gate is a round. There is one for each level, and two join the levels."""
    code = engine.compile_for({}, decoder.best, split(np.zeros((1, 11**3)))[:1], None).code
    assert code.count(b"= pphlo.and ") == 5


@pytest.mark.parametrize("run", [1, 2, 3, 4, 20])
def test_repeats_are_those_that_the_plain_search_forbids(run):
    tokens = np.random.default_rng(run).integers(4, 7, (30, 9))
    history = np.pad(np.eye(7, dtype=np.int32)[tokens[:, ::-1]], [(0, 0), (0, 2), (0, 0)])
    found = jax.jit(decoder.repeats, static_argnums=1)(history, run) + history[:, 0] > 0
    choices = np.broadcast_to(np.arange(7), (30, 1, 7))
    forbidden = (choices == tokens[:, None, -1:]) | _repeats_ngram(tokens[:, None], choices, run)
    assert np.array_equal(found, forbidden[:, 0])


def test_an_answer_is_ended_cut_or_refused():
    words = "a", "dog", "in"
    offer = Offer(
        model="", digest="", size=8, steps=5, unit="word", words=words, not_last=words[::2]
    )

    def read(*tokens):
        return offer.read(np.array([(token, 2.0) for token in tokens]))

    assert read(4, 5, END, 6, 4) == read(4, 5, 6, 4, 5) == ("A dog", 0.5)
    for wrong in (7, 3, 4.5, -1):
        with pytest.raises(VeilcapError, match="not a caption"):
            read(4, wrong, END, 4, 4)
