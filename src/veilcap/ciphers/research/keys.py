"""A research cipher's key: its name and 32 secret bytes. No message here quotes those."""

import re
import secrets
import tomllib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import tomli_w
from numpy.typing import NDArray

from veilcap.base.errors import FormatError, VeilcapError, check_version
from veilcap.base.files import StrPath
from veilcap.ciphers.contract import read_key_file, write_key_file
from veilcap.ciphers.hashing import shake
from veilcap.ciphers.research.plugins import Function, find_functions

VERSION = 1
_FORMAT = "veilcap-research-key"
_NOTICE = "# A key of a research cipher, which is not secure. Only the id is public.\n"


@dataclass(frozen=True)
class ResearchKey:
    """A key of a research cipher, which is not secure. `encrypt` and `decrypt` take arrays."""

    cipher: str
    secret: bytes = field(default_factory=lambda: secrets.token_bytes(32), repr=False)
    # What an attack has learned, which then decrypts in the secret's place.
    attack: Callable[[NDArray[Any]], NDArray[Any]] | None = field(default=None, repr=False)
    shape, transform = None, None

    @classmethod
    def generate(cls, cipher: str) -> Self:
        """Make a new random key for the built-in cipher or plug-in of that name."""
        find_functions(cipher)
        return cls(cipher)

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read a research cipher's key from its file."""
        return cls.parse(read_key_file(path, is_key_file), str(path))

    @classmethod
    def parse(cls, data: bytes, name: str) -> Self:
        fields: dict[str, Any] = {}
        with suppress(ValueError, RecursionError):
            fields = tomllib.loads(data.decode("utf-8-sig"))
            check_version(name, fields.get("version"), VERSION)
        with suppress(KeyError, TypeError, ValueError):
            key = cls(str(fields["cipher"]), bytes.fromhex(fields["secret"]))
            if key.id == fields["id"]:
                find_functions(key.cipher)
                return key
        raise FormatError(f"{name}: the key has been altered or damaged")

    def save(self, path: StrPath) -> None:
        """Write the key to a new file that only you can read."""
        fields = {"format": _FORMAT, "version": VERSION, "cipher": self.cipher, "id": self.id}
        write_key_file(Path(path), _NOTICE + tomli_w.dumps(fields | {"secret": self.secret.hex()}))

    @property
    def id(self) -> str:
        """A public name for the key, which does not give its secret away."""
        return self.secret_for("veilcap key id")[:16].hex()

    @property
    def identity(self) -> str:
        return self.id + find_functions(self.cipher).code

    def secret_for(self, purpose: str) -> bytes:
        return shake(purpose, 1, self.cipher, self.secret, length=32)

    def derive(self, label: bytes) -> Self:
        return replace(self, secret=self.secret_for(f"veilcap derived key {label.hex()}"))

    def flipped(self) -> Self:
        return replace(self, secret=self.secret[:-1] + bytes([self.secret[-1] ^ 1]))

    def encrypt(self, pixels: NDArray[Any]) -> Any:
        """Encrypt a picture's pixels, and return the cipher's array."""
        return self._call("encrypt", find_functions(self.cipher).encrypt, pixels)

    def decrypt(self, array: NDArray[Any]) -> Any:
        """Turn an array that `encrypt` returned back into the picture's pixels."""
        if self.attack:
            return self.attack(array)
        return self._call("decrypt", find_functions(self.cipher).decrypt, array)

    def _call(self, step: str, function: Function, array: NDArray[Any]) -> Any:
        try:
            return function(array.copy(), self.secret)  # a copy, which it may write to
        except MemoryError:
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            for spelling in (repr(self.secret), self.secret.hex(), str(list(self.secret))):
                cause = cause.replace(spelling, "(the key)")
        # Raised out here, so that the plug-in's own error, which may hold the key, is left behind.
        raise VeilcapError(f"the cipher {self.cipher} failed to {step} {array.shape}: {cause}")


def is_key_file(head: bytes) -> bool:
    return re.search(rb"""(?m)^\s*format\s*=\s*["']veilcap-research-key["']""", head) is not None
