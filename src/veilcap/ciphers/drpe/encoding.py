"""Double random phase encoding: c = F⁻¹[F(p·M)·N], with the same masks for all three channels."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from veilcap.base.errors import VeilcapError
from veilcap.base.files import StrPath
from veilcap.ciphers.array_cipher import DEFAULT_SIZE, Sealed, require_key
from veilcap.ciphers.drpe.ciphertext import Ciphertext, field_bytes
from veilcap.ciphers.drpe.keys import Key
from veilcap.ciphers.drpe.lens import Lens
from veilcap.ciphers.drpe.repair import is_damaged, repair
from veilcap.ciphers.regions import Mask, patches
from veilcap.media.decoding import Field, Pixels, as_pixels
from veilcap.storage.sources import Source

Size = int | Literal["original"]


def encrypt(
    photo: StrPath | bytes | Image.Image | Pixels, key: Key, *, size: Size = DEFAULT_SIZE
) -> Ciphertext:
    """Encrypt a `size` x `size` copy of a photo, or every pixel of it if `size` is "original".

    DRPE is not secure: see docs/threat-model.md.
    """
    return Ciphertext(encrypt_field(as_pixels(photo, side_of(size)), key), key.id, key.transform)


def encrypt_field(pixels: Pixels, key: Key, regions: Mask | None = None) -> Field:
    height, width, _ = pixels.shape
    field_bytes(height, width, "the photo")
    if regions is not None:
        whole: Field = np.moveaxis(pixels / np.float32(255), 2, 0).astype(np.complex64, order="C")
        for patch in patches(regions):
            whole[:, *patch] = encrypt_field(pixels[patch], key)
        return whole
    spatial, spectral = key.masks(height, width)
    field = np.empty((3, height, width), np.complex64)
    for channel in range(3):  # one at a time, which matters for memory at a camera's size
        spectrum = key.transform.forward(pixels[..., channel] / np.float32(255) * spatial)
        spectrum *= spectral
        field[channel] = key.transform.inverse(spectrum)
    return field


def decrypt(
    ciphertext: Ciphertext | StrPath | bytes, key: Key | Lens, *, repair: bool = False
) -> Pixels:
    """The photo, uint8 (height, width, 3). Values that damage has put out of range are clipped.

    With `repair`, a field that has lost pixels or taken noise gives the photo that fits it best.
    """
    name = os.fspath(ciphertext) if isinstance(ciphertext, str | os.PathLike) else "the ciphertext"
    if not isinstance(given := ciphertext, Ciphertext):
        source = (
            Source.holding(name, given) if isinstance(given, bytes) else Source(name, Path(given))
        )
        given = Ciphertext.salvage(source) if repair else Ciphertext.load(source)
    field, regions = given.field, given.regions
    require_fit(name, given.key_id, field.shape[1:] if regions is None else None, key)
    return (repair_sealed if repair else decrypt_sealed)(Sealed(field, regions), key)


def decrypt_sealed(sealed: Sealed, key: Key | Lens) -> Pixels:
    return _by_patches(decrypt_field, sealed, key)


def repair_sealed(sealed: Sealed, key: Key | Lens) -> Pixels:
    return _by_patches(_repair_field, sealed, key)


def _by_patches(
    opening: Callable[[Field, Key | Lens], Pixels], sealed: Sealed, key: Key | Lens
) -> Pixels:
    field, regions = sealed
    if regions is None:
        return opening(field, key)
    pixels = _levels(np.moveaxis(field.real, 0, 2))
    for patch in patches(regions):
        require_fit("a region", None, field[0, *patch].shape, key)
        pixels[patch] = opening(field[:, *patch], key)
    return pixels


def _repair_field(field: Field, key: Key | Lens) -> Pixels:
    masks, pixels = key.masks(*field.shape[1:]), decrypt_field(field, key)
    if not is_damaged(field, pixels if isinstance(key, Key) else None):
        return pixels
    with np.errstate(all="ignore"):
        return _levels(np.moveaxis(repair(field, masks, key.transform), 0, 2))


def _levels(values: NDArray[np.floating]) -> Pixels:
    # Unlike clip, fmax also removes the NaN that an overflowing field leaves.
    return np.asarray(np.rint(np.fmin(np.fmax(values, 0), 1) * 255), np.uint8, order="C")


def decrypt_field(field: Field, key: Key | Lens) -> Pixels:
    _, height, width = field.shape
    if isinstance(key, Lens):
        spatial, spectral = None, key.mask.conj()
    else:
        spatial, spectral = (mask.conj() for mask in key.masks(height, width))
    pixels = np.empty((height, width, 3), np.uint8)
    with np.errstate(over="ignore", invalid="ignore"):
        for channel, plane in enumerate(field):
            spectrum = key.transform.forward(plane)
            spectrum *= spectral
            masked = key.transform.inverse(spectrum)
            plain = np.abs(masked) if spatial is None else (masked * spatial).real
            pixels[..., channel] = _levels(plain)
    return pixels


def require_fit(
    name: str, key_id: str | None, shape: tuple[int, ...] | None, key: Key | Lens
) -> None:
    """Refuse the ciphertext `name` unless `key` opens it, as far as its id and shape are given."""
    if isinstance(key, Lens):
        key.require_fit(name, key_id or key.key_id, shape or key.shape)
    elif key_id:
        require_key(name, key_id, key)


def side_of(size: Size) -> int | None:
    """The side of the square that `size` asks for, or None for a photo's own size."""
    if size == "original":
        return None
    if isinstance(size, bool) or not isinstance(size, int | np.integer) or size < 1:
        raise VeilcapError(
            f'the size must be a whole number from 1 up, or "original", not {size!r}'
        )
    field_bytes(int(size), int(size), f"size {size}")
    return int(size)
