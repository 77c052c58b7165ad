import json

import imagecodecs
import numpy as np
import pytest
import roll_cipher
from PIL import Image

import veilcap
from veilcap.audit.measures import ssim
from veilcap.audit.specimens import from_picture
from veilcap.ciphers.research.built_in import BUILT_IN
from veilcap.ciphers.research.keys import ResearchKey
from veilcap.media.decoding import as_pixels
from veilcap.storage.sources import Source

SECRET = bytes(32)
CHAOS = BUILT_IN["chaos"].encrypt
CIPHERS = {name: x.encrypt for name, x in BUILT_IN.items()} | {
    "addition": roll_cipher.encrypt,
    "chained": lambda x, key: np.bitwise_xor.accumulate(CHAOS(x, key).ravel()).reshape(x.shape),
    "chained by columns": lambda x, key: (
        np.bitwise_xor.accumulate(CHAOS(x, key).T.reshape(3, -1), 1).reshape(x.T.shape).T
    ),
    "with alpha": lambda x, key: np.dstack([CHAOS(x, key), CHAOS(x, key[:9])[..., 0]]),
}


@pytest.fixture
def audit(tmp_path, crop):
    """Saves what `encrypt` makes of some photos, the first of which are known."""

    def run(encrypt, count=20, known=16, suffix=".png", **options):
        for folder in ("out", "plain"):
            (tmp_path / folder).mkdir()
        for number in range(count):
            sealed = encrypt(photo := crop(number, 96, 96), SECRET)
            file = tmp_path / "out" / f"{number}{suffix}"
            np.save(file, sealed) if suffix == ".npy" else Image.fromarray(sealed).save(file)
            if number < known:
                Image.fromarray(photo).save(tmp_path / "plain" / f"{number}.png")
        options = {"plain": tmp_path / "plain" if known else None, "model": None} | options
        [group] = veilcap.audit_archive(tmp_path / "out", tmp_path / "report", **options)["groups"]
        return group

    return run


@pytest.mark.parametrize(
    ("name", "suffix"),
    [*((name, ".png") for name in CIPHERS), ("chaos", ".bmp"), ("chaos", ".npy")],
)
def test_sixteen_pairs_give_back_the_other_photos(name, suffix, audit, crop, tmp_path):
    group = audit(CIPHERS[name], suffix=suffix, limit=4)
    assert (group["status"], group["learned_from"]) == ("recovered", 16)
    for number in range(16, 20):
        found = as_pixels(tmp_path / "report" / "recovered" / f"{number}.png")
        assert np.mean(found == crop(number, 96, 96)) > 0.99


def test_a_fresh_stream_for_each_photo_passes_the_measures_and_is_not_called_safe(audit, tmp_path):
    draw = np.random.default_rng(1)
    group = audit(lambda x, _: x ^ draw.integers(256, size=x.shape, dtype=np.uint8))
    assert (group["status"], group["visible"]["share"]) == ("not recovered", 0)
    assert "from known pairs" in group["tried"][1]
    measures = group["measures"]["ciphertext"]
    assert measures["npcr"]["noise"] == pytest.approx(100 * 255 / 256, abs=0.05)
    assert measures["chi_square"]["noise"] == pytest.approx(255, abs=20)
    for name in ("entropy", "psnr", "npcr", "uaci"):
        assert measures[name]["value"] == pytest.approx(measures[name]["noise"], rel=0.01)
    assert "no sign of safety" in (tmp_path / "report" / "report.html").read_text()


def test_too_few_pairs_are_no_recovery(audit):
    group = audit(CHAOS, pairs=2)
    assert group["status"] == "not recovered"
    assert group["reason"].startswith("2 pairs fit, but give only")


@pytest.mark.parametrize("known", [0, 1])
def test_what_is_in_plain_view_is_said_first(known, audit, as_default):
    def centre(photo, key):
        sealed = photo.copy()
        sealed[28:69, 28:69] = CHAOS(photo[28:69, 28:69], key)
        return sealed

    group = audit(centre, 3, known, model="default")
    assert group["status"] == "partly in the clear"
    assert group["visible"]["share"] == pytest.approx(0.82, abs=0.05)
    assert all(photo["caption_as_it_is"] for photo in group["photos"])


@pytest.mark.parametrize("name", BUILT_IN)
def test_scrambled_pictures_are_not_in_the_clear(name, audit):
    group = audit(CIPHERS[name], 6, 0)
    assert (group["status"], group["tried"]) == ("not recovered", ["looking at it"])
    assert group["visible"]["block"] == (16 if name == "blocks" else None)


def shuffled(photo, side):
    blocks = photo.reshape(96 // side, side, 96 // side, side, 3).swapaxes(1, 2)
    moved = np.random.default_rng(0).permutation(blocks.reshape(-1, side, side, 3))
    return moved.reshape(blocks.shape).swapaxes(1, 2).reshape(photo.shape)


@pytest.mark.parametrize(
    "encrypt",
    [
        lambda x, key: CHAOS(x, key) // 16,
        lambda x, _: shuffled(x // 20, 1),
        lambda x, _: np.abs(np.fft.fft2(shuffled(x, 1), axes=(0, 1))),
        *(lambda x, _, side=side: shuffled(x, side) for side in (3, 6, 12, 24)),
    ],
)
def test_faint_noise_and_blocks_of_any_size_are_not_in_the_clear(encrypt, audit):
    assert audit(encrypt, 6, 0, ".npy")["status"] == "not recovered"


@pytest.mark.parametrize("known", [0, 6])
@pytest.mark.parametrize("dimmed", [1, 8])
def test_a_photo_is_in_the_clear(dimmed, known, audit):
    group = audit(lambda x, _: x // dimmed, 6, known)
    assert group["visible"]["share"] > 0.9


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("channels", [0, slice(3)])
def test_levels_in_a_deep_file_are_read_as_they_are(channels, suffix, crop, tmp_path):
    levels = CHAOS(crop(0, 32, 32), SECRET)[..., channels]
    imagecodecs.imwrite(file := tmp_path / f"a{suffix}", levels.astype(np.uint16))
    np.testing.assert_array_equal(from_picture(Source("a", file)).pixels.squeeze(), levels)


def test_only_the_key_that_made_a_picture_is_measured(audit, key, tmp_path):
    assert audit(CHAOS, 3, 3, key=ResearchKey("chaos", SECRET))["sensitivity"]
    for other in (key(), ResearchKey("chaos")):
        with pytest.raises(veilcap.VeilcapError, match="does not make these ciphertexts"):
            veilcap.audit_archive(
                tmp_path / "out", tmp_path / "r", plain=tmp_path / "plain", key=other
            )


def test_a_field_within_a_photo_is_measured_and_opened(audit, crop, key, tmp_path):
    def centre(photo, _):
        field = (photo / 255).astype(complex)
        inner = veilcap.encrypt(photo[28:69, 28:69], key(), size="original").field
        field[28:69, 28:69] = inner.transpose(1, 2, 0)
        return field

    group = audit(centre, 6, 1, ".npy")
    assert (group["status"], group["visible"]["share"]) == (
        "recovered",
        round(1 - 41**2 / 96**2, 4),
    )
    assert group["measures"]["amplitude"]["npcr"]["value"] == pytest.approx(
        100 * 41**2 / 96**2, abs=1
    )
    found = as_pixels(tmp_path / "report" / "recovered" / "2.png")
    assert np.abs(found - crop(2, 96, 96).astype(int)).max() <= 2


def test_a_key_measures_sensitivity_and_stays_out_of_the_report(cli, vault, tmp_path, monkeypatch):
    vault(range(3), shape=(64, 64))
    monkeypatch.chdir(tmp_path)
    (key := ResearchKey("chaos")).save(tmp_path / "k")
    cli("encrypt", "plain", "--key", "k", "--size", "64", "-o", "v")
    assert cli("audit", "v", "--key", "k", "--no-captions", "-o", "r").code == 0
    [group] = json.loads(text := (tmp_path / "r" / "report.json").read_text())["groups"]
    found = group["sensitivity"]
    assert (group["cipher"], group["status"]) == ("chaos", "not recovered")
    assert found["key_npcr"]["value"] == pytest.approx(99.6, abs=0.4)
    assert found["key_uaci"]["noise"] == pytest.approx(33.46, abs=0.8)
    assert found["pixel_npcr"]["value"] == round(100 / 64**2 / 3, 4)
    assert key.secret.hex() not in text
    assert "made none of these" in cli("audit", "vault", "--key", "k", "-o", "other").err


def test_a_copy_is_found_anywhere_in_its_group(vault, tmp_path):
    for file in list((folder := vault(range(30))).iterdir()):
        file.with_name(f"copy-{file.name}").write_bytes(file.read_bytes())
    [group] = veilcap.audit_archive(folder, tmp_path / "r", limit=8, model=None)["groups"]
    for photo in group["photos"]:
        alike = photo["without_lens"]["most_alike"]
        assert (alike["difference"], alike["among"]) == (0, 59)
        assert alike["file"].removeprefix("copy-") == photo["file"].removeprefix("copy-")


def test_ssim_follows_its_equation(crop):
    dark, light = (np.full((20, 20, 3), x, np.uint8) for x in (50, 100))
    assert ssim(dark, light) == pytest.approx((2 * 50 * 100 + 2.55**2) / (50**2 + 100**2 + 2.55**2))
    assert ssim(crop(0), crop(0)) == pytest.approx(1)
    assert ssim(crop(0), ~crop(0)) < 0
