"""The attack by known pairs, on any cipher that moves each value to one place and mixes in a key.

Under c[j] = p[π(j)] ⊕ k[j], the difference of two ciphertexts at j is that of their photos at π(j),
whatever k is. The differences over several pairs so name each place, and sorting gives π.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilcap.media.decoding import Pixels

LEAST_PAIRS, PAIRS = 2, 16
TRIED = "a fixed permutation with a key stream (XOR or addition, chained or not), from known pairs"

# Each value is mixed with the one before it too: in this order of the axes, and perhaps by channel.
Chain = tuple[tuple[int, int, int], bool]
_CHAINS = (None, ((0, 1, 2), False), *product([(2, 0, 1), (2, 1, 0)], (False, True)))


@dataclass(frozen=True)
class Unshuffle:
    """It opens ciphertexts of one key and size, and so is as secret as that key."""

    undo: np.ufunc  # XOR, or subtraction modulo 256
    chain: Chain | None
    origin: NDArray[Any]
    stream: Pixels

    def __call__(self, ciphertext: Pixels) -> Pixels:
        pixels = np.empty(ciphertext.size, np.uint8)
        pixels[self.origin] = self.undo(
            _values([ciphertext], self.undo, self.chain)[0], self.stream
        )
        return pixels.reshape(ciphertext.shape)


def learn_from_pairs(photos: Sequence[Pixels], ciphertexts: Sequence[Pixels]) -> Unshuffle | None:
    """None if no such cipher explains them exactly. Too few pairs leave places mixed up."""
    if len(photos) < LEAST_PAIRS or len({x.shape for x in (*photos, *ciphertexts)}) > 1:
        return None
    plain = np.stack([photo.ravel() for photo in photos])
    for chain, undo in product(_CHAINS, (np.bitwise_xor, np.subtract)):
        sealed = _values(ciphertexts, undo, chain)
        ours, theirs = (undo(x[1:], x[0]) for x in (plain, sealed))
        if not np.array_equal(np.bincount(ours[0]), np.bincount(theirs[0])):
            continue  # which spares the sorting
        sources, places = np.lexsort(ours), np.lexsort(theirs)
        if np.array_equal(ours[:, sources], theirs[:, places]):
            origin = np.empty_like(sources)
            origin[places] = sources
            return Unshuffle(undo, chain, origin, undo(sealed[0], plain[0, origin]))
    return None


def _values(pictures: Sequence[Pixels], undo: np.ufunc, chain: Chain | None) -> Pixels:
    axes, by_channel = chain or ((0, 1, 2), False)
    values = np.stack([picture.transpose(axes).ravel() for picture in pictures])
    if chain:
        runs = values.reshape(len(values), pictures[0].shape[2] if by_channel else 1, -1)
        runs[..., 1:] = undo(runs[..., 1:], runs[..., :-1])
    return values
