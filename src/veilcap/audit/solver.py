"""Finding the spectral mask from ciphertexts' spectra. Nothing here sees a key.

Each spectrum is S = N·F(M·p). Behind the right mask, z = F⁻¹(S·conj N) = M·p, which shows in two
ways: the channels' local covariance changes slowly across the picture, as it does in any photo,
and at each pixel all channels have the same phase. The first finds N, and the second makes it
exact and proves it. docs/audit.md describes the steps.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from veilcap.media.decoding import Field

Planes = NDArray[np.float32]  # (channels, height, width)

# With two channels, both masks have as many unknowns as the data has values to spare.
LEAST_CHANNELS = 3
_SEARCH_CHANNELS, _POLISH_CHANNELS = 3, 12
_ATTEMPTS = 3
_EXACT, _ACCEPTED = 1e-8, 5e-3  # misfits
_TINY = np.float32(1e-20)


@dataclass(frozen=True)
class Solution:
    mask: Field  # N, up to a circular shift of the photos
    # The share of the whitened channels' energy that no photos could have given. It is near 0
    # for the right mask alone. Whitening keeps look-alike channels from passing for agreement.
    misfit: float
    accepted: float
    unique: bool = True

    @property
    def found(self) -> bool:
        return self.unique and self.misfit <= self.accepted


def solve(
    spectra: Field, photos: Planes | None = None, tick: Callable[[], object] = lambda: None
) -> Solution | None:
    """The best mask, or None if the channels are too few to tell a right one from a wrong one.

    `photos` are the channels' plaintexts, if known. `tick` is called at every step.
    """
    mixing = _whitening(spectra, _POLISH_CHANNELS)
    basis = _mix(mixing, spectra)
    known = None if photos is None else _mix(mixing, photos)
    if not _enough(len(basis), photos):
        return None
    # The fewer channels there are to spare, the better a wrong mask can fit them.
    accepted = _ACCEPTED if photos is not None else min(_ACCEPTED, 1e-3 * (len(basis) - 2))
    best = Solution(np.ones(spectra.shape[1:], np.complex64), 1.0, accepted)
    for attempt in range(_ATTEMPTS):
        search = _Search(basis[:_SEARCH_CHANNELS], attempt, tick)
        if known is None:
            guess = search.without_photos()
        else:
            guess = search.with_photos(known[:_SEARCH_CHANNELS])
            guess, misfit = _polish(basis, guess, known, tick)
        if len(basis) >= LEAST_CHANNELS:  # known photos may be inexact copies, so this comes last
            guess, misfit = _polish(basis, guess, None, tick)
        if misfit < best.misfit:
            unique = known is not None or not _is_real(_inverse(basis * guess))
            best = Solution(guess.conj(), misfit, accepted, unique)
        if best.misfit <= _ACCEPTED / 10:
            break
    return best


def _is_real(pictures: Field) -> bool:
    """Whether M is real, but for a tilt. Every real filter then keeps the channels in phase."""
    squares = np.square(pictures).sum(axis=0)
    return bool(np.abs(fft.fft2(squares)).max() > 0.98 * np.abs(squares).sum())


def _enough(channels: int, photos: Planes | None) -> bool:
    if photos is None:
        return channels >= LEAST_CHANNELS
    mostly_black = photos.any(axis=0).sum() <= 1 + photos[0].size // 100  # so little of M matters
    return channels >= (1 if mostly_black else 2)


def _whitening(spectra: Field, most: int) -> NDArray[np.float64]:
    """Rows that mix the channels into uncorrelated ones of power 1, the strongest first.

    The weights are real, so each mixture is again a real picture behind the same masks.
    """
    values = spectra.reshape(len(spectra), -1).view(np.float32)
    gram = np.zeros((len(spectra), len(spectra)))
    for start in range(0, values.shape[1], 2**16):
        part = values[:, start : start + 2**16].astype(np.float64)
        gram += part @ part.T
    powers, directions = np.linalg.eigh(gram / spectra[0].size)
    keep = np.flatnonzero(powers > 1e-9 * powers[-1])[::-1][:most]
    rows: NDArray[np.float64] = (directions[:, keep] / np.sqrt(powers[keep])).T
    return rows


def _mix(mixing: NDArray[np.float64], channels: NDArray[Any]) -> NDArray[Any]:
    values = channels.reshape(len(channels), -1).view(np.float32)
    mixed = (mixing.astype(np.float32) @ values).view(channels.dtype)
    return mixed.reshape(len(mixing), *channels.shape[1:])


class _Search:
    """Message passing between the spectrum, where N acts, and the picture, which is smooth.

    Each side passes on only what the other did not tell it. Otherwise a guess confirms itself.
    """

    def __init__(self, basis: Field, attempt: int, tick: Callable[[], object]) -> None:
        self.basis, self.tick = basis, tick
        self.patience = 2**attempt
        self.conjugate, self.power = basis.conj(), _power(basis).mean(axis=0)
        phases = np.random.default_rng(attempt).random(basis.shape[1:], np.float32)
        self.guess: Field = np.exp(2j * np.pi * phases)  # conj N, shrunk where it is in doubt
        self.message = basis * self.guess

    def without_photos(self) -> Field:
        blur = min(self.guess.shape) / 8
        while blur > 3:  # coarse to fine, since a blurred picture has few unknowns
            self._relax(blur, 16, doubt=0.5, momentum=0.0)
            blur /= 2
        self._relax(2, 30, doubt=1.0, momentum=0.9)
        self._regrow(_weights(_inverse(self.message), 2))
        self._relax(1, 40, doubt=1.0, momentum=0.9)
        return self.guess

    def with_photos(self, photos: Planes) -> Field:
        if len(photos) > 1:
            self._regrow(_weights(photos.astype(np.complex64), 0))
            return self.guess
        point = np.zeros_like(photos[0])  # one bright pixel has N itself as its spectrum
        point.flat[np.abs(photos[0]).argmax()] = 1
        guess: Field = self.conjugate[0] * _forward(point)
        return guess

    def _relax(self, blur: float, steps: int, doubt: float, momentum: float) -> None:
        """Learn the mask and the local covariance in turn."""
        velocity = np.zeros_like(self.message)
        for _ in range(steps * self.patience):
            pictures = _inverse(self.message)
            update = self._step(pictures, _weights(pictures, blur), doubt)
            velocity *= momentum
            velocity += 0.7 * (update - self.message)
            self.message = _normalised(self.message + velocity)

    def _regrow(self, weights: Planes) -> None:
        """Learn the mask anew from one frequency outwards, as a crystal grows from a seed.

        Patches that settle apart meet in phase vortices, which no relaxing removes.
        """
        rows, columns = (fft.fftfreq(side, 1 / side) for side in self.guess.shape)
        distance = np.hypot(rows[:, None], columns)
        self.message = self.message * (distance <= 3)
        for radius in [5] * 5 + list(np.linspace(5, distance.max() + 1, 100 * self.patience)):
            self.message = self._step(_inverse(self.message), weights, 0.5, distance <= radius)

    def _step(
        self,
        pictures: Field,
        weights: Planes,
        doubt: float,
        inside: NDArray[np.bool_] | None = None,
    ) -> Field:
        weighted = weights[:, 0] * pictures[0]
        for channel in range(1, len(pictures)):
            weighted += weights[:, channel] * pictures[channel]
        evidence = _forward(weighted)
        pull = (self.conjugate * evidence).sum(axis=0)
        strength = _power(pull)
        typical = strength.mean() if inside is None else strength[inside].mean()
        gain = 1 / np.sqrt(strength + doubt**2 * typical + _TINY)
        if inside is not None:
            gain *= inside
        self.guess = pull * gain
        echo = (self.power * gain * (1 - 0.5 * strength * gain**2)).mean()  # d(guess)/d(evidence)
        self.tick()
        return _normalised(self.basis * self.guess - echo * evidence)


def _weights(pictures: Field, blur: float) -> Planes:
    """mean(C⁻¹) - C⁻¹, where C is the channels' covariance near each pixel: (r, r, H, W)."""
    count, height, width = pictures.shape
    pairs = np.triu_indices(count)
    products = np.stack(
        [(pictures[i] * pictures[j].conj()).real for i, j in zip(*pairs, strict=True)]
    )
    if blur:
        frequencies = fft.fftfreq(height)[:, None] ** 2 + fft.rfftfreq(width) ** 2
        response = np.exp(-2 * np.pi**2 * blur**2 * frequencies).astype(np.float32)
        own = fft.irfft2(response, (height, width))[0, 0]  # a pixel is no evidence for itself
        products = fft.irfft2(fft.rfft2(products) * ((response - own) / (1 - own)), (height, width))
    matrix = np.empty((count, count, height, width), np.float32)
    matrix[pairs] = matrix[pairs[::-1]] = products
    matrix[np.diag_indices(count)] += 0.02 if blur > 2 else 0.2
    for k in range(count):  # Gauss-Jordan over all pixels at once, far quicker than linalg.inv
        pivot = 1 / matrix[k, k]
        row, column = matrix[k] * pivot, matrix[:, k].copy()
        matrix -= column[:, None] * row
        matrix[k], matrix[:, k] = row, -column * pivot
        matrix[k, k] = pivot
    weights: Planes = matrix.mean(axis=(2, 3), keepdims=True) - matrix
    return weights


def _polish(
    basis: Field, guess: Field, photos: Planes | None, tick: Callable[[], object]
) -> tuple[Field, float]:
    """Alternating projections with momentum, until the misfit stops falling."""
    conjugate, guess = basis.conj(), _unit(guess)
    settled, misfits = guess, [1.0]
    while True:
        pictures = _inverse(basis * guess)
        if photos is None:
            spatial = np.sqrt(_unit(np.square(pictures).sum(axis=0)))  # M, up to a sign
            fitted: NDArray[Any] = (pictures * spatial.conj()).real * spatial
        else:
            fitted = photos * _unit((photos * pictures).sum(axis=0))
        misfits.append(float(_power(pictures - fitted).mean()))
        step = len(misfits)
        if misfits[-1] < _EXACT or (step > 60 and not misfits[-1] < 0.9 * min(misfits[:-50])):
            return guess, misfits[-1]
        before, settled = settled, _unit((conjugate * _forward(fitted)).sum(axis=0))
        guess = _unit(settled + (step / (step + 4)) * (settled - before))
        tick()


def _forward(pictures: NDArray[np.generic]) -> Field:
    spectra: Field = fft.fft2(pictures, norm="ortho")
    return spectra


def _inverse(spectra: Field) -> Field:
    pictures: Field = fft.ifft2(spectra, norm="ortho")
    return pictures


def _power(values: NDArray[Any]) -> Planes:
    power: Planes = np.square(values.real) + np.square(values.imag)
    return power


def _unit(values: NDArray[Any]) -> Field:
    values = values + np.float32(1e-15)  # 0 has no phase
    unit: Field = values * (1 / np.abs(values))
    return unit


def _normalised(values: Field) -> Field:
    scaled: Field = values * (1 / np.sqrt(np.vdot(values, values).real / values.size + _TINY))
    return scaled
