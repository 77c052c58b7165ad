"""`index`: what it does again, what it drops, and what it keeps secret."""

import json
import os
import shutil
import sqlite3
from pathlib import Path

import fsspec
import pytest
from PIL import Image, PngImagePlugin

import veilcap
from veilcap.index import catalogue
from veilcap.index.catalogue import Catalogue
from veilcap.jobs import indexing


def on_disk():
    return b"".join(file.read_bytes() for file in Path().glob("x.db*"))


def test_it_holds_what_caption_says_and_embeds_first(cli, index, photos, photo_run, held, passes):
    assert index().out == "Indexed 4 files into x.db\n"
    assert passes == [("search", photos), ("run", photos)]
    said = cli("caption", "photos", "-m", photo_run, "--format", "jsonl").out.splitlines()
    assert list(held().values()) == list(map(json.loads, said))
    assert sorted(os.listdir()) == ["photos", "x.db"]  # noqa: PTH208


def test_a_model_that_embeds_takes_one_pass(index, photos, passes, monkeypatch, tiny_default):
    space = tiny_default.embedder.embedding_space
    monkeypatch.setattr(
        "veilcap.models.encoder_decoder.model.EncoderDecoderModel.embedding_space", space
    )
    index("--no-keywords")  # its embeddings only pose as the matcher's
    assert passes == [("run", photos)]


def test_only_what_is_new_or_changed_is_done(index, held, passes, drawings):
    index()
    passes.clear()
    os.utime("photos/a.png", (9, 9))
    assert (index(model=None).out, passes) == ("Indexed 0 files into x.db; 4 already done\n", [])
    first, second = sorted(drawings.glob("photos/*"))[-2:]
    shutil.copy(first, "photos/b.png")
    shutil.copy(second, "photos/new.png")
    shutil.copy("photos/a.png", "photos/copy.png")
    index()
    assert passes == [(model, ["b.png", "new.png"]) for model in ("search", "run")]
    assert len(held()) == 6


def test_a_correction_follows_its_picture(index, held, correct, passes):
    index()
    correct({"a.png": "Grandmother's quilt", "b.png": "The other one"})
    passes.clear()
    Path("photos/a.png").rename("photos/trip/moved.png")
    Path("photos/b.png").rename("photos/a.png")
    Path("photos").rename("elsewhere")
    index("elsewhere")
    assert not passes
    edited = {name: x["caption"] for name, x in held().items() if x.get("edited")}
    assert edited == {"trip/moved.png": "Grandmother's quilt", "a.png": "The other one"}
    assert len(held()) == 4


def test_a_correction_outlives_new_metadata_and_a_new_model(index, held, correct):
    index()
    correct({"a.png": "Mine"})
    (notes := PngImagePlugin.PngInfo()).add_text("Rating", "5")
    Image.open("photos/a.png").save("photos/a.png", pnginfo=notes)
    index(model="default")
    assert held()["a.png"] == {"file": "a.png", "caption": "Mine", "edited": True}
    assert held()["b.png"]["model"] == "tiny-2"


def test_another_picture_under_the_name_does_not_get_the_correction(index, held, correct):
    index()
    correct({"a.png": "Mine"})
    Path("photos/a.png").rename("aside.png")
    Image.effect_noise((64, 64), 90).save("photos/a.png")
    assert "a.png#earlier=1: no file holds this picture now" in index().err
    assert "edited" not in held()["a.png"]
    Path("aside.png").rename("photos/back.png")
    index()
    assert held()["back.png"]["caption"] == "Mine"


def test_folders_with_like_names_stay_apart(index, held):
    index()
    Path("other").mkdir()
    Image.effect_noise((64, 64), 90).save("other/a.png")
    for _ in range(2):
        index("other")
        assert {"a.png", str(Path("other/a.png").absolute())} < held().keys()
    assert len(held()) == 5


def test_pruning_leaves_only_a_correction_and_forgetting_nothing(cli, index, held, correct):
    Path("photos/a.png").rename("photos/confidential.png")
    Path("photos/b.png").rename("photos/uncorrected.png")
    index()
    for caption in ("Zanzibar at first", "Quetzal in the end"):
        correct({"confidential.png": caption})
    with veilcap.Index.open("x.db") as reader:
        [hit] = reader.search("quetzal")
        [(signature,)] = reader.database.rows(
            "SELECT signature FROM signatures WHERE picture = ?", hit.id
        )
        pruned = [b"uncorrected", reader.thumbnail(hit.id)[-200:], signature[-100:]]
        kept = [b"confidential", b"anzibar", b"uetzal"]
        Path("photos/confidential.png").unlink()
        Path("photos/uncorrected.png").unlink()
        assert "uncorrected.png: is in the index, but the file is missing" in index().err
        assert all(trace in on_disk() for trace in pruned + kept)

        result = index("--prune")
        assert result.out.endswith("2 dropped\n")
        assert "uncorrected.png: dropped" in result.err
        assert "confidential.png: no file holds this picture now" in result.err
        assert [trace for trace in pruned + kept if trace in on_disk()] == kept
        assert reader.search("quetzal") == []

        assert cli("index", "-o", "x.db", "--forget", "confidential.png").code == 0
        assert not [trace for trace in kept if trace in on_disk()]
    assert len(held()) == 2


@pytest.mark.parametrize("leaves_mount_point", [False, True])
def test_a_folder_that_is_away_is_not_gone(cli, index, held, leaves_mount_point):
    index()
    Path("photos/trip").rename("unmounted")
    if leaves_mount_point:
        Path("photos/trip").mkdir()
    assert "is missing or empty" in index("--prune").err
    Path("photos").rename("away")
    assert index("--prune").code == 2
    assert len(held()) == 4
    assert cli("index", "-o", "x.db", "--forget", "photos/trip").out == "2 dropped\n"
    assert list(held()) == ["a.png", "b.png"]


def test_urls_are_indexed_and_pruned(index, held, photos, passes):
    store = fsspec.filesystem("memory")
    for name in photos:
        store.pipe(f"/shelf/{name}", Path("photos", name).read_bytes())
    try:
        index("memory://shelf")
        passes.clear()
        store.mv("/shelf/a.png", "/shelf/z.png")
        store.rm("/shelf/trip/c.png")
        index("memory://shelf", "--prune")
    finally:
        store.rm("/shelf", recursive=True)
    assert (list(held()), passes) == (["b.png", "trip/é d.png", "z.png"], [])


@pytest.mark.parametrize("cipher", ["age", "drpe"])
def test_a_vaults_index_is_sealed(cli, index, held, correct, found, cipher, monkeypatch):
    for name in ("my.key", "other.key"):
        cli("keygen", name, "--cipher", cipher)
    cli("encrypt", "photos", "--key", "my.key", "-o", "vault")
    assert (index("vault").code, Path("x.db").exists()) == (2, False)
    key, snapshots, store = ("--key", "my.key"), [], catalogue.store_results

    def watched(*arguments):
        store(*arguments)
        snapshots.append(on_disk())
        assert {file.stat().st_mode & 0o777 for file in Path().glob("x.db*")} == {0o600}

    monkeypatch.setattr(catalogue, "store_results", watched)
    assert index("vault", *key).code == 0
    correct({"trip/c.png": "Zanzibar"}, *key)
    assert found("zanzibar", *key) == ["trip/c.png" + ".drpe" * (cipher == "drpe")]
    secrets = [b"SQLite", b"anzibar", b"trip/c", b"JFIF", b"background"]
    assert not [x for x in secrets if any(x in data for data in (*snapshots, on_disk()))]
    assert "Pass --key" in cli("search", "x.db", "cat").err
    assert "wrong key" in cli("search", "x.db", "cat", "--key", "other.key").err
    cli("publish", "x.db", *key, "-o", "out.txt")
    assert Path("out.txt").stat().st_mode & 0o777 == 0o600


def test_a_file_that_is_sealed_again_is_the_same_picture(cli, index, age_key, passes):
    for _ in range(2):
        cli("encrypt", "photos", "--key", age_key, "-o", "vault", "--overwrite")
        passes.clear()
        result = index("vault", "--key", age_key)
    assert (result.code, passes) == (0, [])


def test_a_plain_index_takes_no_secrets(index, age_key):
    index()
    before = on_disk()
    assert "is not encrypted" in index("--key", age_key).err
    assert on_disk() == before


def test_a_stopped_job_is_searchable_and_goes_on(index, held, found, photos, passes, monkeypatch):
    update = Catalogue.update

    def stopping(*arguments):
        update(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(indexing, "_BATCH", 1)
        patch.setattr(Catalogue, "update", stopping)
        assert index().code != 0
    assert list(held()) == ["a.png"]
    assert found("--like", "photos/trip/c.png")[0] == "trip/c.png"
    passes.clear()
    index()
    assert passes == [("run", photos[1:])]


def test_a_bad_file_fails_alone(index, held):
    Path("photos/broken.png").write_text("no photo")
    Image.new("RGB", (64, 64)).save(odd := os.fsdecode(b"photos/caf\xe9.png"))
    result = index()
    assert (result.code, result.out) == (1, "Indexed 5 files into x.db; 1 failed\n")
    assert result.err.count("broken.png: not a readable photo") == 1
    assert held()[Path(odd).name]["caption"] == "A blank black picture"


@pytest.mark.parametrize("kind", ["text", "database", "folder", "newer"])
@pytest.mark.parametrize("with_key", [False, True])
def test_what_is_not_an_index_is_left_alone(index, age_key, kind, with_key):
    if kind == "text":
        Path("x.db").write_text("my notes")
    elif kind == "folder":
        Path("x.db").mkdir()
    else:
        if kind == "newer":
            index()
        connection = sqlite3.connect("x.db")
        connection.executescript("CREATE TABLE notes (x); PRAGMA user_version = 3")
        connection.close()
    before = None if kind == "folder" else on_disk()
    result = index(*["--key", age_key] * with_key)
    assert (result.code, result.err.startswith("error: x.db")) == (2, True)
    assert kind == "folder" or on_disk() == before


def test_a_file_that_changes_between_the_passes_waits_for_the_next_run(index, found, monkeypatch):
    with monkeypatch.context() as patch:
        noise = Image.effect_noise((64, 64), 90)
        patch.setattr(Catalogue, "drop_replaced", lambda _: noise.save("photos/a.png"))
        index()
    assert found("--like", "photos/b.png")[0] == "b.png"
    assert "Indexed 1 file" in index().out


def test_a_copy_does_not_cost_an_unmounted_disk_its_correction(cli, index, correct, held):
    index()
    correct({"a.png": "Mine"})
    Path("photos").rename("unmounted")
    shutil.copytree("unmounted", "copies")
    index("copies")
    Path("copies/a.png").unlink()
    assert "Its correction is kept" in index("copies", "--prune").err
    for mistake in ("", "typo"):
        assert cli("index", "-o", "x.db", "--forget", mistake).code == 2
    Path("unmounted").rename("photos")
    index()
    assert held()["a.png"]["caption"] == "Mine"


def test_a_file_keeps_its_name_however_it_is_given(index, held, photos):
    index()
    os.utime("photos/trip/c.png")
    index("photos/trip")
    assert list(held()) == photos


def test_every_page_of_a_document_is_a_picture(cli, index, held, found, correct, photos, passes):
    first, *rest = (Image.open(Path("photos", name)) for name in photos)
    expected = {name: index() and held()[name]["caption"] for name in photos}
    Path("scans").mkdir()
    first.save("scans/a.tif", save_all=True, append_images=rest)
    assert index("scans").code == 0
    pages = ["a.tif", *(f"a.tif#page={number}" for number in (2, 3, 4))]
    assert [held()[page]["caption"] for page in pages] == list(expected.values())
    assert "a.tif#page=2" in found("--like", "photos/b.png")[:2]
    assert correct({"a.tif#page=3": "Mine"}).code == 0

    passes.clear()
    Path("scans/a.tif").rename("scans/b.tif")
    index("scans", "--prune")
    assert (held()["b.tif#page=3"]["caption"], len(held()), passes) == ("Mine", 8, [])
    first.save("scans/b.tif", save_all=True, append_images=rest[:2])
    index("scans")
    assert (held()["b.tif#page=3"]["caption"], len(held())) == ("Mine", 7)
    result = cli("caption", "scans", "--model", "default")
    assert "b.tif: only the first of its 3 pages" in result.err
