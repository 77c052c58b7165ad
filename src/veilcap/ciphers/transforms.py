"""The unitary transform that lies between the two masks.

Every one is a linear canonical transform with 2 x 2 blocks A, B and D. Up to a constant factor,

    T[f](u) = ∫ f(x) exp(iπ(x·B⁻¹Ax - 2 x·B⁻¹u + u·DB⁻¹u)) dx,

so at the points u = B·k, for the frequencies k of an FFT, it is a chirp, that FFT, and a chirp.
"""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from veilcap.base.errors import FormatError, NewerFormatError, VeilcapError
from veilcap.media.decoding import Field

_Block = NDArray[np.float64]
_SAME, _SWAPPED = np.eye(2), np.eye(2)[::-1]
_LARGEST = 1e6  # of B⁻¹A and BᵀD, so that a chirp's phase survives rounding


class _System(NamedTuple):
    a: _Block
    b: _Block
    d: _Block
    pitch: float | None = None  # between input pixels; by default 1 / √(that axis's length)


def _fresnel(distance: float, pitch: float, wavelength: float) -> _System:
    # In units of the pitch, so that the blocks are of ordinary size.
    return _System(_SAME, wavelength * distance / pitch**2 * _SAME, _SAME, pitch=1.0)


def _linear_canonical(a: float, b: float, d: float) -> _System:
    return _System(a * _SAME, b * _SAME, d * _SAME)


def _fractional_fourier(order: float) -> _System:
    angle = order * math.pi / 2
    return _linear_canonical(math.cos(angle), math.sin(angle), math.cos(angle))


def _gyrator(angle: float) -> _System:
    return _System(math.cos(angle) * _SAME, math.sin(angle) * _SWAPPED, math.cos(angle) * _SAME)


class _Domain(NamedTuple):
    system: Callable[..., _System] | None  # none for the plain FFT
    defaults: Mapping[str, float]  # in alphabetical order


_DOMAINS = {
    "fourier": _Domain(None, {}),
    "fresnel": _Domain(_fresnel, {"distance": 0.05, "pitch": 8e-6, "wavelength": 632.8e-9}),
    "fractional-fourier": _Domain(_fractional_fourier, {"order": 0.75}),
    "linear-canonical": _Domain(_linear_canonical, {"a": 0.6, "b": 1.2, "d": 0.9}),
    "gyrator": _Domain(_gyrator, {"angle": 1.0}),
}
NAMES = tuple(_DOMAINS)


@dataclass(frozen=True, slots=True)
class Transform:
    """A transform's name and its parameters, sorted by name. Both are public."""

    name: str = "fourier"
    parameters: tuple[tuple[str, float], ...] = ()

    def __post_init__(self) -> None:
        expected = tuple(_domain(self.name).defaults)
        if tuple(name for name, _ in self.parameters) != expected:
            raise VeilcapError(
                f"the {self.name} transform takes {', '.join(expected) or 'no parameters'}"
            )
        try:
            # 1 and 1.0 are equal, but their JSON differs, and a key's id is a hash of that.
            floats = tuple((name, float(value) + 0.0) for name, value in self.parameters)
            object.__setattr__(self, "parameters", floats)
            usable = all(math.isfinite(value) for _, value in floats) and self._has_chirps()
        except (ArithmeticError, TypeError, ValueError):
            usable = False
        if not usable:
            raise VeilcapError(
                f"the {self.name} transform needs finite numbers that mix the pixels: a distance, "
                "b, order or angle must not be near 0, nor an order near 2, nor an angle near π"
            )

    @classmethod
    def named(cls, name: str, parameters: Mapping[str, float] | None = None) -> Self:
        """With the usual value for each parameter that is not given."""
        return cls(name, tuple(sorted({**_domain(name).defaults, **(parameters or {})}.items())))

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "parameters": dict(self.parameters)}

    @classmethod
    def from_json(cls, stored: object, name: str) -> Self:
        """Read what `to_json` gave. `name` is the file's, for messages."""
        match stored:
            case {"name": str(kind), "parameters": dict(parameters)} if all(
                type(value) is float for value in parameters.values()
            ):
                try:
                    return cls(kind, tuple(sorted(parameters.items())))
                except VeilcapError:
                    # Not quoted: in a damaged key file, any text may be part of the secret.
                    raise NewerFormatError(
                        f"{name}: uses a transform that this release does not know (it knows "
                        f"{', '.join(_DOMAINS)}). Upgrade veilcap, unless the file was edited."
                    ) from None
        raise FormatError(f"{name}: the transform is missing or damaged")

    def forward(self, field: Field) -> Field:
        """Frequency zero is at [0, 0], as `fft2` leaves it."""
        from scipy import fft  # slow to import, and reading a key or a header does not need it

        chirps = _chirps(self, *field.shape[-2:])
        spectrum: Field = fft.fft2(field * chirps[0] if chirps else field, norm="ortho")
        return spectrum * chirps[1] if chirps else spectrum

    def inverse(self, spectrum: Field) -> Field:
        from scipy import fft

        chirps = _chirps(self, *spectrum.shape[-2:])
        field: Field = fft.ifft2(spectrum * chirps[1].conj() if chirps else spectrum, norm="ortho")
        return field * chirps[0].conj() if chirps else field

    def as_fourier(self, field: Field) -> Field:
        """The Fourier-domain ciphertext of the same photo, under the same spectral mask.

        The second chirp cancels between T and T⁻¹, and the first merges with the spatial mask.
        """
        chirps = _chirps(self, *field.shape[-2:])
        return field * chirps[0] if chirps else field

    def _system(self) -> _System | None:
        build = _DOMAINS[self.name].system
        return build(**dict(self.parameters)) if build else None

    def _has_chirps(self) -> bool:
        if (system := self._system()) is None:
            return True
        with np.errstate(all="ignore"):
            rates = np.linalg.solve(system.b, system.a), system.b.T @ system.d
        return bool(np.abs(rates).max() < _LARGEST)


def _domain(name: str) -> _Domain:
    if name not in _DOMAINS:
        raise VeilcapError(f"there is no transform {name!r}. Choose from: {', '.join(_DOMAINS)}.")
    return _DOMAINS[name]


@functools.lru_cache(maxsize=2)
def _chirps(transform: Transform, height: int, width: int) -> tuple[Field, Field] | None:
    """What goes before and after the FFT. The input's origin is pixel [height // 2, width // 2]."""
    if (system := transform._system()) is None:
        return None
    axes = [(side, system.pitch or side**-0.5) for side in (height, width)]
    y, x = ((np.arange(side) - side // 2) * pitch for side, pitch in axes)
    ky, kx = (np.fft.fftfreq(side, pitch) for side, pitch in axes)
    before = _quadratic(np.linalg.solve(system.b, system.a), y, x)
    after = _quadratic(system.b.T @ system.d, ky, kx) - 2 * (ky[:, None] * y[0] + kx * x[0])
    first, second = (np.exp(1j * np.pi * phase).astype(np.complex64) for phase in (before, after))
    return first, second


def _quadratic(form: NDArray[Any], rows: NDArray[Any], columns: NDArray[Any]) -> NDArray[Any]:
    y, x = rows[:, None], columns
    result: NDArray[Any] = form[0, 0] * y**2 + (form[0, 1] + form[1, 0]) * y * x + form[1, 1] * x**2
    return result
