"""A research cipher's file: safetensors, with the array, any regions, and one metadata entry."""

import hashlib
import json
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy
from pydantic import Field

from veilcap.base.errors import FormatError, check_version
from veilcap.base.settings import Settings
from veilcap.ciphers.array_cipher import Sealed
from veilcap.ciphers.hashing import canonical_json
from veilcap.ciphers.regions import unpack_mask
from veilcap.storage.sources import HEAD_BYTES, Source

VERSION = 1
SUFFIX = ".cipher"
_ENTRY = "veilcap-research-ciphertext"


class Entry(Settings):
    version: int = VERSION
    cipher: str = Field(pattern=r"^[\w.-]{1,64}$")
    key_id: str = Field(pattern="^[0-9a-f]{32}$")
    height: int = Field(ge=1)
    width: int = Field(ge=1)
    partial: bool
    photo: str | None  # a keyed hash of the pixels, if decryption gave them back exactly
    checksum: str = ""


class Stored(NamedTuple):
    entry: Entry
    sealed: Sealed


def is_ciphertext(head: bytes) -> bool:
    return head[4:9] == b"\0\0\0\0{" and f'"{_ENTRY}"'.encode() in head[:HEAD_BYTES]


def to_bytes(entry: Entry, sealed: Sealed) -> bytes:
    tensors = {"array": np.ascontiguousarray(sealed.array)}
    if sealed.regions is not None:
        tensors["regions"] = np.packbits(sealed.regions)
    values = entry.model_dump() | {"checksum": _checksum(entry, tensors)}
    return safetensors.numpy.save(tensors, {_ENTRY: canonical_json(values)})


def read_entry(source: Source) -> Entry:
    """From the head of a file alone. Its length is checked, but its checksum is not."""
    if not is_ciphertext(head := source.read(HEAD_BYTES)):
        raise FormatError(f"{source.name}: not a research cipher's ciphertext")
    start = 8 + int.from_bytes(head[:8], "little")
    try:
        tensors = json.loads(head[8:start])
        values = dict(json.loads(tensors.pop("__metadata__")[_ENTRY]))
        check_version(source.name, values.get("version"), VERSION)
        entry = Entry.model_validate(values)
        whole = start + max(tensor["data_offsets"][1] for tensor in tensors.values())
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        raise FormatError(f"{source.name}: truncated or altered: its header is not valid") from None
    if (size := source.length()) != whole:
        problem = "truncated" if size < whole else "altered or damaged"
        raise FormatError(f"{source.name}: {problem}: it has {size:,} bytes, not {whole:,}")
    return entry


def read(source: Source) -> Stored:
    entry = read_entry(source)
    try:
        tensors = safetensors.numpy.load(source.read())
        if _checksum(entry, tensors) == entry.checksum:
            shape = entry.height, entry.width
            regions = unpack_mask(tensors["regions"], shape) if entry.partial else None
            return Stored(entry, Sealed(tensors["array"], regions))
    except (KeyError, TypeError, ValueError, safetensors.SafetensorError):
        pass
    raise FormatError(f"{source.name}: altered or damaged: its checksum does not match")


def _checksum(entry: Entry, tensors: dict[str, Any]) -> str:
    state = hashlib.sha256(canonical_json(entry.model_dump(exclude={"checksum"})).encode())
    for _, tensor in sorted(tensors.items()):
        state.update(canonical_json([tensor.dtype.name, tensor.shape]).encode())
        state.update(tensor.data)
    return state.hexdigest()
