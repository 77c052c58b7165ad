"""Whole age files.

Ours have one stanza more, which other programs pass over. It holds a `Note`, encrypted, so that
a file's time survives a bucket, and a cut file can be told from an altered one. A vault's
objects have a second, the label.
"""

import hashlib
import secrets
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from veilcap.base.errors import VeilcapError, WrongKeyError
from veilcap.ciphers.age import payload, recipients
from veilcap.ciphers.age.header import (
    FILE_KEY_BYTES,
    MAX_BYTES,
    Header,
    Stanza,
    altered,
    derive,
    truncated,
    unarmored,
)
from veilcap.storage.sources import DecodedSource, Source

_NOTE, _LAYOUT = b"veilcap-v1", struct.Struct(">Qq16s")
_LABEL = b"veilcap-label-v1"


class Note(NamedTuple):
    length: int
    modified: int  # nanoseconds since 1970
    audience: bytes


def audience(public_keys: Iterable[bytes]) -> bytes:
    """Names a set of recipients."""
    return hashlib.sha256(b"".join([_NOTE, *sorted(set(public_keys))])).digest()[:16]


class NewFile:
    """One age file that is about to be written. Its stanzas have a zero nonce, so use it once."""

    def __init__(self, public_keys: Sequence[bytes]) -> None:
        self._public_keys = public_keys
        self._file_key = secrets.token_bytes(FILE_KEY_BYTES)
        self.tag = _tag(self._file_key)

    def pieces(
        self, plain: Iterable[bytes], length: int, modified: int = 0, label: bytes = b""
    ) -> Iterator[bytes]:
        """All of `plain` but its last piece are whole multiples of a chunk long."""
        file_key = self._file_key
        note = _LAYOUT.pack(length, modified, audience(self._public_keys))
        stanzas = [recipients.wrap(file_key, public) for public in self._public_keys]
        for kind, body in ((_NOTE, note), (_LABEL, label)):
            if body:
                stanzas.append(Stanza.wrapping(kind, [], derive(file_key, b"", kind), body))
        yield Header.new(stanzas, file_key).to_bytes()
        yield from payload.seal(plain, file_key)


class Snapshot:
    """A file's length, time and content, which are refused unless they belong together."""

    def __init__(self, source: Source) -> None:
        self._source, self._before = source, source.fingerprint_now()
        self.length = source.length()
        self.modified = min(max(source.modified(), -(2**63)), 2**63 - 1)

    def pieces(self, observe: Callable[[bytes], None] | None = None) -> Iterator[bytes]:
        """`observe` is shown each piece, so that hashing needs no second read."""
        source, missing = self._source, self.length
        for piece in source.pieces(payload.CHUNK_BYTES):
            if observe:
                observe(piece)
            missing -= len(piece)
            yield piece
        is_stale = self._before.size not in (None, self.length)  # its length is from a listing
        if missing or is_stale or source.fingerprint_now() != self._before:
            raise VeilcapError(
                f"{source.name}: changed while it was read. Try again with --resume."
            )


def seal(
    source: Source, public_keys: Sequence[bytes], observe: Callable[[bytes], None] | None = None
) -> Iterator[bytes]:
    plain = Snapshot(source)
    yield from NewFile(public_keys).pieces(plain.pieces(observe), plain.length, plain.modified)


def _tag(file_key: bytes) -> str:
    """Tells a file from all others. Only its writer and its recipients can know it."""
    return derive(file_key, b"", b"veilcap-tag-v1")[:16].hex()


def seal_with_passphrase(data: bytes, passphrase: str) -> bytes:
    file_key = secrets.token_bytes(FILE_KEY_BYTES)
    header = Header.new([recipients.wrap_with_passphrase(file_key, passphrase)], file_key)
    return b"".join([header.to_bytes(), *payload.seal([data], file_key)])


def inspect(source: Source) -> tuple[int, int]:
    """What anyone can tell: the length of the file within, and the number of its recipients."""
    header = Header.parse((source := unarmored(source)).read(MAX_BYTES), source.name)
    if (length := payload.plain_length(source.length() - len(header.to_bytes()))) < 0:
        raise truncated(source.name)
    return length, _count_recipients(header)


def _count_recipients(header: Header) -> int:
    kinds = (stanza.kind for stanza in header.stanzas)
    return sum(kind not in (_NOTE, _LABEL) and not kind.endswith(b"-grease") for kind in kinds)


class SealedFile:
    """Making one checks the header and the length. Reading it checks the rest."""

    def __init__(self, source: Source, unwrap: Callable[[Header], bytes | None], key: str) -> None:
        """`unwrap` gives the file's key, and `key` says in a message what it tried."""
        name, self._source = source.name, unarmored(source)
        header = Header.parse(self._source.read(MAX_BYTES), name)
        try:
            file_key = unwrap(header)
        except ValueError:
            raise altered(name) from None
        if header.of_kind(recipients.SCRYPT) and len(header.stanzas) > 1:
            raise altered(name)
        if file_key is None:
            raise WrongKeyError(f"{name}: wrong key: it was not encrypted for {key}")
        if not header.is_authentic(file_key):
            raise altered(name)
        self.recipients = _count_recipients(header)
        self._header = header
        self._file_key = file_key
        self._start = len(header.to_bytes())
        self.note: Note | None = None
        for stanza in header.of_kind(_NOTE):
            if len(note := stanza.unwrap(derive(file_key, b"", _NOTE)) or b"") != _LAYOUT.size:
                raise altered(name)
            self.note = Note(*_LAYOUT.unpack(note))
            missing = self._start + payload.sealed_length(self.note.length) - self._source.length()
            if missing:
                raise truncated(name) if missing > 0 else altered(name)

    @property
    def tag(self) -> str:
        return _tag(self._file_key)

    @property
    def label(self) -> bytes | None:
        stanzas = self._header.of_kind(_LABEL)
        return stanzas[0].unwrap(derive(self._file_key, b"", _LABEL)) if stanzas else None

    def __iter__(self) -> Iterator[bytes]:
        return self._payload().chunks()

    def as_source(self) -> Source:
        """The file within. Each read of it fetches, decrypts and authenticates only its chunks."""
        plain = self._payload()
        return DecodedSource(
            self._source.name,
            self._source.path,
            decoded_length=plain.length,
            decode_range=plain.read_range,
        )

    def _payload(self) -> payload.Payload:
        return payload.Payload(self._source, self._start, self._file_key, self.note is not None)
