import json
import re

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

import veilcap
from veilcap.audit import groups, solver
from veilcap.audit.measures import usual_figures
from veilcap.audit.specimens import from_arrays
from veilcap.storage.sources import Source


@pytest.fixture
def audit(cli, tmp_path):
    def audit(*args, code=0):
        captions = () if "--model" in args else ("--no-captions",)
        result = cli("audit", *args, *captions, "-o", tmp_path / "report")
        assert result.code == code, result.err
        page = (tmp_path / "report" / "report.html").read_text()
        assert "secure" not in page + result.out
        return json.loads((tmp_path / "report" / "report.json").read_text())

    return audit


def drpe(photo, seed=0, first=np.fft.fft2, second=np.fft.ifft2):
    """As a researcher's script does it. `photo` is (..., height, width)."""
    masks = np.exp(2j * np.pi * np.random.default_rng(seed).random((2, *photo.shape[-2:])))
    return second(first(photo * masks[0]) * masks[1])


def test_each_key_and_size_is_recovered(audit, vault, key, crop, error, photo_run, tmp_path):
    vault(range(4))
    vault([4, 5], key(1, "gyrator"))
    report = audit(vault([6], shape=(30, 44)), "--model", photo_run, "--limit", 6)
    folder = tmp_path / "report"
    names = [f"{key().id}-40x40", f"{key(1, 'gyrator').id}-40x40", f"{key().id}-30x44"]
    assert [(x["lens"], x["ciphertexts"]) for x in report["groups"]] == [
        (f"lenses/{name}.safetensors", count) for name, count in zip(names, (4, 2, 1), strict=True)
    ]
    photos = [photo for group in report["groups"] for photo in group["photos"]]
    assert len(photos) == len(list((folder / "recovered").iterdir())) == 6
    page = (folder / "report.html").read_text()
    for photo in photos:
        name = photo["file"].removesuffix(".drpe")
        plain = np.asarray(Image.open(tmp_path / "plain" / name))
        assert error(Image.open(folder / "recovered" / f"{name}.png"), plain) <= 1
        assert photo["caption"] in page
        levels = np.sqrt(np.square(plain / 255).mean(axis=(0, 1)))
        np.testing.assert_allclose(photo["without_lens"]["colour"], levels, atol=1e-3)
        assert abs(photo["figures"]["phase"]["correlation"]["vertical"]) < 0.1
        assert photo["figures"]["recovered"]["correlation"]["vertical"] > 0.5
    assert {url[:5] for url in re.findall(r'(?:src|href)="([^#].*?)"', page)} == {"data:"}
    links = re.findall(r'href="#(.*?)"', page)
    assert (links[0], set(links)) == ("group-1", set(re.findall(r' id="(.*?)"', page)))
    assert re.findall(r'<h2 id="group.*?>(.*?)<', page) == [
        "Group 1, 4 DRPE ciphertexts of 40 x 40: recovered",
        "Group 2, 2 DRPE ciphertexts of 40 x 40: recovered",
        "Group 3, 1 DRPE ciphertext of 30 x 44: recovered",
    ]
    modes = {x.stat().st_mode & 0o777 for x in [folder, *folder.rglob("*.*")]}
    assert modes == {0o600, 0o700}


def test_look_alikes_are_found_with_no_lens(audit, key, crop, tmp_path):
    grey = crop(0)[..., :1].repeat(3, axis=2)
    for name, pixels in {"a": grey, "b": 255 - grey, "<i>c": grey}.items():
        veilcap.encrypt(pixels, key(), size=40).save(tmp_path / "vault" / f"{name}.drpe")
    [group] = audit(tmp_path / "vault")["groups"]
    assert (group["status"], group["reason"][:7]) == ("not recovered", "too few")
    alike = {x["file"]: x["without_lens"]["most_alike"] for x in group["photos"]}
    assert alike["a.drpe"] == {"file": "<i>c.drpe", "difference": 0, "among": 2}
    assert "<i>" not in (tmp_path / "report" / "report.html").read_text()


@pytest.mark.parametrize(
    "kind",
    ["noise", "real noise", "encrypted noise", "no first mask", "a key each", "one grey", "zeros"],
)
def test_failure_is_called_not_recovered(kind, audit, crop, tmp_path):
    random = np.random.default_rng(0)
    fields = {
        "noise": random.normal(size=(6, 3, 32, 32, 2)) @ [1, 1j],
        "encrypted noise": drpe(random.random((6, 3, 32, 32))),
        "real noise": random.random((1, 3, 32, 32)) + 0j,
        "no first mask": np.fft.ifft2(
            np.fft.fft2([crop(n).T for n in range(3)]) * np.exp(7j * random.random((40, 40)))
        ),
        "a key each": [drpe(crop(n)[..., 0], seed=n) for n in range(6)],
        "one grey": [drpe(crop(0)[..., 0])],
        "zeros": np.zeros((2, 3, 32, 32), complex),
    }[kind]
    (tmp_path / "in").mkdir()
    for number, field in enumerate(fields):
        np.save(tmp_path / "in" / f"{number}.npy", field)
    [group] = audit(tmp_path / "in")["groups"]
    assert (group["status"], group["lens"]) == ("not recovered", None)
    assert sorted(x.name for x in (tmp_path / "report").iterdir()) == ["report.html", "report.json"]


def test_near_copies_do_not_make_a_wrong_mask_pass():
    random = np.random.default_rng(0)
    photos = random.random((32, 32)) + 0.002 * random.random((9, 32, 32))
    spectra = drpe(photos, second=lambda x: x).astype(np.complex64)
    assert not solver.solve(spectra).found


def test_a_stray_under_a_borrowed_id_spoils_nothing(audit, vault, key, crop):
    folder = vault(range(3))
    field = veilcap.encrypt(crop(5), key(1), size=40).field
    veilcap.Ciphertext(field, key().id, key().transform).save(folder / "stray.drpe")
    [group] = audit(folder)["groups"]
    assert [x["file"] for x in group["photos"] if x["recovered"]] == [
        f"{n}.png.drpe" for n in "012"
    ]


def ortho(function):
    return lambda values: function(values, norm="ortho")


@pytest.mark.parametrize(
    ("white", "first", "second"),
    [
        (1, np.fft.fft2, np.fft.ifft2),
        (255, ortho(np.fft.fft2), ortho(np.fft.ifft2)),
        (1, np.fft.fft2, ortho(np.fft.ifft2)),
        (255, np.fft.fft2, np.fft.fft2),
        (1, lambda x: np.fft.fftshift(np.fft.fft2(x), (-2, -1)), np.fft.ifft2),
    ],
)
@pytest.mark.parametrize("layout", ["npy colour", "mat colour", "npy grey", "mat grey stack"])
def test_researchers_arrays(white, first, second, layout, audit, crop, error, tmp_path):
    photos = np.stack([crop(n, 35, 48) for n in range(4)])
    photos = photos.transpose(0, 3, 1, 2) if "colour" in layout else photos[..., 1]
    fields = drpe(photos * (white / 255), 0, first, second)
    (folder := tmp_path / "in").mkdir()
    if layout == "mat grey stack":
        mask = np.exp(1j * np.arange(35 * 48).reshape(35, 48))
        savemat(folder / "all.mat", {"c": np.moveaxis(fields, 0, 2), "N": mask, "size": 35})
    for number, field in enumerate(fields):
        if layout == "mat colour":
            savemat(folder / f"{number}.mat", {"c": np.moveaxis(field, 0, 2)})
        elif layout.startswith("npy"):
            np.save(folder / f"{number}.npy", field.astype(">c16"))
    [group] = audit(folder)["groups"]
    for entry, photo in zip(group["photos"], photos, strict=True):
        recovered = Image.open(tmp_path / "report" / entry["recovered"])
        assert error(recovered, np.moveaxis(photo, 0, 2) if photo.ndim == 3 else photo) <= 1


@pytest.mark.parametrize("second", [np.fft.ifft2, np.fft.fft2, ortho(np.fft.ifft2)])
def test_the_scale_of_pixels_that_are_not_whole_levels(second, audit, crop, error, tmp_path):
    photos = np.stack([crop(n, 48, 48) @ [0.2989, 0.587, 0.114] for n in range(4)])
    np.save(tmp_path / "all.npy", drpe(photos / 255, second=second))
    audit(tmp_path / "all.npy")
    assert error(Image.open(tmp_path / "report" / "recovered" / "all-1.png"), photos[0]) <= 1


@pytest.mark.parametrize("axis", [0, 2])
def test_a_stack_may_be_longer_than_a_side(axis, crop, tmp_path):
    fields = drpe(np.stack([crop(n, 20, 30)[..., 0] for n in range(40)]))
    np.save(tmp_path / "all.npy", np.moveaxis(fields, 0, axis))
    found = from_arrays(Source("all.npy", tmp_path / "all.npy"))
    assert [x.field.shape for x in found] == [(1, 20, 30)] * 40


def test_a_workspace_is_read_for_its_ciphertext(crop, tmp_path):
    photo, mask = crop(0) / 255, np.exp(7j * np.random.default_rng(0).random((40, 40, 1)))
    arrays = {"masked": photo * mask, "enc": drpe(photo.T).T, "dec": photo + 1e-9j, "M": mask}
    savemat(tmp_path / "all.mat", arrays)
    [found] = from_arrays(Source("all.mat", tmp_path / "all.mat"))
    np.testing.assert_allclose(found.field, arrays["enc"].transpose(2, 0, 1), atol=1e-6)


def test_a_photo_never_takes_the_name_of_a_folder(audit, key, crop, tmp_path):
    for number, name in enumerate(["a.drpe", "a.png/b.drpe"]):
        veilcap.encrypt(crop(number), key(), size=40).save(tmp_path / "vault" / name)
    names = [x["recovered"] for x in audit(tmp_path / "vault")["groups"][0]["photos"]]
    assert names == ["recovered/a-2.png", "recovered/a.png/b.png"]


def test_arrays_of_mixed_keys_are_told_apart(audit, crop, tmp_path):
    (tmp_path / "in").mkdir()
    for number in range(5):
        np.save(tmp_path / "in" / f"{number}.npy", drpe(crop(number).T, seed=number % 2))
    found = [
        {x["recovered"] for x in group["photos"]} for group in audit(tmp_path / "in")["groups"]
    ]
    assert found == [{f"recovered/{n}.png" for n in numbers} for numbers in ("024", "13")]


def test_bad_files_are_named_and_the_rest_audited(audit, vault):
    folder = vault(range(3))
    (folder / "0.png.drpe").write_bytes((folder / "0.png.drpe").read_bytes()[:-1] + b"\x01")
    np.save(folder / "real.npy", np.ones((9, 9)))
    np.save(folder / "nan.npy", np.full((9, 9), np.nan, complex))
    np.save(folder / "thin.npy", np.full((2, 90), 2j))
    (folder / "empty.mat").touch()
    report = audit(folder, code=1)
    assert set(report["errors"]) == {"0.png.drpe", "real.npy", "nan.npy", "thin.npy", "empty.mat"}
    assert (report["groups"][0]["status"], report["groups"][0]["ciphertexts"]) == ("recovered", 2)


def test_a_large_archive_is_sampled(vault, monkeypatch, tmp_path):
    folder, opened, read = vault(range(40)), [], Source.read
    monkeypatch.setattr(groups, "MOST_HEADERS", 20)
    monkeypatch.setattr(Source, "read", lambda x, n=None: opened.append((x.name, n)) or read(x, n))
    report = veilcap.audit_archive(folder, tmp_path / "report", limit=2, model=None)
    assert (report["files"], report["examined"]) == (40, 20)
    assert len({name for name, _ in opened}) == 20
    assert sum(count is None for _, count in opened) == 16 + 20  # to learn, and to compare


def test_overwriting_leaves_no_stale_lens_and_keeps_other_files(audit, cli, vault, key, tmp_path):
    audit(vault([0]))
    (tmp_path / "report" / "recovered" / "mine.txt").write_text("kept")
    assert "pass --overwrite" in cli("audit", tmp_path / "vault", "-o", tmp_path / "report").err
    assert "not an audit's" in cli("audit", tmp_path / "vault", "-o", tmp_path, "--overwrite").err
    audit(vault([1], key(1)) / "1.png.drpe", "--overwrite")
    kept = {x.name for x in (tmp_path / "report").glob("*/*")}
    assert kept == {"mine.txt", "1.png.png", f"{key(1).id}-40x40.safetensors"}


def test_the_usual_figures_of_a_ramp():
    figures = usual_figures(np.tile(np.arange(256, dtype=np.uint8), (4, 1))[..., None])
    assert figures["entropy"] == 8
    assert figures["correlation"]["vertical"] == pytest.approx(1)
    assert figures["histogram"] == [1 / 32] * 32
