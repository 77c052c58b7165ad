"""Reading a safetensors file of the hub one tensor at a time, without torch."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import safetensors

from veilcap.base.progress import progress
from veilcap.models.backends.builder import Linear, Matrix


@dataclass(frozen=True)
class Checkpoint:
    """The tensors of a file whose names start with `prefix`. `/` steps into a module."""

    file: Path
    prefix: str = ""

    def __truediv__(self, name: object) -> "Checkpoint":
        return replace(self, prefix=f"{self.prefix}{name}.")

    def __getitem__(self, name: str) -> Matrix:
        # Opened for each tensor, or the whole file would end up in memory.
        with safetensors.safe_open(self.file, "np") as file:
            return np.asarray(file.get_tensor(self.prefix + name), np.float32)

    def names(self) -> list[str]:
        with safetensors.safe_open(self.file, "np") as file:
            names = file.keys()
        return [name.removeprefix(self.prefix) for name in names if name.startswith(self.prefix)]

    def linear(self, name: str) -> Linear:
        module = self / name
        weight = module["weight"]
        bias = module["bias"] if "bias" in module.names() else None
        return Linear(weight.reshape(len(weight), -1).T, bias)

    def layers(self) -> Iterable["Checkpoint"]:
        layers = self / "layers"
        count = len({name.partition(".")[0] for name in layers.names()})
        with progress("preparing", count, "layer") as bar:
            for index in range(count):
                yield layers / index
                bar.update()
