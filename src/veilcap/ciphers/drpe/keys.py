"""Keys: a secret that expands to masks of any size, or a researcher's own pair of masks."""

import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from veilcap.base.errors import FormatError, VeilcapError
from veilcap.base.files import StrPath
from veilcap.ciphers.age import keys as age
from veilcap.ciphers.contract import read_key_file
from veilcap.ciphers.drpe.keyfile import (
    MAX_MASK_PIXELS,
    SECRET_BYTES,
    StoredKey,
    is_key_file,
    parse_key,
    write_key,
)
from veilcap.ciphers.drpe.masks import Masks, as_mask, expand_masks
from veilcap.ciphers.hashing import canonical_json, shake
from veilcap.ciphers.transforms import Transform
from veilcap.storage.sources import HEAD_BYTES

_KEPT_SIZES = 8
_KEPT_PIXELS = 2**23  # 128 MiB of masks


class Key:
    """A DRPE key. Make one with `generate`, `load` or `from_masks`. Threads may share it."""

    __slots__ = ("_id", "_kept", "_material", "_transform")

    def __init__(self, material: bytes | Masks, transform: Transform) -> None:
        self._material = material
        self._transform = transform
        self._kept: dict[tuple[int, int], Masks] = {}
        self._id = self._hash("veilcap key id", length=16).hex()

    @classmethod
    def generate(
        cls,
        transform: str | Transform = "fourier",
        *,
        parameters: Mapping[str, float] | None = None,
    ) -> Self:
        """A new key from the system's randomness, for photos of any size.

        `parameters` are the transform's, such as {"order": 0.5}.
        """
        return cls(secrets.token_bytes(SECRET_BYTES), _as_transform(transform, parameters))

    @classmethod
    def from_masks(
        cls,
        spatial: ArrayLike,
        spectral: ArrayLike,
        *,
        transform: str | Transform = "fourier",
        parameters: Mapping[str, float] | None = None,
        phase_unit: str | None = None,
    ) -> Self:
        """A key from M and N of c = F⁻¹[F(p·M)·N], for photos of their size alone.

        Each is (height, width): complex with modulus 1, or real phases. `phase_unit` ("turns",
        "radians" or "degrees") is needed only where the phases' range leaves doubt.
        """
        masks = Masks(
            as_mask(spatial, "the spatial mask", phase_unit),
            as_mask(spectral, "the spectral mask", phase_unit),
        )
        if masks.spatial.shape != masks.spectral.shape:
            raise FormatError(
                f"the masks differ in shape: {masks.spatial.shape} and {masks.spectral.shape}"
            )
        if masks.spatial.size > MAX_MASK_PIXELS:
            raise FormatError(f"the masks are past the limit of {MAX_MASK_PIXELS:,} pixels each")
        return cls(masks, _as_transform(transform, parameters))

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read a DRPE key from its file."""
        data = read_key_file(path, lambda head: is_key_file(head) or age.is_key_file(head))
        if not is_key_file(data[:HEAD_BYTES]):
            raise FormatError(
                f"{path}: is an age key, which `veilcap.AgeKey.load` reads. "
                "`veilcap keygen --cipher drpe` makes a DRPE key."
            )
        return cls._parse(data, str(path))

    @classmethod
    def _parse(cls, data: bytes, name: str) -> Self:
        stored = parse_key(data, name)
        key = cls(stored.material, stored.transform)
        if key.id != stored.id:
            raise FormatError(f"{name}: the key has been altered: it no longer matches its id")
        return key

    def save(self, path: StrPath) -> None:
        """Write an owner-only key file. An existing file is never replaced."""
        write_key(Path(path), StoredKey(self._id, self._transform, self._material))

    @property
    def id(self) -> str:
        """The key's public name, which every ciphertext made with it carries."""
        return self._id

    @property
    def transform(self) -> Transform:
        """The optical transform that this key encrypts with."""
        return self._transform

    @property
    def shape(self) -> tuple[int, int] | None:
        """The one (height, width) that a key from masks fits; None if the key fits any."""
        if isinstance(self._material, bytes):
            return None
        height, width = self._material.spatial.shape
        return height, width

    def derive(self, label: bytes) -> Self:
        """An independent key, always the same for this key and label: one per photo, say."""
        secret = self._hash("veilcap derived key", label, length=SECRET_BYTES)
        return type(self)(secret, self._transform)

    def flipped(self) -> Self:
        """With one bit changed: the secret's last, or the lowest of the spectral mask's first."""
        if isinstance(material := self._material, bytes):
            return type(self)(material[:-1] + bytes([material[-1] ^ 1]), self._transform)
        spectral = material.spectral.copy()
        spectral.view(np.uint32)[0, 0] ^= 1
        return type(self)(Masks(material.spatial, spectral), self._transform)

    @property
    def identity(self) -> str:
        return self._id

    def secret_for(self, purpose: str) -> bytes:
        return self._hash(purpose, length=SECRET_BYTES)

    def masks(self, height: int, width: int) -> Masks:
        """The (spatial, spectral) masks for one size. They are as secret as the key."""
        if not isinstance(self._material, bytes):
            rows, columns = self._material.spatial.shape
            if (height, width) != (rows, columns):
                hint = f"--size {rows}" if rows == columns else "--size original, on such photos"
                raise VeilcapError(
                    f"the key's masks are {rows} high and {columns} wide, and do not fit "
                    f"{height} by {width}. Use {hint}."
                )
            return self._material
        masks = self._kept.get((height, width))
        if masks is None:
            masks = expand_masks(self._material, height, width)
            # The table is replaced, never changed, so threads need no lock. The newest size
            # always stays, since a folder of photos tends to hold one.
            older = list(self._kept.items())[-(_KEPT_SIZES - 1) :]
            while older and height * width + sum(h * w for (h, w), _ in older) > _KEPT_PIXELS:
                del older[0]
            self._kept = {**dict(older), (height, width): masks}
        return masks

    def _hash(self, purpose: str, *extra: bytes, length: int) -> bytes:
        parts: tuple[bytes | str | int, ...]
        if isinstance(self._material, bytes):
            parts = ("seed", self._material)
        else:
            values = (mask.astype("<c8").tobytes() for mask in self._material)
            parts = ("masks", *self._material.spatial.shape, *values)
        transform = canonical_json(self._transform.to_json())
        return shake(purpose, 1, transform, *parts, *extra, length=length)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Key) and self._id == other._id

    def __hash__(self) -> int:
        return hash(self._id)

    def __repr__(self) -> str:
        return f"Key(id={self._id!r}, transform={self._transform.name!r})"


def _as_transform(transform: str | Transform, parameters: Mapping[str, float] | None) -> Transform:
    if isinstance(transform, str):
        return Transform.named(transform, parameters)
    return Transform.named(transform.name, {**dict(transform.parameters), **(parameters or {})})
