"""Masks and ciphertexts as plain arrays, in the files that NumPy and MATLAB users exchange."""

import io
import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from veilcap.base.errors import FormatError, VeilcapError
from veilcap.ciphers.drpe.keys import Key
from veilcap.ciphers.drpe.masks import Masks
from veilcap.ciphers.transforms import Transform
from veilcap.media.decoding import Field
from veilcap.storage.sources import Source

logger = logging.getLogger("veilcap")

Arrays = dict[str, NDArray[Any]]
FORMATS = ("npy", "mat")
_UNNAMED = "array"
# Ours, the DRPE paper's two, and what `numpy.savez` calls its arguments.
_MASK_NAMES = (("spatial", "spectral"), ("m", "n"), ("ns", "nf"), ("arr_0", "arr_1"))


def as_arrays(value: Field | Masks, file_format: str) -> Arrays:
    """The variables that a file in `file_format` holds for a ciphertext's field or for masks."""
    if file_format == "npy":
        return {_UNNAMED: np.asarray(value)}
    if isinstance(value, Masks):
        return value._asdict()
    return {"field": np.moveaxis(value, 0, -1)}  # MATLAB keeps an image's channels last


def write_arrays(file: BinaryIO, arrays: Arrays, file_format: str) -> None:
    if file_format == "npy":
        np.save(file, arrays[_UNNAMED])
        return
    from scipy.io import savemat

    if any(array.nbytes >= 2**31 for array in arrays.values()):
        raise VeilcapError("a .mat variable must be under 2 GiB. Use --format npy.")
    savemat(file, arrays)


def read_arrays(path: Path) -> Arrays:
    return parse_arrays(Source(str(path), path).read(), str(path))


def parse_arrays(data: bytes, name: str) -> Arrays:
    """The numeric arrays in a .npy, .npz or .mat file, which is recognised by its content."""
    try:
        found = _load(io.BytesIO(data), name)
    except VeilcapError:
        raise
    except Exception as error:  # the readers raise errors of many kinds for a damaged file
        raise FormatError(
            f"{name}: not a .npy, .npz or .mat file of plain numeric arrays, or a damaged one"
        ) from error
    return {
        variable: value
        for variable, value in found.items()
        if isinstance(value, np.ndarray) and value.dtype.kind in "iufc"
    }


def key_from_files(
    paths: Sequence[Path],
    transform: Transform,
    *,
    variables: Sequence[str] = (),
    phase_unit: str | None = None,
    centred: bool = False,
) -> Key:
    """A key from one file that holds both masks, or from the spatial's and the spectral's file.

    `variables` names the two where that is not evident. `centred` says that the spectral mask was
    made for a spectrum with frequency zero in the middle, as `fftshift` leaves it.
    """
    if len(paths) not in (1, 2):
        raise VeilcapError("--from-masks takes one file with both masks, or one file for each")
    if len(variables) not in (0, 2):
        raise VeilcapError("--variables takes two names, the spatial mask's first: rpm1,rpm2")
    if variables:
        spatial, spectral = _variable(paths[0], variables[0]), _variable(paths[-1], variables[1])
    elif len(paths) == 2:
        spatial, spectral = map(_only_array, paths)
    else:
        spatial, spectral = _both_masks(paths[0])
    if centred and spectral.ndim == 2:
        spectral = np.fft.ifftshift(spectral)
    try:
        return Key.from_masks(spatial, spectral, transform=transform, phase_unit=phase_unit)
    except FormatError as error:
        raise FormatError(f"{' and '.join(map(str, paths))}: {error}") from None


def _load(file: BinaryIO, path: str) -> Mapping[str, object]:
    head = file.read(16)
    file.seek(0)
    if head.startswith(b"\x93NUMPY"):
        return {_UNNAMED: np.load(file, allow_pickle=False)}
    if head.startswith(b"PK"):
        with np.load(file, allow_pickle=False) as archive:
            return dict(archive)
    if head.startswith((b"MATLAB 7.3", b"\x89HDF", b"# Created by Oct")):
        raise FormatError(f"{path}: this kind of .mat file is not read. Save it again with -v7.")
    from scipy.io import loadmat

    return {name: value for name, value in loadmat(file).items() if not name.startswith("__")}


def _grids(path: Path) -> Arrays:
    """The arrays that could be masks: a saved workspace also holds scalars and vectors."""
    arrays = read_arrays(path)
    grids = {name: array for name, array in arrays.items() if np.squeeze(array).ndim >= 2}
    if not arrays:
        raise FormatError(f"{path}: holds no numeric array (structs and cells are not searched)")
    return grids or arrays


def _variable(path: Path, name: str) -> NDArray[Any]:
    arrays = read_arrays(path)
    if name not in arrays:
        raise FormatError(f"{path}: has no numeric array {name!r}, only: {', '.join(arrays)}")
    return arrays[name]


def _only_array(path: Path) -> NDArray[Any]:
    grids = _grids(path)
    if len(grids) > 1:
        raise _unclear(path, grids)
    return next(iter(grids.values()))


def _both_masks(path: Path) -> tuple[NDArray[Any], NDArray[Any]]:
    grids = _grids(path)
    if len(grids) == 1:
        (stack,) = grids.values()
        if stack.ndim == 3 and stack.shape[0] == 2:
            return stack[0], stack[1]
        if stack.ndim == 3 and stack.shape[2] == 2:
            return stack[..., 0], stack[..., 1]
        raise FormatError(
            f"{path}: holds one array of shape {stack.shape}, but a key needs two masks. Save them "
            "as (2, height, width), or give --from-masks twice, the spatial mask's file first."
        )
    pairs = [
        (first, second)
        for first in grids
        for second in grids
        if (first.lower(), second.lower()) in _MASK_NAMES
        or (re.fullmatch(r"\D+1", first) and second == f"{first[:-1]}2" and first != "arr_1")
    ]
    if len(pairs) != 1:
        raise _unclear(path, grids)
    first, second = pairs[0]
    logger.info("%s: the spatial mask is `%s`, and the spectral mask is `%s`", path, first, second)
    return grids[first], grids[second]


def _unclear(path: Path, arrays: Arrays) -> FormatError:
    return FormatError(
        f"{path}: cannot tell which of {', '.join(arrays)} are the masks. "
        "Name them with --variables SPATIAL,SPECTRAL."
    )
