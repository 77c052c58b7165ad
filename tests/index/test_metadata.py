"""What files and their sidecars say: storing, showing, filtering, exporting and publishing it."""

import csv
import json
import shutil
import stat
import sys
from pathlib import Path

import pytest
from PIL import Image

import veilcap
from veilcap.index import library
from veilcap.storage.sources import Source


def xmp(description="", taken="", person="", city=""):
    return f"""<x:xmpmeta xmlns:x="adobe:ns:meta/">
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/"
 xmlns:photoshop="http://ns.adobe.com/photoshop/1.0/"
 xmlns:ext="http://iptc.org/std/Iptc4xmpExt/2008-02-29/"
 photoshop:DateCreated="{taken}" photoshop:City="{city}">
<dc:description><rdf:Alt><rdf:li xml:lang="x-default">{description}</rdf:li></rdf:Alt>
</dc:description>
<ext:PersonInImage><rdf:Bag><rdf:li>{person}</rdf:li></rdf:Bag></ext:PersonInImage>
</rdf:Description></rdf:RDF></x:xmpmeta>"""


@pytest.fixture
def described(photos):
    Path("photos/trip/c.png.xmp").write_text(xmp("=Kilbrannan", "2002-07", "Rose Quist", "Oban"))
    Path("photos/b.xmp").write_text(xmp(taken="1987"))
    Image.open("photos/a.png").save("photos/own.jpg", xmp=xmp("Wexcombe", "2010-03-04").encode())


def contents(folder):
    files = (x for x in Path(folder).rglob("*") if x.is_file())
    return {x.relative_to(folder).as_posix(): x.read_bytes() for x in files}


def test_it_is_shown_and_searched(cli, described, index, found, monkeypatch):
    shutil.copy("photos/trip/c.png", "photos/IMG-20220121-WA0004.png")
    index()
    hit = json.loads(cli("search", "x.db", "kilbrannan", "--format", "jsonl").out)
    assert (hit["file"], hit["description"], hit["taken"]) == (
        "trip/c.png",
        "=Kilbrannan",
        "2002-07",
    )
    assert (hit["people"], hit["place"]) == (["Rose Quist"], "Oban")
    assert found("oban 2002") == found("quist") == ["trip/c.png"]
    assert found("wexcombe") == ["own.jpg"]
    assert found("--after", "2022-01-21") == ["IMG-20220121-WA0004.png"]
    monkeypatch.setattr(library, "FITS", -1)
    assert found("Rose") == found("Rose dancing") == ["trip/c.png"]
    assert len(found("rose")) > 1


def test_dates(cli, described, index, found):
    index()
    assert found("--after", 1900) == ["own.jpg", "trip/c.png", "b.png"]
    assert found("--after", "1987-06", "--before", "2002-07-02") == ["trip/c.png", "b.png"]
    assert found("png", "--sort", "date")[:2] == ["trip/c.png", "b.png"]
    assert "2 files that have no date" in cli("search", "x.db", "--after", 2005).err
    assert "1 file that has no date" in cli("search", "x.db", '"trip"', "--after", 2005).err
    assert "no date" not in cli("search", "x.db", "png").err
    assert "choose best or date" in cli("search", "x.db", "--sort", "size").err
    with veilcap.Index.open("x.db") as opened:
        assert list(opened.months().items()) == [
            ("2010-03", 1),
            ("2002-07", 1),
            ("1987", 1),
            (None, 2),
        ]


def test_a_sidecar_comes_changes_and_goes_without_a_model(
    described, index, found, passes, monkeypatch
):
    index()
    passes.clear()
    sidecar = Path("photos/own.jpg.xmp")
    for text in ("Barnaby", "Philippa"):
        sidecar.write_text(xmp(text))
        assert index().out.startswith("Indexed 1 file into")
        assert (found(text), found("wexcombe")) == (["own.jpg"], [])
    sidecar.unlink()
    index("--prune")
    assert (found("philippa"), found("wexcombe"), passes) == ([], ["own.jpg"], [])
    assert b"philipp" not in Path("x.db").read_bytes().lower()
    monkeypatch.delattr(Source, "read_range")
    assert index().out.endswith("5 already done\n")


@pytest.mark.parametrize("how", ["--forget", "--prune"])
def test_no_trace_of_it_stays(described, index, how):
    shutil.copy("photos/trip/c.png", "photos/copy.png")  # so that the picture itself stays
    index()
    assert b"kilbrannan" in Path("x.db").read_bytes()
    for name in ("trip/c.png", "own.jpg"):
        Path("photos", name).unlink()
        index(how, *([name] if how == "--forget" else []))
    left = Path("x.db").read_bytes().lower()
    assert [x for x in (b"kilbrann", b"quist", b"oban", b"2002-07", b"wexcomb") if x in left] == []


def test_an_earlier_index_gets_it_without_captioning(described, index, found, passes):
    index()
    with veilcap.Index.open("x.db") as opened:  # as the upgrade leaves one of version 1
        opened.database.rows("UPDATE pictures SET steps = json_remove(steps, '$.metadata')")
        opened.database.rows("UPDATE files SET metadata = NULL, metadata_stamp = NULL")
        opened.database.rows("DELETE FROM results")
        opened.database.rows("DELETE FROM words")
    passes.clear()
    index()
    assert (found("wexcombe"), found("oban")) == (["own.jpg"], ["trip/c.png"])
    assert [model for model, _ in passes] == ["search"]


@pytest.mark.parametrize("layout", [(), ("--visible-names",)])
def test_a_vault_gives_its_originals_back(cli, described, index, age_key, layout):
    key = "--key", age_key
    cli("encrypt", "photos", *key, "-o", "vault", *layout)
    index("vault", *key)
    hit = json.loads(cli("search", "x.db", *key, "kilbrannan", "--format", "jsonl").out)
    assert cli("decrypt", hit["path"], *key, "-o", "one").code == 0
    assert contents("one")["c.png"] == contents("photos")["trip/c.png"]
    result = cli("search", "x.db", *key, "--export", "out")
    assert (result.code, contents("out")) == (0, contents("photos"))
    if sys.platform != "win32":
        modes = {stat.S_IMODE(x.stat().st_mode) for x in [Path("out"), *Path("out").rglob("*")]}
        assert modes == {0o600, 0o700}
    if not layout:
        assert "is in a vault" in cli("search", "x.db", *key, "--export", "vault/out").err


def test_an_export_replaces_nothing_and_stays_in_its_folder(cli, described, index):
    index()
    for folder in ("out", "elsewhere"):
        Path(folder).mkdir()
    Path("out/a.png").write_text("Mine")
    Path("out/trip").symlink_to(Path("elsewhere").absolute())
    shutil.copy("photos/a.png", "photos/own.jpg")
    result = cli("search", "x.db", "--export", "out")
    assert result.code == 1
    for cause in ("a.png: already exists", "leads out of", "own.jpg: has changed"):
        assert cause in result.err
    assert (sorted(contents("out")), contents("elsewhere")) == (["a.png", "b.png", "b.xmp"], {})
    assert Path("out/a.png").read_text() == "Mine"
    assert "1 already done" in cli("search", "x.db", "--before", 1990, "--export", "out").err


def test_publish_takes_filters(cli, described, index, held):
    index()
    assert list(held("--folder", "Trip")) == ["trip/c.png", "trip/é d.png"]
    assert list(held("--after", 2000, "--before", 2005)) == ["trip/c.png"]
    assert list(held("--query", "wexcombe")) == ["own.jpg"]
    for nothing in (("--folder", "nowhere"), ("--folder", ""), ("--query", " ")):
        result = cli("publish", "x.db", *nothing)
        assert (result.code, result.out) == (2, "")


@pytest.mark.parametrize("form", ["jsonl", "csv", "coco"])
def test_private_words_are_published_only_on_request(cli, described, index, form):
    index()
    private = "Kilbrannan", "Quist", "Oban"
    publish = "publish", "x.db", "--format", form
    assert [x for x in private if x in cli(*publish).out] == []
    assert [x for x in private if x in cli(*publish, "--include", "place").out] == ["Oban"]
    file = Path("out.json" if form == "coco" else f"out.{form}")
    cli(*publish, "--include", "description,people", "--include", "place", "-o", file)
    assert all(x in file.read_text("utf-8") for x in private)
    if form == "csv":
        with file.open(encoding="utf-8-sig") as text:
            assert "'=Kilbrannan" in [row["description"] for row in csv.DictReader(text)]
    assert cli("correct", "x.db", file).out == "Corrected 0 captions; 5 unchanged\n"
    assert cli(*publish, "--include", "secrets").code == 2


def test_publish_takes_no_folder_for_its_namesake(cli, index, held):
    for folder in ("public/Rome", "private/rome"):
        Path("photos", folder).mkdir(parents=True)
        shutil.copy("photos/a.png", Path("photos", folder))
    index()
    result = cli("publish", "x.db", "--folder", "Rome")
    assert (result.code, result.out) == (2, "")
    assert "could mean private/rome, public/Rome" in result.err
    for folder in ("public/Rome", "PUBLIC/rome", "photos/public/Rome"):
        assert list(held("--folder", folder)) == ["public/Rome/a.png"]


@pytest.mark.parametrize("is_sealed", [False, True])
def test_sidecars_take_private_words_to_no_place_that_lacks_them(
    cli, described, index, age_key, is_sealed
):
    key = ("--key", age_key) if is_sealed else ()
    if is_sealed:
        cli("encrypt", "photos", *key, "-o", "vault")
    index("vault" if is_sealed else "photos", *key)

    def published(folder, *options):
        arguments = "--format", "xmp", "--keep-uncertain", "-o", folder, *options
        assert cli("publish", "x.db", *key, *arguments).code == 0
        written = "".join(Path(folder, f"{x}.xmp").read_text() for x in ("own.jpg", "trip/c.png"))
        return [x for x in ("Kilbrannan", "Quist", "Oban", "Wexcombe") if x in written]

    Path("web").mkdir()
    Image.open("photos/own.jpg").save("web/own.jpg")  # without its metadata
    assert published("web") == published("web", "--resume") == []
    assert published("places", "--include", "place") == ["Oban"]
    assert published("notes", "--include", "description") == ["Kilbrannan", "Wexcombe"]
    shutil.copytree("photos", "whole")
    assert published("whole") == ["Kilbrannan", "Quist", "Oban", "Wexcombe"]


def test_a_name_that_looks_like_a_page_can_be_forgotten(cli, index, held):
    shutil.copy("photos/a.png", "photos/trip/a#page=2.png")
    index()
    cli("index", "-o", "x.db", "--forget", "trip")
    assert list(held()) == ["a.png", "b.png"]
