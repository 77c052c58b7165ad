"""The feature cache: one folder for each encoder, holding shards that appear whole or not at all.

Shards never change, so runs share a folder without locks, and any of it may be deleted. Each
row is sealed: under the key that opened its picture or else, as a checksum, under a public one.
"""

import hmac
import json
import logging
import secrets
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from veilcap.base.errors import VeilcapError
from veilcap.base.files import cache_folder, write_atomic
from veilcap.base.sealing import InvalidTag, Sealer
from veilcap.ciphers.contract import CipherKey

log = logging.getLogger(__name__)

Halves = NDArray[np.float16]
_DAMAGE = (safetensors.SafetensorError, OSError, InvalidTag, LookupError, TypeError, ValueError)


class LostShardError(VeilcapError):
    """Its entries are no longer in the cache, and can be added again."""


class FeatureCache:
    """Maps a 32-byte id to one photo's pooled features and grid."""

    def __init__(self, encoder_identity: str, key: CipherKey | None = None) -> None:
        self.folder = cache_folder("features") / encoder_identity
        self.folder.mkdir(mode=0o700, exist_ok=True)
        self._sealer = Sealer(key.secret_for("veilcap features") if key else bytes(32))
        self._naming = key.secret_for("veilcap feature names") if key else bytes(32)
        self._places: dict[bytes, tuple[Path, int]] = {}
        self._shapes: dict[Path, dict[str, list[int]]] = {}

    def __contains__(self, entry: bytes) -> bool:
        return self._name(entry) in self._places

    def refresh(self) -> None:
        """Take in the shards that have appeared, from this run or from others."""
        for shard in sorted(set(self.folder.glob("*.safetensors")) - set(self._shapes)):
            try:
                with safetensors.safe_open(shard, "np") as file:
                    names = file.get_tensor("ids")
                    self._shapes[shard] = json.loads(file.metadata()["shapes"])
            except _DAMAGE:
                self._drop(shard)
                continue
            for row, name in enumerate(names):
                self._places.setdefault(name.tobytes(), (shard, row))

    def add(self, entries: Sequence[bytes], pooled: Halves, grid: Halves) -> None:
        names, parts = list(map(self._name, entries)), {"pooled": pooled, "grid": grid}
        rows = {"ids": names}
        for part, values in parts.items():
            rows[part] = [
                self._sealer.seal(x.tobytes(), _label(name, part, x.shape))
                for name, x in zip(names, values, strict=True)
            ]
        data = safetensors.numpy.save(
            {part: np.stack([np.frombuffer(x, np.uint8) for x in rows[part]]) for part in rows},
            {"shapes": json.dumps({part: values.shape[1:] for part, values in parts.items()})},
        )
        shard = self.folder / f"{secrets.token_hex(12)}.safetensors"
        write_atomic(shard, data, overwrite=False, private=True)
        self.refresh()

    def read(self, entries: Sequence[bytes], part: str) -> Halves:
        """The entries' "pooled" or "grid" features, stacked."""
        rows = []
        for name in map(self._name, entries):
            if name not in self._places:
                raise LostShardError(f"{self.folder}: the cache loses what is written to it")
            shard, row = self._places[name]
            try:
                # Mapped only for this read, so that memory use does not grow with the data set.
                with safetensors.safe_open(shard, "np") as file:
                    sealed, shape = file.get_slice(part)[row].data, self._shapes[shard][part]
                data = self._sealer.open(sealed, _label(name, part, shape))
            except _DAMAGE:
                self._drop(shard)
                raise LostShardError(f"{shard}: the cache loses what is written to it") from None
            rows.append(np.frombuffer(data, np.float16).reshape(shape))
        return np.stack(rows)

    def _name(self, entry: bytes) -> bytes:
        return hmac.digest(self._naming, entry, "sha256")

    def _drop(self, shard: Path) -> None:
        log.warning("%s: this cache file is damaged, outdated or gone, and is made again.", shard)
        self._places = {name: x for name, x in self._places.items() if x[0] != shard}
        shard.unlink(missing_ok=True)


def _label(name: bytes, part: str, shape: Sequence[int]) -> bytes:
    return name + json.dumps([part, shape]).encode()
