"""Encrypting and decrypting from Python."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from programs import program

import veilcap
from veilcap import AgeKey, FormatError, ResearchKey, VeilcapError, WrongKeyError

pytestmark = pytest.mark.usefixtures("desk", "empty_cache")

KEY = AgeKey.generate()


def test_one_file_is_sealed_and_opened_with_an_age_key():
    data = Path("photos/one.png").read_bytes()
    KEY.save("age.key")
    for given, expected in [("photos/one.png", data), (data, data), (b"", b"")]:
        Path("one.age").write_bytes(sealed := veilcap.encrypt(given, KEY))
        assert veilcap.decrypt(sealed, KEY) == veilcap.decrypt(Path("one.age"), KEY) == expected
        command = [program("age"), "-d", "-i", "age.key", "one.age"]
        assert subprocess.run(command, capture_output=True, check=True).stdout == expected
    with pytest.raises(WrongKeyError):
        veilcap.decrypt(sealed, AgeKey.generate())
    with pytest.raises(FormatError, match="truncated"):
        veilcap.decrypt(sealed[:-1], KEY)


def test_a_drpe_key_still_gives_a_field_and_pixels(key, pixels):
    assert veilcap.encrypt(pixels, key).field.shape == (3, 256, 256)
    ciphertext = veilcap.encrypt(photo=pixels, key=key, size="original")
    np.testing.assert_array_equal(veilcap.decrypt(ciphertext=ciphertext, key=key), pixels)


def test_a_mistake_says_what_to_use(pixels):
    for call, message in [
        (lambda: veilcap.encrypt(pixels, KEY), "path or bytes"),
        (lambda: veilcap.encrypt(b"", KEY, size=8), "for DRPE keys"),
        (lambda: veilcap.decrypt(b"", KEY, repair=True), "for DRPE keys"),
        (lambda: veilcap.encrypt(pixels, "my.key"), "encrypt_files"),
        (lambda: veilcap.decrypt(b"", ResearchKey.generate("blocks")), "decrypt_files"),
        (lambda: veilcap.encrypt_files("photos", "vault"), "--key or --recipient"),
    ]:
        with pytest.raises(VeilcapError, match=message):
            call()


def test_the_commands_have_twins_that_return_a_report(key):
    report = veilcap.encrypt_files(["photos", "absent.png"], "fields", key="my.key", size=8)
    assert (report.written, len(report.errors)) == (2, 1)
    assert veilcap.decrypt_files(Path("fields"), Path("back"), key=key).written == 2
    assert veilcap.export_arrays("fields", "arrays").written == 2
    assert np.load("arrays/one.png.npy").size == 3 * 8 * 8
    assert veilcap.export_arrays("fields", "arrays", resume=True).skipped == 2
