"""The contract that every decoder meets. Search and training know nothing else of a decoder.

A photo's rows (its captions in training, its beams in search) lie along the second axis, so
that work on the photo's features is done once for all of them.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from veilcap.base.settings import Settings
from veilcap.models.encoder_decoder.encoder import Features


class DecoderSettings(Settings):
    """A decoder's table in a recipe. Subclass it, and give each setting a type and a default."""

    # The settings that are layer widths, which the smaller budgets cap.
    widths: ClassVar[tuple[str, ...]] = ()


@dataclass(frozen=True)
class Sizes:
    """The sizes that a decoder's layers must fit."""

    vocabulary: int
    pooled: int  #: channels of `Features.pooled`
    grid: int  #: channels of `Features.grid`


@dataclass(frozen=True)
class State:
    """What a decoder remembers between steps. The caller owns it, and nothing changes it."""

    rows: dict[str, Tensor]  #: each (photos, rows, ...)
    shared: dict[str, Tensor] = field(default_factory=dict)  #: each (photos, ...)


class Step(NamedTuple):
    """What `Decoder.step` returns."""

    logits: Tensor  #: (photos, rows, vocabulary), for the next token
    state: State
    attention: Tensor | None = None  #: (photos, rows, cells)


class Prediction(NamedTuple):
    """What `Decoder.forward` returns."""

    logits: Tensor  #: (real tokens, vocabulary), in the order of `tokens[mask]`
    penalty: Tensor | float = 0.0  #: added to the loss


class Decoder(nn.Module, ABC):
    """Subclasses take `(settings, sizes)`, and define `start` and `step`."""

    settings_type: ClassVar[type[DecoderSettings]] = DecoderSettings
    needs_grid: bool = False

    def __init__(self, settings: Any, sizes: Sizes) -> None:
        super().__init__()
        self.settings, self.sizes = settings, sizes

    @abstractmethod
    def start(self, features: Features, rows: int) -> State:
        """The state before any token, with `rows` rows for each photo."""

    @abstractmethod
    def step(self, state: State, tokens: Tensor) -> Step:
        """Advance every row by its token in `tokens`, (photos, rows)."""

    def forward(self, features: Features, tokens: Tensor, mask: Tensor) -> Prediction:
        """Score whole captions: predict what follows each of `tokens`, (photos, rows, time).

        `mask` is true for real tokens. They come first in a row, and a row may have none.
        This version takes one step at a time; override it to train faster.
        """
        state = self.start(features, tokens.shape[1])
        logits = []
        for column in tokens.unbind(2):
            step = self.step(state, column)
            logits.append(step.logits)
            state = step.state
        return Prediction(torch.stack(logits, dim=2)[mask])

    def reorder(self, state: State, photos: Tensor, parents: Tensor) -> State:
        """Keep `photos` (rising indices); row j of the ith of them goes on from `parents[i, j]`."""
        return State(
            {name: value[photos[:, None], parents] for name, value in state.rows.items()},
            {
                name: value if len(value) == len(photos) else value[photos]
                for name, value in state.shared.items()
            },
        )
