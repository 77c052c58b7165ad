"""Pixel loss and noise on an optical ciphertext: the paper's two robustness experiments."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from veilcap.base.errors import VeilcapError
from veilcap.ciphers.hashing import shake
from veilcap.media.decoding import Field

_MAX_NOISE = 1e6  # far past any use, and far from overflowing complex64


@dataclass(frozen=True, slots=True)
class Damage:
    """What a lossy channel does to a ciphertext. It is falsy when it does nothing.

    `pixel_loss` is the share of pixels set to zero, and `noise` is n in E' = E·(1 + n·m), with m
    uniform in [0, 1). The paper speaks of pixels and of one matrix m, so both are drawn per pixel
    and hit its three channels alike.
    """

    pixel_loss: float = 0.0
    noise: float = 0.0
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.pixel_loss <= 1:
            raise VeilcapError(
                f"pixel loss is a share from 0 to 1 (0.2 for 20%), not {self.pixel_loss}"
            )
        if not 0 <= self.noise <= _MAX_NOISE:
            raise VeilcapError(f"noise is a weight from 0 to {_MAX_NOISE:,.0f}, not {self.noise}")
        if type(self.seed) is not int:
            raise VeilcapError(f"the seed must be a whole number, not {self.seed!r}")

    def __bool__(self) -> bool:
        return bool(self.pixel_loss or self.noise)

    def apply(self, field: Field, label: bytes) -> Field:
        """A damaged copy. The same seed and `label`, such as a photo's name, draw the same."""
        if not self:
            return field
        shape = field.shape[1:]
        gain = np.ones(math.prod(shape), np.float32)
        if self.noise:
            gain += self.noise * (self._draw("noise", label, shape) / 2**32)
        if self.pixel_loss:
            order = np.argsort(self._draw("pixel loss", label, shape), kind="stable")
            gain[order[: round(self.pixel_loss * gain.size)]] = 0
        return field * gain.reshape(shape)

    def _draw(self, name: str, label: bytes, shape: tuple[int, ...]) -> NDArray[np.uint32]:
        # A hash, because NumPy's generators may change their streams between releases.
        length = 4 * math.prod(shape)
        stream = shake("veilcap damage", 1, name, self.seed, *shape, label, length=length)
        return np.frombuffer(stream, "<u4")
