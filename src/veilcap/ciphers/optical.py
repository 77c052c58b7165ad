"""What only an optical cipher offers: fields, lenses and repair."""

from abc import abstractmethod
from typing import Any, Protocol, runtime_checkable

from veilcap.base.files import StrPath
from veilcap.ciphers.array_cipher import ArrayCipher, ArrayKey, Sealed
from veilcap.ciphers.contract import CipherKey, Conversion
from veilcap.media.decoding import Field, Pixels
from veilcap.storage.sources import Source


@runtime_checkable
class OpticalLens(Protocol):
    """It opens the ciphertexts of one key and size, nearly as that key does."""

    id: str
    key_id: str
    shape: tuple[int, int]


@runtime_checkable
class SealedField(Protocol):
    """A ciphertext in memory."""

    @property
    def field(self) -> Field: ...

    def to_bytes(self) -> bytes: ...


class OpticalCipher(ArrayCipher):
    """Its arrays are fields, (3, height, width)."""

    @abstractmethod
    def generate_key(self) -> ArrayKey: ...

    @abstractmethod
    def load_lens(self, path: StrPath) -> CipherKey: ...

    @abstractmethod
    def mended(self, source: Source) -> Source:
        """A file that was cut or altered, made valid again, with zeros for what is lost."""

    @abstractmethod
    def require_repairs(self, key: Any) -> None: ...

    @abstractmethod
    def repair(self, sealed: Sealed, key: Any) -> Pixels:
        """As `decrypt`, and far better if the field has lost pixels or taken noise."""

    @abstractmethod
    def exporting(self, file_format: str, size: str | None) -> Conversion:
        """From ciphertexts and keys to plain arrays."""
