"""Keywords on their way into files, sidecars and an index."""

import csv
import json
import shutil
import subprocess
from pathlib import Path

import pytest
from PIL import Image
from programs import program

import veilcap
from veilcap.datasets import read_dataset
from veilcap.documents.document import Document
from veilcap.documents.sidecars import final_metadata
from veilcap.media.metadata import Metadata
from veilcap.media.xmp import Packet
from veilcap.media.xmp.keywords import write_keywords
from veilcap.steps.caption import CaptionStep
from veilcap.steps.embedding import EmbeddingStep
from veilcap.storage.sources import Source

PHOTOS = Path(__file__).parents[2] / "examples" / "photos"
STORED = Path(__file__).parents[1] / "fixtures" / "xmp"
SIDECAR = Path("photos/cat.jpg.xmp")


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    """Runs a command that must succeed, in a folder with two photos and two vocabularies."""
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    for name in ("cat.jpg", "coffee.jpg"):
        shutil.copy(PHOTOS / name, "photos")
    Path("de.txt").write_text("Katze\nKaffee\nFahrrad\n")
    Path("en.txt").write_text("cat\nanimal\ncoffee\nbicycle\n")

    def succeed(*arguments):
        result = cli(*arguments)
        assert result.code == 0, result.err
        return result.out

    return succeed


@pytest.fixture
def caption(run):
    return lambda *arguments: run("caption", "photos", "--model", "fast", *arguments)


@pytest.fixture
def xmp(caption):
    return lambda *arguments: caption("--format", "xmp", "--keep-uncertain", *arguments)


def exiftool(*arguments):
    command = [program("exiftool"), *map(str, arguments)]
    return subprocess.check_output(command, text=True)


def edit(file, *changes):
    exiftool("-overwrite_original", *changes, file)


def subjects(file=SIDECAR):
    return set(exiftool("-b", "-XMP-dc:Subject", file).splitlines())


def by_file(jsonl):
    return {x["file"]: x.get("keywords") for x in map(json.loads, jsonl.splitlines())}


def forbid(monkeypatch, kind, method):
    monkeypatch.setattr(kind, method, lambda *_, **__: pytest.fail(f"{method} was called"))


def test_every_format_holds_them_and_reads_back_as_captions(caption):
    for name in ("text", "jsonl", "csv", "coco"):
        caption("--vocabulary", "en.txt", "--format", name, "-o", f"out.{name}")
    first = json.loads(Path("out.jsonl").read_text().splitlines()[0])
    assert first["keywords"] == ["cat", "animal"]
    assert json.loads(Path("out.coco").read_text())[0]["keywords"] == ["cat", "animal"]
    assert (
        next(csv.DictReader(Path("out.csv").read_text().splitlines()))["keywords"] == "cat; animal"
    )
    assert Path("out.text").read_text().startswith(f"cat.jpg\t{first['caption']}\tcat; animal\n")
    for name, suffix in {"text": "txt", "jsonl": "jsonl", "csv": "csv", "coco": "json"}.items():
        file = Path(f"out.{name}").rename(f"photos/out.{suffix}")
        assert list(read_dataset(file).examples[0].captions) == [first["caption"]]


def test_balanced_gives_them_from_its_own_embedding(run, monkeypatch):
    Image.new("RGB", (64, 64), "white").save("photos/blank.png")
    forbid(monkeypatch, EmbeddingStep, "__init__")
    model = veilcap.load("balanced")
    blank, cat, _ = model.caption("photos", keywords=True)
    assert (blank.keywords, "cat" in cat.keywords) == ((), True)
    assert model.caption("photos/cat.jpg", vocabulary="de.txt")[0].keywords == ("Katze",)
    assert model.caption("photos/cat.jpg")[0].keywords is None


def test_one_file_resumes_only_with_the_same_vocabulary(cli, caption):
    options = ["--format", "jsonl", "-o", "out.jsonl", "--resume"]
    caption("--vocabulary", "de.txt", *options)
    shutil.copy("photos/cat.jpg", "photos/new.jpg")
    for other in ([], ["--keywords"]):
        assert "keywords was" in cli("caption", "photos", "-m", "fast", *options, *other).err
    caption("--vocabulary", "de.txt", *options)
    assert by_file(Path("out.jsonl").read_text())["new.jpg"] == ["Katze"]
    result = cli("caption", "photos", "--vocabulary", "de.txt", "-o", "de.txt", "--overwrite")
    assert "is one of the inputs" in result.err


def test_a_later_run_replaces_only_our_keywords(xmp, monkeypatch):
    edit("photos/cat.jpg", "-IPTC:Keywords=Felix")
    xmp()
    assert subjects() == {"Felix"}
    with monkeypatch.context() as patch:
        forbid(patch, CaptionStep, "run")
        assert xmp("--resume", "--vocabulary", "en.txt") == "Wrote 2 sidecars\n"
        assert subjects() == {"Felix", "cat", "animal"}
        assert xmp("--resume", "--vocabulary", "en.txt") == "Wrote 0 sidecars; 2 already done\n"
        edit(SIDECAR, "-Subject-=animal", "-Subject+=Garden")
        xmp("--resume", "--vocabulary", "de.txt")
    assert subjects() == {"Felix", "Garden", "Katze"}
    xmp("--overwrite", "--vocabulary", "en.txt")
    assert subjects() == {"Felix", "Garden", "cat"}
    assert "animal" not in SIDECAR.read_text()
    xmp("--overwrite")
    assert subjects() == {"Felix", "Garden", "cat"}
    assert Packet(SIDECAR.read_bytes(), "").keywords == ["Felix", "Garden"]


def test_keywords_that_are_added_to_the_photo_later_join_ours(xmp):
    xmp("--vocabulary", "en.txt")
    edit("photos/cat.jpg", "-XMP-dc:Subject=Felix", "-XMP-dc:Subject=Cat")
    xmp("--resume", "--vocabulary", "en.txt")
    assert subjects() == {"Felix", "Cat", "animal"}
    xmp("--resume", "--vocabulary", "de.txt")
    assert subjects() == {"Felix", "Cat", "Katze"}


@pytest.mark.parametrize(("own", "kept"), [("-Rating=3", "Felix"), ("-Subject=Mia", "Mia")])
def test_the_photos_later_keywords_join_a_persons_sidecar_too(xmp, own, kept):
    edit("photos/cat.jpg", "-IPTC:Keywords=Felix")
    exiftool(own, SIDECAR)
    xmp("--vocabulary", "de.txt")
    assert subjects() == {kept, "Katze"}
    edit("photos/cat.jpg", "-IPTC:Keywords+=Tom")
    xmp("--resume", "--vocabulary", "de.txt")
    assert subjects() == {kept, "Tom", "Katze"}
    edit(SIDECAR, "-Subject-=Tom")
    xmp("--resume", "--vocabulary", "en.txt")
    assert subjects() == {kept, "cat", "animal"}


def test_another_picture_does_not_keep_the_old_keywords(xmp):
    xmp("--vocabulary", "de.txt")
    shutil.copy("photos/coffee.jpg", "photos/cat.jpg")
    xmp("--resume", "--vocabulary", "de.txt")
    assert subjects() == {"Kaffee"}
    shutil.copy(PHOTOS / "cat.jpg", "photos/cat.jpg")
    xmp("--resume")
    assert subjects() == set()


def test_people_keep_their_alt_text_and_the_photo_its_keywords(xmp):
    edit("photos/cat.jpg", "-IPTC:Keywords=Felix")
    exiftool("-AltTextAccessibility=Mine", SIDECAR)
    edit("photos/coffee.jpg", "-AltTextAccessibility=Also mine")
    xmp("--resume", "--vocabulary", "de.txt")
    assert (subjects(), subjects("photos/coffee.jpg.xmp")) == ({"Felix", "Katze"}, {"Kaffee"})
    texts = exiftool("-q", "-s3", "-AltTextAccessibility", SIDECAR, "photos/coffee.jpg.xmp")
    assert texts.splitlines() == ["Mine", "Also mine"]
    edit(SIDECAR, "-Subject=")
    xmp("--resume", "--vocabulary", "en.txt")
    assert subjects() == {"cat", "animal"}


def test_an_uncertain_caption_does_not_hold_back_the_keywords(caption, monkeypatch):
    run = CaptionStep.run
    monkeypatch.setattr(
        CaptionStep, "run", lambda *given: (x._replace(uncertain=True) for x in run(*given))
    )
    caption("--format", "xmp", "--vocabulary", "de.txt")
    assert (subjects(), Packet(SIDECAR.read_bytes(), "").alt_text) == ({"Katze"}, "")
    caption("--format", "xmp", "--resume", "--keep-uncertain")
    assert subjects() == {"Katze"}
    assert Packet(SIDECAR.read_bytes(), "").alt_text


@pytest.mark.parametrize(
    "subject",
    [
        'dc:subject="Dog">',
        "><dc:subject>Dog</dc:subject>",
        "><dc:subject><r:Seq><r:li>Dog</r:li></r:Seq></dc:subject>",
    ],
)
def test_each_layout_of_a_persons_keywords_stays(subject):
    prefixes = 'xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#" '
    prefixes += 'xmlns:dc="http://purl.org/dc/elements/1.1/"'
    data = f"<r:RDF {prefixes}><r:Description {subject}</r:Description></r:RDF>".encode()
    for ours, expected in ((["dog", "a <b> & c"], ["a <b> & c"]), ([], [])):
        packet = Packet(data, "")
        write_keywords(packet, ours, "vocabulary", "photo")
        packet = Packet(data := packet.to_bytes(), "")
        assert (packet.keywords, packet.our_keywords) == (["Dog"], expected)


def test_stored_marks_tell_whose_keywords_are_whose():
    packet = Packet((STORED / "keywords-v1.xmp").read_bytes(), "")
    assert (packet.keywords, packet.our_keywords) == (["Felix"], ["cat"])
    write_keywords(packet, ["animal", "pet"], "vocabulary", "photo")
    assert packet.our_keywords == ["pet"]  # a person had deleted "animal"


def test_an_index_changes_its_vocabulary_without_opening_a_file(run, age_key, monkeypatch):
    def published(*options):
        return by_file(run("publish", "x.db", *key, "--format", "jsonl", *options))["cat.jpg"]

    key = ("--key", age_key)
    run("encrypt", "photos", *key, "-o", "vault")
    index = ("index", "-o", "x.db", *key, "--no-ocr")
    run(*index, "vault", "--model", "fast")
    built_in = published("--keywords")
    assert ("animal" in built_in, published()) == (True, None)
    with monkeypatch.context() as patch:
        forbid(patch, Document, "__init__")
        assert published("--vocabulary", "en.txt") == ["cat", "animal"]
        assert published("--keywords") == built_in
        assert run(*index, "--vocabulary", "de.txt") == "2 given new keywords\n"
    Path("de.txt").unlink()
    shutil.copy(PHOTOS / "rocket.jpg", "photos")
    run("encrypt", "photos/rocket.jpg", *key, "-o", "vault")
    run(*index, "vault")
    with veilcap.Index.open("x.db", age_key) as opened:
        stored = {hit.file: hit.keywords for hit in opened.search(None, 5)}
    assert stored == {"cat.jpg": ("Katze",), "coffee.jpg": ("Kaffee",), "rocket.jpg": ()}

    sidecars = ("publish", "x.db", *key, "--format", "xmp", "-o", "out", "--keep-uncertain")
    run(*sidecars, "--keywords")
    assert subjects("out/cat.jpg.xmp") == {"Katze"}
    assert run(*sidecars, "--keywords", "--resume").endswith("3 already done\n")
    run(*index, "--vocabulary", "built-in")
    run(*sidecars, "--keywords", "--resume")
    assert subjects("out/cat.jpg.xmp") == set(built_in)


def test_our_keywords_in_a_sidecar_are_not_read_as_a_persons(xmp):
    xmp("--vocabulary", "de.txt")
    for change, own in {"-HierarchicalSubject=Katze": (), "-Subject+=Felix": ("Felix",)}.items():
        edit(SIDECAR, change)
        found = final_metadata(Metadata(), [Source(SIDECAR.name, SIDECAR)], "cat.jpg", None)
        assert found.keywords == own


def test_an_export_with_keywords_brings_back_no_correction(run):
    run("index", "photos", "-o", "x.db", "--no-ocr", "--model", "fast")
    for name, file in {"csv": "x.csv", "jsonl": "x.jsonl", "text": "x.txt"}.items():
        run("publish", "x.db", "--keywords", "--format", name, "-o", file)
        assert run("correct", "x.db", file).startswith("Corrected 0")
