"""The one-block convolutional decoder and its greedy search, on shares.

Words are one-hot rows of integers, so that a look-up is a product and opens nothing. Each step
waits on the network, and so the functions here spend comparisons to save rounds.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from veilcap.private.encoder import SharedEncoder
from veilcap.private.engine import Engine, Public, Whole
from veilcap.private.shares import ONE, RING, Share, add_public
from veilcap.text.vocabulary import END, START

Weights = Mapping[str, Array]

RULED_OUT = 4096.0  # taken off the logit of a token that may not come next
_KNOTS = np.array([-10, -5, -2.75, -1.25, 0, 1.25, 2.75, 5, 10], np.float32)
_SQUARINGS = 7


@dataclass(frozen=True)
class SharedDecoder:
    weights: Public  # see `folding.py`
    steps: int
    no_repeat: int

    def __call__(self, engine: Engine, features: Share) -> Share:
        """(photos, steps, 2, 2): shares of each step's token, and of 1 / its probability."""
        engine.publish(self.weights)
        [terms] = engine.run(_photo_terms, features, public=True)
        photos, kernel = terms.shape[:2]
        tokens, width = self.weights["embedding"].shape
        history = np.zeros((photos, self.steps, tokens, 2), RING)  # newest first
        window = np.zeros((photos, kernel * width, 2), RING)  # the last words' embeddings
        add_public(history[:, 0, START], np.ones(photos, np.int64), engine.rank)
        logits, choices = [], []
        for position in range(self.steps):  # never fewer, or the length would show
            term = terms[:, min(position, kernel - 1)]
            window, scores, choice = engine.run(
                _step, history.view(Whole), window, term, public=True, no_repeat=self.no_repeat
            )
            history = np.concatenate([choice[:, None], history[:, :-1]], axis=1)
            logits.append(scores)
            choices.append(choice)
        chosen = np.stack(choices, axis=1).view(Whole)
        return engine.run(_summarise, np.stack(logits, axis=1), chosen)[0]


class Program(NamedTuple):
    """All that the servers compute."""

    encoder: SharedEncoder
    decoder: SharedDecoder

    def __call__(self, engine: Engine, pixels: Share) -> Share:
        return self.decoder(engine, self.encoder(engine, pixels))


def _photo_terms(weights: Weights, features: Array) -> Array:
    """(photos, kernel, 3 x width): what the photo adds to the gates and to the residual."""
    photo = (features * weights["feature_scale"]) @ weights["from_pooled"] + weights["pooled_bias"]
    terms = jnp.maximum(photo, 0) @ weights["for_photo"]
    return terms.reshape(len(features), -1, len(weights["block_bias"])) + weights["block_bias"]


def _step(
    weights: Weights, history: Array, window: Array, term: Array, no_repeat: int
) -> tuple[Array, Array, Array]:
    """The next window, the logits, and the choice. `history` is (photos, places, tokens)."""
    last, (tokens, width) = history[:, 0], weights["embedding"].shape
    window = jnp.concatenate([last.astype(float) @ weights["embedding"], window[:, :-width]], 1)
    values, gates, residual = jnp.split(window @ weights["for_words"] + term, 3, 1)
    hidden = values * sigmoid(gates, weights["sigmoid"]) + residual
    logits = hidden @ weights["to_logits"] + weights["logit_bias"]

    cannot_end = last @ weights["unfinished"].astype(int)[:, None]
    forbidden = cannot_end * (np.arange(tokens) == END).astype(np.int32)
    forbidden += last @ weights["pair_openers"].astype(int) @ weights["pair_ends"].astype(int)
    if no_repeat:
        forbidden += last + repeats(history, no_repeat)
    return window, logits, best(logits + weights["never"] - forbidden.astype(float) * RULED_OUT)


def sigmoid_pieces() -> NDArray[np.float64]:
    """(knots, 4): how a cubic's coefficients change at each knot. It is 0 before the first."""
    pieces = [np.zeros(4)]
    for start, stop in zip(_KNOTS[:-1].tolist(), _KNOTS[1:].tolist(), strict=True):
        x = (start + stop) / 2 + (stop - start) / 2 * np.cos(np.arange(1, 8, 2) * np.pi / 8)
        pieces.append(np.polyfit(x / 4, 1 / (1 + np.exp(-x)), 3))
    return np.diff([*pieces, [0, 0, 0, 1]], axis=0)


def sigmoid(values: Array, pieces: Array) -> Array:
    """SPU's own needs an exponential and a division, one after the other."""
    x = values.reshape(-1) / 4  # so that the cubes' coefficients keep their digits
    passed = values.reshape(-1, 1) > _KNOTS
    a, b, c, d = (passed.astype(float) @ pieces).T
    return jnp.reshape(((a * x + b) * x + c) * x + d, values.shape)


def repeats(history: Array, run: int) -> Array:
    """(photos, tokens): how often each token has followed the last `run` - 1 tokens."""
    photos, places, tokens = history.shape
    if run == 1:
        return history.sum(1)
    if run > places:
        return jnp.zeros_like(history[:, 0])
    # SPU would multiply photo by photo, a round each. One product serves all, and is then masked.
    everything = history.reshape(-1, tokens)
    same = history[:, : run - 1].reshape(-1, tokens) @ everything.T
    same = same.reshape(photos, run - 1, photos, places)
    matches = jnp.ones(places, int) * np.eye(photos, dtype=np.int32)[..., None]
    for back in range(run - 1):
        matches *= jnp.pad(same[:, back, :, back + 1 :], [(0, 0), (0, 0), (0, back + 1)])
    return matches.reshape(photos, -1) @ everything


def best(scores: Array) -> Array:
    """Each row's first largest score, one-hot, by a tournament of three levels."""
    rows, count = scores.shape
    group = math.ceil(count ** (1 / 3)) | 1
    values = jnp.pad(scores, [(0, 0), (0, -count % group**2)], constant_values=-2 * RULED_OUT)
    first = _winners(values := values.reshape(rows, -1, group, group))
    second = _winners(values := (first.astype(float) * values).sum(3))
    values = (second.astype(float) * values).sum(2)
    groups = values.shape[1]
    values = jnp.pad(values, [(0, 0), (0, 1 - groups % 2)], constant_values=-2 * RULED_OUT)
    third = _winners(values)[:, :groups]
    return (first & (second & third[..., None])[..., None]).reshape(rows, -1)[:, :count].astype(int)


def _winners(values: Array) -> Array:
    """Along the last axis, of odd length, every pair meets at once. The earlier wins a tie."""
    size = values.shape[-1]
    if size == 1:
        return jnp.ones(values.shape, bool)
    shifts = np.arange(1, size // 2 + 1)
    rivals = jnp.stack([jnp.roll(values, -shift, -1) for shift in shifts.tolist()], axis=-2)
    is_earlier = (np.arange(size) + shifts[:, None] < size).astype(np.float32)
    won = rivals - values[..., None, :] < is_earlier / ONE
    mirrored = [~jnp.roll(won[..., shift - 1, :], shift, -1) for shift in shifts.tolist()]
    # XLA would turn `all` of a concatenation into a chain, with a round for each link.
    return jnp.all(won & jnp.stack(mirrored, axis=-2), -2)


def _summarise(logits: Array, chosen: Array) -> Array:
    gaps = logits - (chosen.astype(float) * logits).sum(2, keepdims=True)
    small = gaps / 2**_SQUARINGS
    powers = 1 + small + small * small / 2  # exp(gap) = exp(gap / 2^n) ^ (2^n)
    for _ in range(_SQUARINGS):
        powers *= powers
    tokens = (chosen * np.arange(logits.shape[2], dtype=np.int32)).sum(2)
    return jnp.stack([tokens.astype(float), powers.sum(2)], axis=2)
