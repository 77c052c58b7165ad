"""What holds for every cipher."""

import numpy as np
import pytest
import roll_cipher

from veilcap import FormatError, WrongKeyError, register_cipher
from veilcap.ciphers import CIPHERS, cipher_for, cipher_named, cipher_of, load_key, plain_name
from veilcap.ciphers.research.built_in import BUILT_IN
from veilcap.media.decoding import as_pixels, encode_picture
from veilcap.storage.sources import Source

PIXELS = np.random.default_rng(0).integers(256, size=(20, 30, 3), dtype=np.uint8)
PHOTO = Source.holding("a/b.png", encode_picture(PIXELS, "PNG"))
NAMES = ["age", "drpe", "roll", *BUILT_IN]
register_cipher("roll", roll_cipher.encrypt, roll_cipher.decrypt)


def test_every_cipher_is_covered():
    assert {type(cipher_named(name)) for name in NAMES} == set(map(type, CIPHERS))


@pytest.mark.parametrize("name", NAMES)
def test_a_cipher_knows_and_opens_its_own_files(name, tmp_path):
    for file in ("key", "other"):
        cipher_named(name).make_key_file(tmp_path / file)
    cipher = cipher_for(key := load_key(tmp_path / "key"))
    assert isinstance(cipher, type(cipher_named(name)))
    assert (tmp_path / "key").stat().st_mode & 0o777 == 0o600

    whole = {} if cipher.seals_files else {"size": "original"}
    sealing, opening = cipher.sealing(key, **whole), cipher.opening(key)
    data = b"".join(sealing.convert(PHOTO).pieces)
    sealed = Source.holding(sealing.output_name(PHOTO), data)
    assert (sealed.name, plain_name(sealed.name)) == (PHOTO.name + cipher.suffix, PHOTO.name)
    assert (cipher_of(sealed), cipher_of(PHOTO)) == (cipher, None)
    assert len(data) <= sealing.output_bytes(PHOTO)

    opened = Source.holding(opening.output_name(sealed), b"".join(opening.convert(sealed).pieces))
    np.testing.assert_array_equal(as_pixels(opened), PIXELS)
    assert cipher.open(sealed, key).read() == opened.read()
    assert opening.has_secret_output(sealed)

    other = Source.holding("c.png", encode_picture(255 - PIXELS, "PNG"))
    assert [sealing.is_output(x, sealed) for x in (PHOTO, other)] == [True, False]
    assert [opening.is_output(sealed, x) for x in (opened, other)] == [True, False]

    derived = [
        load_key(tmp_path / x).secret_for(y)
        for x, y in [("key", "a"), ("key", "b"), ("other", "a")]
    ]
    assert len(set(derived)) == 3
    assert derived[0] == key.secret_for("a")

    with pytest.raises(WrongKeyError, match="wrong key"):
        cipher.open(sealed, load_key(tmp_path / "other"))
    with pytest.raises(FormatError, match="truncated"):
        cipher.open(Source.holding("cut", data[:-20]), key)
    with pytest.raises(FormatError, match="altered"):
        cipher.open(Source.holding("edited", data[:-1] + bytes([data[-1] ^ 1])), key).read()
