"""The index is one file, which can be copied, shared, upgraded and rescued."""

import os
import shutil
import sqlite3
from contextlib import closing
from hashlib import sha256
from pathlib import Path

import pytest
from PIL import Image, PngImagePlugin

import veilcap
from veilcap.index import database
from veilcap.index.connections import file_uri
from veilcap.index.database import Database
from veilcap.jobs import index_steps
from veilcap.jobs.indexing import IndexJob
from veilcap.models.names import open_model

FIXTURES = Path(__file__).parents[1] / "fixtures"
KEY = FIXTURES / "index-v1" / "fixture.key"
PAGE = 4096


def stored(version, name, folder):
    """A copy of a fixture, and its key."""
    copy = shutil.copyfile(FIXTURES / f"index-v{version}" / name, Path(folder, "x.db"))
    return copy, KEY if name == "sealed.db" else None


@pytest.mark.parametrize("may_write", [True, False])
@pytest.mark.parametrize("name", ["plain.db", "sealed.db"])
@pytest.mark.parametrize("version", [1, 2])
def test_every_version_opens(tmp_path, monkeypatch, version, name, may_write):
    monkeypatch.setattr(database, "may_write", lambda _: may_write)
    file, key = stored(version, name, tmp_path)
    before = file.read_bytes()
    with veilcap.Index.open(file, key) as opened:
        cat, receipt = opened.browse()[0]
        assert (cat.caption, cat.edited, cat.taken) == ("Our cat", True, "2024-05-17T14:03:00")
        assert "cat" in cat.model_caption
        assert "TOTAL" in receipt.text.upper()
        assert opened.thumbnail(cat.id).startswith(b"\xff\xd8")
        assert opened.search(like=cat.id) == []
        assert [(x.id, x.snippet) for x in opened.search('"our"')] == [(cat.id, "Our cat")]
        if not may_write:
            with pytest.raises(veilcap.VeilcapError, match="may not write"):
                opened.correct({cat.id: "Would be lost"})
    assert list(tmp_path.iterdir()) == [file]
    assert (file.read_bytes() == before) == (version == 2 or not may_write)


def test_an_upgraded_index_has_the_tables_of_a_new_one(tmp_path):
    def layout(opened):
        with closing(opened):
            return opened.rows("SELECT name, sql FROM sqlite_schema ORDER BY name")

    upgraded = Database(stored(1, "plain.db", tmp_path)[0], None)
    assert layout(upgraded) == layout(Database(tmp_path / "new.db", None, create=True))


@pytest.mark.parametrize("named", [None, "default"])
def test_an_index_of_version_1_keeps_its_model(cli, photos, tmp_path, monkeypatch, passes, named):
    """It knew "default" by that name, which now means a later model."""
    file, _ = stored(1, "plain.db", tmp_path)
    model, photo = open_model("default"), Path("photos/a.png")
    with closing(sqlite3.connect(file)) as connection, connection:
        run = connection.execute
        run("UPDATE facts SET value = 'default' WHERE name = 'model'")
        run("UPDATE facts SET value = ? WHERE name = 'space'", [model.embedder.embedding_space])
        run("UPDATE pictures SET weights = ?", [model.identity])
        run(
            "UPDATE pictures SET content = ? WHERE id = 1", [sha256(photo.read_bytes()).hexdigest()]
        )
    opened = []
    monkeypatch.setattr(index_steps, "open_model", lambda name, *_: opened.append(name) or model)
    veilcap.build_index(photo, file, model=named, ocr=False, keywords=False)
    assert (opened, passes) == (["default-2"], [("search", ["a.png"])])
    assert "Our cat" in cli("publish", file).out


def test_a_picture_that_has_no_signature_keeps_its_correction(index, correct, held, passes):
    """As in an index of version 1, whose files may change before it is next brought up to date."""
    photo = Image.open(FIXTURES.parents[1] / "examples" / "photos" / "coffee.jpg")
    photo.save("photos/saved.jpg", quality=90)
    index()
    correct(
        {
            "saved.jpg": "Saved again",
            "a.png": "Rated",
            "b.png": "Replaced",
            "trip/c.png": "Untouched",
        }
    )
    with closing(sqlite3.connect("x.db")) as connection:
        connection.executescript(
            "DELETE FROM signatures; DELETE FROM hashes WHERE kind = 'pixels';"
            "UPDATE pictures SET steps = json_remove(steps, '$.signature')"
        )
    (notes := PngImagePlugin.PngInfo()).add_text("Rating", "5")
    Image.open("photos/a.png").save("photos/a.png", pnginfo=notes)
    Image.effect_noise((96, 96), 90).save("photos/b.png")
    Image.open("photos/saved.jpg").save("photos/saved.jpg")
    passes.clear()
    index()
    edited = {name: x["caption"] for name, x in held().items() if x.get("edited")}
    assert edited == {"a.png": "Rated", "saved.jpg": "Saved again", "trip/c.png": "Untouched"}
    assert ("search", ["trip/c.png", "trip/é d.png"]) in passes  # for their signatures


def test_a_copy_has_every_correction_while_the_index_is_open(cli, index):
    index()
    with veilcap.Index.open("x.db") as opened:
        opened.correct({1: "Anna at the lake"})
        assert [file.name for file in Path().glob("x.db*")] == ["x.db"]
        shutil.copy("x.db", "backup.db")
    assert "Anna" in cli("publish", "backup.db").out


@pytest.mark.parametrize("version", [1, 2])
def test_a_reader_who_may_not_write_sees_changes(tmp_path, monkeypatch, version):
    file, _ = stored(version, "plain.db", tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(database, "may_write", lambda _: False)
        reader = veilcap.Index.open(file)
    with reader:
        cat, receipt = reader.browse()[0]
        veilcap.build_index(None, file, forget=cat.file)
        assert reader.browse()[0] == [receipt]


def test_a_job_that_fails_leaves_another_jobs_index(cli, index, held, photo_run, monkeypatch):
    Path("bad.png").write_text("no photo")
    write = IndexJob._write

    def with_another_job(*arguments):
        monkeypatch.setattr(IndexJob, "_write", write)
        veilcap.build_index("photos", "x.db", model=photo_run, ocr=False)
        write(*arguments)

    monkeypatch.setattr(IndexJob, "_write", with_another_job)
    assert (index("bad.png").code, len(held())) == (2, 4)


@pytest.mark.parametrize("path", [r"\\server\share\a b.db", "//host/a?.db", r"C:\100%.db"])
def test_no_path_becomes_a_host_or_a_query(path):
    uri = file_uri(path, "mode=ro")
    assert ("/" in uri, "\\" in uri, uri.count("?")) == (False, False, 1)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", ["plain.db", "sealed.db"])
def test_a_cut_index_says_how_to_rescue_it(cli, tmp_path, version, name):
    file, key = stored(version, name, tmp_path)
    options = ["--key", key] if key else []
    os.truncate(file, file.stat().st_size - PAGE)
    before = file.read_bytes()
    assert "veilcap rescue" in cli("publish", file, *options).err
    assert cli("rescue", file, "-o", file, *options).code == 2
    assert cli("rescue", file, "-o", tmp_path / "new.db", *options).code == 0
    assert "Our cat" in cli("corrections", tmp_path / "new.db", *options).out
    assert file.read_bytes() == before
    assert (b"Our cat" in (tmp_path / "new.db").read_bytes()) == (key is None)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", ["plain.db", "sealed.db"])
def test_an_index_that_was_opened_can_be_rescued_wherever_it_is_cut(tmp_path, version, name):
    """An upgrade must leave the whole schema in the first page."""
    file, key = stored(version, name, tmp_path)
    with veilcap.Index.open(file, key) as opened:
        assert opened.database.rows("PRAGMA integrity_check") == [("ok",)]
    os.truncate(file, PAGE)
    assert veilcap.rescue_index(file, tmp_path / "new.db", key=key).may_lack_corrections


@pytest.mark.parametrize("cut", [100, 2500, PAGE + 1000, 9000])
def test_a_cut_within_a_page_gives_no_half_correction(cli, index, correct, photos, cut):
    index()
    captions = {name: f"{name} " + "words " * 150 + "end" for name in photos}
    for version in ("first", "second", "last"):
        correct({name: f"{version} {caption}" for name, caption in captions.items()})
    os.truncate("x.db", Path("x.db").stat().st_size - cut)
    assert "veilcap rescue" in cli("publish", "x.db").err
    rescued = veilcap.rescue_index("x.db", "new.db")
    with veilcap.Index.open("new.db") as opened:
        found = [x.caption for entry in opened.corrections() for x in (entry, *entry.earlier)]
    assert all(caption.endswith(" end") for caption in found if caption)
    assert rescued.may_lack_corrections == (len(list(filter(None, found))) < 3 * len(photos))


def test_whichever_page_is_lost_a_rescue_restores_or_says_so(index, correct, held, age_key):
    key = "--key", age_key
    index(*key)
    correct({"a.png": "Mine"}, *key)
    whole, expected, restored = Path("x.db").read_bytes(), held(*key), 0
    for start in range(0, len(whole), PAGE):
        Path("damaged.db").write_bytes(whole[:start] + bytes(PAGE) + whole[start + PAGE :])
        Path("x.db").unlink(missing_ok=True)
        try:
            rescued = veilcap.rescue_index("damaged.db", "x.db", key=age_key)
        except veilcap.VeilcapError:
            continue
        assert index(*key).code == 0
        if held(*key) == expected:
            restored += 1
        else:
            assert rescued.may_lack_corrections
    assert restored >= len(whole) // PAGE - 4  # the schema's pages, and the corrections' own
