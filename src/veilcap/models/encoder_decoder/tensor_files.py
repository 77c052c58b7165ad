"""Weight files, as torch's tensors."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import torch
from torch import Tensor

from veilcap.models.encoder_decoder.weights import Arrays, load_arrays, save_arrays


def save_tensors(
    path: Path, tensors: Mapping[str, Tensor], notes: Any = None, *, packed: bool = False
) -> None:
    save_arrays(path, as_arrays(tensors), notes, packed=packed)


def load_tensors(path: Path) -> tuple[dict[str, Tensor], Any]:
    arrays, notes = load_arrays(path)
    return as_tensors(arrays), notes


def as_arrays(tensors: Mapping[str, Tensor]) -> Arrays:
    arrays = {}
    for name, tensor in tensors.items():
        tensor = tensor.detach().cpu().contiguous()
        if tensor.dtype == torch.bfloat16:  # torch does not know NumPy's type for it
            arrays[name] = tensor.view(torch.int16).numpy().view(ml_dtypes.bfloat16)
        else:
            arrays[name] = tensor.numpy()
    return arrays


def as_tensors(arrays: Arrays) -> dict[str, Tensor]:
    tensors = {}
    for name, array in arrays.items():
        if array.dtype == ml_dtypes.bfloat16:
            tensors[name] = torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
        else:
            tensors[name] = torch.from_numpy(array)
    return tensors
