"""Which token may come next, so that a caption is one plain clause with nothing made up.

Names, numbers and quotations cannot be checked against the picture, so they cannot be written at
all. The search then finds the likeliest caption without them.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile

import numpy as np
from scipy.special import logsumexp

from veilcap.models.search import Scores
from veilcap.models.smolvlm.spec import Rules

_PLAIN = re.compile(r" ?[a-z]+|-|,|'s")
_STOPS = (".", ";", ":", "\n")
_CONSIDERED = 64  # of the likeliest tokens; a rule forbids few of them


class Wording:
    """`scores` are the log-probabilities of every token, after the caption's `text` so far."""

    def __init__(self, pieces: Sequence[str], end_of_turn: int, rules: Rules) -> None:
        """`pieces` are the tokens as text."""
        self.pieces, self._rules = pieces, rules
        first_words = {f" {word}" for word in rules.first_words}
        capitals = {f" {word}" for word in rules.capitals}
        self._first = np.flatnonzero([piece in first_words for piece in pieces])
        self._later = np.flatnonzero(
            [piece in capitals or bool(_PLAIN.fullmatch(piece)) for piece in pieces]
        )
        stops = np.flatnonzero([piece in _STOPS for piece in pieces])
        self._stops = np.array([end_of_turn, *stops])
        aside = re.compile(f" (?:{'|'.join(rules.asides)})")
        self._is_aside = np.array([bool(aside.fullmatch(piece)) for piece in pieces])
        never = "|".join([*rules.never, *rules.sensitive, *rules.opinions])
        self._never = re.compile(rf"\b(?:{never})$", re.IGNORECASE)
        # Each token that starts a word → the same word with a capital, if that is a token too.
        ids = {piece: token for token, piece in enumerate(pieces)}
        self._capitalised = [
            ids.get(piece.title(), token) if piece.startswith(" ") else token
            for token, piece in enumerate(pieces)
        ]

    def ending(self, text: str, scores: Scores) -> float:
        """The log-probability of an end here: a stop, or an aside after a comma."""
        words = text.removesuffix(",").split()
        at_comma = text.endswith(",")
        if len(words) < (self._rules.shortest_clause if at_comma else 2):
            return -np.inf
        if words[-1] in self._rules.not_last or words[-1].endswith(("-", "'s")):
            return -np.inf
        return float(logsumexp(scores[self._is_aside if at_comma else self._stops]))

    def continuations(self, text: str, scores: Scores) -> Iterator[int]:
        """The tokens that may come next, likeliest first."""
        tokens = self._later if text else self._first
        if len(tokens) > _CONSIDERED:
            tokens = tokens[np.argpartition(scores[tokens], -_CONSIDERED)[-_CONSIDERED:]]
        recent = " ".join(text.split()[-4:])
        may_grow = recent.rpartition(" ")[2].islower() and not text.endswith(",")  # not A → Athens
        for token in tokens[np.argsort(-scores[tokens], kind="stable")]:
            piece = self.pieces[token]
            if piece.isalpha() and not may_grow:
                continue
            if text.endswith(",") and self._is_aside[token]:
                continue
            # What the model would sooner write with a capital is a name, in any case.
            if scores[self._capitalised[token]] > scores[token]:
                continue
            if not self._never.search(recent + piece):
                yield int(token)

    def finish(self, text: str, ends_before: Collection[str]) -> str:
        """Cut at the first of some words, and leave nothing dangling."""
        for filler in self._rules.fillers:
            text = re.sub(filler, "", text)
        words = list(takewhile(lambda word: word not in ends_before, text.split()))
        while len(words) > 1 and words[-1].rstrip(",") in self._rules.not_last:
            words.pop()
        return " ".join(words).rstrip(",")

    def subject(self, caption: str) -> str:
        """Its first noun phrase, roughly."""
        found = re.match(self._rules.subject, caption)
        return found[1] if found else caption
