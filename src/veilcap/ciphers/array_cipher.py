"""Ciphers that turn a picture into an array, which a model can then be taught to read."""

from abc import abstractmethod
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from veilcap.base.errors import WrongKeyError
from veilcap.ciphers.contract import Cipher, CipherKey
from veilcap.ciphers.regions import Mask
from veilcap.ciphers.transforms import Transform
from veilcap.media.decoding import Picture, Pixels, encode_picture
from veilcap.storage.sources import Source

DEFAULT_SIZE = 256


class Header(NamedTuple):
    """What a ciphertext file says about itself. All of it is public."""

    key_id: str
    transform: Transform | None  # of an optical cipher
    shape: tuple[int, int]  # of the picture
    partial: bool = False  # only regions of it are encrypted


class Sealed(NamedTuple):
    array: NDArray[Any]
    regions: Mask | None = None


class ArrayKey(CipherKey, Protocol):
    @property
    def identity(self) -> str:
        """Public, and it changes whenever a photo's ciphertext could."""

    @property
    def shape(self) -> tuple[int, int] | None:
        """The one size that it fits, or None for any."""

    @property
    def transform(self) -> Transform | None: ...

    def derive(self, label: bytes) -> "ArrayKey": ...

    def flipped(self) -> "ArrayKey":
        """With one bit changed."""


class ArrayCipher(Cipher):
    warning: str  # that it is not secure

    @abstractmethod
    def read_header(self, source: Source) -> Header: ...

    @abstractmethod
    def read(self, source: Source) -> Sealed: ...

    @abstractmethod
    def encrypt(self, pixels: Pixels, key: Any, regions: Mask | None = None) -> Sealed: ...

    @abstractmethod
    def decrypt(self, sealed: Sealed, key: Any) -> Pixels: ...

    @abstractmethod
    def seal(self, pixels: Pixels, key: Any, regions: Mask | None = None) -> bytes:
        """A ciphertext file."""

    @abstractmethod
    def open_pixels(self, source: Source, key: Any) -> Pixels:
        """The picture in a ciphertext file, for those who have no use for `open`'s PNG."""

    @abstractmethod
    def array_bytes(self, height: int, width: int, name: str) -> int:
        """About how large an array is. One past the limit is refused."""

    def as_picture(self, sealed: Sealed) -> Picture:
        """What a model, or anyone without the key, gets to see."""
        return sealed.array

    def require_fit(self, name: str, key_id: str, shape: tuple[int, ...] | None, key: Any) -> None:
        """Refuse the ciphertext `name` unless the key opens it. Regions have no one `shape`."""
        require_key(name, key_id, key)

    def require_size(self, key: Any, side: int) -> None:
        """Refuse a size that the key does not fit."""

    def check(self, source: Source, key: Any) -> None:
        key_id, _, shape, partial = self.read_header(source)
        try:
            self.require_fit(source.name, key_id, None if partial else shape, key)
        except WrongKeyError:
            self.read(source)  # an altered id is damage, and must not pass for a wrong key
            raise

    def open(self, source: Source, key: Any) -> Source:
        return Source.holding(source.name, encode_picture(self.open_pixels(source, key), "PNG"))


def require_key(name: str, key_id: str, key: CipherKey) -> None:
    if key_id != key.id:
        raise WrongKeyError(
            f"{name}: wrong key: it was encrypted with key {key_id}, but this is key {key.id}"
        )
