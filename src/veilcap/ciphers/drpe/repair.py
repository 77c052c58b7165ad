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

from veilcap.base.errors import FormatError
from veilcap.ciphers.drpe.masks import Masks
from veilcap.ciphers.regions import Mask
from veilcap.ciphers.transforms import Transform
from veilcap.media.decoding import Field, Pixels

Planes = NDArray[np.float32]
_STEPS = 50
_UNDER_LOSS, _UNDER_NOISE = 2e-3, 2e-4  # λ
_GAIN_WEIGHT = 1e-3  # of a pixel's amplitude beside its phase, under noise
_GAINS_SHOW = 1.2  # texture and added noise leave as much in a pixel's phase as in its gain
_WILD, _FITS = 5, 4  # deviations; and fits, each without the values that were wild in the last
_MOST_LEFT = 0.1  # of the field's energy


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
    """For lost values, which are exact zeros; for wild ones; and for noise that scales each pixel.

    What a first fit leaves over tells these apart. Other noise is left as decryption leaves it.
    """
    spatial, spectral = masks
    unspatial, unspectral = spatial.conj(), spectral.conj()

    def encrypt(planes: Planes) -> Field:
        return transform.inverse(transform.forward(planes * spatial) * spectral)

    def decrypt(values: Field) -> Planes:
        return (transform.inverse(transform.forward(values) * unspectral) * unspatial).real

    def solve(weigh: Callable[[Field], Field], roughness: float, start: Planes) -> Planes:
        def normal(planes: Planes) -> Planes:
            return decrypt(weigh(encrypt(planes))) + roughness * _rough(planes)

        return _conjugate_gradients(normal, decrypt(weigh(field)), start)

    def without_gains(values: Field) -> Field:
        """Noise moves a pixel's three values along themselves, and in no other direction."""
        moved = (values * along.conj()).real.sum(axis=0) * along
        weighed: Field = (values - (1 - _GAIN_WEIGHT) * moved) * kept
        return weighed

    # A channel that is all zeros is taken for a black one.
    kept = (field != 0) | ~field.any(axis=(1, 2), keepdims=True)
    if not (lit := (amplitude := np.linalg.norm(field, axis=0)) > 0).any():
        return field.real
    along, photo = field / np.where(lit, amplitude, 1), decrypt(field) / np.float32(kept.mean())
    for _ in range(_FITS):
        photo = solve(lambda values: values * kept, _UNDER_LOSS, photo)  # noqa: B023
        left = (field - (fitted := encrypt(photo))) * kept
        turned = (left * fitted.conj()).sum(axis=0)[lit]  # as a change of gain, and one of phase
        if np.median(np.abs(turned.real)) > _GAINS_SHOW * np.median(np.abs(turned.imag)):
            photo = solve(without_gains, _UNDER_NOISE, photo)
            return photo * _least_gain(field, encrypt(photo))
        wild = np.abs(left) > max(_WILD * math.sqrt(_energy(left) / kept.sum()), 1 / 255)
        if not wild.any():
            break
        kept &= ~wild
    if _energy(left) > _MOST_LEFT * _energy(field):
        raise FormatError("too damaged to repair: no photo fits what is left of it")
    return photo


def _least_gain(field: Field, fitted: Field) -> float:
    """Uniform gains, as in 1 + n·m, go on for an eighth beyond their middle 80%."""
    gains = np.linalg.norm(field, axis=0) / (np.linalg.norm(fitted, axis=0) + 1e-20)
    low, high = np.quantile(gains[gains > 0], [0.1, 0.9])
    return float(max(low - (high - low) / 8, 0.01 * high))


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
