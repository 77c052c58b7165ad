"""`search`, `correct` and `publish`."""

import csv
import shutil
from datetime import date
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image

import veilcap
from veilcap.datasets import read_dataset
from veilcap.index import library, vectors
from veilcap.media.ocr import Line, PageText, TextReader
from veilcap.media.xmp import Packet
from veilcap.models.siglip.embedder import LoadedEmbedder

SUFFIXES = {"text": "txt", "coco": "json"}
VISIBLE = {"a.png": "INVOICENO:4821-B\nCafé Müller", "b.png": "Invoice 7730\n东京车站"}


@pytest.fixture
def with_text(cli, photos, photo_run, monkeypatch):
    def read(_reader, _pixels, name):
        texts = VISIBLE.get(name, "").splitlines()
        return PageText(tuple(Line(text, 1, 0, 0, 1, 1) for text in texts))

    monkeypatch.setattr(TextReader, "__init__", lambda *_: None)
    monkeypatch.setattr(TextReader, "__call__", read)
    cli("index", "photos", "-o", "x.db", "--model", photo_run)


def test_exact_words_are_found(with_text, found, correct, held):
    correct({"trip/c.png": "Maria's running dogs"})
    expected = {"4821-b": "a.png", "my invoice 4821": "a.png", "cafe muller": "a.png"}
    expected |= {"７７３０": "b.png", "东京": "b.png", "the dog runs": "trip/c.png"}  # noqa: RUF001
    assert {query: found(query) for query in expected} == {k: [x] for k, x in expected.items()}
    assert "trip/é d.png" in found(held()["trip/é d.png"]["caption"])
    assert found("482") == found("the") == found("京东") == []


def test_a_correction_takes_the_captions_place(index, found, correct, held):
    index()
    caption = held()["a.png"]["caption"]
    correct({"a.png": "Something else", "b.png": f"{caption} indeed"})
    assert ("a.png" in found(caption), found(caption)[0]) == (False, "b.png")


def test_meaning_ranks_and_nothing_is_listed_that_does_not_fit(cli, index, found, monkeypatch):
    index()
    monkeypatch.setattr(vectors, "_BLOCK", 3)
    with veilcap.Index.open("x.db") as opened:
        stored = opened.database.rows("SELECT vector FROM embeddings")
    embeddings = np.stack([vectors.unpack(x) for (x,) in stored])
    query = np.linalg.lstsq(embeddings, np.array([0.1, 0.02, 0.2, 0.15]))[0].astype(np.float32)
    monkeypatch.setattr(LoadedEmbedder, "embed_texts", lambda *_: query[None])
    assert cli("search", "x.db", "unicorn").err.endswith("Nothing fits.\n")
    monkeypatch.setattr(library, "FITS", 0.08)
    assert found("unicorn") == ["trip/c.png", "trip/é d.png", "a.png"]
    assert found("unicorn", "--limit", 1) == ["trip/c.png"]
    query *= 0.45  # 0.09 fits, 0.0675 is its close rival, and 0.045 is neither
    assert found("unicorn") == ["trip/c.png", "trip/é d.png"]


def test_a_query_is_only_text(with_text):
    pieces = ['"', "'", "*", " OR ", " NOT ", "NEAR(", "exact:", "^", "\0", "\ud800", ";--", "zq"]
    with veilcap.Index.open("x.db") as opened:

        @settings(suppress_health_check=list(HealthCheck))
        @given(st.lists(st.sampled_from(pieces), max_size=8).map("".join))
        def finds_nothing(query):
            assert opened.search(f"zq {query}") == []

        finds_nothing()
        assert opened.search("zq OR invoice") == opened.search("invoi*") == []


def test_filters(cli, index, found, correct):
    for name, taken in {
        "old": "2019:12:31 23:59:59",
        "new": "2020:01:01 00:00:00",
        "no": "0000:00:00 00:00:00",
    }.items():
        exif = Image.Exif()
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = taken
        Image.open("photos/a.png").save(f"photos/trip{name}.jpg", exif=exif)
    index()
    correct(dict.fromkeys(["tripold.jpg", "tripnew.jpg", "tripno.jpg", "trip/c.png"], "Kept"))
    assert (
        found("kept", "--before", 2019)
        == found("kept", "--before", "2019-12-31")
        == ["tripold.jpg"]
    )
    assert found("kept", "--after", "2020-01") == ["tripnew.jpg"]
    assert (
        found("kept", "--folder", "trip")
        == found("kept", "--folder", "photos/trip/")
        == ["trip/c.png"]
    )
    assert "expected a date" in cli("search", "x.db", "kept", "--after", "2020-13").err
    with veilcap.Index.open("x.db") as opened:
        [hit] = opened.search("kept", after=date(2020, 1, 1))
    assert (hit.file, hit.caption, type(hit.score)) == ("tripnew.jpg", "Kept", float)


def test_an_open_index_sees_what_is_added(index):
    index()
    with veilcap.Index.open("x.db") as opened:
        Image.effect_noise((64, 64), 90).save("photos/new.png")
        assert "new.png" not in [hit.file for hit in opened.search(like="photos/new.png")]
        index()
        assert opened.search(like="photos/new.png")[0].file == "new.png"


def test_the_larger_picture_is_never_another_files(index):
    Image.open("photos/a.png").resize((900, 600)).save("photos/a.png")
    index()
    with veilcap.Index.open("x.db") as opened:
        id = opened.search(like="photos/a.png")[0].id
        assert len(opened.picture(id)) > len(opened.thumbnail(id))
        shutil.copy("photos/b.png", "photos/a.png")
        assert opened.picture(id) == opened.thumbnail(id)


@pytest.mark.parametrize("form", ["text", "jsonl", "csv", "coco"])
def test_an_export_comes_back_with_only_its_edits(cli, with_text, held, correct, form):
    correct({"a.png": "=1+1, she said", "b.png": 'A "first" try'})
    file = Path(f"out.{SUFFIXES.get(form, form)}")
    cli("publish", "x.db", "--format", form, "-o", file)
    examples = read_dataset(file, "photos").examples
    assert {x.source.name: x.captions for x in examples} == {
        k: (x["caption"],) for k, x in held().items()
    }
    cli("index", "photos", "-o", "x.db", "--model", "default", "--no-ocr")
    file.write_bytes(file.read_bytes().replace(b"try", b"attempt"))
    result = cli("correct", "x.db", file)
    assert result.out == "Corrected 1 caption; 3 unchanged\n"
    assert "is not used" not in result.err
    edited = [x["caption"] for x in held().values() if x.get("edited")]
    assert edited == ["=1+1, she said", 'A "first" attempt']


def test_what_cannot_be_corrected_is_named(index, correct, held):
    index()
    result = correct({"lost.png": "Gone", "c.png": "By its last part"})
    assert (result.code, "lost.png: is not in the index" in result.err) == (1, True)
    assert held()["trip/c.png"]["caption"] == "By its last part"


def test_csv_is_safe_in_a_spreadsheet_and_resumes(cli, photos, photo_run):
    command = "caption", "photos", "-m", photo_run, "--format", "csv", "-o", "out.csv", "--resume"
    cli(*command)
    shutil.copy("photos/a.png", "photos/=cmd;@x.png")
    assert "4 of 5 inputs done" in cli(*command).err
    assert Path("out.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with Path("out.csv").open(encoding="utf-8-sig") as file:
        assert [row["file"] for row in csv.DictReader(file)] == ["'=cmd;'@x.png", *photos]
    assert len(read_dataset("out.csv", "photos").examples) == 5


def test_sidecars_follow_corrections_but_never_replace_edits(cli, index, correct, held):
    index()
    publish = "publish", "x.db", "--format", "xmp"
    assert cli(*publish).out == "Wrote 4 sidecars\n"
    theirs = Path("photos/b.png.xmp")
    theirs.write_text(theirs.read_text().replace(held()["b.png"]["caption"], "By hand"))
    correct({"a.png": "Mine", "b.png": "Mine too"})
    assert cli(*publish, "--resume").out == "Wrote 1 sidecar; 3 already done\n"
    first, second = (Packet(Path(f"photos/{x}.png.xmp").read_bytes(), x) for x in "ab")
    assert (first.alt_text, first.settings["edited"], second.alt_text) == ("Mine", True, "By hand")
    shutil.copy("photos/a.png", "photos/trip/c.png")
    assert "trip/c.png: has changed" in cli(*publish, "-o", "alt").err


def test_publishing_never_replaces_the_index(cli, index):
    index()
    assert "one of the inputs" in cli("publish", "x.db", "-o", "x.db", "--overwrite").err


def test_a_stale_export_undoes_no_later_correction(index, correct, held):
    index()
    for caption in ("First", "Second"):
        correct({"a.png": caption})
    assert "corrected again since" in correct({"a.png": "First"}).err
    assert held()["a.png"]["caption"] == "Second"
    correct({"a.png": "First"}, "--overwrite")
    assert held()["a.png"]["caption"] == "First"


def test_a_name_with_more_folders_must_have_the_right_ones(index, correct):
    index()
    assert [correct({f"{folder}/a.png": "Mine"}).code for folder in ("wedding", "photos")] == [2, 0]


def test_years_and_vowel_signs(index, correct, found):
    index()
    correct({"a.png": "काम 2019"})
    assert found("काम") == found("2019") == ["a.png"]
    assert found("कीमा") == found("christmas 2019") == []
