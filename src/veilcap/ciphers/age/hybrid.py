"""age's post-quantum recipients: HPKE with ML-KEM-768 and X25519 together (X-Wing)."""

import hashlib

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.mlkem import MLKEM768PrivateKey, MLKEM768PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from veilcap.ciphers.age.header import FILE_KEY_BYTES, TAG_BYTES, Stanza, decode, encode

KIND = b"mlkem768x25519"
PUBLIC_BYTES = 1216
_LATTICE_BYTES, _SHARE_BYTES = 1184, 1120
_INFO = b"age-encryption.org/" + KIND
_SUITE = hpke.Suite(hpke.KEM.MLKEM768_X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.CHACHA20_POLY1305)


def public_key(seed: bytes) -> bytes:
    return b"".join(half.public_key().public_bytes_raw() for half in _halves(seed))


def wrap(file_key: bytes, recipient: bytes) -> Stanza:
    public = hpke.MLKEM768X25519PublicKey(
        MLKEM768PublicKey.from_public_bytes(recipient[:_LATTICE_BYTES]),
        X25519PublicKey.from_public_bytes(recipient[_LATTICE_BYTES:]),
    )
    sealed = _SUITE.encrypt(file_key, public, _INFO)
    return Stanza(KIND, [encode(sealed[:_SHARE_BYTES])], sealed[_SHARE_BYTES:])


def unwrap(stanza: Stanza, seed: bytes) -> bytes | None:
    """None if it is someone else's. `ValueError` if it is malformed."""
    [share] = map(decode, stanza.arguments)
    if len(share) != _SHARE_BYTES or len(stanza.body) != FILE_KEY_BYTES + TAG_BYTES:
        raise ValueError
    identity = hpke.MLKEM768X25519PrivateKey(*_halves(seed))
    try:
        return _SUITE.decrypt(share + stanza.body, identity, _INFO)
    except InvalidTag:
        return None


def _halves(seed: bytes) -> tuple[MLKEM768PrivateKey, X25519PrivateKey]:
    expanded = hashlib.shake_256(seed).digest(96)
    lattice = MLKEM768PrivateKey.from_seed_bytes(expanded[:64])
    return lattice, X25519PrivateKey.from_private_bytes(expanded[64:])
