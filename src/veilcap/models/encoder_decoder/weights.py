"""Weight files, which carry a checksum."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from veilcap.base.errors import FormatError
from veilcap.base.files import write_atomic

_SCALE = ":scale"


def digest(tensors: Mapping[str, Tensor]) -> str:
    """SHA-256 over each tensor's name, shape and bytes, in order of name."""
    total = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        total.update(json.dumps([name, list(tensor.shape)]).encode())
        total.update(tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return total.hexdigest()


def save_tensors(
    path: Path, tensors: Mapping[str, Tensor], notes: Any = None, *, packed: bool = False
) -> None:
    """Replace `path` by `tensors`, with `notes` (anything that JSON holds) beside them.

    `packed` stores each matrix in 8 bits, with a scale for each row.
    """
    # Copies, because safetensors refuses tensors that share memory, such as tied weights.
    copies = {
        name: tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, tensor in tensors.items()
    }
    for name, matrix in list(copies.items()) if packed else ():
        if matrix.ndim == 2 and matrix.is_floating_point():
            copies[name + _SCALE] = scale = matrix.abs().amax(1, keepdim=True).clamp(1e-12) / 127
            copies[name] = (matrix / scale).round().to(torch.int8)
    header = json.dumps({"sha256": digest(copies), "notes": notes})
    write_atomic(path, safetensors.torch.save(copies, {"veilcap": header}), overwrite=True)


def load_tensors(path: Path) -> tuple[dict[str, Tensor], Any]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = json.loads(file.metadata()["veilcap"])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        intact, notes = header["sha256"] == digest(tensors), header["notes"]
    except FileNotFoundError:
        raise FormatError(f"{path}: is missing") from None
    except Exception as error:  # safetensors raises several kinds for a damaged header
        raise FormatError(f"{path}: is damaged or cut short ({error})") from error
    if not intact:
        raise FormatError(f"{path}: is damaged: its checksum does not match")
    for name in [name.removesuffix(_SCALE) for name in tensors if name.endswith(_SCALE)]:
        tensors[name] = tensors[name] * tensors.pop(name + _SCALE)
    return tensors, notes
