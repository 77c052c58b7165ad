"""Weight files, which carry a checksum. They are read and written as arrays, without torch."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from veilcap.base.errors import FormatError
from veilcap.base.files import write_atomic

Arrays = dict[str, NDArray[Any]]

_SCALE = ":scale"


def digest(arrays: Mapping[str, NDArray[Any]]) -> str:
    """SHA-256 over each array's name, shape and bytes, in order of name."""
    total = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        total.update(json.dumps([name, list(array.shape)]).encode())
        total.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return total.hexdigest()


def save_arrays(path: Path, arrays: Arrays, notes: Any = None, *, packed: bool = False) -> None:
    """Replace `path` by `arrays`, with `notes` (anything that JSON holds) beside them.

    `packed` stores each matrix in 8 bits, with a scale for each row.
    """
    from veilcap.models.backends.builder import round_to_int8

    stored = {}
    for name, array in arrays.items():
        if packed and array.ndim == 2 and array.dtype == np.float32:
            array, stored[name + _SCALE] = round_to_int8(array, 127, axis=1)
        stored[name] = np.asarray(array, order="C")
    header = json.dumps({"sha256": digest(stored), "notes": notes})
    write_atomic(path, safetensors.numpy.save(stored, {"veilcap": header}), overwrite=True)


def load_arrays(path: Path) -> tuple[Arrays, Any]:
    """The arrays, unpacked, and the notes."""
    import ml_dtypes  # noqa: F401  # teaches NumPy bfloat16

    try:
        with safetensors.safe_open(path, "np") as file:
            header = json.loads(file.metadata()["veilcap"])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        checksum, notes = header["sha256"], header["notes"]
    except FileNotFoundError:
        raise FormatError(f"{path}: is missing") from None
    except Exception as error:  # safetensors raises several kinds for a damaged header
        raise FormatError(f"{path}: is damaged or cut short ({error})") from error
    if checksum != digest(arrays):
        raise FormatError(f"{path}: is damaged: its checksum does not match")
    for name in [name.removesuffix(_SCALE) for name in arrays if name.endswith(_SCALE)]:
        arrays[name] = arrays[name] * arrays.pop(name + _SCALE)
    return arrays, notes
