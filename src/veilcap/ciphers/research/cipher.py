"""The one adapter that puts every research cipher behind the cipher contract."""

import hmac
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilcap.base.errors import VeilcapError
from veilcap.ciphers.array_cipher import ArrayCipher, Header, Sealed
from veilcap.ciphers.contract import Conversion
from veilcap.ciphers.conversions import Decrypting, encrypting
from veilcap.ciphers.regions import Mask, patches
from veilcap.ciphers.research import ciphertext, keys
from veilcap.ciphers.research.keys import ResearchKey
from veilcap.media.arrays import as_levels
from veilcap.media.decoding import Picture, Pixels
from veilcap.media.formats.opened import MAX_PIXELS
from veilcap.storage.sources import Source

_MOST_ERROR = 25  # a round trip's root mean square error, in levels: about 20 dB


class Research(ArrayCipher):
    name, suffix, key_types = "research", ciphertext.SUFFIX, (ResearchKey,)
    warning = "A research cipher is not secure: use age to keep photos secret"

    is_ciphertext = staticmethod(ciphertext.is_ciphertext)
    is_key_file = staticmethod(keys.is_key_file)
    parse_key = staticmethod(ResearchKey.parse)

    def __init__(self, name: str = name) -> None:
        """Only a new key needs the `name`. Keys and ciphertexts carry their own."""
        self.name = name

    def make_key_file(self, path: Path, **options: Any) -> str:
        self.refuse_options(options)
        (key := ResearchKey(self.name)).save(path)
        return f"Wrote key {key.id} to {path}. {self.name} is for research, and is not secure."

    def array_bytes(self, height: int, width: int, name: str) -> int:
        if height * width > MAX_PIXELS:
            raise VeilcapError(f"{name}: is past the limit of {MAX_PIXELS:,} pixels")
        return 3 * height * width

    def read_header(self, source: Source) -> Header:
        entry = ciphertext.read_entry(source)
        return Header(entry.key_id, None, (entry.height, entry.width), entry.partial)

    def read(self, source: Source) -> Sealed:
        return ciphertext.read(source).sealed

    def encrypt(self, pixels: Pixels, key: ResearchKey, regions: Mask | None = None) -> Sealed:
        if regions is None:
            return Sealed(_checked(key.encrypt(pixels), key))
        parts = [(patch, _checked(key.encrypt(pixels[patch]), key)) for patch in patches(regions)]
        array = pixels.astype(np.result_type(pixels, *(part for _, part in parts[:1])))
        for patch, part in parts:
            if part.shape != array[patch].shape or part.dtype != array.dtype:
                raise VeilcapError(
                    f"the cipher {key.cipher} gave {part.dtype} {part.shape} for "
                    f"{array[patch].shape}, which cannot take a region's place"
                )
            array[patch] = part
        return Sealed(array, regions)

    def decrypt(self, sealed: Sealed, key: ResearchKey) -> Pixels:
        array, regions = sealed
        if regions is None:
            return _as_pixels(key.decrypt(array), key)
        pixels = _as_pixels(np.where(regions[..., None], 0, array).real, key)
        for patch in patches(regions):
            pixels[patch] = _as_pixels(key.decrypt(array[patch]), key, pixels[patch].shape)
        return pixels

    def seal(self, pixels: Pixels, key: ResearchKey, regions: Mask | None = None) -> bytes:
        back = self.decrypt(sealed := self.encrypt(pixels, key, regions), key)
        if back.shape != pixels.shape or (
            np.square(back - pixels.astype(np.float32)).mean() > _MOST_ERROR**2
        ):
            raise VeilcapError(f"the cipher {key.cipher}'s decrypt does not undo its encrypt")
        entry = ciphertext.Entry(
            cipher=key.cipher,
            key_id=key.id,
            height=pixels.shape[0],
            width=pixels.shape[1],
            partial=regions is not None,
            photo=_digest(pixels, key) if np.array_equal(back, pixels) else None,
        )
        return ciphertext.to_bytes(entry, sealed)

    def open_pixels(self, source: Source, key: ResearchKey) -> Pixels:
        self.check(source, key)
        entry, sealed = ciphertext.read(source)
        pixels = self.decrypt(sealed, key)
        if entry.photo not in (None, _digest(pixels, key)):
            raise VeilcapError(
                f"{source.name}: the cipher {key.cipher} no longer gives back the photo that it "
                "encrypted. Its code, or a library that it uses, has changed."
            )
        return pixels

    def sealing(self, key: ResearchKey, **options: Any) -> Conversion:
        return encrypting(self, key, **options)

    def opening(self, key: ResearchKey, **options: Any) -> Conversion:
        self.refuse_options(options)
        return Decrypting(self, key)

    def as_picture(self, sealed: Sealed) -> Picture:
        array = np.atleast_3d(sealed.array)
        array = np.broadcast_to(array, (*array.shape[:2], 3))
        if not np.iscomplexobj(array):
            return np.ascontiguousarray(as_levels(array))
        return np.moveaxis(array, 2, 0).astype(np.complex64, order="C")


def _checked(result: object, key: ResearchKey) -> NDArray[Any]:
    array = _one_array(result, key)
    is_picture = array.ndim >= 2 and array.shape[2:] in ((), (1,), (3,)) and array.size
    if not (is_picture and array.dtype.kind in "iufc" and np.isfinite(array).all()):
        raise VeilcapError(
            f"the cipher {key.cipher} must return finite numbers, (height, width) or "
            f"(height, width, 1 or 3), and gave {array.dtype} {array.shape}"
        )
    kind, size = array.dtype.kind, min(array.dtype.itemsize, 8)
    return array.astype(f"<{kind}{size}", copy=False)  # as a file holds it


def _one_array(result: object, key: ResearchKey) -> NDArray[Any]:
    try:
        return np.asarray(result)
    except (TypeError, ValueError, RuntimeError):
        raise VeilcapError(
            f"the cipher {key.cipher} must return one array, and gave a {type(result).__name__}"
        ) from None


def _as_pixels(result: object, key: ResearchKey, shape: tuple[int, ...] | None = None) -> Pixels:
    array = _one_array(result, key)
    if array.shape != (shape or (*array.shape[:2], 3)) or array.dtype.kind not in "iuf":
        raise VeilcapError(
            f"the cipher {key.cipher} must decrypt to values from 0 to 255, (height, width, 3), "
            f"and gave {array.dtype} {array.shape}"
        )
    levels = array if array.dtype == np.uint8 else np.rint(np.nan_to_num(array).clip(0, 255))
    return np.array(levels, np.uint8, order="C")


def _digest(pixels: Pixels, key: ResearchKey) -> str:
    return hmac.digest(key.secret_for("veilcap photo"), pixels.tobytes(), "sha256").hex()
