"""The batch jobs behind `encrypt`, `decrypt` and `arrays`."""

import io
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from veilcap.cipher.arrays import FORMATS, Arrays, as_arrays, read_arrays, write_arrays
from veilcap.cipher.batch import ChangedSettingsError, Job
from veilcap.cipher.ciphertext import (
    HEAD_BYTES,
    Ciphertext,
    field_bytes,
    is_ciphertext,
    read_header,
)
from veilcap.cipher.drpe import DEFAULT_SIZE, Size, decrypt, encrypt, require_key, side_of
from veilcap.cipher.keyfile import is_key_file
from veilcap.cipher.keys import Key
from veilcap.errors import FormatError, VeilcapError
from veilcap.images import photo_size, read_photo
from veilcap.sources import CIPHERTEXT_SUFFIX, Source
from veilcap.storage import Place

_ADVICE = "Resume with the same settings, use another folder, or pass --overwrite instead."


@dataclass(frozen=True)
class EncryptJob(Job):
    key: Key
    size: Size = DEFAULT_SIZE
    activity = "Encrypting"

    def __post_init__(self) -> None:
        side = side_of(self.size)
        if side and self.key.shape:
            self.key.masks(side, side)  # a misfit is refused once, not for each photo

    def output_name(self, source: Source) -> str:
        return source.name + CIPHERTEXT_SUFFIX

    def output_bytes(self, source: Source) -> int:
        if is_ciphertext(source.read(HEAD_BYTES)):
            raise FormatError(f"{source.name}: is a ciphertext already, not a photo")
        return HEAD_BYTES + field_bytes(*self._shape(source), source.name)

    def guess_bytes(self, length: int) -> int:
        side = side_of(self.size)
        return HEAD_BYTES + field_bytes(side, side, "--size") if side else length

    def check_finished(self, source: Source, target: Place) -> None:
        header = read_header(Source(str(target), target))
        if header.key_id != self.key.id:
            raise ChangedSettingsError(
                f"{target}: was made with key {header.key_id}, not {self.key.id}. {_ADVICE}"
            )
        _require_shape(target, (header.height, header.width), self._shape(source))

    def convert(self, source: Source) -> bytes:
        pixels = read_photo(source.read(), source.name, side_of(self.size))
        return encrypt(pixels, self.key, size="original").to_bytes()

    def _shape(self, source: Source) -> tuple[int, int]:
        side = side_of(self.size)
        return (side, side) if side else photo_size(source)


@dataclass(frozen=True)
class DecryptJob(Job):
    key: Key
    _other_keys: set[str] = field(default_factory=set, init=False)
    activity = "Decrypting"
    private_folders = True

    def output_name(self, source: Source) -> str:
        return f"{_photo_name(source)}.png"

    def output_bytes(self, source: Source) -> int:
        header = read_header(source)
        if header.key_id != self.key.id and header.key_id not in self._other_keys:
            Ciphertext.load(source)  # an altered id is damage, and must not pass for a wrong key
            self._other_keys.add(header.key_id)
        require_key(header.key_id, self.key, source.name)
        return HEAD_BYTES + 3 * header.height * header.width  # a PNG that does not compress

    def guess_bytes(self, length: int) -> int:
        return length // 8  # a byte for each complex number

    def is_private(self, source: Source) -> bool:
        return True

    def check_finished(self, source: Source, target: Place) -> None:
        header = read_header(source)
        require_key(header.key_id, self.key, source.name)
        found = photo_size(Source(str(target), target))
        _require_shape(target, found, (header.height, header.width))

    def convert(self, source: Source) -> bytes:
        file = io.BytesIO()
        Image.fromarray(decrypt(Ciphertext.load(source), self.key)).save(file, "PNG")
        return file.getvalue()


@dataclass(frozen=True)
class ExportJob(Job):
    """Each ciphertext's field, and each key's masks at `shape`, as a .npy or .mat file."""

    file_format: str = "npy"
    shape: tuple[int, int] | None = None  # by default a key's own, or else `DEFAULT_SIZE` square
    activity = "Exporting"

    def __post_init__(self) -> None:
        if self.file_format not in FORMATS:
            raise VeilcapError(
                f"there is no format {self.file_format!r}. Choose from: {', '.join(FORMATS)}."
            )
        if self.shape:
            field_bytes(*self.shape, "--size")

    def output_name(self, source: Source) -> str:
        return f"{_photo_name(source)}.{self.file_format}"

    def output_bytes(self, source: Source) -> int:
        if _is_key(source):
            height, width = self._mask_shape(_load_key(source))
            return HEAD_BYTES + 2 * 8 * height * width
        header = read_header(source)
        return HEAD_BYTES + field_bytes(header.height, header.width, source.name)

    def is_private(self, source: Source) -> bool:
        return _is_key(source)

    def check_finished(self, source: Source, target: Place) -> None:
        if not isinstance(target, Path):
            raise ChangedSettingsError(f"{target}: `arrays` resumes only into a local folder")
        found = read_arrays(target)
        for name, array in self._arrays(source).items():
            if name not in found or not np.array_equal(found[name], array):
                raise ChangedSettingsError(f"{target}: holds other arrays than these. {_ADVICE}")

    def convert(self, source: Source) -> bytes:
        file = io.BytesIO()
        write_arrays(file, self._arrays(source), self.file_format)
        return file.getvalue()

    def _arrays(self, source: Source) -> Arrays:
        if _is_key(source):
            key = _load_key(source)
            return as_arrays(key.masks(*self._mask_shape(key)), self.file_format)
        return as_arrays(Ciphertext.load(source).field, self.file_format)

    def _mask_shape(self, key: Key) -> tuple[int, int]:
        return self.shape or key.shape or (DEFAULT_SIZE, DEFAULT_SIZE)


def _is_key(source: Source) -> bool:
    return is_key_file(source.read(HEAD_BYTES))


def _load_key(source: Source) -> Key:
    if not isinstance(source.path, Path):
        raise VeilcapError(f"{source.name}: is a key, and keys are read only from local files")
    return Key.load(source.path)


def _photo_name(source: Source) -> str:
    name = source.name
    return name[: -len(CIPHERTEXT_SUFFIX)] if name.lower().endswith(CIPHERTEXT_SUFFIX) else name


def _require_shape(target: Place, found: tuple[int, int], expected: tuple[int, int]) -> None:
    if found != expected:
        raise ChangedSettingsError(
            f"{target}: was made at {found[0]} by {found[1]} pixels, not {expected[0]} by "
            f"{expected[1]}. {_ADVICE}"
        )
