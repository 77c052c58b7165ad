"""age behind the cipher contract."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from veilcap.base.errors import FormatError, VeilcapError, WrongKeyError
from veilcap.ciphers.age import keys, payload
from veilcap.ciphers.age.header import is_age
from veilcap.ciphers.age.keys import AgeKey
from veilcap.ciphers.age.recipients import is_post_quantum, parse_recipient
from veilcap.ciphers.age.sealed import SealedFile, audience, inspect, seal
from veilcap.ciphers.contract import MOVE_AWAY, Cipher, Conversion, Converted, OtherSettingsError
from veilcap.storage.finding import EVERY_FILE
from veilcap.storage.sources import HEAD_BYTES, Source

SUFFIX = ".age"
_SEARCHED_FOR_KEYS = 2**16  # the first bytes of each input
_MOST_RECIPIENTS = 500  # their stanzas fit the largest header that is read
_POST_QUANTUM_WEIGHT = 17  # such a stanza is as long as that many others


class Age(Cipher):
    name, suffix, key_types, seals_files = "age", SUFFIX, (AgeKey,), True

    is_ciphertext = staticmethod(is_age)
    is_key_file = staticmethod(keys.is_key_file)
    parse_key = staticmethod(AgeKey._parse)

    def make_key_file(
        self, path: Path, passphrase: bool = False, post_quantum: bool = False, **others: Any
    ) -> str:
        self.refuse_options(others)
        given = None
        if passphrase:
            if not (given := keys.ask_passphrase(f"New passphrase for {path}")):
                raise VeilcapError("the passphrase is empty")
            if given != keys.ask_passphrase("The same again"):
                raise VeilcapError("the two passphrases differ")
        (key := AgeKey.generate(post_quantum=post_quantum)).save(path, given)
        return f"Wrote a key to {path}. Its recipient: {key.recipient}"

    def check(self, source: Source, key: AgeKey) -> None:
        key.open(source)

    def open(self, source: Source, key: AgeKey) -> Source:
        return key.open(source).as_source()

    def sealing(
        self,
        key: AgeKey | None,
        recipients: Sequence[str] = (),
        include_encrypted: bool = False,
        **others: Any,
    ) -> "Sealing":
        self.refuse_options(others)
        public_keys = [*(key.public_keys if key else ()), *map(parse_recipient, recipients)]
        weights = (_POST_QUANTUM_WEIGHT if is_post_quantum(x) else 1 for x in public_keys)
        if sum(weights) > _MOST_RECIPIENTS:
            raise VeilcapError(
                f"--recipient: past the limit of {_MOST_RECIPIENTS} recipients, of which a "
                f"post-quantum one counts as {_POST_QUANTUM_WEIGHT}"
            )
        return Sealing(key, tuple(dict.fromkeys(public_keys)), include_encrypted)

    def opening(self, key: AgeKey, **options: Any) -> Conversion:
        self.refuse_options(options)
        return Opening(key)


@dataclass(frozen=True)
class Sealing(Conversion):
    key: AgeKey | None
    public_keys: Sequence[bytes]
    include_encrypted: bool = False
    activity = "Encrypting"
    suffixes = EVERY_FILE
    takes_hidden = True
    output_suffix: ClassVar[str | None] = SUFFIX
    is_sealing = True

    @property
    def settings(self) -> object:
        return audience(self.public_keys).hex()

    @property
    def notices(self) -> list[str]:
        return ["File names and sizes are not hidden.", *mixed_kinds(self.public_keys)]

    def output_name(self, source: Source) -> str:
        return source.name + SUFFIX

    def output_bytes(self, source: Source) -> int:
        head = source.read(_SEARCHED_FOR_KEYS)
        if holds_key(Source.holding(source.name, head), self.key, self.public_keys):
            raise VeilcapError(
                f"{source.name}: is left out, since it holds the key of this very vault. Move it "
                "out of the folder, and keep it safe: nothing opens the vault without it."
            )
        if is_age(head) and not self.include_encrypted:
            raise VeilcapError(
                f"{source.name}: is left out, since it is encrypted already. To give a vault "
                "other recipients, use `veilcap vault rekey`. --include-encrypted encrypts "
                "it a second time, and opening it then takes both keys."
            )
        return self.guess_bytes(source.length())

    def guess_bytes(self, length: int) -> int:
        return HEAD_BYTES + 100 * len(self.public_keys) + payload.sealed_length(length)

    def convert(self, source: Source) -> Converted:
        if self.key is not None:
            return Converted(seal(source, self.public_keys))
        total = hashlib.sha256()
        pieces = seal(source, self.public_keys, total.update)
        return Converted(pieces, source_digest=total.hexdigest)

    def source_modified(self, output: Source) -> int | None:
        note = self.key.open(output).note if self.key else None
        return note.modified if note else None

    def is_output(self, source: Source, output: Source) -> bool | None:
        length = source.length()
        try:
            if self.key is None:  # anyone can tell the length, and nothing more
                if inspect(output)[0] != length:
                    return False
                return True if length == 0 else None
            sealed = self._open_own(self.key, output)
            if sealed.note and sealed.note.length != length:
                return False
            digest = _digest(sealed)
        except FormatError as error:
            raise FormatError(f"{error}. {MOVE_AWAY}") from None
        return digest == source.digest()

    def _open_own(self, key: AgeKey, output: Source) -> SealedFile:
        """An output that was sealed for the same recipients as this job's."""
        with suppress(WrongKeyError):
            sealed = key.open(output)
            if sealed.note and sealed.note.audience == audience(self.public_keys):
                return sealed
            # Without our note, a file shows only that the key opens it.
            if not sealed.note and len(self.public_keys) == sealed.recipients == 1:
                return sealed
        raise OtherSettingsError(f"{output.name}: was made for other keys or recipients")


@dataclass(frozen=True)
class Opening(Conversion):
    """A vault's files are secret sources, which are decrypted by being read."""

    key: AgeKey
    activity = "Decrypting"
    takes_hidden = True
    is_secret = True

    @property
    def settings(self) -> object:
        return self.key.id

    @property
    def opens_with(self) -> AgeKey:
        return self.key

    def output_name(self, source: Source) -> str:
        if source.is_secret:
            return source.name
        stem, _, suffix = source.name.rpartition(".")
        is_named = suffix.lower() == SUFFIX[1:] and stem.rpartition("/")[2].strip(".")
        return stem if is_named else source.name

    def output_bytes(self, source: Source) -> int:
        if not source.is_secret:
            self.key.open(source)
        return source.length()

    def convert(self, source: Source) -> Converted:
        if source.is_secret:
            return Converted(source.pieces(), source.modified())
        sealed = self.key.open(source)
        return Converted(sealed, sealed.note.modified if sealed.note else source.modified())

    def is_output(self, source: Source, output: Source) -> bool:
        return _digest(self.convert(source).pieces) == output.digest()


def holds_key(source: Source, key: AgeKey | None, public_keys: Iterable[bytes]) -> bool:
    """Whether it is `key`'s file with a passphrase, or begins with one of these keys' secrets."""
    head = source.read(_SEARCHED_FOR_KEYS)
    is_locked_key = key is not None and key.is_locked_in(head)
    return is_locked_key or not keys.public_keys_of_secrets_in(head).isdisjoint(public_keys)


def mixed_kinds(public_keys: Iterable[bytes]) -> list[str]:
    """A notice, if one is due."""
    if len(set(map(is_post_quantum, public_keys))) < 2:
        return []
    return ["Not all of the keys are post-quantum, so the files are not either."]


def _digest(pieces: Iterable[bytes]) -> str:
    total = hashlib.sha256()
    for piece in pieces:
        total.update(piece)
    return total.hexdigest()
