"""Soft attention (Xu et al. 2015), the DRPE paper's "Attention"."""

from pydantic import Field
from torch import Tensor, nn

from veilcap.models.encoder_decoder.decoders.contract import Sizes
from veilcap.models.encoder_decoder.decoders.recurrent import (
    AdditiveAttention,
    AdditiveAttentionSettings,
    Advance,
    RecurrentDecoder,
    Tensors,
)
from veilcap.models.encoder_decoder.decoders.step_linear import step_linear
from veilcap.models.encoder_decoder.encoder import Features


class AttentionSettings(AdditiveAttentionSettings):
    coverage_weight: float = Field(1.0, ge=0)


class AttentionDecoder(RecurrentDecoder):
    settings_type = AttentionSettings
    settings: AttentionSettings
    needs_grid = True

    def __init__(self, settings: AttentionSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.to_memory = nn.Linear(sizes.pooled, self.cell.memory_width)
        self.attention = AdditiveAttention(sizes.grid, settings.hidden, settings.attention)
        self.to_context_gate = nn.Linear(settings.hidden, sizes.grid)
        self.context_to_gates = nn.Linear(sizes.grid, self.cell.gate_width, bias=False)

    def prepare(self, features: Features) -> tuple[Tensors, Tensors]:
        shared = {"keys": self.attention.to_keys(features.grid), "grid": features.grid}
        return {"memory": self.to_memory(features.pooled)}, shared

    def bind(self, shared: Tensors) -> Advance:
        cell, attend = self.cell.bind(), self.attention.bind(shared["keys"], shared["grid"])
        to_context_gate = step_linear(self.to_context_gate.weight)
        context_to_gates = step_linear(self.context_to_gates.weight)

        def advance(before: Tensors, gates: Tensor, photo: Tensor) -> tuple[Tensors, Tensors]:
            hidden = self.cell.hidden(before["memory"])
            context, weights = attend(hidden, photo)
            context = context * (to_context_gate(hidden) + self.to_context_gate.bias).sigmoid()
            memory = cell(gates + context_to_gates(context), before["memory"])
            return {"memory": memory}, {"hidden": self.cell.hidden(memory), "attention": weights}

        return advance

    def penalty(self, outputs: Tensors, mask: Tensor) -> Tensor:
        """The mean of (1 - attention summed over time)²: a caption should visit every cell."""
        weights = outputs["attention"]
        padded = weights.new_zeros(*mask.shape, weights.shape[1])
        visits = padded.masked_scatter(mask[..., None], weights).sum(2)[mask.any(2)]
        return self.settings.coverage_weight * (1 - visits).square().mean()
