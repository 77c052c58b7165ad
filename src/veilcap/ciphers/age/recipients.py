"""The ways to wrap a file's key: for a public key of either kind, and under a passphrase."""

import secrets
from collections.abc import Sequence

import bech32
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

from veilcap.base.errors import VeilcapError
from veilcap.ciphers.age import hybrid
from veilcap.ciphers.age.header import FILE_KEY_BYTES, TAG_BYTES, Stanza, decode, derive, encode

X25519, SCRYPT = b"X25519", b"scrypt"
WORK_FACTOR, _MOST_WORK = 18, 22  # log2 of scrypt's N: a second and 256 MiB, as `age` has it
_LABEL = b"age-encryption.org/v1/"
_SECRET, _HYBRID_SECRET = "age-secret-key-", "age-secret-key-pq-"
_HYBRID_MARK = b"pq"  # before the 32 bytes of a post-quantum identity, in memory


def to_text(prefix: str, key: bytes) -> str:
    return bech32.bech32_encode(prefix, bech32.convertbits(key, 8, 5) or [])


def from_text(prefix: str, text: str, length: int = 32) -> bytes | None:
    """None if it is another kind of key, or fails its checksum."""
    found, values = bech32.bech32_decode(text)
    key = bytes(bech32.convertbits(values or [], 5, 8, pad=False) or [])
    return key if found == prefix and len(key) == length else None


def new_identity(post_quantum: bool) -> bytes:
    return _HYBRID_MARK * post_quantum + secrets.token_bytes(32)


def parse_identity(text: str) -> bytes | None:
    seed = from_text(_HYBRID_SECRET, text)
    return _HYBRID_MARK + seed if seed else from_text(_SECRET, text)


def identity_text(identity: bytes) -> str:
    return to_text(_HYBRID_SECRET if _seed(identity) else _SECRET, identity[-32:]).upper()


def recipient_text(public: bytes) -> str:
    return to_text("age1pq" if is_post_quantum(public) else "age", public)


def is_post_quantum(public: bytes) -> bool:
    return len(public) == hybrid.PUBLIC_BYTES


def _seed(identity: bytes) -> bytes | None:
    """Of a post-quantum identity."""
    return identity[-32:] if len(identity) > 32 else None


def parse_recipient(text: str) -> bytes:
    """No message quotes it, since it may be a secret that was given by mistake."""
    text = text.strip()
    if public := from_text("age", text) or from_text("age1pq", text, hybrid.PUBLIC_BYTES):
        try:
            wrap(bytes(FILE_KEY_BYTES), public)
        except ValueError:  # a point of low order, with which anyone could decrypt
            raise VeilcapError("--recipient: is not a valid public key") from None
        return public
    if "AGE-SECRET-KEY-" in text.upper():
        raise VeilcapError("--recipient: was given a secret key. Give its recipient, age1...")
    raise VeilcapError(
        "--recipient: is mistyped, or not a public key as `veilcap keygen` prints it: age1 and 58 "
        "more characters, or a post-quantum age1pq1... SSH and plug-in keys are not taken."
    )


def public_key(secret: bytes) -> bytes:
    if seed := _seed(secret):
        return hybrid.public_key(seed)
    return X25519PrivateKey.from_private_bytes(secret).public_key().public_bytes_raw()


def wrap(file_key: bytes, recipient: bytes) -> Stanza:
    if is_post_quantum(recipient):
        return hybrid.wrap(file_key, recipient)
    ephemeral = X25519PrivateKey.generate()
    share = ephemeral.public_key().public_bytes_raw()
    shared = ephemeral.exchange(X25519PublicKey.from_public_bytes(recipient))
    key = derive(shared, share + recipient, _LABEL + X25519)
    return Stanza.wrapping(X25519, [encode(share)], key, file_key)


def unwrap(stanza: Stanza, secret: bytes) -> bytes | None:
    """None if it is someone else's. `ValueError` if it is malformed."""
    if seed := _seed(secret):
        return hybrid.unwrap(stanza, seed) if stanza.kind == hybrid.KIND else None
    if stanza.kind != X25519:
        return None
    [share] = map(decode, _arguments(stanza))
    identity = X25519PrivateKey.from_private_bytes(secret)
    shared = identity.exchange(X25519PublicKey.from_public_bytes(share))
    salt = share + identity.public_key().public_bytes_raw()
    return stanza.unwrap(derive(shared, salt, _LABEL + X25519))


def wrap_with_passphrase(file_key: bytes, passphrase: str) -> Stanza:
    salt = secrets.token_bytes(16)
    key = _stretch(passphrase, salt, WORK_FACTOR)
    return Stanza.wrapping(SCRYPT, [encode(salt), b"%d" % WORK_FACTOR], key, file_key)


def unwrap_with_passphrase(stanza: Stanza, passphrase: str) -> bytes | None:
    salt, work = _arguments(stanza)
    if len(salt := decode(salt)) != 16 or work not in (b"%d" % (x + 1) for x in range(_MOST_WORK)):
        raise ValueError
    return stanza.unwrap(_stretch(passphrase, salt, int(work)))


def _stretch(passphrase: str, salt: bytes, work: int) -> bytes:
    text = passphrase.encode(errors="surrogateescape")
    return Scrypt(_LABEL + SCRYPT + salt, 32, 2**work, r=8, p=1).derive(text)


def _arguments(stanza: Stanza) -> Sequence[bytes]:
    if len(stanza.body) != FILE_KEY_BYTES + TAG_BYTES:
        raise ValueError
    return stanza.arguments
