"""The convolutional decoder (Aneja et al. 2018), with or without attention."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar, cast

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from veilcap.models.encoder_decoder.decoders.contract import (
    Decoder,
    DecoderSettings,
    Prediction,
    Sizes,
    State,
    Step,
)
from veilcap.models.encoder_decoder.encoder import Features

_HALF = math.sqrt(0.5)  # keeps the variance of a sum of two terms
# (tokens, width) inputs and (outputs, kernel * width) weights, newest tap first → (tokens, outputs)
Convolve = Callable[[Tensor, Tensor], Tensor]


class ConvSettings(DecoderSettings):
    widths: ClassVar[tuple[str, ...]] = ("width", "head")

    blocks: int = Field(1, ge=1, le=16)
    attention: bool = False
    width: int = Field(512, ge=1, le=8192)
    head: int = Field(256, ge=1, le=8192)
    kernel: int = Field(5, ge=2, le=32)
    dropout: float = Field(0.1, ge=0, lt=1)


class NormalisedLinear(nn.Module):
    """A linear map with weight normalisation, started as in Gehring et al. 2017."""

    def __init__(self, inputs: int, outputs: int, variance: float = 1.0) -> None:
        super().__init__()
        direction = torch.randn(outputs, inputs) * math.sqrt(variance / inputs)
        self.direction = nn.Parameter(direction)
        self.gain = nn.Parameter(direction.norm(dim=1))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def scale(self) -> Tensor:
        return torch.div(self.gain, torch.linalg.vector_norm(self.direction, dim=1))

    def forward(self, inputs: Tensor) -> Tensor:
        if self.training and inputs.numel() > self.direction.shape[1] ** 2:
            # The weights are fewer than the outputs, so they are the cheaper to scale.
            return F.linear(inputs, self.direction * self.scale()[:, None], self.bias)
        return self.finish(F.linear(inputs, self.direction))

    def finish(self, product: Tensor) -> Tensor:
        """The outputs, from the inputs' product with `direction`."""
        return torch.addcmul(self.bias, product, self.scale())


class PhotoConvolution(nn.Module):
    """The first block's convolution, over each word joined with the photo's feature.

    The photo's half is the same at every position, so it is worked out once per tap. Near the
    start, taps that reach into the causal padding are left out, as for the words.
    """

    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        deviation = math.sqrt(4 / (2 * width * kernel))
        self.for_words = nn.Parameter(torch.randn(2 * width, kernel * width) * deviation)
        self.for_photo = nn.Parameter(torch.randn(kernel, 2 * width, width) * deviation)
        self.gain = nn.Parameter(self._norm().detach())
        self.bias = nn.Parameter(torch.zeros(2 * width))

    def _norm(self) -> Tensor:
        norm = torch.linalg.vector_norm
        halves = norm(self.for_words, dim=1), norm(self.for_photo, dim=(0, 2))
        return torch.sqrt(halves[0] ** 2 + halves[1] ** 2)

    def photo_terms(self, photo: Tensor) -> Tensor:
        """(photos, kernel, outputs): the photo's share at positions 0, 1, … kernel - 1 and on."""
        taps = F.linear(photo, self.for_photo.flatten(0, 1))
        return taps.view(-1, *self.for_photo.shape[:2]).cumsum(1)

    def forward(self, words: Tensor, photo_term: Tensor, convolve: Convolve) -> Tensor:
        raw = convolve(words, self.for_words) + photo_term
        return torch.addcmul(self.bias, raw, self.gain / self._norm())


class DotAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.to_query = NormalisedLinear(width, width)
        self.from_context = NormalisedLinear(width, width)

    def forward(
        self, hidden: Tensor, words: Tensor, grid: Tensor, mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        """`hidden` and `words` hold the real tokens of `mask`, (photos, places)."""
        query = (self.to_query(hidden) + words) * _HALF
        padded = query.new_zeros(*mask.shape, query.shape[1]).index_put((mask,), query)
        # Unscaled, a product of this many channels starts the softmax saturated.
        weights = (padded @ grid.transpose(1, 2) / math.sqrt(grid.shape[2])).softmax(dim=2)
        return (hidden + self.from_context((weights @ grid)[mask])) * _HALF, weights


class ConvDecoder(Decoder):
    settings_type = ConvSettings
    settings: ConvSettings

    def __init__(self, settings: ConvSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        width = settings.width
        self.needs_grid = settings.attention
        self.embedding = nn.Embedding(sizes.vocabulary, width)
        self.from_embedding = NormalisedLinear(width, width)
        self.from_pooled = NormalisedLinear(sizes.pooled, width)
        self.from_grid = NormalisedLinear(sizes.grid, width) if settings.attention else None
        self.shortcut = NormalisedLinear(2 * width, width)
        self.first = PhotoConvolution(width, settings.kernel)
        self.later = nn.ModuleList(
            NormalisedLinear(settings.kernel * width, 2 * width, variance=4)
            for _ in range(settings.blocks - 1)
        )
        self.attentions = nn.ModuleList(
            DotAttention(width) for _ in range(settings.blocks * settings.attention)
        )
        self.to_head = NormalisedLinear(width, settings.head)
        self.to_logits = NormalisedLinear(settings.head, sizes.vocabulary)
        self.dropout = nn.Dropout(settings.dropout)

    def _prepare(self, features: Features) -> dict[str, Tensor]:
        photo = self.from_pooled(self.dropout(features.pooled)).relu()
        shared = {"photo": photo, "terms": self.first.photo_terms(self.dropout(photo))}
        if self.from_grid:
            shared["grid"] = self.from_grid(features.grid)
        return shared

    def _run(
        self,
        shared: dict[str, Tensor],
        tokens: Tensor,
        position: Tensor,
        mask: Tensor,
        blocks: Sequence[Convolve],
    ) -> tuple[Tensor, Tensor | None]:
        """Logits for `tokens`, the real places of `mask`, and the last block's attention."""
        kernel, photo = self.settings.kernel, mask.nonzero()[:, 0]
        distinct, which = tokens.unique(return_inverse=True)
        embedded = self.from_embedding(self.embedding(distinct))
        words = F.embedding(which, embedded)
        hidden, weights = words, None
        for block, convolve in enumerate(blocks):
            inputs = self.dropout(hidden)
            if block == 0:
                term = photo * kernel + position.clamp(max=kernel - 1)
                photo_term = F.embedding(term, shared["terms"].flatten(0, 1))
                gates = self.first(inputs, photo_term, convolve)
                # The shortcut is linear in the word and the photo, so each is mapped only once.
                for_word, for_photo = self.shortcut.direction.chunk(2, dim=1)
                residual = self.shortcut.finish(
                    F.embedding(which, F.linear(embedded, for_word))
                    + F.embedding(photo, F.linear(shared["photo"], for_photo))
                )
            else:
                layer = cast(NormalisedLinear, self.later[block - 1])
                gates, residual = layer.finish(convolve(inputs, layer.direction)), hidden
            hidden = F.glu(gates)
            if self.attentions:
                hidden, weights = self.attentions[block](hidden, words, shared["grid"], mask)
            hidden = (hidden + residual) * _HALF
        return self.to_logits(self.dropout(self.to_head(hidden))), weights

    def forward(self, features: Features, tokens: Tensor, mask: Tensor) -> Prediction:
        position = mask.nonzero()[:, 2]
        # Captions lie end to end. Each token's window is in rows from 1, and row 0 is the padding.
        taps = torch.arange(self.settings.kernel, device=mask.device)
        rows = torch.arange(1, len(position) + 1, device=mask.device)[:, None] - taps
        rows = rows * (taps <= position[:, None])

        def convolve(inputs: Tensor, weight: Tensor) -> Tensor:
            windows = F.embedding(rows, F.pad(inputs, (0, 0, 1, 0)), padding_idx=0)
            return F.linear(windows.flatten(1), weight)

        shared, blocks = self._prepare(features), [convolve] * self.settings.blocks
        return Prediction(self._run(shared, tokens[mask], position, mask.flatten(1), blocks)[0])

    def start(self, features: Features, rows: int) -> State:
        settings, shape = self.settings, (len(features.pooled), rows)
        past_width = (settings.kernel - 1) * settings.width
        return State(
            {
                "past": features.pooled.new_zeros(*shape, settings.blocks, past_width),
                "position": features.pooled.new_zeros(shape, dtype=torch.long),
            },
            self._prepare(features),
        )

    def step(self, state: State, tokens: Tensor) -> Step:
        past, position = state.rows["past"], state.rows["position"]
        windows = []

        def convolve(block: int, inputs: Tensor, weight: Tensor) -> Tensor:
            windows.append(torch.cat([inputs, past[:, :, block].flatten(0, 1)], dim=1))
            return F.linear(windows[-1], weight)

        blocks = [partial(convolve, block) for block in range(self.settings.blocks)]
        everywhere = torch.ones_like(tokens, dtype=torch.bool)
        logits, weights = self._run(
            state.shared, tokens.flatten(), position.flatten(), everywhere, blocks
        )
        past = torch.stack(windows, dim=1)[..., : past.shape[3]].unflatten(0, tokens.shape)
        after = State({"past": past, "position": position + 1}, state.shared)
        return Step(logits.unflatten(0, tokens.shape), after, weights)
