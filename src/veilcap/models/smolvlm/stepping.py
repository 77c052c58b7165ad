"""The language model as a `Stepper` for the one beam search.

A photo's beams share one cache, to which every step appends them all. A mask says which entries
are a beam's own, so that reordering beams moves no keys or values, and the picture's are kept once.
"""

from collections.abc import Sequence
from itertools import accumulate, islice
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from veilcap.models.contract import Floats
from veilcap.models.search import Hypothesis, Indices, Scores
from veilcap.models.smolvlm.networks import Networks, Tokens
from veilcap.models.smolvlm.wording import Wording
from veilcap.text.vocabulary import END, PAD, SPECIAL_TOKENS

OFFSET = len(SPECIAL_TOKENS)  # the search keeps the first ids for its own tokens


class Draft(NamedTuple):
    text: str
    confidence: float
    rank: float
    max_entropy: float  # among its tokens: a wrong noun is often a guess


class LanguageStepper:
    def __init__(
        self,
        networks: Networks,
        wording: Wording,
        cached: int,
        patches: Floats,
        prompt: Sequence[int],
        opening: str,
    ) -> None:
        """`cached` tokens come before each photo's `patches`, and `prompt` after them.

        The prompt ends in the captions' `opening`.
        """
        self._networks, self._wording, self._opening = networks, wording, opening
        count = len(patches)
        total = cached + patches.shape[1] + len(prompt)
        ids = np.tile(prompt, (count, 1))
        positions = np.tile(np.arange(cached, total), (count, 1))
        causal = np.tile(np.tri(total - cached, total, cached, dtype=bool), (count, 1, 1))
        self._prompt: Tokens | None = Tokens(patches, ids, positions, causal)  # for the first step
        self._no_patches = patches[:, :0]
        self._cache = networks.select(networks.start(), np.zeros(count, np.int64))
        self._visible = causal[:, -1:]  # (photos, rows, cached)
        self._texts = np.full((count, 1), opening, object)  # (photos, rows)
        self._photos = np.arange(count)  # those that are still being searched
        self._entropies: dict[tuple[int, str], float] = {}  # of the token after a photo's text

    def step(self, tokens: Indices, choices: int) -> tuple[Scores, Indices]:
        """Each row's last choice is to end, and the others are the tokens that the rules allow."""
        photos, rows = tokens.shape
        new = self._prompt or self._append(tokens)
        self._prompt = None
        logits, self._cache = self._networks.extend(self._cache, new, rows)
        gains = np.full((photos, rows, choices + 1), -np.inf, np.float32)
        picks = np.full(gains.shape, PAD)
        picks[:, :, -1] = END
        for photo, row in np.ndindex(photos, rows):
            text = str(self._texts[photo, row])
            scores = log_softmax(logits[photo, row])
            entropy = -float(np.exp(scores) @ scores)
            # A beam that has ended repeats its text, so only the first entropy counts.
            self._entropies.setdefault((int(self._photos[photo]), text), entropy)
            best = np.fromiter(islice(self._wording.continuations(text, scores), choices), np.int64)
            gains[photo, row, : len(best)] = scores[best]
            picks[photo, row, : len(best)] = best + OFFSET
            gains[photo, row, -1] = self._wording.ending(text, scores)
        return gains, picks

    def reorder(self, photos: Indices, parents: Indices) -> None:
        if len(photos) < len(self._visible):
            self._cache = self._networks.select(self._cache, photos)
        self._visible = self._visible[photos[:, None], parents]
        self._texts = self._texts[photos[:, None], parents]
        self._photos = self._photos[photos]

    def read(self, photo: int, found: Hypothesis) -> Draft:
        """A caption that the search found."""
        pieces = (self._wording.pieces[token - OFFSET] for token in found.tokens)
        *before, text = accumulate(pieces, initial=self._opening)
        max_entropy = max((self._entropies[photo, start] for start in before), default=0)
        return Draft(text, found.confidence, found.rank, max_entropy)

    def _append(self, tokens: Indices) -> Tokens:
        photos, rows = tokens.shape
        ids = (tokens - OFFSET).clip(0)  # a beam that has ended runs on, unheeded
        for place in np.ndindex(photos, rows):
            self._texts[place] += self._wording.pieces[int(ids[place])]
        positions = self._visible.sum(2)
        own = np.broadcast_to(np.eye(rows, dtype=bool), (photos, rows, rows))
        self._visible = np.concatenate([self._visible, own], axis=2)
        return Tokens(self._no_patches[:photos], ids, positions, self._visible)
