"""age behind the cipher contract."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from veilcap.base.errors import FatalError, FormatError, VeilcapError, WrongKeyError
from veilcap.ciphers.age import keys, payload
from veilcap.ciphers.age.header import is_age
from veilcap.ciphers.age.keys import AgeKey
from veilcap.ciphers.age.recipients import parse_recipient
from veilcap.ciphers.age.sealed import audience, seal
from veilcap.ciphers.contract import OTHER_SETTINGS, Cipher, Conversion, Converted
from veilcap.storage.finding import EVERY_FILE
from veilcap.storage.sources import HEAD_BYTES, Source

SUFFIX = ".age"
_MOST_RECIPIENTS = 500  # their stanzas fit the largest header that is read


class Age(Cipher):
    name, suffix, key_types, seals_files = "age", SUFFIX, (AgeKey,), True

    is_ciphertext = staticmethod(is_age)
    is_key_file = staticmethod(keys.is_key_file)
    parse_key = staticmethod(AgeKey._parse)

    def make_key_file(self, path: Path, passphrase: bool = False, **others: Any) -> str:
        self.refuse_options(others)
        given = None
        if passphrase:
            if not (given := keys.ask_passphrase(f"New passphrase for {path}")):
                raise VeilcapError("the passphrase is empty")
            if given != keys.ask_passphrase("The same again"):
                raise VeilcapError("the two passphrases differ")
        (key := AgeKey.generate()).save(path, given)
        return f"Wrote a key to {path}. Its recipient: {key.recipient}"

    def check(self, source: Source, key: AgeKey) -> None:
        key.open(source)

    def open(self, source: Source, key: AgeKey) -> Source:
        return key.open(source).as_source()

    def sealing(
        self, key: AgeKey | None, recipients: Sequence[str] = (), **others: Any
    ) -> Conversion:
        self.refuse_options(others)
        public_keys = [*(key.public_keys if key else ()), *map(parse_recipient, recipients)]
        if len(public_keys) > _MOST_RECIPIENTS:
            raise VeilcapError(f"--recipient: past the limit of {_MOST_RECIPIENTS} recipients")
        return Sealing(key, tuple(dict.fromkeys(public_keys)))

    def opening(self, key: AgeKey, **options: Any) -> Conversion:
        self.refuse_options(options)
        return Opening(key)


@dataclass(frozen=True)
class Sealing(Conversion):
    key: AgeKey | None
    public_keys: Sequence[bytes]
    activity, suffixes, takes_hidden, output_suffix = "Encrypting", EVERY_FILE, True, SUFFIX

    @property
    def settings(self) -> object:
        return audience(self.public_keys).hex()

    @property
    def notices(self) -> list[str]:
        return ["File names and sizes are not hidden."]

    def output_name(self, source: Source) -> str:
        return source.name + SUFFIX

    def output_bytes(self, source: Source) -> int:
        return self.guess_bytes(source.length())

    def guess_bytes(self, length: int) -> int:
        return HEAD_BYTES + 100 * len(self.public_keys) + payload.sealed_length(length)

    def convert(self, source: Source) -> Converted:
        return Converted(seal(source, self.public_keys))

    def is_output(self, source: Source, output: Source) -> bool | None:
        if self.key is None:
            return None
        try:
            sealed = self.key.open(output)
            # Without our note, a file shows only that the key opens it.
            alone = len(self.public_keys) == sealed.recipients == 1
            if not (sealed.note.audience == audience(self.public_keys) if sealed.note else alone):
                raise WrongKeyError
            digest = _digest(sealed)
        except WrongKeyError:
            raise FatalError(
                f"{output.name}: was made for other keys or recipients. {OTHER_SETTINGS}"
            ) from None
        except FormatError as error:
            raise FormatError(f"{error}. Move it away, or pass --overwrite.") from None
        return digest == source.digest()


@dataclass(frozen=True)
class Opening(Conversion):
    key: AgeKey
    activity, takes_hidden, is_secret = "Decrypting", True, True

    @property
    def settings(self) -> object:
        return self.key.id

    @property
    def opens_with(self) -> AgeKey:
        return self.key

    def output_name(self, source: Source) -> str:
        stem, _, suffix = source.name.rpartition(".")
        is_named = suffix.lower() == SUFFIX[1:] and stem.rpartition("/")[2].strip(".")
        return stem if is_named else source.name

    def output_bytes(self, source: Source) -> int:
        self.key.open(source)
        return source.length()

    def convert(self, source: Source) -> Converted:
        sealed = self.key.open(source)
        return Converted(sealed, sealed.note.modified if sealed.note else source.modified())

    def is_output(self, source: Source, output: Source) -> bool:
        return _digest(self.key.open(source)) == output.digest()


def _digest(pieces: Iterable[bytes]) -> str:
    total = hashlib.sha256()
    for piece in pieces:
        total.update(piece)
    return total.hexdigest()
