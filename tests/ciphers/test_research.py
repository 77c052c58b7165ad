import json
from pathlib import Path

import numpy as np
import pytest
import roll_cipher
from hypothesis import given
from hypothesis import strategies as st

import veilcap
from veilcap.ciphers import cipher_for, load_key
from veilcap.ciphers.research.built_in import BUILT_IN
from veilcap.ciphers.research.keys import ResearchKey
from veilcap.media.decoding import as_pixels
from veilcap.storage.sources import Source

SECRET = bytes(range(32))


@pytest.fixture
def encrypt(cli, desk):
    """Under a new key of these two functions."""

    def run(*functions):
        veilcap.register_cipher("mine", *functions)
        ResearchKey("mine", SECRET).save(Path("mine.key"))
        return cli("encrypt", "photos", "--key", "mine.key", "--size", "original", "-o", "out")

    return run


@pytest.mark.parametrize("cipher", [*BUILT_IN.values(), roll_cipher])
@given(height=st.integers(1, 40), width=st.integers(1, 40))
def test_any_size_comes_back(cipher, height, width):
    pixels = np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)
    sealed = cipher.encrypt(pixels, SECRET)
    np.testing.assert_array_equal(cipher.decrypt(sealed, SECRET), pixels)


def test_each_scheme_is_what_its_name_says():
    pixels = np.random.default_rng(0).integers(100, size=(64, 64, 3), dtype=np.uint8)
    blocks, pixelwise, chaos = (x.encrypt(pixels, SECRET) for x in BUILT_IN.values())

    def contents(picture, side):  # whatever the order, and negated or not
        cells = np.minimum(picture, ~picture).reshape(64 // side, side, 64 // side, side, 3)
        return np.sort(cells.swapaxes(1, 2).reshape(-1, 3 * side**2)).tolist()

    assert contents(blocks, 16) != contents(pixels, 16)
    assert sorted(contents(blocks, 16)) == sorted(contents(pixels, 16))
    assert contents(pixelwise, 1) == contents(pixels, 1)
    assert 0.45 < np.mean(pixelwise > 127) < 0.55
    assert np.bincount(chaos.ravel()).min() > 20


@pytest.mark.parametrize("name", BUILT_IN)
def test_the_first_format_opens(name, stored):
    key = load_key(stored / f"{name}-v1.key")
    pixels = (np.arange(20 * 36 * 3) % 251).astype(np.uint8).reshape(20, 36, 3)
    file = Source("x", stored / f"{name}-v1.cipher")
    np.testing.assert_array_equal(cipher_for(key).open_pixels(file, key), pixels)
    assert cipher_for(key).seal(pixels, key) == file.read()


def test_a_built_in_cipher_says_that_it_is_not_secure(cli, desk, pixels):
    assert "not secure" in cli("keygen", "c.key", "--cipher", "chaos").out
    assert (
        "not secure"
        in cli("encrypt", "photos", "--key", "c.key", "--size", "original", "-o", "v").err
    )
    assert cli("decrypt", "v", "--key", "c.key", "-o", "back").code == 0
    np.testing.assert_array_equal(as_pixels("back/one.png.png"), pixels)
    assert "wrong key" in cli("decrypt", "v", "--key", "my.key", "-o", "other").err
    assert "--repair: not for" in cli("decrypt", "v", "--key", "c.key", "--repair", "-o", "x").err
    assert "choose one of: age, drpe, blocks" in cli("keygen", "x.key", "--cipher", "nope").err


def test_a_cipher_may_give_a_complex_field(cli, encrypt, pixels):
    result = encrypt(
        lambda x, _: np.fft.fft2(x, axes=(0, 1)), lambda x, _: np.fft.ifft2(x, axes=(0, 1)).real
    )
    assert (result.code, cli("decrypt", "out", "--key", "mine.key", "-o", "back").code) == (0, 0)
    np.testing.assert_array_equal(as_pixels("back/one.png.png"), pixels)


@pytest.mark.parametrize("kind", [">u2", np.longdouble])
def test_any_kind_of_number_is_stored(kind, cli, encrypt, pixels):
    encrypt(lambda x, _: (~x).astype(kind), lambda x, _: 255 - x)
    assert cli("decrypt", "out", "--key", "mine.key", "-o", "back").code == 0
    np.testing.assert_array_equal(as_pixels("back/one.png.png"), pixels)


def test_a_registered_cipher_works_from_python(tmp_path, pixels):
    veilcap.register_cipher("mine", roll_cipher.encrypt, roll_cipher.decrypt)
    (key := veilcap.ResearchKey.generate("mine")).save(str(tmp_path / "k"))
    sealed = key.encrypt(pixels)
    assert not np.array_equal(sealed, pixels)
    np.testing.assert_array_equal(veilcap.ResearchKey.load(tmp_path / "k").decrypt(sealed), pixels)


def refuse(array, key):
    raise ValueError(f"bad key {key!r}, or {key.hex()}")


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        ((lambda x, _: ~x, lambda x, _: x), "decrypt does not undo its encrypt"),
        ((lambda x, _: None, lambda x, _: x), "must return finite numbers"),
        ((lambda x, _: x, lambda x, _: x[..., 0]), "must decrypt to values"),
        ((lambda x, _: (x, 7), lambda x, _: x), "must return one array, and gave a tuple"),
        ((refuse, refuse), "ValueError: bad key (the key), or (the key)"),
    ],
)
def test_a_faulty_cipher_writes_nothing(functions, message, encrypt):
    result = encrypt(*functions)
    assert result.code
    assert "one.png: the cipher mine" in result.err
    assert message in result.err
    assert not list(Path("out").rglob("*.cipher"))


def test_an_edited_cipher_gives_no_wrong_photo_and_no_stale_features(cli, encrypt):
    encrypt(roll_cipher.encrypt, roll_cipher.decrypt)
    before = load_key("mine.key").identity
    veilcap.register_cipher("mine", lambda x, _: ~x, lambda x, _: ~x)
    assert "no longer gives back" in cli("decrypt", "out", "--key", "mine.key", "-o", "back").err
    assert load_key("mine.key").identity != before


def test_a_key_is_checked_and_never_quoted(desk):
    (key := ResearchKey("chaos", SECRET)).save(file := Path("c.key"))
    file.write_text(file.read_text().replace("0a0b", "0a0c"))
    with pytest.raises(veilcap.FormatError, match=r"^c\.key: the key has been altered or damaged$"):
        load_key(file)
    assert repr(key) == "ResearchKey(cipher='chaos')"


def test_a_model_learns_from_the_files_or_from_photos(cli, drawings, photo_run, tmp_path):
    key, vault, data = tmp_path / "b.key", tmp_path / "vault", ["--data", drawings]
    cli("keygen", key, "--cipher", "blocks")
    cli("encrypt", drawings, "--key", key, "--size", "32", "-o", vault)
    quick = ["--set", "encoder.size=32", "--set", "training.epochs=1", *data]
    assert cli("train", "tiny", *quick, "--encrypt-with", key, "-o", tmp_path / "a").code == 0
    assert cli("train", "tiny", *quick, "--images", vault, "-o", tmp_path / "b").code == 0
    first, second = (json.loads((tmp_path / x / "model/model.json").read_text()) for x in "ab")
    assert first == second
    assert (first["input"]["kind"], len(first["normalisation"]["mean"])) == ("ciphertext", 3)
    assert cli("caption", vault, "--model", tmp_path / "a").code == 0
    assert "reads only ciphertexts" in cli("caption", drawings, "--model", tmp_path / "a").err
    sealed, plain = (veilcap.load(photo_run).caption(x, key=key) for x in (vault, drawings))
    assert [x.caption for x in sealed] == [x.caption for x in plain]
