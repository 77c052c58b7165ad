import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import veilcap
from veilcap.audit.measures import psnr
from veilcap.ciphers.damage import Damage
from veilcap.ciphers.transforms import Transform
from veilcap.media.decoding import as_pixels

PHOTOS = sorted((Path(__file__).parents[2] / "examples" / "photos").glob("*.jpg"))
CAT = as_pixels(PHOTOS[1], 96)


def damaged(key, photo=CAT, **damage):
    whole = veilcap.encrypt(photo, key, size="original")
    return replace(whole, field=Damage(**damage).apply(whole.field, b""))


@pytest.fixture(scope="module")
def lens(key, tmp_path_factory):
    learned = veilcap.learn_lens([veilcap.encrypt(x, key, size=96) for x in PHOTOS])
    learned.save(file := tmp_path_factory.mktemp("lens") / "lens")
    return veilcap.Lens.load(file)


@pytest.mark.parametrize(
    ("damage", "least"),
    [
        ({}, 99),
        ({"pixel_loss": 0.2}, 55),
        ({"pixel_loss": 0.6}, 32),
        ({"noise": 0.25}, 40),
        ({"noise": 1}, 35),
        ({"noise": 1, "pixel_loss": 0.3}, 24),
        ({"noise": 1, "pixel_loss": 0.6}, 22),
    ],
)
def test_a_key_or_a_lens_repairs(damage, least, key, lens):
    for opener in (key, lens):
        found = veilcap.decrypt(damaged(key, **damage), opener, repair=True)
        assert psnr(found, CAT) > least


@pytest.mark.parametrize("deviation", [0.002, 0.02, 0.1])
def test_added_noise_is_made_no_worse(deviation, key):
    noise = np.random.default_rng(0).normal(0, deviation, (3, 96, 192)).astype("f").view("F")
    noisy = replace(whole := damaged(key), field=whole.field + noise)
    plain, repaired = (psnr(veilcap.decrypt(noisy, key, repair=x), CAT) for x in (False, True))
    assert repaired > plain - 0.5


def test_a_file_with_a_gap_is_not_passed_off_as_repaired(key):
    data = damaged(key).to_bytes()
    with pytest.raises(veilcap.FormatError, match="too damaged to repair"):
        veilcap.decrypt(data[:90_000] + data[94_096:], key, repair=True)


def test_other_domains_are_repaired_too():
    key = veilcap.Key(bytes(32), Transform.named("fresnel"))
    assert psnr(veilcap.decrypt(damaged(key, pixel_loss=0.6), key, repair=True), CAT) > 32


@pytest.mark.filterwarnings("error")
def test_nothing_left_is_black(key):
    assert not veilcap.decrypt(damaged(key, pixel_loss=1), key, repair=True).any()


@pytest.mark.parametrize("photo", [CAT, CAT[..., [0, 0, 0]]], ids=["colour", "grey"])
@pytest.mark.parametrize("damage", [{}, {"pixel_loss": 0.01}, {"noise": 0.1}])
def test_damage_is_named_with_the_flag(damage, photo, cli, desk, key, photo_run):
    damaged(key, photo, **damage).save("a.drpe")
    for command in (("decrypt", "-o", "back"), ("caption", "--model", photo_run)):
        result = cli(*command, "a.drpe", "--key", "my.key")
        assert ("a.drpe: the field is damaged. `veilcap decrypt --repair`" in result.err) == bool(
            damage
        )


@pytest.mark.parametrize(
    "harm",
    [
        lambda data: data[:-9001],
        lambda data: data[:20_000] + bytes(8192) + data[28_192:],
        lambda data: data[:20_000] + b"\xff" * 8192 + data[28_192:],
        lambda data: data[:20_000] + np.random.default_rng(0).bytes(4000) + data[24_000:],
    ],
    ids=["cut", "zeroed", "erased", "overwritten"],
)
def test_a_damaged_file_is_refused_until_repair_is_asked_for(harm, cli, desk, key, photo_run):
    Path("a.drpe").write_bytes(harm(damaged(key).to_bytes()))
    for command in (("decrypt", "-o", "back"), ("caption", "--model", photo_run)):
        refused = cli(*command, "a.drpe", "--key", "my.key")
        assert (refused.code > 0, "`veilcap decrypt --repair` may" in refused.err) == (True, True)
        assert cli(*command, "a.drpe", "--key", "my.key", "--repair").code == 0
    assert psnr(as_pixels("back/a.png"), CAT) > 45
    np.testing.assert_array_equal(
        veilcap.decrypt("a.drpe", key, repair=True), as_pixels("back/a.png")
    )


def test_evaluation_gets_its_score_back(cli, drawings, photo_run, key_file):
    def cider(*options):
        keys = "--encrypt-with", key_file, "--key", key_file, "--json", "--no-meteor"
        result = cli("evaluate", "--model", photo_run, "--data", drawings, *keys, *options)
        return json.loads(result.out)["corpus"]["CIDEr"]

    lost = "--pixel-loss", "0.6"
    assert cider(*lost) < 0.8 * cider() < cider(*lost, "--repair")


def test_both_formats_of_a_lens_open_but_the_first_cannot_repair(stored, key):
    first, second = (veilcap.Lens.load(stored / f"seed-v{x}.lens") for x in (1, 2))
    with pytest.raises(veilcap.VeilcapError, match="Learn it again"):
        first.masks(*first.shape)
    np.testing.assert_array_equal(second.masks(2, 3), key.masks(2, 3))
