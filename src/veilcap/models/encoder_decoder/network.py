"""A whole captioning model, in torch."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from veilcap.base.errors import FormatError, VeilcapError
from veilcap.models.description import Description, SearchSettings
from veilcap.models.encoder_decoder.decoders import find_decoder, settings_of
from veilcap.models.encoder_decoder.decoders.contract import Sizes
from veilcap.models.encoder_decoder.encoder import Encoder, Features, resample
from veilcap.models.encoder_decoder.stepping import TorchStepper
from veilcap.models.encoder_decoder.tensor_files import as_arrays, as_tensors
from veilcap.models.encoder_decoder.weights import Arrays
from veilcap.models.search import Guide, Hypothesis, beam_search
from veilcap.text.vocabulary import Vocabulary


class Adapter(nn.Module):
    """Standardises the features between the encoder and the decoder."""

    mean: Tensor
    scale: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("scale", torch.ones(()))

    def fit(self, batches: Iterable[Tensor], deviation: float) -> None:
        """One mean per channel but one scale for all, so that rare channels stay small."""
        count = 0
        total = squares = torch.zeros((), dtype=torch.float64)
        for batch in batches:
            rows = batch.flatten(0, -2).cpu().double()
            count += len(rows)
            total = total + rows.sum(0)
            squares = squares + rows.square().sum(0)
        variance = float((squares / count - (total / count).square()).mean())
        self.mean.copy_(total / count)
        self.scale.fill_(deviation / variance**0.5 if variance > 1e-12 else 1.0)

    def forward(self, values: Tensor) -> Tensor:
        return torch.addcmul(-self.mean * self.scale, values, self.scale)


class Model(nn.Module):
    def __init__(self, description: Description, encoder: Encoder, origin: object) -> None:
        super().__init__()
        self.description, self.encoder = description, encoder
        self.vocabulary = Vocabulary(description.words, description.unit)
        try:
            with torch.no_grad():
                sample = encoder.eval()(encoder.mean.new_zeros(1, *encoder.input_shape))
        except (RuntimeError, AssertionError) as error:
            raise VeilcapError(
                f"{origin}: {description.encoder.name} cannot take encoder.size = "
                f"{description.encoder.size} ({error})"
            ) from error
        sizes = Sizes(len(self.vocabulary), sample.pooled.shape[1], sample.grid.shape[2])
        self.cells = sample.grid.shape[1]
        self.pooled_adapter, self.grid_adapter = Adapter(sizes.pooled), Adapter(sizes.grid)
        choice = description.decoder
        self.decoder = find_decoder(choice.name)(settings_of(choice, origin), sizes)

    def adapt(self, features: Features) -> Features:
        """The encoder's features as the decoder takes them."""
        grid, side = self.grid_adapter(features.grid), self.description.encoder.grid
        if self.decoder.needs_grid and self.cells < side**2:
            grid = resample(grid, side)
        return Features(self.pooled_adapter(features.pooled), grid)

    @torch.no_grad()
    def search(
        self, features: Features, settings: SearchSettings, guide: Guide | None = None
    ) -> list[Hypothesis]:
        """Each photo's caption, from the encoder's features."""
        stepper = TorchStepper(self.decoder, self.adapt(features))
        not_last = self.vocabulary.ids_of(settings.not_last)
        never = self.vocabulary.phrases_of(settings.never or ())
        return beam_search(stepper, len(features.pooled), settings, not_last, never, guide)

    def own_weights(self) -> dict[str, Any]:
        """The weights that the model hub cannot supply."""
        return {
            name: tensor
            for name, tensor in self.state_dict().items()
            if self.description.encoder.stored_with_model or not name.startswith("encoder.")
        }

    def own_arrays(self) -> Arrays:
        return as_arrays(self.own_weights())

    def load_own_weights(self, weights: dict[str, Tensor]) -> None:
        if difference := sorted(weights.keys() ^ self.own_weights().keys()):
            raise ValueError(f"{difference[0]} is in only one of them")
        self.load_state_dict(weights, strict=False)


def load_model(
    description: Description, weights: Arrays, origin: Path, encoder_data: Path | None
) -> Model:
    """With its own `weights`, and the encoder's from the hub if those lack them."""
    settings, kind, normalisation, ranges = description.encoder_spec
    fetch = not settings.stored_with_model
    encoder = Encoder(settings, kind, normalisation, fetch=fetch, data=encoder_data)
    encoder.ranges = ranges
    model = Model(description, encoder, origin)
    try:
        model.load_own_weights(as_tensors(weights))
    except (ValueError, RuntimeError) as error:
        raise FormatError(
            f"{origin.parent}: the weights do not fit the architecture: {error}"
        ) from error
    return model.eval()
