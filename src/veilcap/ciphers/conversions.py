"""What `encrypt` and `decrypt` make of one file, under any cipher of arrays."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from veilcap.base.errors import FormatError, VeilcapError
from veilcap.ciphers.array_cipher import DEFAULT_SIZE, ArrayCipher, ArrayKey
from veilcap.ciphers.contract import (
    CipherKey,
    Conversion,
    Converted,
    OtherSettingsError,
    without_suffix,
)
from veilcap.ciphers.optical import OpticalCipher
from veilcap.ciphers.regions import Mask, Regions
from veilcap.media.decoding import Pixels, as_pixels, encode_picture, read_extent
from veilcap.media.formats import PHOTO_SUFFIXES
from veilcap.storage.sources import HEAD_BYTES, Source

log = logging.getLogger(__name__)


def encrypting(
    cipher: ArrayCipher,
    key: ArrayKey,
    size: str | None = None,
    regions: Regions | None = None,
    **others: object,
) -> Conversion:
    """`Cipher.sealing` for any cipher of arrays."""
    cipher.refuse_options(others)
    text = str(DEFAULT_SIZE) if size is None else size.strip().lower()
    if text == "original":
        return Encrypting(cipher, key, None, regions)
    if not (text.isdecimal() and int(text)):
        raise VeilcapError(
            f"--size takes one whole number from 1 up, such as 256, or `original`, not {size!r}"
        )
    side = int(text)
    cipher.array_bytes(side, side, f"size {side}")
    if regions is None:  # a misfit is refused once, not for each photo
        cipher.require_size(key, side)
    return Encrypting(cipher, key, side, regions)


@dataclass(frozen=True)
class Encrypting(Conversion):
    cipher: ArrayCipher
    key: ArrayKey
    side: int | None  # None keeps every pixel
    regions: Regions | None = None
    activity = "Encrypting"
    suffixes = PHOTO_SUFFIXES
    is_sealing = True

    @property
    def settings(self) -> object:
        return [self.key.identity, self.side, *([self.regions.id] if self.regions else [])]

    @property
    def notices(self) -> list[str]:
        return [
            f"warning: {self.cipher.warning}. See docs/threat-model.md.",
            f"Each ciphertext holds a reduced copy, {self.side} x {self.side} pixels. "
            "--size original keeps every pixel."
            if self.side
            else "This is no backup: metadata and alpha are left out. File names stay readable.",
            *(["All outside the regions stays in plain view."] if self.regions else []),
        ]

    def check_inputs(self, sources: Sequence[Source]) -> None:
        if self.regions:
            self.regions.require_one_to_one(sources)

    def output_name(self, source: Source) -> str:
        return source.name + self.cipher.suffix

    def output_bytes(self, source: Source) -> int:
        if self.cipher.is_ciphertext(source.read(HEAD_BYTES)):
            raise FormatError(f"{source.name}: is a ciphertext already, not a photo")
        shape = (self.side, self.side) if self.side else read_extent(source)[:2]
        return HEAD_BYTES + self.cipher.array_bytes(*shape, source.name)

    def guess_bytes(self, length: int) -> int:
        side = self.side
        return HEAD_BYTES + self.cipher.array_bytes(side, side, "--size") if side else length

    def convert(self, source: Source) -> Converted:
        pixels = as_pixels(source := source.loaded(), self.side)
        if (pages := read_extent(source).pages) > 1:
            log.warning(f"warning: {source.name}: only the first of its {pages:,} pages is kept")
        if (mask := self._mask(source, pixels)) is not None and not mask.any():
            log.warning(f"warning: {source.name}: has no region, so none of it is encrypted")
        return Converted([self.cipher.seal(pixels, self.key, mask)])

    def is_output(self, source: Source, output: Source) -> bool:
        key_id, _, shape, _ = self.cipher.read_header(output)
        if key_id != self.key.id:
            raise OtherSettingsError(
                f"{output.name}: was made with key {key_id}, not {self.key.id}"
            )
        pixels = as_pixels(source, self.side)
        height, width = pixels.shape[:2]
        if shape != (height, width):
            if self.side or shape[0] == shape[1]:  # a square is what --size N makes
                raise OtherSettingsError(
                    f"{output.name}: was made at {shape[0]} by {shape[1]} pixels, "
                    f"not {height} by {width}"
                )
            return False
        sealed = self.cipher.read(output)
        mask = self._mask(source, pixels)
        if not np.array_equal(np.asarray(sealed.regions), np.asarray(mask)):
            raise OtherSettingsError(f"{output.name}: was made with other regions")
        found = self.cipher.decrypt(sealed, self.key)
        if np.array_equal(found, pixels):
            return True
        # A cipher that rounds gives back other pixels, but the same ones each time.
        again = self.cipher.encrypt(pixels, self.key, mask)
        return np.array_equal(found, self.cipher.decrypt(again, self.key))

    def _mask(self, source: Source, pixels: Pixels) -> Mask | None:
        return self.regions.mask(source, pixels.shape[:2]) if self.regions else None


@dataclass(frozen=True)
class Decrypting(Conversion):
    cipher: ArrayCipher
    key: CipherKey
    activity, is_secret = "Decrypting", True

    @property
    def settings(self) -> object:
        return self.key.id

    @property
    def opens_with(self) -> CipherKey:
        return self.key

    def output_name(self, source: Source) -> str:
        return f"{without_suffix(source.name, self.cipher.suffix)}.png"

    def output_bytes(self, source: Source) -> int:
        self.cipher.check(source, self.key)
        height, width = self.cipher.read_header(source).shape
        return HEAD_BYTES + 3 * height * width  # a PNG that does not compress

    def guess_bytes(self, length: int) -> int:
        return 3 * length // self.cipher.array_bytes(1, 1, "")

    def convert(self, source: Source) -> Converted:
        return Converted([encode_picture(self._pixels(source), "PNG")])

    def is_output(self, source: Source, output: Source) -> bool:
        pixels = self._pixels(source)
        return np.array_equal(as_pixels(output), pixels)

    def _pixels(self, source: Source) -> Pixels:
        return self.cipher.open_pixels(source, self.key)


@dataclass(frozen=True)
class Repairing(Decrypting):
    cipher: OpticalCipher

    @property
    def settings(self) -> object:
        return [self.key.id, "repair"]

    def output_bytes(self, source: Source) -> int:
        return self.guess_bytes(source.length())

    def _pixels(self, source: Source) -> Pixels:
        self.cipher.check(mended := self.cipher.mended(source), self.key)
        return self.cipher.repair(self.cipher.read(mended), self.key)
