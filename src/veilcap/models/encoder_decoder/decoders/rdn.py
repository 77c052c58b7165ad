"""RDN-pos (Ke et al. 2019): two cells, attention between them, and a position head."""

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from veilcap.models.encoder_decoder.decoders.contract import Sizes
from veilcap.models.encoder_decoder.decoders.recurrent import (
    AdditiveAttention,
    AdditiveAttentionSettings,
    Advance,
    Cell,
    RecurrentDecoder,
    Tensors,
)
from veilcap.models.encoder_decoder.decoders.step_linear import step_linear
from veilcap.models.encoder_decoder.encoder import Features


class ReflectiveSettings(AdditiveAttentionSettings):
    position_weight: float = Field(0.02, ge=0)


class ReflectiveDecoder(RecurrentDecoder):
    settings_type = ReflectiveSettings
    settings: ReflectiveSettings
    needs_grid = True

    def __init__(self, settings: ReflectiveSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        gates = self.cell.gate_width
        self.photo_to_gates = nn.Linear(sizes.pooled, gates, bias=False)
        self.upper_to_gates = nn.Linear(settings.hidden, gates, bias=False)
        self.attention = AdditiveAttention(sizes.grid, settings.hidden, settings.attention)
        self.upper_cell = Cell(settings)
        self.to_upper_gates = nn.Linear(sizes.grid + settings.hidden, gates)
        self.to_position = nn.Linear(settings.hidden, 1)

    def prepare(self, features: Features) -> tuple[Tensors, Tensors]:
        empty = features.pooled.new_zeros(len(features.pooled), self.cell.memory_width)
        return {"lower": empty, "upper": empty}, {
            "gates": self.photo_to_gates(features.pooled),
            "keys": self.attention.to_keys(features.grid),
            "grid": features.grid,
        }

    def bind(self, shared: Tensors) -> Advance:
        lower_cell, upper_cell, hidden = self.cell.bind(), self.upper_cell.bind(), self.cell.hidden
        attend = self.attention.bind(shared["keys"], shared["grid"])
        upper_to_gates = step_linear(self.upper_to_gates.weight)
        to_upper_gates = step_linear(self.to_upper_gates.weight)

        def advance(before: Tensors, gates: Tensor, photo: Tensor) -> tuple[Tensors, Tensors]:
            gates = gates + shared["gates"].index_select(0, photo)
            lower = lower_cell(gates + upper_to_gates(hidden(before["upper"])), before["lower"])
            context, weights = attend(hidden(lower), photo)
            gates = to_upper_gates(torch.cat([context, hidden(lower)], dim=1))
            upper = upper_cell(gates + self.to_upper_gates.bias, before["upper"])
            return {"lower": lower, "upper": upper}, {"hidden": hidden(upper), "attention": weights}

        return advance

    def penalty(self, outputs: Tensors, mask: Tensor) -> Tensor:
        """Equation 19: the upper cell learns to tell t / n. Search never needs it."""
        actual = (mask.cumsum(2) / mask.sum(2, keepdim=True))[mask]
        predicted = self.to_position(outputs["hidden"]).squeeze(1).float().sigmoid()
        return self.settings.position_weight * F.mse_loss(predicted, actual)
