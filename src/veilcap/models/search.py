"""Beam search, written once for every decoder and back end. It needs no torch."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from veilcap.models.description import SearchSettings
from veilcap.text.vocabulary import END, START

Indices = NDArray[np.int64]
Scores = NDArray[np.float32]

_SPARE_CHOICES = 6  # beyond the beam, to stand in for those that a rule forbids
_GUIDED_CHOICES = 24  # a guide may raise a token from far behind


class Stepper(Protocol):
    """A decoder's state for a batch of photos, which starts with one row for each."""

    def step(self, tokens: Indices, choices: int) -> tuple[Scores, Indices]:
        """Advance by `tokens`, (photos, rows). Returns each row's likeliest next tokens.

        Both results are (photos, rows, up to `choices`): log-probabilities, and the tokens.
        """

    def reorder(self, photos: Indices, parents: Indices) -> None:
        """As `Decoder.reorder`."""


class Guide(Protocol):
    """What is known of a batch's photos apart from the decoder."""

    def steer(self, photos: Indices, history: Indices, gains: Scores, choices: Indices) -> Scores:
        """New log-probabilities for `choices`, (photos, beams, choices), after `history`."""

    def bonus(self, photo: int, tokens: list[int]) -> float:
        """To the rank of a photo's finished caption."""


@dataclass(frozen=True)
class Hypothesis:
    tokens: list[int]  # without the start and end tokens
    confidence: float  # the geometric mean of the tokens' probabilities
    rank: float  # its log-probability, over the length penalty


def beam_search(
    stepper: Stepper,
    count: int,
    settings: SearchSettings,
    not_last: Collection[int] = (),
    never: Collection[Sequence[int]] = (),
    guide: Guide | None = None,
) -> list[Hypothesis]:
    """The best caption for each of `count` photos, which never depends on the other photos."""
    if guide is None:
        return [found[0] for found in candidates(stepper, count, settings, not_last, never)]
    best = []
    rivals = candidates(stepper, count, settings, not_last, never, settings.beam, guide=guide)
    for photo, found in enumerate(rivals):
        ranks = [caption.rank + guide.bonus(photo, caption.tokens) for caption in found]
        best.append(found[int(np.argmax(ranks))])
    return best


def candidates(
    stepper: Stepper,
    count: int,
    settings: SearchSettings,
    not_last: Collection[int] = (),
    never: Collection[Sequence[int]] = (),
    at_least: int = 1,
    within: float = math.inf,
    guide: Guide | None = None,
) -> list[list[Hypothesis]]:
    """For each photo, the captions that ended on the beam, best first.

    A photo is done once no running caption can still win, or `beam` have ended and none of the
    running ones is ahead; but not before `at_least` have ended, if they may be `within` that
    much of the best one's rank. If none has by `max_words`, the likeliest is returned, cut there.
    """
    beam, penalty = settings.beam, settings.length_penalty
    rules = _Rules(settings.no_repeat, not_last, never)
    spare = _GUIDED_CHOICES if guide else _SPARE_CHOICES
    found: list[list[Hypothesis]] = [[] for _ in range(count)]
    # These cover only the photos that are still being searched.
    photos = np.arange(count)
    ended = np.zeros(count, int)  # how many of each photo's captions have ended
    best_rank = np.full(count, -np.inf)  # among those
    history = np.full((count, 1, 1), START)  # (photos, beams, tokens)
    scores = np.zeros((count, 1), np.float32)  # (photos, beams), as log-probabilities

    for words in range(settings.max_words + 1):
        # Extend every beam by its likeliest tokens, and keep each photo's best.
        gains, choices = stepper.step(history[:, :, -1], beam + spare)
        if guide:
            gains = guide.steer(photos, history, gains, choices)
        totals = scores[:, :, None] + np.where(np.isnan(gains), np.float32(-1e9), gains)
        totals[rules.forbidden(history, choices)] = -np.inf
        totals = totals.reshape(len(photos), -1)
        rows = np.arange(len(photos))[:, None]
        picks = np.argsort(-totals, kind="stable")[:, :beam]
        parents = picks // choices.shape[2]
        tokens = choices.reshape(totals.shape)[rows, picks]
        earlier_history, earlier_scores = history, scores
        history = np.concatenate([history[rows, parents], tokens[..., None]], axis=2)
        scores = totals[rows, picks]

        # Take the captions that have ended off the beam.
        ends = (tokens == END) & (scores > -np.inf)
        for row, slot in zip(*ends.nonzero(), strict=True):
            rank = scores[row, slot] / (words + 1) ** penalty
            confidence = math.exp(scores[row, slot] / (words + 1))
            caption = Hypothesis(history[row, slot, 1:-1].tolist(), confidence, float(rank))
            found[photos[row]].append(caption)
            best_rank[row] = max(best_rank[row], rank)
        ended += ends.sum(1)
        scores[ends] = -np.inf

        # Drop the photos that are done.
        leader = scores.max(1)
        leader_rank = leader / (words + 1) ** penalty
        is_ahead = leader_rank > best_rank
        may_win = leader / (settings.max_words + 1) ** penalty > best_rank
        needs_more = (ended < at_least) & (leader_rank > best_rank - within)
        goes_on = is_ahead | (may_win & (ended < beam)) | needs_more
        goes_on &= words < settings.max_words
        for row in np.flatnonzero(~goes_on & (best_rank == -np.inf)):
            found[photos[row]].append(_cut(earlier_history[row], earlier_scores[row], not_last))
        keep = np.flatnonzero(goes_on)
        if not len(keep):
            break
        stepper.reorder(keep, parents[keep])
        photos, ended, best_rank = photos[keep], ended[keep], best_rank[keep]
        history, scores = history[keep], scores[keep]
    return [sorted(captions, key=lambda caption: -caption.rank) for captions in found]


def _cut(history: Indices, scores: Scores, not_last: Collection[int]) -> Hypothesis:
    """The likeliest of one photo's beams, none of which has ended."""
    best = scores.argmax()
    tokens = history[best, 1:].tolist()
    confidence = math.exp(scores[best] / max(len(tokens), 1))
    while len(tokens) > 1 and tokens[-1] in not_last:
        tokens.pop()
    return Hypothesis(tokens, confidence, -math.inf)


class _Rules:
    """What a caption may not do: end badly, say a banned word or pair, or repeat itself."""

    def __init__(
        self, no_repeat: int, not_last: Collection[int], never: Collection[Sequence[int]]
    ) -> None:
        self._no_repeat = no_repeat
        self._not_last = np.array([START, *not_last])
        self._words = np.array([ids[0] for ids in never if len(ids) == 1], np.int64)
        self._pairs = np.array([_pair(*ids) for ids in never if len(ids) == 2], np.int64)

    def forbidden(self, history: Indices, choices: Indices) -> NDArray[np.bool_]:
        """Which `choices`, (photos, beams, choices), may not follow their beam's `history`."""
        last = history[:, :, -1:]
        cannot_end = (last == self._not_last).any(2, keepdims=True)
        forbidden: NDArray[np.bool_] = (choices == END) & cannot_end
        if len(self._words) or len(self._pairs):
            forbidden |= np.isin(choices, self._words)
            forbidden |= np.isin(_pair(last, choices), self._pairs)
        if self._no_repeat:
            forbidden |= choices == last
            forbidden |= _repeats_ngram(history, choices, self._no_repeat)
        return forbidden


def _pair(first: Any, second: Any) -> Any:
    """Two tokens, or arrays of them, as one number."""
    return first << 32 | second


def _repeats_ngram(history: Indices, choices: Indices, n: int) -> NDArray[np.bool_]:
    """Which `choices` would complete a run of `n` tokens that the history already holds."""
    count = history.shape[2] - n + 1  # of such runs
    if count <= 0:
        return np.zeros(choices.shape, bool)
    # (photos, beams, choices, runs): a run ends in the choice, and starts as the history ends.
    matches = history[:, :, None, n - 1 :] == choices[..., None]
    for offset in range(n - 1):
        same = history[:, :, offset : offset + count] == history[:, :, count + offset, None]
        matches &= same[:, :, None]
    repeats: NDArray[np.bool_] = matches.any(3)
    return repeats
