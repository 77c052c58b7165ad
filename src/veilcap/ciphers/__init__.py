"""The cipher contract, and the table that tells whose a file or key is."""

import os
from typing import overload

from veilcap.base.errors import FormatError, VeilcapError, WrongKeyError
from veilcap.base.files import StrPath
from veilcap.ciphers.age.cipher import Age
from veilcap.ciphers.array_cipher import ArrayCipher
from veilcap.ciphers.contract import Cipher, CipherKey, read_key_file
from veilcap.ciphers.drpe.cipher import Drpe
from veilcap.ciphers.optical import OpticalCipher
from veilcap.ciphers.research.cipher import Research
from veilcap.ciphers.research.plugins import find_functions
from veilcap.media.formats import PHOTO_SUFFIXES
from veilcap.storage.sources import HEAD_BYTES, Source

DEFAULT: Cipher = Age()
OPTICAL: OpticalCipher = Drpe()  # the one that lenses, arrays and the service's sliders are for
CIPHERS: tuple[Cipher, ...] = (DEFAULT, OPTICAL, Research())
CIPHERTEXT_SUFFIXES = frozenset(cipher.suffix for cipher in CIPHERS)
# A sealed file is a picture only if its name says so: a.jpg.age, and not a.mp4.age.
INPUT_SUFFIXES = PHOTO_SUFFIXES | {
    inner + cipher.suffix
    for cipher in CIPHERS
    for inner in (PHOTO_SUFFIXES if cipher.seals_files else [""])
}


def cipher_named(name: str) -> Cipher:
    for cipher in (DEFAULT, OPTICAL):
        if cipher.name == name:
            return cipher
    find_functions(name)
    return Research(name)


def cipher_of(source: Source) -> Cipher | None:
    """Whose ciphertext it is, by its content."""
    head = source.read(HEAD_BYTES)
    return next((cipher for cipher in CIPHERS if cipher.is_ciphertext(head)), None)


def cipher_for(key: object) -> Cipher:
    for cipher in CIPHERS:
        if isinstance(key, cipher.key_types):
            return cipher
    raise VeilcapError(f"expected a key, a lens or a path, but got {type(key).__name__}")


def require_cipher(cipher: Cipher, name: str, key: CipherKey) -> None:
    if (other := cipher_for(key)) is not cipher:
        raise WrongKeyError(
            f"{name}: wrong key: its cipher is {cipher.name}, and the key's is {other.name}"
        )


def check_key(cipher: Cipher, source: Source, key: CipherKey) -> None:
    require_cipher(cipher, source.name, key)
    cipher.check(source, key)


def unsealed(source: Source, key: CipherKey | None) -> Source:
    """The file within, if `source` is a sealed file. Any other as it is.

    It is decrypted as it is read, so damage is found by the read that meets it. `loaded()` holds
    a small one in memory.
    """
    if (cipher := cipher_of(source)) is None or not cipher.seals_files:
        return source
    if key is None:
        raise VeilcapError(f"{source.name}: is encrypted. Pass --key to decrypt it in memory.")
    require_cipher(cipher, source.name, key)
    opened = cipher.open(source, key)
    if cipher_of(opened):
        raise FormatError(f"{source.name}: holds another ciphertext. Decrypt it first.")
    return opened


def as_array_cipher(cipher: Cipher, name: str) -> ArrayCipher:
    if not isinstance(cipher, ArrayCipher):
        raise VeilcapError(f"{name}: this takes DRPE or a research cipher, and not {cipher.name}")
    return cipher


def as_optical(cipher: Cipher, name: str) -> OpticalCipher:
    if not isinstance(cipher, OpticalCipher):
        raise VeilcapError(f"{name}: this takes an optical cipher, and its cipher is {cipher.name}")
    return cipher


def plain_name(name: str) -> str:
    """A ciphertext's name without its cipher's suffix; any other as it is."""
    stem, dot, suffix = name.rpartition(".")
    return stem if dot + suffix.lower() in CIPHERTEXT_SUFFIXES else name


def load_key(path: StrPath) -> CipherKey:
    data = read_key_file(path, lambda head: any(x.is_key_file(head) for x in CIPHERS))
    cipher = next(cipher for cipher in CIPHERS if cipher.is_key_file(data[:HEAD_BYTES]))
    return cipher.parse_key(data, str(path))


@overload
def as_key(given: CipherKey | StrPath) -> CipherKey: ...
@overload
def as_key(given: None) -> None: ...
def as_key(given: CipherKey | StrPath | None) -> CipherKey | None:
    """The key itself, whether it was given or its file was."""
    return load_key(given) if isinstance(given, str | os.PathLike) else given
