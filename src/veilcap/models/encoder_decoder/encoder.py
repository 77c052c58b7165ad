"""Encoders: any timm model by name, and the colour-only control."""

import copy
import difflib
import math
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from safetensors import SafetensorError
from torch import Tensor, nn

from veilcap.base.errors import VeilcapError
from veilcap.models import hub
from veilcap.models.description import (
    CHANNELS,
    COLOUR,
    EncoderSettings,
    EncoderSpec,
    InputKind,
    Normalisation,
    Ranges,
)
from veilcap.models.siglip import timm_weights


class Features(NamedTuple):
    """What an encoder makes of a batch of photos."""

    pooled: Tensor  # (photos, channels)
    grid: Tensor  # (photos, cells, channels), row by row; no cells unless the decoder needs them


class Encoder(nn.Module):
    """Maps (photos, 3, size, size) pixels in 0-1 to features.

    A ciphertext has six channels: three amplitudes, then three phases in radians.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        settings: EncoderSettings,
        kind: InputKind,
        normalisation: Normalisation | None = None,
        *,
        fetch: bool = True,
        data: Path | None = None,
    ) -> None:
        """`fetch=False` leaves the weights random. `data` is a folder to use in the hub's place."""
        super().__init__()
        self.kind = kind
        self.ranges: Ranges = {}
        self.file: Path | None = None  # where pretrained weights came from
        self.input_shape = (CHANNELS[kind], settings.size, settings.size)
        self.backbone: Any
        if settings.name == COLOUR:
            self.backbone = _ColourProducts()
        else:
            if fetch and settings.pretrained:
                self.file, settings = hub.encoder_file(repository_of(settings), settings, data)
            if settings.two_streams and kind == "ciphertext":
                self.backbone = _TwoStreams(_create_backbone(settings, 3, self.file), settings)
            else:
                self.backbone = _create_backbone(settings, CHANNELS[kind], self.file)
        self.settings = settings
        self.normalisation = normalisation or self._usual_normalisation(kind)
        for name, values in self.normalisation:
            self.register_buffer(name, torch.tensor(values).view(-1, 1, 1), persistent=False)
        self.requires_grad_(settings.fine_tune)
        self.eval()

    @property
    def spec(self) -> EncoderSpec:
        return EncoderSpec(self.settings, self.kind, self.normalisation, self.ranges)

    def _usual_normalisation(self, kind: InputKind) -> Normalisation:
        raw_field = kind == "ciphertext" and self.settings.field_scale == "raw"
        if raw_field or isinstance(self.backbone, _ColourProducts | _TwoStreams):
            return Normalisation(mean=(0.0,) * CHANNELS[kind], std=(1.0,) * CHANNELS[kind])
        mean, std = (tuple(self.backbone.pretrained_cfg[name]) for name in ("mean", "std"))
        if kind == "ciphertext":  # a phase from -π to π is treated as a pixel from 0 to 1
            mean += tuple((value - 0.5) * torch.pi * 2 for value in mean)
            std += tuple(value * torch.pi * 2 for value in std)
        return Normalisation(mean=mean, std=std)

    def train(self, mode: bool = True) -> "Encoder":
        # A frozen encoder's batch-norm statistics must not drift either.
        return super().train(mode and self.settings.fine_tune)

    def forward(self, inputs: Tensor) -> Features:
        inputs = (inputs - self.mean) / self.std
        maps = self.backbone.forward_features(inputs.contiguous(memory_format=torch.channels_last))
        if maps.ndim == 3:  # a transformer's tokens
            grid = maps[:, getattr(self.backbone, "num_prefix_tokens", 0) :]
        elif getattr(self.backbone, "output_fmt", "NCHW") == "NHWC":
            grid = maps.flatten(1, 2)
        else:
            grid = maps.flatten(2).transpose(1, 2)
        own = self.settings.pooling == "own"
        pooled = self.backbone.forward_head(maps, pre_logits=True) if own else grid.mean(1)
        if 0 < self.settings.grid**2 < grid.shape[1]:  # shrunk here, so that the cache is smaller
            grid = resample(grid, self.settings.grid)
        return Features(pooled, grid)


def resample(grid: Tensor, side: int) -> Tensor:
    """A square grid, (photos, cells, channels), as `side` x `side` cells."""
    maps = grid.transpose(1, 2).unflatten(2, (math.isqrt(grid.shape[1]), -1))
    # Apple's GPU pools only between sizes that divide.
    pooled = F.adaptive_avg_pool2d(maps.cpu() if maps.device.type == "mps" else maps, side)
    return pooled.to(grid.device).flatten(2).transpose(1, 2).contiguous()


class _ColourProducts(nn.Module):
    """The six inner products of the three colour channels, which encryption leaves unchanged."""

    def forward_features(self, inputs: Tensor) -> Tensor:
        planes = inputs.flatten(2)
        pixels = planes.shape[2]
        if planes.shape[1] == 6:  # Re(a · conj b) = Re a · Re b + Im a · Im b
            amplitude, phase = planes.chunk(2, dim=1)
            planes = torch.cat([amplitude * phase.cos(), amplitude * phase.sin()], dim=2)
        first, second = [0, 0, 0, 1, 1, 2], [0, 1, 2, 1, 2, 2]
        return (planes[:, first] * planes[:, second]).sum(2)[:, None] / pixels

    def forward_head(self, maps: Tensor, pre_logits: bool) -> Tensor:
        return maps[:, 0]


class _TwoStreams(nn.Module):
    """One network for a field's real part and one for its imaginary part, joined by channel.

    Each part is normalised as a photo, so what is left in the clear looks to the first like one.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, network: Any, settings: EncoderSettings) -> None:
        super().__init__()
        self.real: Any = network
        self.imaginary: Any = copy.deepcopy(network) if settings.fine_tune else None
        self.output_fmt = getattr(network, "output_fmt", "NCHW")
        self.num_prefix_tokens = getattr(network, "num_prefix_tokens", 0)
        for name in ("mean", "std"):
            values = torch.tensor(network.pretrained_cfg[name]).view(-1, 1, 1)
            self.register_buffer(name, values, persistent=False)

    def forward_features(self, inputs: Tensor) -> Tensor:
        amplitude, phase = inputs.chunk(2, dim=1)
        real = (amplitude * phase.cos() - self.mean) / self.std
        imaginary = (amplitude * phase.sin() - self.mean) / self.std
        real_maps = self.real.forward_features(real)
        imaginary_maps = (self.imaginary or self.real).forward_features(imaginary)
        return torch.cat([real_maps, imaginary_maps], dim=self._channels(real_maps))

    def forward_head(self, maps: Tensor, pre_logits: bool) -> Tensor:
        real_maps, imaginary_maps = maps.chunk(2, self._channels(maps))
        real = self.real.forward_head(real_maps, pre_logits=pre_logits)
        imaginary = (self.imaginary or self.real).forward_head(
            imaginary_maps, pre_logits=pre_logits
        )
        return torch.cat([real, imaginary], dim=1)

    def _channels(self, maps: Tensor) -> int:
        return 1 if maps.ndim == 4 and self.output_fmt == "NCHW" else -1


def _published(settings: EncoderSettings) -> tuple[str, Any]:
    """timm's name for the encoder, and its record of it."""
    import timm

    name = timm_weights.ARCHITECTURES.get(settings.name, settings.name.removeprefix("timm/"))
    with suppress(RuntimeError):  # a known architecture with an unknown tag
        if (published := timm.get_pretrained_cfg(name)) is not None:
            return name, published
    close = difflib.get_close_matches(name, timm.list_pretrained(), n=3)
    hint = f" Did you mean {', '.join(close)}?" if close else ""
    raise VeilcapError(f"encoder.name: timm has no model {settings.name!r}.{hint}")


def repository_of(settings: EncoderSettings) -> str:
    if settings.name in timm_weights.ARCHITECTURES:
        return settings.name
    name, published = _published(settings)
    if not published.hf_hub_id:
        raise VeilcapError(
            f"encoder.name: {name} has no weights on the hub. Set encoder.pretrained=false."
        )
    return str(published.hf_hub_id)


def _create_backbone(settings: EncoderSettings, channels: int, file: Path | None) -> Any:
    import timm

    name, published = _published(settings)
    # In CLIP's ResNets, only the head is made for one size.
    is_free = settings.pooling == "mean" and name.startswith("resnet")
    is_fixed = published.fixed_input_size and not is_free
    options: dict[str, Any] = {"img_size": settings.size} if is_fixed else {}
    overlay: dict[str, Any] = {"file": str(file), "custom_load": False}
    try:
        if settings.name in timm_weights.ARCHITECTURES:
            options |= timm_weights.TIMM_OPTIONS
            overlay = {"state_dict": file and timm_weights.read_vision_tower(file)}
        if file:
            options |= {"pretrained": True, "pretrained_cfg_overlay": overlay}
        backbone = timm.create_model(name, num_classes=0, in_chans=channels, **options)
    except (RuntimeError, KeyError, SafetensorError) as error:
        cause = str(error).partition("\n")[0]
        raise VeilcapError(f"{file or name}: cannot be loaded as {name} ({cause})") from error
    return backbone.to(memory_format=torch.channels_last)
