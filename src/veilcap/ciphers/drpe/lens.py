"""A lens and its file. No message here quotes the mask."""

import json
from pathlib import Path
from typing import Self

import numpy as np
import safetensors
import safetensors.numpy

from veilcap.base.errors import FormatError, VeilcapError, WrongKeyError, check_version
from veilcap.base.files import StrPath, write_atomic
from veilcap.ciphers.drpe.masks import Masks
from veilcap.ciphers.hashing import canonical_json, shake
from veilcap.ciphers.transforms import Transform
from veilcap.media.decoding import Field
from veilcap.storage.sources import HEAD_BYTES

VERSION = 2  # which adds the spatial mask
_ENTRY = "veilcap-lens"


class Lens:
    """An estimate of a key's masks, which opens that key's ciphertexts of one size.

    It is as secret as the key. Get one from `veilcap.learn_lens` or `Lens.load`.
    """

    __slots__ = ("_id", "_key_id", "_mask", "_spatial", "_transform")

    def __init__(
        self, mask: Field, key_id: str, transform: Transform, spatial: Field | None = None
    ) -> None:
        self._mask = np.array(mask, "<c8", order="C")
        self._spatial = None if spatial is None else np.array(spatial, "<c8", order="C")
        self._mask.flags.writeable = False
        self._key_id, self._transform = key_id, transform
        about = canonical_json(self._description())
        values = (x.tobytes() for x in self._tensors().values())
        self._id = shake("veilcap lens id", 1, about, *values, length=16).hex()

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read a lens from a file that `save` or `veilcap lens` wrote."""
        try:
            with Path(path).open("rb") as file:  # may be a pipe, so no seeking
                head = file.read(HEAD_BYTES)  # the whole header lies within these
                if not is_lens_file(head):
                    raise FormatError(f"{path}: not a lens (a file that `veilcap lens` writes)")
                data = head + file.read()
        except OSError as error:
            raise VeilcapError(f"{path}: the lens cannot be read ({error.strerror})") from error
        damaged = FormatError(f"{path}: the lens is truncated, altered or damaged")
        try:
            header = json.loads(head[8 : 8 + int.from_bytes(head[:8], "little")])
            entry = dict(json.loads(header["__metadata__"][_ENTRY]))
            check_version(path, entry.get("version"), VERSION)
            transform = Transform.from_json(entry.get("transform"), str(path))
            tensors, shape = safetensors.numpy.load(data), (entry["height"], entry["width"])
            if any(x.dtype != np.complex64 or x.shape != shape for x in tensors.values()):
                raise damaged
            lens = cls(tensors["mask"], entry["key_id"], transform, tensors.get("spatial"))
        except (ValueError, TypeError, KeyError, RecursionError, safetensors.SafetensorError):
            raise damaged from None
        if lens.id != entry.get("id"):
            raise damaged
        return lens

    def save(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Write an owner-only file."""
        version = 1 if self._spatial is None else VERSION
        entry = canonical_json(self._description() | {"version": version, "id": self._id})
        data = safetensors.numpy.save(self._tensors(), {_ENTRY: entry})
        write_atomic(Path(path), data, overwrite=overwrite, private=True)

    @property
    def id(self) -> str:
        """A public name for this very estimate."""
        return self._id

    @property
    def key_id(self) -> str:
        """The id that the ciphertexts which it opens carry."""
        return self._key_id

    @property
    def shape(self) -> tuple[int, int]:
        """The one (height, width) that it fits."""
        height, width = self._mask.shape
        return height, width

    @property
    def transform(self) -> Transform:
        """The optical transform of the ciphertexts that this lens opens."""
        return self._transform

    @property
    def mask(self) -> Field:
        """The spectral mask `N` of `p = |T⁻¹[T(c)·conj N]|`. It is read-only."""
        return self._mask

    def masks(self, height: int, width: int) -> Masks:
        """As a key's, for repair."""
        if self._spatial is None:
            raise VeilcapError(
                "--repair needs both masks, and this lens is of an earlier release, with one. "
                "Learn it again with `veilcap lens`."
            )
        self.require_fit("the field", self._key_id, (height, width))
        return Masks(self._spatial, self._mask)

    def secret_for(self, purpose: str) -> bytes:
        return shake(purpose, 1, self._mask.tobytes(), length=32)

    def require_fit(self, name: str, key_id: str, shape: tuple[int, ...]) -> None:
        """Refuse the ciphertext `name`, unless it has this lens's key and size."""
        if key_id != self._key_id:
            raise WrongKeyError(
                f"{name}: encrypted with key {key_id}, but the lens is for key {self._key_id}"
            )
        if shape != self.shape:
            raise WrongKeyError(
                "{}: is {} x {}, but the lens is for {} x {}. Each size needs its own lens.".format(
                    name, *shape, *self.shape
                )
            )

    def _tensors(self) -> dict[str, Field]:
        return {"mask": self._mask} | ({} if self._spatial is None else {"spatial": self._spatial})

    def _description(self) -> dict[str, object]:
        height, width = self.shape
        transform = self._transform.to_json()
        return {"key_id": self._key_id, "transform": transform, "height": height, "width": width}

    def __repr__(self) -> str:
        return f"Lens(key_id={self._key_id!r}, shape={self.shape})"


def is_lens_file(head: bytes) -> bool:
    return head[4:9] == b"\0\0\0\0{" and f'"{_ENTRY}"'.encode() in head[:HEAD_BYTES]
