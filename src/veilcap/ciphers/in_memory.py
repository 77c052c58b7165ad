"""`veilcap.encrypt` and `veilcap.decrypt`: one file or picture, under age or DRPE."""

import os
from typing import NoReturn, overload

from veilcap.base.errors import VeilcapError
from veilcap.base.files import StrPath
from veilcap.ciphers import drpe
from veilcap.ciphers.age import AgeKey
from veilcap.ciphers.age.sealed import seal
from veilcap.ciphers.array_cipher import DEFAULT_SIZE
from veilcap.ciphers.drpe import Ciphertext, Key, Lens
from veilcap.ciphers.drpe.encoding import Size
from veilcap.media.decoding import Photo, Pixels
from veilcap.storage.placeholders import refuse_placeholder
from veilcap.storage.places import locate
from veilcap.storage.sources import Source


@overload
def encrypt(photo: StrPath | bytes, key: AgeKey) -> bytes: ...
@overload
def encrypt(photo: Photo, key: Key, *, size: Size = ...) -> Ciphertext: ...
def encrypt(photo: Photo, key: AgeKey | Key, *, size: Size | None = None) -> bytes | Ciphertext:
    """With an `AgeKey`, the bytes of an age file that holds any file, given as a path or as bytes.

    With a DRPE `Key`, a `Ciphertext` of a `size` x `size` copy of a photo (256 by default), or of
    every pixel if `size` is "original". DRPE is not secure: see docs/threat-model.md.
    """
    if isinstance(key, Key):
        return drpe.encrypt(photo, key, size=DEFAULT_SIZE if size is None else size)
    if not isinstance(key, AgeKey):
        _refuse_key(key, "encrypt")
    if size is not None:
        raise VeilcapError("size= is for DRPE keys. age encrypts the whole file as it is.")
    source = _as_source(photo)
    refuse_placeholder(source)
    return b"".join(seal(source, key.public_keys))


@overload
def decrypt(ciphertext: StrPath | bytes, key: AgeKey) -> bytes: ...
@overload
def decrypt(
    ciphertext: Ciphertext | StrPath | bytes, key: Key | Lens, *, repair: bool = ...
) -> Pixels: ...
def decrypt(
    ciphertext: Ciphertext | StrPath | bytes, key: AgeKey | Key | Lens, *, repair: bool = False
) -> bytes | Pixels:
    """With an `AgeKey`, the bytes of the file within an age file, given as a path or as bytes.

    With a DRPE `Key` or `Lens`, the photo as uint8 (height, width, 3). With `repair`, a field that
    has lost pixels or taken noise gives the photo that fits it best.
    """
    if isinstance(key, Key | Lens):
        return drpe.decrypt(ciphertext, key, repair=repair)
    if not isinstance(key, AgeKey):
        _refuse_key(key, "decrypt")
    if repair:
        raise VeilcapError("repair= is for DRPE keys. A damaged age file cannot be repaired.")
    return key.open(_as_source(ciphertext)).as_source().read()


def _as_source(file: object) -> Source:
    if isinstance(file, bytes):
        return Source.holding("the given bytes", file)
    if isinstance(file, str | os.PathLike):
        place = locate(file)
        return Source(str(place), place)
    raise VeilcapError(f"an AgeKey takes a file's path or bytes, but got {type(file).__name__}")


def _refuse_key(key: object, function: str) -> NoReturn:
    raise VeilcapError(
        f"{function} takes an AgeKey or a DRPE Key, but got {type(key).__name__}. "
        f"veilcap.{function}_files takes any cipher's key, or a key file's path."
    )
