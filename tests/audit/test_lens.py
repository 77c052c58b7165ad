import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import veilcap
from veilcap import FormatError, Lens, NewerFormatError, VeilcapError, WrongKeyError
from veilcap.audit.alignment import find_seam
from veilcap.ciphers.damage import Damage
from veilcap.ciphers.transforms import NAMES

FIXTURES = Path(__file__).parents[1] / "fixtures" / "cipher"


@pytest.fixture
def opens(crop, key, error):
    """Whether a lens opens a photo that it has not seen."""

    def opens(lens, key=key()):  # noqa: B008
        photo = crop(99, *lens.shape)
        return (
            error(veilcap.decrypt(veilcap.encrypt(photo, key, size="original"), lens), photo) <= 1
        )

    return opens


@pytest.mark.parametrize("name", NAMES)
def test_ciphertexts_alone_give_a_lens_in_every_domain(name, crop, key, opens):
    ciphertexts = [
        veilcap.encrypt(crop(n, 37, 50), key(1, name), size="original") for n in range(3)
    ]
    assert opens(veilcap.learn_lens(ciphertexts), key(1, name))


@pytest.mark.parametrize("number", range(3))
def test_one_colour_ciphertext_is_enough(number, vault, cli, opens, tmp_path):
    assert cli("lens", vault([number]), "-o", tmp_path / "lens").code == 0
    assert (tmp_path / "lens").stat().st_mode & 0o777 == 0o600
    assert opens(Lens.load(tmp_path / "lens"))
    assert "already exists" in cli("lens", tmp_path / "vault", "-o", tmp_path / "lens").err


def test_known_photos_need_not_be_smooth_or_in_colour(key, opens, tmp_path):
    (tmp_path / "plain").mkdir()
    for number, noise in enumerate(
        np.random.default_rng(0).integers(0, 256, (2, 40, 40), np.uint8)
    ):
        Image.fromarray(noise).save(photo := tmp_path / "plain" / f"{number}.png")
        veilcap.encrypt(photo, key(), size=40).save(tmp_path / "vault" / f"{number}.png.drpe")
    assert opens(veilcap.learn_lens(tmp_path / "vault", plain=tmp_path / "plain"))
    with pytest.raises(VeilcapError, match="not recovered: too few"):
        veilcap.learn_lens(tmp_path / "vault")
    with pytest.raises(VeilcapError, match="not recovered: too few"):
        veilcap.learn_lens(tmp_path / "vault" / "0.png.drpe", plain=tmp_path / "plain")


def test_known_photos_may_be_some_of_the_vault_and_recompressed(vault, opens, tmp_path):
    folder = vault(range(4))
    (tmp_path / "known").mkdir()
    Image.open(tmp_path / "plain" / "2.png").save(tmp_path / "known" / "2.png.jpg", quality=90)
    assert opens(veilcap.learn_lens(folder, plain=tmp_path / "known"))
    (tmp_path / "known" / "2.png.jpg").rename(tmp_path / "known" / "other.jpg")
    with pytest.raises(VeilcapError, match="no photo in it has the name"):
        veilcap.learn_lens(folder, plain=tmp_path / "known")


def test_the_wrong_known_photo_gives_no_wrong_lens(vault, crop, opens, tmp_path):
    folder = vault([0])
    Image.fromarray(crop(1)).save(tmp_path / "plain" / "0.png")
    with pytest.raises(VeilcapError, match="these very photos"):
        veilcap.learn_lens(folder, plain=tmp_path / "plain")


@pytest.mark.parametrize(("place", "side"), [((0, 0), 40), ((7, 31), 40), ((21, 50), 64)])
@pytest.mark.parametrize("name", ["fourier", "fresnel"])
def test_one_chosen_photo_is_enough(place, side, name, key, opens, tmp_path):
    pixels = np.zeros((side, side), np.uint8)
    pixels[place] = 255
    Image.fromarray(pixels).save(tmp_path / "dot.png")
    veilcap.encrypt(tmp_path / "dot.png", key(0, name), size=40).save(tmp_path / "dot.png.drpe")
    assert opens(veilcap.learn_lens(tmp_path / "dot.png.drpe", plain=tmp_path), key(0, name))
    if place == (0, 0):
        assert opens(veilcap.learn_lens(tmp_path / "dot.png.drpe"), key(0, name))


def test_slightly_noisy_ciphertexts_still_give_a_lens(crop, key):
    clean = [veilcap.encrypt(crop(n), key(), size=40) for n in range(16)]
    lens = veilcap.learn_lens(
        [
            replace(x, field=Damage(noise=0.01).apply(x.field, bytes([n])))
            for n, x in enumerate(clean)
        ]
    )
    assert np.abs(veilcap.decrypt(clean[0], lens).astype(int) - crop(0)).mean() < 2


@pytest.mark.parametrize("ground", ["frame", "disc", "sky"])
def test_the_seam_of_photos_on_a_plain_ground(ground, crop):
    photos = np.stack([crop(n)[..., 1] for n in range(4)]).astype(np.float32)
    rows, columns = np.abs(np.mgrid[:40, :40] - 19.5)
    if ground == "frame":
        photos[:, np.maximum(rows, columns) > 14] = 255
    elif ground == "disc":
        photos[:, np.hypot(rows, columns) > 15] = 0
    else:
        photos += (255 - photos) * np.linspace(1.6, -2.4, 40).clip(0, 1)[:, None]
    assert find_seam(np.roll(photos, (11, 29), (1, 2))) == (11, 29)


def test_a_real_first_mask_needs_a_known_photo(vault, key, opens, tmp_path):
    spatial, spectral = key().masks(40, 40)
    binary = veilcap.Key.from_masks(np.sign(spatial.real) + 0j, spectral)
    with pytest.raises(VeilcapError, match="not recovered: the first mask is real"):
        veilcap.learn_lens(vault(range(3), binary))
    assert opens(veilcap.learn_lens(tmp_path / "vault", plain=tmp_path / "plain"), binary)


def test_overwrite_replaces_only_a_lens(vault, key, cli, tmp_path):
    key().save(file := tmp_path / "my.key")
    assert "is not a lens" in cli("lens", vault([0]), "-o", file, "--overwrite").err
    assert veilcap.Key.load(file).id == key().id
    assert "my.key is a file" in cli("audit", tmp_path / "vault", "-o", file / "report").err
    for _ in range(2):
        assert cli("lens", tmp_path / "vault", "-o", tmp_path / "lens", "--overwrite").code == 0


def test_mixed_keys_are_refused(vault, key, cli, tmp_path):
    vault([0, 1])
    result = cli("lens", vault([2], key(1)), "-o", tmp_path / "lens")
    assert (result.code, (tmp_path / "lens").exists()) == (2, False)
    assert "not recovered: a lens is for one key and size" in result.err


def test_a_lens_for_another_key_or_size_is_refused(vault, crop, key):
    lens = veilcap.learn_lens(vault([0]))
    with pytest.raises(WrongKeyError, match="the lens is for key"):
        veilcap.decrypt(veilcap.encrypt(crop(0), key(1), size=40), lens)
    with pytest.raises(WrongKeyError, match="the lens is for 40 x 40"):
        veilcap.decrypt(veilcap.encrypt(crop(0), key(), size=41), lens)


def test_version_1_opens_its_ciphertext():
    lens, key = Lens.load(FIXTURES / "seed-v1.lens"), veilcap.Key.load(FIXTURES / "seed-v1.key")
    ciphertext = FIXTURES / "seed-v1.drpe"
    np.testing.assert_array_equal(*(veilcap.decrypt(ciphertext, x) for x in (lens, key)))


def test_a_damaged_or_newer_lens_is_refused(tmp_path):
    data, file = (FIXTURES / "seed-v1.lens").read_bytes(), tmp_path / "lens"
    flipped = [data[:n] + bytes([data[n] ^ 0x41]) + data[n + 1 :] for n in range(len(data))]
    for changed in [
        b"",
        data[:-1],
        data + b"\0",
        (FIXTURES / "seed-v1.drpe").read_bytes(),
        *flipped,
    ]:
        file.write_bytes(changed)
        with pytest.raises(FormatError, match="lens"):
            Lens.load(file)
    file.write_bytes(data.replace(b'version\\":1', b'version\\":3'))
    with pytest.raises(NewerFormatError):
        Lens.load(file)


def test_commands_read_ciphertexts_through_a_lens(cli, drawings, photo_run, key_file, tmp_path):
    vault, lens = tmp_path / "vault", tmp_path / "lens"
    cli("encrypt", drawings / "photos", "--key", key_file, "--size", 32, "-o", vault)
    assert cli("lens", vault, "--plain", drawings / "photos", "-o", lens).code == 0

    def captions(*args):
        lines = cli("caption", *args, "--model", photo_run, "--format", "jsonl").out.splitlines()
        return [json.loads(line)["caption"] for line in lines]

    def scores(*args):
        options = "--model", photo_run, "--data", drawings, "--json", "--no-meteor"
        return json.loads(cli("evaluate", *options, *args).out)["corpus"]

    assert captions(vault, "--lens", lens) == captions(drawings / "photos")
    assert scores("--images", vault, "--lens", lens) == scores()
    assert scores("--encrypt-with", key_file, "--lens", lens) == scores()
    assert "Give one of them" in cli("caption", vault, "--lens", lens, "--key", key_file).err

    options = "--data", drawings, "--images", vault, "--set", "training.epochs=1"
    assert cli("train", "tiny", *options, "--lens", lens, "-o", tmp_path / "run").code == 0
    assert veilcap.load(tmp_path / "run").caption(drawings / "photos" / "test-000.png")[0].caption
    mask = Lens.load(lens).mask.tobytes()[:32]
    assert not any(mask in x.read_bytes() for x in (tmp_path / "run").rglob("*") if x.is_file())


def test_cached_features_are_not_shared_between_lenses(vault, key):
    from veilcap.models.description import InputSettings
    from veilcap.steps.experiment import Reader
    from veilcap.steps.pipeline import InputPipeline
    from veilcap.storage.sources import Source

    source = Source("0", vault([0]) / "0.png.drpe")
    mask = key().masks(40, 40).spectral
    openers = [key(), *(Lens(x, key().id, key().transform) for x in (mask, mask.conj()))]
    assert (
        len({Reader(InputSettings(), 32, InputPipeline(key=x)).identify(source) for x in openers})
        == 3
    )
