"""What the recurrent decoders share: the cell, additive attention, and the loop over time."""

from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar, Literal

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence

from veilcap.models.encoder_decoder.decoders.contract import (
    Decoder,
    DecoderSettings,
    Prediction,
    Sizes,
    State,
    Step,
)
from veilcap.models.encoder_decoder.decoders.step_linear import step_linear
from veilcap.models.encoder_decoder.encoder import Features

Tensors = dict[str, Tensor]
# (memory, this step's word input, each row's photo) → (next memory, outputs); rows come first.
Advance = Callable[[Tensors, Tensor, Tensor], tuple[Tensors, Tensors]]


class RecurrentSettings(DecoderSettings):
    widths: ClassVar[tuple[str, ...]] = ("embedding", "hidden")

    cell: Literal["lstm", "gru"] = "lstm"
    embedding: int = Field(512, ge=1, le=8192)
    hidden: int = Field(512, ge=1, le=8192)
    dropout: float = Field(0.5, ge=0, lt=1)


class AdditiveAttentionSettings(RecurrentSettings):
    widths: ClassVar[tuple[str, ...]] = (*RecurrentSettings.widths, "attention")

    attention: int = Field(512, ge=1, le=8192)


class Cell(nn.Module):
    """An LSTM (the DRPE paper's equations 5-10) or a GRU (12-15), less the inputs' weights.

    The caller multiplies the inputs, since most are known before the loop. Memory is one
    tensor: the hidden state, then an LSTM's cell state.
    """

    def __init__(self, settings: RecurrentSettings) -> None:
        super().__init__()
        self.is_lstm, self.width = settings.cell == "lstm", settings.hidden
        self.gate_width = (4 if self.is_lstm else 3) * self.width
        self.memory_width = (2 if self.is_lstm else 1) * self.width
        self.recurrent = nn.Linear(self.width, self.gate_width, bias=False)

    def hidden(self, memory: Tensor) -> Tensor:
        return memory[:, : self.width]

    def bind(self) -> Callable[[Tensor, Tensor], Tensor]:
        """(inputs' share of the gates, memory) → next memory, for one pass."""
        if self.is_lstm:
            recurrent = step_linear(self.recurrent.weight)

            def lstm(inputs: Tensor, memory: Tensor) -> Tensor:
                hidden, cell = memory.chunk(2, dim=1)
                admit, forget, emit, candidate = (inputs + recurrent(hidden)).chunk(4, dim=1)
                cell = forget.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
                return torch.cat([emit.sigmoid() * cell.tanh(), cell], dim=1)

            return lstm

        to_gates, to_candidate = map(step_linear, self.recurrent.weight.split(2 * self.width))

        def gru(inputs: Tensor, hidden: Tensor) -> Tensor:
            gates, candidate = inputs.split(2 * self.width, dim=1)
            update, reset = (gates + to_gates(hidden)).sigmoid().chunk(2, dim=1)
            # Equation 14 resets before the product, where torch's GRU resets after it.
            candidate = (candidate + to_candidate(reset * hidden)).tanh()
            return torch.addcmul(hidden, update, candidate - hidden)

        return gru


class AdditiveAttention(nn.Module):
    """Equations 16-18."""

    def __init__(self, channels: int, query_width: int, width: int) -> None:
        super().__init__()
        self.to_keys = nn.Linear(channels, width)
        self.to_query = nn.Linear(query_width, width, bias=False)
        self.to_score = nn.Linear(width, 1, bias=False)

    def bind(self, keys: Tensor, grid: Tensor) -> Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]:
        """(hidden state, each row's photo) → (context, weights over cells), for one pass."""
        to_query = step_linear(self.to_query.weight)
        doubled, to_score = 2 * keys, 2 * self.to_score.weight[0]
        cells = grid.flatten(0, 1)  # (photos * cells, channels)
        offsets = torch.arange(grid.shape[1], device=grid.device)

        def attend(hidden: Tensor, photo: Tensor) -> tuple[Tensor, Tensor]:
            # In place, since (rows, cells, width) is the largest tensor of a step. Its tanh(x) is
            # the quicker 2·sigmoid(2x) - 1, and the softmax ignores that constant.
            mixed = doubled.index_select(0, photo).add_(2 * to_query(hidden)[:, None]).sigmoid_()
            weights = (mixed @ to_score).float().softmax(dim=1)
            if torch.compiler.is_exporting():  # the sum below would become a slow loop
                return (weights[:, None] @ grid.index_select(0, photo))[:, 0], weights
            # A weighted sum of the photo's cells, without copying its grid for each row.
            indices = photo[:, None] * len(offsets) + offsets
            return F.embedding_bag(indices, cells, mode="sum", per_sample_weights=weights), weights

        return attend


class RecurrentDecoder(Decoder):
    """Subclasses give `prepare` and `bind`; the same step then serves training and search."""

    settings: RecurrentSettings

    def __init__(self, settings: RecurrentSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.cell = Cell(settings)
        self.embedding = nn.Embedding(sizes.vocabulary, settings.embedding)
        self.word_to_gates = nn.Linear(settings.embedding, self.cell.gate_width)
        self.dropout = nn.Dropout(settings.dropout)
        self.to_logits = nn.Linear(settings.hidden, sizes.vocabulary)

    @abstractmethod
    def prepare(self, features: Features) -> tuple[Tensors, Tensors]:
        """Each photo's first memory, and what its rows share."""

    @abstractmethod
    def bind(self, shared: Tensors) -> Advance:
        """The step. Its outputs hold "hidden", and may hold "attention"."""

    def penalty(self, outputs: Tensors, mask: Tensor) -> Tensor | float:
        """An extra loss, from every real token's outputs."""
        return 0.0

    def start(self, features: Features, rows: int) -> State:
        memory, shared = self.prepare(features)
        return State({name: m[:, None].expand(-1, rows, -1) for name, m in memory.items()}, shared)

    def step(self, state: State, tokens: Tensor) -> Step:
        photos, rows = tokens.shape
        memory, outputs = self.bind(state.shared)(
            {name: value.flatten(0, 1) for name, value in state.rows.items()},
            self.word_to_gates(self.embedding(tokens.flatten())),
            torch.arange(photos * rows, device=tokens.device) // rows,
        )
        memory, outputs = (
            {name: value.unflatten(0, (photos, rows)) for name, value in part.items()}
            for part in (memory, outputs)
        )
        logits = self.to_logits(self.dropout(outputs["hidden"]))
        return Step(logits, State(memory, state.shared), outputs.get("attention"))

    def forward(self, features: Features, tokens: Tensor, mask: Tensor) -> Prediction:
        # Longest first, so that each step's rows are the first of the step before.
        lengths = mask.sum(2).flatten()
        rows = lengths.argsort(descending=True, stable=True)[: int(lengths.count_nonzero())]
        places = torch.arange(mask.numel(), device=mask.device).view(len(lengths), -1)[rows]
        packed = pack_padded_sequence(places, lengths[rows].cpu(), batch_first=True)

        # Each distinct word goes through the input weights once.
        words, which = tokens.flatten()[packed.data].unique(return_inverse=True)
        word_inputs = F.embedding(which, self.word_to_gates(self.embedding(words)))

        (memory, shared), photo = self.prepare(features), rows // tokens.shape[1]
        memory = {name: value.index_select(0, photo) for name, value in memory.items()}
        advance, steps = self.bind(shared), []
        for inputs in word_inputs.split(packed.batch_sizes.tolist()):
            memory = {name: value[: len(inputs)] for name, value in memory.items()}
            memory, step_outputs = advance(memory, inputs, photo[: len(inputs)])
            steps.append(step_outputs)

        order = packed.data.argsort()  # that of `tokens[mask]`
        outputs = {
            name: torch.cat([step[name] for step in steps]).index_select(0, order)
            for name in steps[0]
        }
        logits = self.to_logits(self.dropout(outputs["hidden"]))
        return Prediction(logits, self.penalty(outputs, mask))
