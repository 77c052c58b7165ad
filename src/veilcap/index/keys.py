"""Which secret opens an encrypted index.

An index's own secret is derived from its maker's key. One that is shared, or has had its key
changed, is derived from the file's salt too. Its other readers find it in the age file INDEX.keys.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from veilcap.base.errors import VeilcapError
from veilcap.ciphers.age import AgeKey
from veilcap.ciphers.contract import CipherKey
from veilcap.storage.sources import Source

SALT_BYTES = 16  # with which SQLCipher begins a file
_PURPOSE = "veilcap index"
KEYS_FORMAT = b"veilcap index key 1\n"


@dataclass(frozen=True)
class IndexKey:
    secret: bytes = field(repr=False)
    salt: bytes = b""
    is_borrowed: bool = False  # from INDEX.keys, which anyone with a recipient could have written

    @classmethod
    def of(cls, key: CipherKey, salt: bytes = b"") -> "IndexKey":
        return cls(key.secret_for(f"{_PURPOSE} {salt.hex()}" if salt else _PURPOSE), salt)

    @property
    def literal(self) -> str:
        """As SQLCipher takes a key that needs no stretching."""
        return f"x'{self.secret.hex()}{self.salt.hex()}'"


def keys_file(index: Path) -> Path:
    return index.with_name(f"{index.name}.keys")


def for_new_index(key: CipherKey) -> IndexKey:
    return IndexKey.of(key.parts()[0] if isinstance(key, AgeKey) else key)


def candidates(index: Path, key: CipherKey, salt: bytes) -> Iterator[IndexKey]:
    if not isinstance(key, AgeKey):
        yield IndexKey.of(key)
        return
    yield from map(IndexKey.of, key.earlier_forms())
    yield from (IndexKey.of(part, salt) for part in key.parts())
    with suppress(VeilcapError):
        shared = key.open(Source(index.name, keys_file(index))).as_source().read(1024)
        if shared.startswith(KEYS_FORMAT) and len(shared) == len(KEYS_FORMAT) + 32:
            yield IndexKey(shared[len(KEYS_FORMAT) :], salt, is_borrowed=True)
