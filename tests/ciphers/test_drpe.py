import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from veilcap.base.errors import VeilcapError, WrongKeyError
from veilcap.ciphers import OPTICAL
from veilcap.ciphers.damage import Damage
from veilcap.ciphers.drpe import Key, decrypt, encrypt, keys
from veilcap.ciphers.drpe.encoding import decrypt_field
from veilcap.ciphers.transforms import Transform

sides = st.integers(1, 70)


@given(sides, sides, st.binary(min_size=32, max_size=32), st.sampled_from([1, 255]))
def test_decryption_inverts_encryption_at_any_size(height, width, secret, step):
    levels = np.random.default_rng(list(secret)).integers(0, 255 // step + 1, (height, width, 3))
    photo, key = (levels * step).astype(np.uint8), Key(secret, Transform())
    stored = encrypt(photo, key, size="original").to_bytes()
    np.testing.assert_array_equal(decrypt(stored, key), photo)


def test_the_field_is_equation_1(key, pixels):
    def fourier(side):
        return np.exp(-2j * np.pi * np.outer(range(side), range(side)) / side)

    rows, columns = fourier(12), fourier(20)
    spatial, spectral = key.masks(12, 20)
    spectrum = rows @ (pixels.transpose(2, 0, 1) / 255 * spatial) @ columns
    expected = np.linalg.inv(rows) @ (spectrum * spectral) @ np.linalg.inv(columns)
    np.testing.assert_allclose(encrypt(pixels, key, size="original").field, expected, atol=1e-5)


def test_the_default_is_a_bilinear_copy(key, pixels):
    expected = Image.fromarray(pixels).resize((256, 256), Image.Resampling.BILINEAR)
    np.testing.assert_array_equal(decrypt(encrypt(pixels, key), key), expected)


def test_every_form_of_a_photo_gives_the_same_bytes(desk, key, pixels):
    path = Path("photos/one.png")
    forms = [path, str(path), path.read_bytes(), Image.fromarray(pixels), pixels]
    assert len({encrypt(form, key, size=8).to_bytes() for form in forms}) == 1


@pytest.mark.parametrize("size", [0, -1, 2.5, True, "256", None, 10**6])
def test_a_bad_size_is_refused(key, pixels, size):
    with pytest.raises(VeilcapError, match="size"):
        encrypt(pixels, key, size=size)


def test_a_wrong_key_is_refused_by_name(stored):
    with pytest.raises(WrongKeyError, match=r"seed-v1\.drpe: wrong key"):
        decrypt(stored / "seed-v1.drpe", Key.generate())


def test_derived_keys_are_repeatable_and_unrelated(key):
    family = [key, key.derive(b""), key.derive(b"a"), Key.generate().derive(b"a")]
    assert key.derive(b"a") == family[2]
    assert len(set(family)) == 4
    masks = np.reshape([member.masks(64, 64) for member in family], (8, -1))
    assert np.abs(masks @ masks.conj().T / 64**2 - np.eye(8)).max() < 0.1


def test_a_key_travels_to_worker_processes(key, stored):
    copy = pickle.loads(pickle.dumps(key))
    assert decrypt(stored / "seed-v1.drpe", copy).shape == (2, 3, 3)


def test_masks_are_kept_within_bounds_and_read_only(monkeypatch):
    key = Key.generate()
    first = key.masks(4, 4)
    assert key.masks(4, 4) is first
    assert not first.spatial.flags.writeable
    for width in range(5, 14):
        key.masks(4, width)
    second = key.masks(4, 4)
    assert second is not first
    monkeypatch.setattr(keys, "_KEPT_PIXELS", 100)
    assert key.masks(20, 20) is key.masks(20, 20)
    assert key.masks(4, 4) is not second


def test_threads_share_a_key(key, pixels):
    def run(size):
        return encrypt(pixels, key, size=size).to_bytes()

    sizes = [*range(1, 20)] * 3
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, sizes)) == list(map(run, sizes))


class TestDamage:
    @pytest.fixture
    def ones(self):
        return np.ones((3, 40, 50), np.complex64)

    @pytest.mark.parametrize("share", [0.2, 0.4, 0.6, 1])
    def test_pixel_loss_zeroes_that_share_in_every_channel(self, ones, share):
        field = Damage(pixel_loss=share).apply(ones, b"a")
        assert (field == field[0]).all()
        assert np.mean(field == 0) == share
        assert np.mean(field == 1) == pytest.approx(1 - share)
        assert (ones == 1).all()

    def test_noise_is_equation_20(self, key, pixels):
        clean = encrypt(pixels, key, size=64).field
        m = (Damage(noise=0.5).apply(clean, b"a") / clean - 1) / 0.5
        np.testing.assert_allclose(m, np.broadcast_to(m[0].real, m.shape), atol=1e-5)
        quantiles = np.linspace(0, 1, 5)
        np.testing.assert_allclose(np.quantile(m.real, quantiles), quantiles, atol=0.03)

    def test_the_draw_depends_on_seed_and_label_alone(self, ones):
        cases = [(0, b"a"), (0, b"a"), (1, b"a"), (0, b"b")]
        drawn = [Damage(0.2, 0.5, seed).apply(ones, label).tobytes() for seed, label in cases]
        assert drawn[0] == drawn[1]
        assert len(set(drawn)) == 3

    def test_the_stream_never_changes(self):
        ones = np.ones((3, 2, 3), np.complex64)
        field = Damage(0.5, 1, seed=7).apply(ones, b"photo")
        np.testing.assert_allclose(field[0], [[0, 1.82512, 0], [1.90329, 0, 1.83459]], atol=1e-5)

    def test_no_damage_is_falsy(self, ones):
        assert not Damage(seed=3)
        assert Damage(noise=0.1)
        assert Damage().apply(ones, b"") is ones

    @pytest.mark.parametrize(
        "options",
        [
            {"pixel_loss": 20},
            {"pixel_loss": np.nan},
            {"noise": -1},
            {"noise": np.inf},
            {"seed": 0.5},
        ],
    )
    def test_bad_settings_are_refused(self, options):
        with pytest.raises(VeilcapError):
            Damage(**options)

    def test_decryption_clips_and_does_not_wrap(self, key):
        white = OPTICAL.encrypt(np.full((32, 32, 3), 255, np.uint8), key).array
        assert decrypt_field(Damage(noise=0.25).apply(white, b""), key).min() > 230
        assert not decrypt_field(Damage(pixel_loss=1).apply(white, b""), key).any()

    @pytest.mark.filterwarnings("error")
    def test_an_overflowing_field_decrypts(self, key, ones):
        assert decrypt_field(ones * np.float32(3e38), key).shape == (40, 50, 3)
