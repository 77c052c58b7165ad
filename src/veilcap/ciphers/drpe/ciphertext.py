"""A ciphertext and its file: safetensors, with the field and one metadata entry."""

import dataclasses
import hashlib
import json
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy

from veilcap.base.errors import FormatError, check_version
from veilcap.base.files import StrPath, write_atomic
from veilcap.ciphers.array_cipher import Header
from veilcap.ciphers.hashing import canonical_json
from veilcap.ciphers.regions import Mask, unpack_mask
from veilcap.ciphers.transforms import Transform
from veilcap.media.decoding import Field
from veilcap.storage.sources import HEAD_BYTES, Source

VERSION = 2  # which adds regions. A whole ciphertext is still written as version 1.
SUFFIX = ".drpe"
MAX_FIELD_BYTES = 6 * 2**30  # 16,384 x 16,384 pixels
_MAX_HEADER_BYTES = 2**16
_MAX_BRACKETS = 200  # bounds the header's nesting, and so recursion
_ENTRY = "veilcap-ciphertext"
_LARGEST_AMPLITUDE = 5  # of even a white photo's values, one in 10¹¹ is larger
# The command is named, since this also reaches users of commands that have no --repair.
REPAIR = "`veilcap decrypt --repair` may bring its photo back."


@dataclass(frozen=True, slots=True, eq=False)
class Ciphertext:
    """An encrypted photo. `field` is complex64, (3, height, width)."""

    field: Field = dataclasses.field(repr=False)
    key_id: str
    transform: Transform
    regions: Mask | None = dataclasses.field(default=None, repr=False)  # if only those are

    def __post_init__(self) -> None:
        field = self.field
        if field.dtype != np.complex64 or field.ndim != 3 or len(field) != 3 or field.size == 0:
            raise FormatError(
                "a ciphertext's field must be complex64 of shape (3, height, width), "
                f"not {field.dtype} of shape {field.shape}"
            )

    @classmethod
    def from_bytes(cls, data: bytes, name: str = "ciphertext") -> Self:
        """Read and verify a ciphertext file's content. `name` is for messages."""
        entry, start = _parse(data, len(data), name)
        if _checksum(entry, memoryview(data)[start:]) != entry["checksum"]:
            raise FormatError(f"{name}: altered or damaged: its checksum does not match. {REPAIR}")
        if not np.isfinite((found := cls._unpack(entry, data, start, name)).field).all():
            raise FormatError(f"{name}: the field holds NaN or infinite values. {REPAIR}")
        return found

    @classmethod
    def salvage(cls, source: Source) -> Self:
        """What is cut off, or cannot be a photo's, becomes zero. The header must be whole."""
        entry, start = _parse(data := source.read(), None, source.name)
        if len(data) == start + _data_bytes(entry, source.name):
            if _checksum(entry, memoryview(data)[start:]) == entry["checksum"]:
                found = cls._unpack(entry, data, start, source.name)
                return dataclasses.replace(found, field=np.nan_to_num(found.field, False, 0, 0, 0))
        elif entry["version"] > 1 or 3 * (len(data) - start) < 2 * _data_bytes(entry, source.name):
            raise FormatError(f"{source.name}: truncated: too much is missing to repair")
        whole = data[: start + (len(data) - start) // 8 * 8] if entry["version"] == 1 else data
        padded = whole.ljust(start + _data_bytes(entry, source.name), b"\0")
        found = cls._unpack(entry, padded, start, source.name)
        with np.errstate(all="ignore"):
            found.field[~(np.abs(found.field) < _LARGEST_AMPLITUDE)] = 0
        return found

    @classmethod
    def _unpack(cls, entry: dict[str, Any], data: bytes, start: int, name: str) -> Self:
        shape = entry["height"], entry["width"]
        field = np.frombuffer(data, "<c8", 3 * math.prod(shape), start).reshape(3, *shape)
        packed = np.frombuffer(data, np.uint8, offset=start + field.nbytes)
        regions = unpack_mask(packed, shape) if entry["version"] > 1 else None
        transform = Transform.from_json(entry.get("transform"), name)
        # A copy, because a view of `data` would be read-only and perhaps unaligned.
        return cls(field.astype(np.complex64), entry["key_id"], transform, regions)

    @classmethod
    def load(cls, path: StrPath | Source) -> Self:
        """Read a DRPE ciphertext from its file."""
        source = path if isinstance(path, Source) else Source(str(path), Path(path))
        _read_entry(source)  # refuses a wrong or oversized file before memory is spent on it
        return cls.from_bytes(source.read(), source.name)

    def to_bytes(self) -> bytes:
        """Return the bytes that `save` would write."""
        field = np.ascontiguousarray(self.field, "<c8")
        tensors: dict[str, Any] = {"field": field}
        if self.regions is not None:
            tensors["regions"] = np.packbits(self.regions)
        entry = {
            "version": 1 if self.regions is None else 2,
            "key_id": self.key_id,
            "transform": self.transform.to_json(),
            "height": field.shape[1],
            "width": field.shape[2],
        }
        entry["checksum"] = _checksum(entry, *(x.data for x in tensors.values()))
        # One entry, since safetensors writes several in a random order.
        return safetensors.numpy.save(tensors, {_ENTRY: canonical_json(entry)})

    def save(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Write the ciphertext to a file, which must be new unless you pass `overwrite`."""
        write_atomic(Path(path), self.to_bytes(), overwrite=overwrite)


def field_bytes(height: int, width: int, name: str) -> int:
    """The bytes that a field of this size takes. One past the limit is refused."""
    needed = 3 * 8 * height * width
    if needed > MAX_FIELD_BYTES:
        raise FormatError(
            f"{name}: a ciphertext of {height} by {width} pixels is past the limit of "
            f"{MAX_FIELD_BYTES:,} bytes"
        )
    return needed


def is_ciphertext(head: bytes) -> bool:
    """In every version, the entry's name lies within the first `HEAD_BYTES`."""
    return head[4:9] == b"\0\0\0\0{" and f'"{_ENTRY}"'.encode() in head[:HEAD_BYTES]


def read_header(source: Source) -> Header:
    """Read the head of a file alone. Its length is checked, but its checksum is not."""
    entry = _read_entry(source)
    transform = Transform.from_json(entry.get("transform"), source.name)
    shape = entry["height"], entry["width"]
    return Header(entry["key_id"], transform, shape, partial=entry["version"] > 1)


def _checksum(entry: dict[str, Any], *tensors: memoryview) -> str:
    covered = {name: value for name, value in entry.items() if name != "checksum"}
    state = hashlib.sha256(canonical_json(covered).encode())
    for tensor in tensors:
        state.update(tensor)
    return state.hexdigest()


def _data_bytes(entry: dict[str, Any], name: str) -> int:
    height, width = entry["height"], entry["width"]
    regions = math.ceil(height * width / 8) if entry["version"] > 1 else 0
    return field_bytes(height, width, name) + int(regions)


def _read_entry(source: Source) -> dict[str, Any]:
    head = source.read(HEAD_BYTES)
    if is_ciphertext(head) and _field_start(head) > len(head):
        head = source.read(_MAX_HEADER_BYTES)
    return _parse(head, source.length(), source.name)[0]


def _field_start(head: bytes) -> int:
    return 8 + int.from_bytes(head[:8], "little")


def _parse(head: bytes, size: int | None, name: str) -> tuple[dict[str, Any], int]:
    """The checked metadata entry of a file of `size` bytes, and where its field starts.

    safetensors' own reader needs the whole file, and cannot tell the user what is wrong with it.
    """
    if not is_ciphertext(head):
        raise FormatError(f"{name}: {'not a veilcap ciphertext' if head else 'the file is empty'}")
    damaged = FormatError(f"{name}: altered or damaged: its header is not valid")
    start = _field_start(head)
    if start > _MAX_HEADER_BYTES:
        raise damaged
    if start > len(head):
        raise FormatError(f"{name}: truncated: it ends inside its header")
    if head.count(b"[", 8, start) + head.count(b"{", 8, start) > _MAX_BRACKETS:
        raise damaged
    try:
        tensors = json.loads(head[8:start])
        entry = dict(json.loads(tensors.pop("__metadata__")[_ENTRY]))
    except (ValueError, TypeError, KeyError, RecursionError):
        raise damaged from None
    check_version(name, entry.get("version"), VERSION)
    height, width = entry.get("height"), entry.get("width")
    if not (
        type(height) is int and type(width) is int and 0 < height < 2**32 and 0 < width < 2**32
    ):
        raise damaged
    if not (_is_hex(entry.get("key_id"), 32) and _is_hex(entry.get("checksum"), 64)):
        raise damaged
    middle, length = field_bytes(height, width, name), _data_bytes(entry, name)
    layout = {"field": {"dtype": "C64", "shape": [3, height, width], "data_offsets": [0, middle]}}
    if bits := length - middle:
        layout["regions"] = {"dtype": "U8", "shape": [bits], "data_offsets": [middle, length]}
    if tensors != layout:
        raise damaged
    if size not in (None, whole := start + length):
        problem = "truncated" if size and size < whole else "altered or damaged"
        raise FormatError(f"{name}: {problem}: it has {size:,} bytes, not {whole:,}. {REPAIR}")
    return entry, start


def _is_hex(value: object, digits: int) -> bool:
    return isinstance(value, str) and re.fullmatch(f"[0-9a-f]{{{digits}}}", value) is not None
