"""An age file's header: the file's own key, wrapped once for each recipient, and a MAC."""

import base64
import hmac
import re
import string
from collections.abc import Sequence
from typing import NamedTuple, Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from veilcap.base.errors import FormatError, NewerFormatError
from veilcap.storage.sources import Source

FILE_KEY_BYTES, TAG_BYTES, MAX_BYTES = 16, 16, 2**16
MAX_ARMORED_BYTES = 2**28
_MAGIC, _FIRST_LINE = b"age-encryption.org/", b"age-encryption.org/v1\n"
_BEGIN, _END = b"-----BEGIN AGE ENCRYPTED FILE-----", b"-----END AGE ENCRYPTED FILE-----"
_STANZA = re.compile(rb"->((?: [!-~]+)+)\n((?:[A-Za-z0-9+/]{64}\n)*[A-Za-z0-9+/]{0,63})\n")
_MAC = re.compile(rb"--- ([A-Za-z0-9+/]{43})\n")


def is_age(head: bytes) -> bool:
    return head.startswith(_MAGIC) or head.lstrip().startswith(_BEGIN)


def unarmored(source: Source) -> Source:
    """`age --armor` writes a file as base64 between two lines. It is decoded in memory."""
    if not source.read(MAX_BYTES).lstrip().startswith(_BEGIN):
        return source
    if (length := source.length()) > MAX_ARMORED_BYTES:
        raise FormatError(
            f"{source.name}: {length:,} bytes is past the limit of {MAX_ARMORED_BYTES:,} for an "
            "armored file. Open it with the age program, and encrypt it again without --armor."
        )
    text, end, rest = source.read().partition(_END)
    if not end:
        raise truncated(source.name)
    text = text[text.index(_BEGIN) + len(_BEGIN) :]
    text = text.translate(None, string.whitespace.encode())
    try:
        data = base64.b64decode(text, validate=True)
    except ValueError:
        raise altered(source.name) from None
    if rest.strip():
        raise altered(source.name)
    return Source.holding(source.name, data)


def truncated(name: str) -> FormatError:
    return FormatError(f"{name}: is truncated: its end is missing")


def altered(name: str) -> FormatError:
    return FormatError(f"{name}: has been altered or damaged since it was encrypted")


def derive(secret: bytes, salt: bytes, purpose: bytes) -> bytes:
    return HKDF(SHA256(), 32, salt, purpose).derive(secret)


def encode(data: bytes) -> bytes:
    return base64.b64encode(data).rstrip(b"=")


def decode(text: bytes) -> bytes:
    """Only the one spelling that `encode` gives. `ValueError` for any other."""
    if encode(data := base64.b64decode(text + b"=" * (-len(text) % 4))) != text:
        raise ValueError
    return data


class Stanza(NamedTuple):
    kind: bytes
    arguments: Sequence[bytes]
    body: bytes

    @classmethod
    def wrapping(cls, kind: bytes, arguments: Sequence[bytes], key: bytes, secret: bytes) -> Self:
        """`key` must be used for this stanza alone, since the nonce is zero."""
        return cls(kind, arguments, ChaCha20Poly1305(key).encrypt(bytes(12), secret, None))

    def unwrap(self, key: bytes) -> bytes | None:
        try:
            return ChaCha20Poly1305(key).decrypt(bytes(12), self.body, None)
        except InvalidTag:
            return None

    def to_bytes(self) -> bytes:
        body = encode(self.body)
        lines = (body[start : start + 64] for start in range(0, len(body) + 1, 64))
        return b"\n".join([b" ".join([b"->", self.kind, *self.arguments]), *lines, b""])


class Header(NamedTuple):
    stanzas: list[Stanza]
    signed: bytes  # all that the MAC covers
    mac: bytes

    @classmethod
    def new(cls, stanzas: list[Stanza], file_key: bytes) -> Self:
        signed = b"".join([_FIRST_LINE, *(stanza.to_bytes() for stanza in stanzas), b"---"])
        return cls(stanzas, signed, _mac(signed, file_key))

    @classmethod
    def parse(cls, head: bytes, name: str) -> Self:
        """`head` is the file's first `MAX_BYTES`, or all of it."""
        if head and _FIRST_LINE.startswith(head):
            raise truncated(name)
        if not head.startswith(_MAGIC):
            raise FormatError(f"{name}: {'is not an age file' if head else 'the file is empty'}")
        if re.match(rb"v[2-9]\n", head[len(_MAGIC) :]):
            raise NewerFormatError(f"{name}: is of a later version of age. Upgrade veilcap.")
        stanzas, at = [], len(_FIRST_LINE)
        try:
            while found := _STANZA.match(head, at):
                kind, *arguments = found[1].split()
                stanzas.append(Stanza(kind, arguments, decode(found[2].replace(b"\n", b""))))
                at = found.end()
            if (mac := _MAC.match(head, at)) and head.startswith(_FIRST_LINE):
                return cls(stanzas, head[: at + 3], decode(mac[1]))
        except ValueError:
            raise altered(name) from None
        is_text = re.fullmatch(rb"[ -~\n]*", head) is not None  # so the payload never began
        if is_text and len(head) >= MAX_BYTES:
            raise FormatError(f"{name}: its header is past the limit of {MAX_BYTES:,} bytes")
        raise truncated(name) if is_text else altered(name)

    def of_kind(self, kind: bytes) -> list[Stanza]:
        return [stanza for stanza in self.stanzas if stanza.kind == kind]

    def is_authentic(self, file_key: bytes) -> bool:
        return hmac.compare_digest(self.mac, _mac(self.signed, file_key))

    def to_bytes(self) -> bytes:
        return b"%b %b\n" % (self.signed, encode(self.mac))


def _mac(signed: bytes, file_key: bytes) -> bytes:
    return hmac.digest(derive(file_key, b"", b"header"), signed, "sha256")
