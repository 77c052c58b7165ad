"""What happens to inputs, in memory, on their way to a model.

photo → [encrypt, or mask] ┐
                ciphertext ┴→ [damage] → [decrypt, or repair] → pixels, or a field
"""

import os
from dataclasses import dataclass, field
from typing import Self, cast

from veilcap.base.errors import VeilcapError
from veilcap.base.files import StrPath
from veilcap.ciphers import OPTICAL, as_key, as_optical, cipher_for
from veilcap.ciphers.array_cipher import ArrayKey
from veilcap.ciphers.contract import CipherKey
from veilcap.ciphers.damage import Damage
from veilcap.ciphers.optical import OpticalLens
from veilcap.ciphers.regions import Regions

GivenKey = CipherKey | StrPath | None  # a key or a lens, or its file


@dataclass(frozen=True)
class InputPipeline:
    encrypt_with: ArrayKey | None = None
    damage: Damage = field(default_factory=Damage)
    key: CipherKey | None = None
    allow_other_key: bool = False
    regions: Regions | None = None  # only these are encrypted; with no key, they turn black
    repair: bool = False
    videos: bool = True  # if False, even a long animated GIF is a photo

    def __post_init__(self) -> None:
        if self.repair:
            if not self.key:
                raise VeilcapError("--repair needs the photos' --key or --lens")
            as_optical(cipher_for(self.key), "--repair").require_repairs(self.key)

    @classmethod
    def load(
        cls,
        key: GivenKey = None,
        lens: GivenKey = None,
        encrypt_with: GivenKey = None,
        damage: Damage | None = None,
        allow_other_key: bool = False,
        *,
        regions: StrPath | None = None,
        repair: bool = False,
        videos: bool = True,
    ) -> Self:
        if key is not None and lens is not None:
            raise VeilcapError("--key and --lens both decrypt. Give one of them.")
        key, sealer = as_key(key), as_key(encrypt_with)
        lens = OPTICAL.load_lens(lens) if isinstance(lens, str | os.PathLike) else lens
        key, parts = key or lens, None
        if regions is not None:
            from veilcap.datasets.regions import RegionFile  # which imports every layout's reader

            parts = RegionFile(regions)
        sealing_key = cast(ArrayKey, sealer)
        return cls(sealing_key, damage or Damage(), key, allow_other_key, parts, repair, videos)

    @property
    def alters_inputs(self) -> bool:
        """Whether it does more than open them."""
        return bool(self.encrypt_with or self.damage or self.regions)

    @property
    def lens(self) -> OpticalLens | None:
        return self.key if isinstance(self.key, OpticalLens) else None
