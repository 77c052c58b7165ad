"""age identities, and their files as `age-keygen` writes them. No message quotes their content."""

import getpass
import re
import warnings
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Self

from veilcap.base.errors import FormatError, VeilcapError, WrongKeyError
from veilcap.base.files import StrPath
from veilcap.ciphers.age import recipients
from veilcap.ciphers.age.header import MAX_BYTES, Header, derive, is_age, unarmored
from veilcap.ciphers.age.sealed import SealedFile, audience, seal_with_passphrase
from veilcap.ciphers.contract import read_key_file, write_key_file
from veilcap.storage.sources import Source

_SECRET = re.compile(rb"age-secret-key-(?:pq-)?1[a-z0-9]{58}")
_KEY_LIKE = re.compile(rb"AGE-(SECRET-KEY|PLUGIN)-|\bage1\w{58}|BEGIN \w+ PRIVATE KEY")


class AgeKey:
    """An age key: one identity or, if its file had several, all of them."""

    __slots__ = ("_identities", "_locked_file", "public_keys")

    def __init__(self, identities: Sequence[bytes]) -> None:
        self._identities = tuple(dict.fromkeys(identities))
        self.public_keys = tuple(map(recipients.public_key, self._identities))
        self._locked_file: bytes | None = None  # its key file, if that has a passphrase

    @classmethod
    def generate(cls, *, post_quantum: bool = False) -> Self:
        """Make a new random key, which exists only in memory until you `save` it."""
        return cls([recipients.new_identity(post_quantum)])

    @classmethod
    def load(cls, path: StrPath, passphrase: str | None = None) -> Self:
        """If the file has a passphrase and none is given, it is asked for on the terminal."""
        return cls._parse(read_key_file(path, is_key_file), str(path), passphrase)

    @classmethod
    def _parse(cls, data: bytes, name: str, passphrase: str | None = None) -> Self:
        locked_file = data if is_age(data) else None
        if locked_file:
            data = _unlock(Source.holding(name, locked_file), passphrase)
        identities = []
        for number, line in enumerate(data.decode("utf-8-sig", "replace").splitlines(), 1):
            if not (line := line.strip()) or line.startswith("#"):
                continue
            if line.startswith("age1"):
                raise FormatError(
                    f"{name}: holds a recipient, which opens nothing. `encrypt` takes one as "
                    "--recipient."
                )
            if not (identity := recipients.parse_identity(line)):
                raise FormatError(
                    f"{name}: line {number} is damaged, or is an SSH or plug-in key, which "
                    "veilcap does not take"
                )
            identities.append(identity)
        if not identities:
            raise FormatError(f"{name}: holds no secret key")
        key = cls(identities)
        key._locked_file = locked_file
        return key

    def save(self, path: StrPath, passphrase: str | None = None) -> None:
        """Write an owner-only key file. An existing file is never replaced."""
        lines = [f"# created: {datetime.now().astimezone().isoformat(timespec='seconds')}"]
        for identity, public in zip(self._identities, self.public_keys, strict=True):
            lines.append(f"# public key: {recipients.recipient_text(public)}")
            lines.append(recipients.identity_text(identity))
        data = "\n".join([*lines, ""]).encode()
        if passphrase:
            data = self._locked_file = seal_with_passphrase(data, passphrase)
        write_key_file(Path(path), data)

    @property
    def recipient(self) -> str:
        """Whoever has this can encrypt for the key, and not decrypt."""
        return recipients.recipient_text(self.public_keys[0])

    @property
    def id(self) -> str:
        """A public name. Outputs record it, so it does not give the recipient away."""
        return audience(self.public_keys).hex()

    def secret_for(self, purpose: str) -> bytes:
        return derive(b"".join(self._identities), b"", purpose.encode())

    def parts(self) -> list[Self]:
        """A key for each of its identities."""
        return [type(self)([identity]) for identity in self._identities]

    def earlier_forms(self) -> list[Self]:
        """What its file may have held before identities were added at either end of it."""
        count = len(self._identities)
        spans = [slice(end) for end in range(count, 1, -1)]
        spans += [slice(start, None) for start in range(1, count - 1)]
        return [*(type(self)(self._identities[span]) for span in spans), *self.parts()]

    def open(self, source: Source) -> SealedFile:
        return SealedFile(source, self._unwrap, "this key")

    def is_locked_in(self, data: bytes) -> bool:
        """Whether `data` is this key's file, under its passphrase."""
        return data == self._locked_file

    def _unwrap(self, header: Header) -> bytes | None:
        stanzas = header.stanzas
        found = (recipients.unwrap(x, identity) for identity in self._identities for x in stanzas)
        return next(filter(None, found), None)

    def __repr__(self) -> str:
        return f"AgeKey(id={self.id!r})"


def is_key_file(head: bytes) -> bool:
    return is_age(head) or _KEY_LIKE.search(head) is not None


def public_keys_of_secrets_in(data: bytes) -> set[bytes]:
    """For each secret key that is written anywhere in `data`, in UTF-8 or UTF-16."""
    found = _SECRET.findall(data.replace(b"\0", b"").lower())
    identities = (recipients.parse_identity(text.decode()) for text in found)
    return {recipients.public_key(identity) for identity in identities if identity}


def ask_passphrase(prompt: str) -> str:
    with warnings.catch_warnings():
        warnings.simplefilter("error", getpass.GetPassWarning)  # it would read standard input
        try:
            return getpass.getpass(f"{prompt}: ")
        except (getpass.GetPassWarning, EOFError):
            raise VeilcapError(f"{prompt}: there is no terminal to ask on, or no answer") from None


def _unlock(source: Source, passphrase: str | None) -> bytes:
    name, source = source.name, unarmored(source)
    if not (stanzas := Header.parse(source.read(MAX_BYTES), name).of_kind(recipients.SCRYPT)):
        raise FormatError(f"{name}: is a ciphertext, not a key file")
    given = ask_passphrase(f"Passphrase for {name}") if passphrase is None else passphrase
    try:
        return b"".join(
            SealedFile(source, lambda _: recipients.unwrap_with_passphrase(stanzas[0], given), "")
        )
    except WrongKeyError:
        raise WrongKeyError(f"{name}: wrong passphrase") from None
