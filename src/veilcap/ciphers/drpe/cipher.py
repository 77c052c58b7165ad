"""DRPE behind the cipher contract."""

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from veilcap.base.errors import VeilcapError
from veilcap.ciphers.array_cipher import Sealed
from veilcap.ciphers.contract import Conversion
from veilcap.ciphers.conversions import Decrypting, Repairing, encrypting
from veilcap.ciphers.drpe import ciphertext, encoding, keyfile
from veilcap.ciphers.drpe.arrays import key_from_files
from veilcap.ciphers.drpe.exporting import Exporting
from veilcap.ciphers.drpe.keys import Key
from veilcap.ciphers.drpe.lens import Lens
from veilcap.ciphers.drpe.repair import is_damaged
from veilcap.ciphers.optical import OpticalCipher
from veilcap.ciphers.regions import Mask
from veilcap.ciphers.transforms import Transform
from veilcap.media.decoding import Pixels
from veilcap.storage.sources import Source

log = logging.getLogger(__name__)


class Drpe(OpticalCipher):
    name, suffix, key_types = "drpe", ciphertext.SUFFIX, (Key, Lens)
    warning = "DRPE is not secure: photos can be recovered without the key"

    is_ciphertext = staticmethod(ciphertext.is_ciphertext)
    is_key_file = staticmethod(keyfile.is_key_file)
    parse_key = staticmethod(Key._parse)
    load_lens = staticmethod(Lens.load)
    read_header = staticmethod(ciphertext.read_header)
    require_fit = staticmethod(encoding.require_fit)
    decrypt = staticmethod(encoding.decrypt_sealed)
    repair = staticmethod(encoding.repair_sealed)
    array_bytes = staticmethod(ciphertext.field_bytes)
    generate_key = staticmethod(Key.generate)

    def make_key_file(
        self,
        path: Path,
        transform: str = "fourier",
        parameters: Mapping[str, float] | None = None,
        from_masks: Sequence[Path] = (),
        **layout: Any,
    ) -> str:
        self.refuse_options({name: x for name, x in layout.items() if name == "passphrase"})
        domain = Transform.named(transform, parameters)
        if layout and not from_masks:
            raise VeilcapError("--variables, --phase-unit and --centred need --from-masks")
        key = key_from_files(from_masks, domain, **layout) if from_masks else Key.generate(domain)
        key.save(path)
        return f"Wrote key {key.id} to {path}"

    def open_pixels(self, source: Source, key: Key | Lens) -> Pixels:
        self.check(source, key)
        pixels = self.decrypt(sealed := self.read(source), key)
        if is_damaged(sealed.array, pixels if isinstance(key, Key) else None, sealed.regions):
            log.warning(f"warning: {source.name}: the field is damaged. {ciphertext.REPAIR}")
        return pixels

    def read(self, source: Source) -> Sealed:
        found = ciphertext.Ciphertext.load(source)
        return Sealed(found.field, found.regions)

    def mended(self, source: Source) -> Source:
        return Source.holding(source.name, ciphertext.Ciphertext.salvage(source).to_bytes())

    def require_repairs(self, key: Key | Lens) -> None:
        if isinstance(key, Lens):
            key.masks(*key.shape)

    def encrypt(self, pixels: Pixels, key: Key, regions: Mask | None = None) -> Sealed:
        return Sealed(encoding.encrypt_field(pixels, key, regions), regions)

    def seal(self, pixels: Pixels, key: Key, regions: Mask | None = None) -> bytes:
        field = encoding.encrypt_field(pixels, key, regions)
        return ciphertext.Ciphertext(field, key.id, key.transform, regions).to_bytes()

    def require_size(self, key: Key, side: int) -> None:
        if key.shape:
            key.masks(side, side)

    def sealing(self, key: Key, **options: Any) -> Conversion:
        return encrypting(self, key, **options)

    def opening(self, key: Key, repair: bool = False, **others: Any) -> Conversion:
        self.refuse_options(others)
        return Repairing(self, key) if repair else Decrypting(self, key)

    def exporting(self, file_format: str, size: str | None) -> Conversion:
        sides = re.fullmatch(r"([1-9]\d{0,8})(?:x([1-9]\d{0,8}))?", (size or "").lower())
        if size is not None and not sides:
            raise VeilcapError(f"--size takes a side or HxW, such as 256 or 480x640, not {size!r}")
        return Exporting(file_format, (int(sides[1]), int(sides[2] or sides[1])) if sides else None)
