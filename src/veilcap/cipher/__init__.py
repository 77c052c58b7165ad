"""Double random phase encoding: keys, the cipher and its files. DRPE is not secure."""

from veilcap.cipher.ciphertext import Ciphertext, Header, is_ciphertext, read_header
from veilcap.cipher.damage import Damage
from veilcap.cipher.drpe import decrypt, encrypt
from veilcap.cipher.keys import Key
from veilcap.cipher.lens import Lens
from veilcap.cipher.transforms import Transform

__all__ = [
    "Ciphertext",
    "Damage",
    "Header",
    "Key",
    "Lens",
    "Transform",
    "decrypt",
    "encrypt",
    "is_ciphertext",
    "read_header",
]
