"""One file of the manifest: a head, a line for each entry, MACs and padding. It is written once.

Anyone who knows a recipient can write a log, but only a key's holder can read one. So whatever a
log holds is unknown to the store: the holders' secrets, its objects' tags and its own digest.
"""

import hashlib
import hmac
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, NamedTuple

from pydantic import Field

from veilcap.base.errors import FormatError, check_version
from veilcap.base.settings import Settings
from veilcap.ciphers.age import AgeKey
from veilcap.ciphers.age.sealed import NewFile, audience
from veilcap.storage.sources import Source
from veilcap.vault.entries import NOBODY, Entry, parse_lines
from veilcap.vault.layout import FORMAT, VERSION
from veilcap.vault.objects import SMALLEST_BYTES, padded_length, power_of_two

MAX_LOG_BYTES = 2**31
_COARSELY_PADDED = 2**16  # the exact length of a short log would tell of its few names
_MACS = b"\nmacs"

Id = Annotated[str, Field(pattern="^[0-9a-f]{32}$")]
Digest = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
PublicKey = Annotated[str, Field(pattern="^([0-9a-f]{2})+$")]


class Head(Settings):
    format: str = FORMAT
    version: int = VERSION
    vault: Id
    nonce: Id  # so that nobody can work out the log's digest
    run: Id  # shared by the logs of one job
    sequence: int  # above that of every log which its writer had read
    time: int  # nanoseconds since 1970; it only breaks ties
    recipients: list[PublicKey]
    confirmed: bool = False  # whether a user gave those, so that the store has not chosen them
    secret: Digest | None = None  # its writer's, if that held a key
    secrets: list[Digest] = Field(default_factory=list)  # those of all holders that it knew of
    parents: dict[Digest, str] = Field(default_factory=dict)  # logs that must exist, and names
    merged: list[Digest] = Field(default_factory=list)  # logs that this one replaces
    given_up: list[Digest] = Field(default_factory=list)  # logs whose absence is known
    erased: dict[Id, Id] = Field(default_factory=dict)  # the tags of objects removed on purpose


class Log(NamedTuple):
    name: str
    digest: str
    head: Head
    entries: list[Entry]
    macs: frozenset[str]

    @property
    def holder(self) -> str:
        return holder_id(self.head.secret)

    def has_mac_under(self, secret: str) -> bool:
        return _mac(secret, self.digest) in self.macs


def holder_secrets(key: AgeKey, public_keys: Sequence[bytes]) -> list[str]:
    """One for each identity that is a recipient. A vault of other recipients has other ones."""
    purpose = f"veilcap vault holder {audience(public_keys).hex()}"
    parts = (part for part in key.parts() if part.public_keys[0] in public_keys)
    return [part.secret_for(purpose).hex() for part in parts]


def holder_id(secret: str | None) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()[:16] if secret else NOBODY


def seal_log(head: Head, entries: Iterable[Entry]) -> tuple[str, Iterator[bytes]]:
    """Its digest, and the pieces of its age file."""
    lines = "".join([entry.to_line() for entry in entries])
    body = f"{head.model_dump_json()}\n{lines}".encode()
    digest = hashlib.sha256(body).hexdigest()
    macs = " ".join(["macs", *(_mac(secret, digest) for secret in head.secrets)])
    data = body + macs.encode()
    length = padded_length(len(data))
    if length < _COARSELY_PADDED:
        length = power_of_two(max(length, SMALLEST_BYTES))
    if length > MAX_LOG_BYTES // 2:
        raise FormatError(f"the manifest would pass its limit of {MAX_LOG_BYTES // 2:,} bytes")
    public_keys = [bytes.fromhex(recipient) for recipient in head.recipients]
    return digest, NewFile(public_keys).pieces([data.ljust(length)], length)


def read_log(stored: Source, key: AgeKey) -> Log:
    name = stored.name
    if stored.length() > MAX_LOG_BYTES:
        raise FormatError(f"{name}: is past the limit of {MAX_LOG_BYTES:,} bytes")
    data = b"".join(key.open(stored))
    end = data.rfind(_MACS) + 1
    try:
        first, _, lines = data[:end].decode().partition("\n")
        values = json.loads(first)
        if values["format"] != FORMAT:
            raise ValueError
        check_version(name, values["version"], VERSION)
        head, entries = Head.parse(values, name), parse_lines(lines)
        macs = frozenset(data[end:].decode().split()[1:])
    except (ValueError, RecursionError, LookupError, TypeError):
        raise FormatError(f"{name}: is not a valid log") from None
    log = Log(name, hashlib.sha256(memoryview(data)[:end]).hexdigest(), head, entries, macs)
    if head.secret and not log.has_mac_under(head.secret):
        raise FormatError(f"{name}: has been altered since it was written")
    return log


def _mac(secret: str, digest: str) -> str:
    return hmac.digest(bytes.fromhex(secret), bytes.fromhex(digest), "sha256").hex()
