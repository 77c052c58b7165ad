"""Identical files and resized copies are listed, and pictures that are only alike are not."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont, ImageOps

import veilcap
from veilcap.index import copies
from veilcap.index.database import Database
from veilcap.index.neighbours import NONE, earlier_neighbours

CAT = Path(__file__).parents[2] / "examples" / "photos" / "cat.jpg"
ORIENTATION, EXIF, TAKEN = 0x0112, 0x8769, 0x9003


@pytest.fixture
def cat(tmp_path, monkeypatch, as_default):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    return Image.open(CAT).resize((800, 600))


@pytest.fixture
def groups(photo_run):
    def run(folder="photos", key=None):
        report = veilcap.build_index(folder, "x.db", key=key, model=photo_run, ocr=False)
        assert not report.errors
        return listed(key)

    return run


def listed(key=None):
    return [(x.identical, *x.files) for x in veilcap.find_duplicates("x.db", key)]


def invoice(number):
    page, font = Image.new("RGB", (1240, 1754), "white"), ImageFont.load_default(26)
    lines = ["Northwind Supplies", f"Invoice INV-{number}", *["1 x Printer paper, A4"] * 9]
    ImageDraw.Draw(page).text((100, 100), "\n".join(lines), "black", font, spacing=40)
    return page


def test_the_command_lists_both_kinds_and_changes_nothing(cat, groups, cli):
    cat.save("photos/z.jpg", quality=95)
    shutil.copy("photos/z.jpg", "photos/y\n.jpg")
    cat.save("photos/recompressed.jpg", quality=40)
    cat.resize((400, 300)).save("photos/half.webp")
    cat.resize((120, 90)).save("photos/a-tiny.png")
    ImageOps.grayscale(cat).save("photos/grey.jpg")
    groups()
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    same = ["y\n.jpg", "z.jpg"]
    lines = cli("duplicates", "x.db", "--format", "jsonl").out.splitlines()
    assert list(map(json.loads, lines)) == [
        {"files": same, "identical": True},
        {"files": [*same, "recompressed.jpg", "half.webp", "a-tiny.png"], "identical": False},
    ]
    text = cli("duplicates", "x.db").out.splitlines()
    assert (text[0], text[2], len(text)) == ("Identical:", "  z.jpg", 9)
    assert cli("duplicates", "x.db", "--format", "csv").code == 2
    assert before == {path: path.read_bytes() for path in Path().rglob("*.*")}


def test_a_copy_is_found_whether_its_turn_was_applied_or_lost(cat, groups):
    (exif := Image.Exif())[ORIENTATION] = 6
    cat.save("photos/a.jpg", exif=exif)
    ImageOps.exif_transpose(Image.open("photos/a.jpg")).resize((450, 600)).save("photos/b.jpg")
    cat.resize((300, 225)).save("photos/c.jpg")
    assert groups() == [(False, "a.jpg", "b.jpg", "c.jpg")]


def test_invoices_stay_apart_and_keep_their_own_copies(cat, groups, monkeypatch):
    for number in (4821, 4823, 4826, 4828):
        invoice(number).save(f"photos/{number}.jpg", quality=80)
    for number in (4823, 4826):
        invoice(number).resize((413, 585)).save(f"photos/small-{number}.jpg")
    assert groups() == [(False, f"{x}.jpg", f"small-{x}.jpg") for x in (4823, 4826)]
    monkeypatch.setattr(copies, "NEIGHBOURS", 3)
    assert listed() == []


def test_the_shots_of_a_burst_are_not_copies(cat, groups):
    for name, second in (("tripod-1", 1), ("tripod-2", 2)):
        (exif := Image.Exif())[EXIF] = {TAKEN: f"2024:05:17 14:03:0{second}"}
        ImageOps.invert(cat).save(f"photos/{name}.jpg", exif=exif, quality=90 + second)
    cat.crop((0, 0, 790, 590)).save("photos/a.jpg")
    cat.crop((3, 1, 793, 591)).save("photos/shaken.jpg")
    cat.paste(cat.crop((300, 200, 360, 260)), (312, 212))
    cat.crop((0, 0, 790, 590)).save("photos/moved.jpg")
    for level in (250, 251):
        Image.new("L", (level, 200), level).save(f"photos/blank-{level}.png")
    assert groups() == []


def test_documents_are_listed_only_as_identical_wholes(cat, groups):
    cat.save("photos/a.tif", save_all=True, append_images=[cat, cat.resize((400, 300))])
    cat.save("photos/same-cover.tif", save_all=True, append_images=[cat.rotate(30)])
    shutil.copy("photos/a.tif", "photos/b.tif")
    assert groups() == [(True, "a.tif", "b.tif")]


def test_no_file_is_called_a_copy_of_one_that_is_not_there(cat, groups, caplog):
    cat.save("photos/real.jpg")
    for name in ("gone", "changed", "touched"):
        shutil.copy("photos/real.jpg", f"photos/{name}.jpg")
    Path("photos/link.jpg").symlink_to("real.jpg")
    assert groups() == [(True, "changed.jpg", "gone.jpg", "real.jpg", "touched.jpg")]
    Path("photos/gone.jpg").unlink()
    cat.rotate(30).save("photos/changed.jpg")
    Path("photos/touched.jpg").touch()
    assert listed() == [(True, "real.jpg", "touched.jpg")]
    assert "changed.jpg, gone.jpg" in caplog.text


def test_a_vault_has_duplicates_too(cat, groups, age_key):
    cat.save("photos/a.jpg")
    shutil.copy("photos/a.jpg", "photos/b.jpg")
    cat.resize((400, 300)).save("photos/c.jpg")
    veilcap.encrypt_files("photos", "vault", key=age_key)
    shutil.rmtree("photos")
    found = groups("vault", age_key)
    assert found == [(True, "a.jpg", "b.jpg"), (False, "a.jpg", "b.jpg", "c.jpg")]
    with pytest.raises(veilcap.VeilcapError, match="--key"):
        listed()


def test_pictures_without_signatures_are_reported(cat, groups, caplog):
    cat.save("photos/a.jpg")
    groups()
    (database := Database(Path("x.db"), None)).rows("DELETE FROM signatures")
    database.close()
    assert listed() == []
    assert "cannot be found yet for 1 of the pictures" in caplog.text


def test_neighbours_are_found_across_many_leaves():
    random = np.random.default_rng(0)
    points = 10 * random.standard_normal((1500, 20), np.float32)
    nearest = earlier_neighbours(np.concatenate([points, points + 0.01]), 1, 2)
    assert nearest[:, 0].tolist() == [*[NONE] * 1500, *range(1500)]
    assert set(nearest[:, 1]) == {NONE}
