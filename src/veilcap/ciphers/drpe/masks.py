"""Phase masks: expanded from a secret, or made from a researcher's arrays."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from veilcap.base.errors import FormatError
from veilcap.ciphers.hashing import shake
from veilcap.media.decoding import Field

_PHASE_STEPS = 2**16
_EXACT = 2e-7  # how far rounding to complex64 can move a modulus from 1
_NEARLY = 1e-3  # masks that were saved with four decimals still pass

# Radians in one unit.
PHASE_UNITS = {"turns": 2 * np.pi, "radians": 1.0, "degrees": np.pi / 180}


class Masks(NamedTuple):
    """M and N of c = F⁻¹[F(p·M)·N], each (height, width), of modulus 1 and read-only."""

    spatial: Field
    spectral: Field  # frequency zero is at [0, 0], as `fft2` leaves it


@functools.cache
def _unit_circle() -> Field:
    return np.exp(2j * np.pi * np.arange(_PHASE_STEPS) / _PHASE_STEPS).astype(np.complex64)


def expand_masks(secret: bytes, height: int, width: int) -> Masks:
    def expand(name: str) -> Field:
        stream = shake("veilcap mask", 1, name, height, width, secret, length=2 * height * width)
        mask: Field = _unit_circle()[np.frombuffer(stream, "<u2").reshape(height, width)]
        mask.flags.writeable = False
        return mask

    return Masks(expand("spatial"), expand("spectral"))


def as_mask(values: ArrayLike, name: str, unit: str | None) -> Field:
    """A mask from complex values of modulus 1, or from real phases in `unit`."""
    if unit is not None and unit not in PHASE_UNITS:
        raise FormatError(
            f"there is no phase unit {unit!r}. Choose from: {', '.join(PHASE_UNITS)}."
        )
    array = np.asarray(values)
    if array.dtype.kind not in "iufc" or array.ndim != 2 or array.size == 0:
        raise FormatError(
            f"{name} must be numbers of shape (height, width), one mask for all three channels, "
            f"not {array.dtype.name} of shape {array.shape}"
        )
    if not np.isfinite(array).all():
        raise FormatError(f"{name} holds NaN or infinite values")
    if array.dtype.kind != "c":
        angles = array.astype(np.float64) * PHASE_UNITS[unit or _evident_unit(array, name)]
        array = np.exp(1j * angles)
    modulus = np.abs(array.astype(np.complex128))
    error = np.abs(modulus - 1).max()
    if not error <= _NEARLY:
        raise FormatError(f"{name} is not a phase mask: its complex values must have modulus 1")
    # Exact masks keep their bits, so that an exported key comes back with the same id.
    mask = np.array(array if error <= _EXACT else array / modulus, np.complex64, order="C")
    mask.flags.writeable = False
    return mask


def _evident_unit(phases: NDArray[Any], name: str) -> str:
    """The unit whose full circle random phases fill, where there is no doubt."""
    low, high = float(phases.min()), float(phases.max())
    if low == high == 0:
        return "turns"
    # Whole numbers are grey levels or bits. Read as turns, they would give a mask of all ones.
    if (phases % 1).any():
        if low >= 0 and high <= 1:
            return "turns"
        for start in (0, -np.pi):
            if high - low > np.pi and start - _NEARLY <= low < high <= start + 2 * np.pi + _NEARLY:
                return "radians"
    raise FormatError(
        f"{name} holds phases that are neither turns (0 to 1) nor radians (0 to 2π, or -π to π). "
        f"Name their unit with --phase-unit: {', '.join(PHASE_UNITS)}."
    )
