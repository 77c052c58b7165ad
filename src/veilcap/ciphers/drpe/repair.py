"""The photo that best explains a damaged field.

Encryption is a unitary map A from a real photo, so a field holds twice the numbers that it needs.
Conjugate gradients minimise ‖W(Ap - c)‖² + λ‖∇p‖², where W leaves out what damage has changed.
"""

import math
from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilcap.ciphers.drpe.masks import Masks
from veilcap.ciphers.regions import Mask
from veilcap.ciphers.transforms import Transform
from veilcap.pictures.decoding import Field, Pixels

Planes = NDArray[np.float32]
_STEPS = 50
_UNDER_LOSS, _UNDER_NOISE = 2e-3, 2e-4  # λ
_GAIN_WEIGHT = 1e-3  # of a pixel's amplitude beside its phase, under noise


def is_damaged(field: Field, pixels: Pixels | None = None, regions: Mask | None = None) -> bool:
    """Encryption keeps inner products: the channels' stay real, and their energy is the photo's.

    Give `pixels` if a key decrypted them. A lens keeps any field's energy.
    """
    energy = _energy(field)
    twists = (_dot(a.real, b.imag) - _dot(a.imag, b.real) for a, b in combinations(field, 2))
    lost = ~field.any(axis=0)
    return bool(
        max(map(abs, twists)) > 3e-7 * energy
        or (regions is None and 0.001 < lost.mean() < 1)
        or (pixels is not None and abs(_dot(pixels, pixels) / 255**2 - energy) > 1e-4 * energy)
    )


def repair(field: Field, masks: Masks, transform: Transform) -> Planes:
    """For lost values, which are exact zeros, and for noise that scales each pixel by 1 + n·m."""
    spatial, spectral = masks
    unspatial, unspectral = spatial.conj(), spectral.conj()

    def encrypt(planes: Planes) -> Field:
        return transform.inverse(transform.forward(planes * spatial) * spectral)

    def decrypt(values: Field) -> Field:
        return transform.inverse(transform.forward(values) * unspectral) * unspatial

    def solve(weigh: Callable[[Field], Field], roughness: float) -> Planes:
        def normal(planes: Planes) -> Planes:
            return decrypt(weigh(encrypt(planes))).real + roughness * _rough(planes)

        return _conjugate_gradients(normal, decrypt(weigh(field)).real, plain.real / share)

    # A channel that is all zeros is taken for a black one.
    kept = (field != 0) | ~field.any(axis=(1, 2), keepdims=True)
    # Each channel counts by its energy, since a damaged file may lose only a part of one.
    energies = [_energy(channel[None]) + 1e-12 for channel in field]
    plain, share = decrypt(field), max(float(np.average(kept.mean((1, 2)), weights=energies)), 1e-6)
    # Of damage's energy, half lands in the imaginary part. Loss explains 1 - share of it.
    stray = 2 * _dot(plain.imag, plain.imag) / (_energy(plain) or 1)
    if stray - (1 - share) < 1e-5 + 4 * math.sqrt((1 - share) / field[0].size):
        return solve(lambda values: values * kept, _UNDER_LOSS)

    amplitude = np.linalg.norm(field, axis=0)
    along = field / np.where(amplitude, amplitude, 1)

    def weigh(values: Field) -> Field:
        """Noise moves a pixel's three values along themselves, and in no other direction."""
        moved = (values * along.conj()).real.sum(axis=0) * along
        weighed: Field = (values - (1 - _GAIN_WEIGHT) * moved) * kept
        return weighed

    # Gains that are uniform from 1 up have a mean of 1 / (1 - √(3v)), for a relative variance v.
    variance = share / max(1 - stray, 1e-6) - 1
    return solve(weigh, _UNDER_NOISE) * max(1 - math.sqrt(3 * max(variance, 0)), 0.01)


def _dot(first: NDArray[Any], second: NDArray[Any]) -> float:
    axes = list(range(first.ndim))
    return float(np.einsum(first, axes, second, axes, [], dtype=np.float64))


def _energy(field: Field) -> float:
    return _dot(field.real, field.real) + _dot(field.imag, field.imag)


def _rough(planes: Planes) -> Planes:
    """Half the gradient of ‖∇p‖²."""
    down, across = np.diff(planes, axis=1), np.diff(planes, axis=2)
    total = np.zeros_like(planes)
    total[:, 1:] += down
    total[:, :-1] -= down
    total[:, :, 1:] += across
    total[:, :, :-1] -= across
    return total


def _conjugate_gradients(normal: Callable[[Planes], Planes], right: Planes, x: Planes) -> Planes:
    from scipy.sparse.linalg import LinearOperator, cg

    operator = LinearOperator(
        (x.size, x.size), lambda flat: normal(flat.reshape(x.shape)).ravel(), dtype=np.float32
    )
    found: Planes = cg(operator, right.ravel(), x.ravel(), rtol=1e-5, maxiter=_STEPS)[0]
    return found.reshape(x.shape)
