"""The DRPE paper's Baseline-A and Baseline-B, and the convolution paper's CNN+LSTM."""

from torch import Tensor, nn

from veilcap.models.encoder_decoder.decoders.contract import Sizes
from veilcap.models.encoder_decoder.decoders.recurrent import (
    Advance,
    RecurrentDecoder,
    RecurrentSettings,
    Tensors,
)
from veilcap.models.encoder_decoder.encoder import Features


class BaselineSettings(RecurrentSettings):
    feed_photo: bool = True  # Baseline-B: the pooled feature also joins the word at every step


class BaselineDecoder(RecurrentDecoder):
    settings_type = BaselineSettings

    def __init__(self, settings: BaselineSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.to_memory = nn.Linear(sizes.pooled, self.cell.memory_width)
        self.photo_to_gates = (
            nn.Linear(sizes.pooled, self.cell.gate_width, bias=False)
            if settings.feed_photo
            else None
        )

    def prepare(self, features: Features) -> tuple[Tensors, Tensors]:
        shared = {"gates": self.photo_to_gates(features.pooled)} if self.photo_to_gates else {}
        return {"memory": self.to_memory(features.pooled)}, shared

    def bind(self, shared: Tensors) -> Advance:
        cell = self.cell.bind()

        def advance(before: Tensors, gates: Tensor, photo: Tensor) -> tuple[Tensors, Tensors]:
            if shared:
                gates = gates + shared["gates"].index_select(0, photo)
            memory = cell(gates, before["memory"])
            return {"memory": memory}, {"hidden": self.cell.hidden(memory)}

        return advance
