"""`publish --format xmp --resume`, after photos and corrections have changed."""

import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image
from programs import program

import veilcap
from veilcap.index.exports import exported
from veilcap.jobs import library
from veilcap.media.xmp import Packet

PHOTO, SIDECAR = Path("photos/a.png"), Path("photos/a.png.xmp")
DONE = "Wrote 0 sidecars; 4 already done\n"


def exiftool(*arguments):
    return subprocess.check_output([program("exiftool"), *map(str, arguments)], text=True)


def write(file, *fields):
    exiftool("-q", "-overwrite_original", *(f"-XMP:{field}" for field in fields), file)


def sidecar():
    return Packet(SIDECAR.read_bytes(), "a")


def replace_photo():
    Image.effect_mandelbrot((64, 64), (-2, -1, 1, 1), 50).save(PHOTO)


@pytest.fixture
def publish(cli, index):
    def run():
        index()
        return cli("publish", "x.db", "--format", "xmp", "--resume")

    return run


@pytest.fixture
def corrected(index, correct, publish):
    index()
    correct({"a.png": "Mine"})
    publish()
    assert sidecar().alt_text == "Mine"


@pytest.mark.parametrize("author", ["model", "index", "sidecar"])
def test_copies_follow_the_photo_whoever_wrote_the_alt_text(publish, correct, author):
    write(PHOTO, "Rating=2", "Subject=old")
    publish()
    if author == "index":
        correct({"a.png": "Mine"})
        publish()
    elif author == "sidecar":
        write(SIDECAR, "AltTextAccessibility=Mine")
    before = sidecar().alt_text
    write(PHOTO, "Rating=5", "Subject=new", "Description=Theirs")
    assert publish().out == "Wrote 1 sidecar; 3 already done\n"
    assert exiftool("-s3", "-Rating", "-Subject", "-Description", SIDECAR) == "5\nnew\n"
    assert (sidecar().alt_text, sidecar().description) == (before, "Theirs")
    assert publish().out == DONE


@pytest.mark.parametrize("overwritten", [False, True])
def test_alt_text_that_the_photo_gains_is_not_hidden(cli, index, publish, overwritten):
    if overwritten:
        write(PHOTO, "AltTextAccessibility=Earlier")
    index()
    cli("publish", "x.db", "--format", "xmp", "--overwrite")
    write(PHOTO, "AltTextAccessibility=Theirs")
    assert publish().code == 0
    assert sidecar().alt_text == "Theirs"
    assert publish().out == DONE


@pytest.mark.parametrize("change", ["replaced", "undone"])
@pytest.mark.parametrize("uncertain", [False, True])
def test_a_correction_that_the_index_keeps_gives_way(
    corrected, publish, held, monkeypatch, change, uncertain
):
    if change == "replaced":
        replace_photo()
    else:
        with veilcap.Index.open("x.db") as opened:
            [row] = [x for x in exported(opened.database) if x.hit.file == "a.png"]
            opened.correct({row.hit.id: None})

    def doubted(database):
        return [x._replace(hit=replace(x.hit, uncertain=uncertain)) for x in exported(database)]

    monkeypatch.setattr(library, "exported", doubted)
    assert publish().code == 0
    assert "Mine" not in SIDECAR.read_text()
    assert sidecar().alt_text == ("" if uncertain else held()["a.png"]["caption"])


def test_the_end_of_a_long_correction_is_published(publish, correct):
    publish()
    for end in ("one", "two"):
        correct({"a.png": "word " * 60 + end})
        publish()
        assert sidecar().caption.endswith(end)


def test_the_only_copy_of_a_correction_stays_as_a_conflict(corrected, cli, publish, photo_run):
    before = SIDECAR.read_bytes()
    Path("x.db").unlink()
    assert publish().code == 0
    replace_photo()
    caption = "caption", PHOTO, "--model", photo_run, "--format", "xmp", "--resume"
    for result in (publish(), publish(), cli(*caption)):
        assert (result.code, "may be of another picture" in result.err) == (1, True)
    assert SIDECAR.read_bytes() == before


@pytest.mark.parametrize("stub", [".a.png.icloud", "a.png"])
def test_an_offloaded_photo_is_named_as_a_placeholder(cli, publish, stub):
    publish()
    PHOTO.unlink()
    Path("photos", stub).write_text("version https://git-lfs.github.com/spec/v1\n")
    assert cli("publish", "x.db", "--format", "xmp", "--resume").out == DONE
    result = cli("publish", "x.db", "--format", "xmp", "-o", "alt")
    assert (result.code, "a.png: is only a placeholder" in result.err) == (1, True)
