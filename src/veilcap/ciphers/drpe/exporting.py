"""What `arrays` makes of one file."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from veilcap.base.errors import VeilcapError
from veilcap.ciphers.array_cipher import DEFAULT_SIZE
from veilcap.ciphers.contract import Conversion, Converted, without_suffix
from veilcap.ciphers.drpe.arrays import FORMATS, Arrays, as_arrays, parse_arrays, write_arrays
from veilcap.ciphers.drpe.ciphertext import (
    SUFFIX,
    Ciphertext,
    field_bytes,
    read_header,
)
from veilcap.ciphers.drpe.keyfile import is_key_file
from veilcap.ciphers.drpe.keys import Key
from veilcap.storage.sources import HEAD_BYTES, Source


@dataclass(frozen=True)
class Exporting(Conversion):
    """Each ciphertext's field, and each key's masks at `shape`, as a .npy or .mat file."""

    file_format: str
    shape: tuple[int, int] | None  # by default a key's own, or else `DEFAULT_SIZE` square
    activity, suffixes = "Exporting", frozenset({SUFFIX})

    def __post_init__(self) -> None:
        if self.file_format not in FORMATS:
            raise VeilcapError(
                f"there is no format {self.file_format!r}. Choose from: {', '.join(FORMATS)}."
            )
        if self.shape:
            field_bytes(*self.shape, "--size")

    @property
    def settings(self) -> object:
        return self.shape

    def output_name(self, source: Source) -> str:
        return f"{without_suffix(source.name, SUFFIX)}.{self.file_format}"

    def output_bytes(self, source: Source) -> int:
        shape = (
            self._key(source)[1] if self.has_secret_output(source) else read_header(source).shape
        )
        return HEAD_BYTES + field_bytes(*shape, source.name)

    def has_secret_output(self, source: Source) -> bool:
        return is_key_file(source.read(HEAD_BYTES))

    def convert(self, source: Source) -> Converted:
        file = io.BytesIO()
        write_arrays(file, self._arrays(source), self.file_format)
        return Converted([file.getvalue()])

    def is_output(self, source: Source, output: Source) -> bool:
        found = parse_arrays(output.read(), output.name)
        arrays = self._arrays(source).items()
        return all(name in found and np.array_equal(found[name], x) for name, x in arrays)

    def _arrays(self, source: Source) -> Arrays:
        if self.has_secret_output(source):
            key, shape = self._key(source)
            return as_arrays(key.masks(*shape), self.file_format)
        return as_arrays(Ciphertext.load(source).field, self.file_format)

    def _key(self, source: Source) -> tuple[Key, tuple[int, int]]:
        if not isinstance(source.path, Path):
            raise VeilcapError(f"{source.name}: is a key, and keys are read only from local files")
        key = Key.load(source.path)
        return key, self.shape or key.shape or (DEFAULT_SIZE, DEFAULT_SIZE)
