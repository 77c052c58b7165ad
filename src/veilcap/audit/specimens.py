"""Ciphertexts in one form, from our own files or a researcher's arrays and pictures."""

from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilcap.base.errors import FormatError
from veilcap.ciphers import OPTICAL, as_array_cipher, cipher_of
from veilcap.ciphers.drpe.arrays import parse_arrays
from veilcap.ciphers.drpe.ciphertext import SUFFIX
from veilcap.ciphers.regions import Mask
from veilcap.ciphers.research import ciphertext as research
from veilcap.ciphers.transforms import Transform
from veilcap.media.arrays import as_levels, read_samples, split_alpha
from veilcap.media.decoding import Field, Picture, Pixels
from veilcap.media.formats import PHOTO_SUFFIXES
from veilcap.storage.sources import Source

SUFFIXES = frozenset({SUFFIX, ".mat", ".npy", ".npz"})  # of what may hold a field
OTHER_SUFFIXES = PHOTO_SUFFIXES | {research.SUFFIX}
_LEAST_SIDE = 5  # so that an axis of channels is never taken for a side


@dataclass(frozen=True, eq=False)
class Specimen:
    """One encrypted photo."""

    file: str
    field: NDArray[Any] = field(repr=False)  # (1 or 3, height, width): complex64, or uint8 levels
    part: str = ""  # which of its file's photos it is, if there are several
    regions: Mask | None = None  # if only those are encrypted

    @property
    def is_field(self) -> bool:
        return bool(np.iscomplexobj(self.field))

    @property
    def pixels(self) -> Pixels:
        return np.ascontiguousarray(self.field.transpose(1, 2, 0))

    @property
    def picture(self) -> Picture:
        return self.field if self.is_field else self.pixels

    @property
    def name(self) -> str:
        return f"{self.file}#{self.part}" if self.part else self.file

    @property
    def stem(self) -> str:
        """Its photo's name: a/b.jpg for a/b.jpg.drpe."""
        return stem_of(self.file) + (f"-{self.part}" if self.part else "")


def stem_of(name: str) -> str:
    suffix = PurePosixPath(name).suffix
    return name.removesuffix(suffix) if suffix.lower() in SUFFIXES | OTHER_SUFFIXES else name


def from_ciphertext(source: Source) -> Specimen:
    cipher = as_array_cipher(cipher_of(source) or OPTICAL, source.name)
    picture = cipher.as_picture(sealed := cipher.read(source))
    planes = picture if np.iscomplexobj(picture) else picture.transpose(2, 0, 1)
    return Specimen(source.name, planes, regions=sealed.regions)


def from_picture(source: Source) -> Specimen:
    samples, _ = split_alpha(read_samples(source))
    if not np.isfinite(samples).all():
        raise FormatError(f"{source.name}: holds NaN or infinite values")
    planes = as_levels(samples).transpose(2, 0, 1)
    if min(planes.shape[1:]) < _LEAST_SIDE:
        raise FormatError(f"{source.name}: is under {_LEAST_SIDE} pixels a side")
    return Specimen(source.name, planes[:1] if (planes == planes[0]).all() else planes)


def spectra_of(specimens: list[Specimen], transform: Transform) -> Field:
    """Every channel's N·F(M·p), whatever the domain."""
    return np.concatenate([Transform().forward(transform.as_fourier(x.field)) for x in specimens])


def from_arrays(source: Source, fields_only: bool = False) -> list[Specimen]:
    """Every complex picture in a .npy, .npz or .mat file, but for phase masks; or a real one."""
    arrays = {x: np.squeeze(y) for x, y in parse_arrays(source.read(), source.name).items()}
    if fields_only or any(map(np.iscomplexobj, arrays.values())):
        arrays = {name: array for name, array in arrays.items() if array.dtype.kind == "c"}
    # A saved workspace may hold the key itself, which must stay out of the report.
    pictures = {
        name: array
        for name, array in arrays.items()
        if array.ndim >= 2 and not np.allclose(np.abs(array), 1, atol=1e-3)
    }
    # It may also hold the masked or the decrypted photo, and to recover those would prove nothing.
    if len(pictures) > 1:
        pictures = {name: x for name, x in pictures.items() if not _shows_a_photo(x)} or pictures
    if not pictures:
        raise FormatError(
            f"{source.name}: holds no ciphertext. A field is a complex array of two or more axes: "
            "an amplitude or a phase alone, or a mask, will not do."
        )
    if len(pictures) > 1 and not any(map(np.iscomplexobj, pictures.values())):
        raise FormatError(  # one may be a key stream
            f"{source.name}: cannot tell which of {', '.join(pictures)} is the ciphertext. "
            "Save it in a file of its own."
        )
    specimens = []
    for name, array in pictures.items():
        stack = _as_stack(array, source.name)
        for number, planes in enumerate(stack, 1):
            with np.errstate(over="ignore"):
                values = np.array(planes, np.complex64, order="C")
            if not np.abs(values).max() < 1e15:  # its square must fit single precision
                raise FormatError(f"{source.name}: holds NaN, infinite or huge values")
            part = [name] * (len(pictures) > 1) + [str(number)] * (len(stack) > 1)
            if array.dtype.kind == "c":
                specimens.append(Specimen(source.name, values, "-".join(part), _regions_of(values)))
            else:
                specimens.append(Specimen(source.name, as_levels(planes), "-".join(part)))
    return specimens


def _regions_of(values: Field) -> Mask | None:
    """A photo is real, so a field that is real in places was encrypted only in the others."""
    encrypted = np.asarray(values.imag.any(axis=0))
    is_photo = values.real[:, ~encrypted].any() and 0 < encrypted.mean() < 0.98
    return encrypted if is_photo else None


def _shows_a_photo(array: NDArray[Any]) -> bool:
    """Whether its amplitude is smooth along two axes that are long enough to be sides."""
    with np.errstate(all="ignore"):
        amplitude = np.abs(array).astype(float)
        steps = [
            np.square(np.diff(amplitude, axis=axis)).mean()
            for axis, side in enumerate(array.shape)
            if side >= _LEAST_SIDE
        ]
        return bool(np.sum(np.less(steps, amplitude.var() / 2)) >= 2)


def _stacked_in_front(array: NDArray[Any]) -> bool:
    """Two ciphertexts of one key are as alike as their photos, and two of their columns are not."""
    first, middle, last = array.shape
    if min(first, last) >= _LEAST_SIDE and np.iscomplexobj(array):
        with np.errstate(all="ignore"):
            alike = [
                np.vdot(x[:-1], x[1:]).real / np.vdot(x, x).real
                for x in (array[:8], np.moveaxis(array[..., :8], 2, 0))
            ]
        if max(alike) > 0.3:
            return bool(alike[0] > alike[1])
    return bool(middle == last or (first != middle and first < last))


def _as_stack(array: NDArray[Any], name: str) -> NDArray[Any]:
    """(photos, 1 or 3, height, width), from NumPy's usual layouts and MATLAB's."""
    match array.shape:
        case (_, _):
            stack = array[None, None]
        case (_, _, _):
            planes = array if _stacked_in_front(array) else np.moveaxis(array, 2, 0)
            stack = planes[None] if len(planes) == 3 else planes[:, None]
        case (_, 3, _, _):
            stack = array
        case (_, _, 3, _):
            stack = array.transpose(3, 2, 0, 1)
        case (_, _, _, 3):
            stack = array.transpose(0, 3, 1, 2)
        case _:
            stack = np.empty((0, 0, 0, 0))
    if min(stack.shape[2:]) < _LEAST_SIDE:
        raise FormatError(
            f"{name}: an array of shape {array.shape} is neither a picture, grey or of three "
            f"channels and at least {_LEAST_SIDE} pixels a side, nor a stack of them"
        )
    return stack
