"""Other commands read a vault as they read a folder."""

import json
import pickle
import shutil
from pathlib import Path

import pytest
from vault_tools import object_of, tree

import veilcap
from veilcap import AgeKey
from veilcap.datasets import read_dataset
from veilcap.documents.document import Document
from veilcap.documents.finding import as_items

NAMES = ["a.png", "trip/b.png", "trip/c.png"]


@pytest.fixture
def pictures(key, drawings, as_default):
    for name, picture in zip(NAMES, sorted(drawings.glob("photos/*")), strict=False):
        Path("pictures", name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(picture, Path("pictures", name))
    veilcap.encrypt_files("pictures", "vault", key=key)


@pytest.fixture
def index(run, pictures, tiny_model):
    def build(vault="vault", *options):
        return run("index", vault, "-o", "x.db", "--no-ocr", "--model", tiny_model, *options)

    return build


def hits(key, path="x.db"):
    with veilcap.Index.open(path, key) as opened:
        return {hit.file: hit for hit in opened.browse()[0]}


def correct(key, name):
    with veilcap.Index.open("x.db", key) as opened:
        opened.correct({hits(key)[name].id: "Our own words"})


def test_caption(run, cli, pictures, tiny_model):
    caption = "caption", "--model", tiny_model, "--format", "jsonl"
    assert run(*caption, "vault").out == cli(*caption, "pictures").out != ""
    assert json.loads(run(*caption, "vault/trip/b.png").out)["file"] == "b.png"
    Path("list").write_text("vault/trip/b.png\n")
    assert json.loads(run(*caption, "--files-from", "list").out)["file"] == "vault/trip/b.png"
    assert "Pass --key" in cli(*caption, "vault").err
    assert "no such file" in run(*caption, "vault/absent.png").err
    before = tree("vault")
    assert run("caption", "vault", "--model", tiny_model, "--format", "xmp").code == 2
    assert tree("vault") == before


def test_an_entry_travels_alone_and_is_secret(key, pictures, monkeypatch):
    source = as_items("vault", key)[0].content
    data, expected = pickle.dumps(source), Path("pictures/a.png").read_bytes()
    assert b"trip" not in data
    monkeypatch.chdir("/")
    document = Document("a.png", pickle.loads(data))
    assert (document.plain().read(), document.is_secret) == (expected, True)


def test_a_data_set_with_its_caption_files(key, drawings):
    veilcap.encrypt_files(drawings, "vault", key=key, under="set")
    plain, sealed = read_dataset(drawings), read_dataset("vault/set", key=key)

    def facts(dataset):
        return [(x.id, x.captions, x.split, x.source.read()) for x in dataset.examples]

    assert facts(sealed) == facts(plain)
    assert facts(read_dataset(drawings, "vault/set/photos", key=key)) == facts(plain)


def test_the_index_follows_a_move_and_names_what_is_lost(run, index, key):
    assert index().code == 0
    correct(key, "trip/b.png")
    veilcap.move_in_vault("vault", "trip", "2024", key=key)
    assert index().code == 0
    found = hits(key)
    assert found.keys() == {"a.png", "2024/b.png", "2024/c.png"}
    assert found["2024/b.png"].caption == "Our own words"
    with veilcap.Index.open("x.db", key) as opened:
        assert opened.original(found["a.png"].id) == Path("pictures/a.png").read_bytes()
    assert run("publish", "x.db", "--format", "xmp").code == 2
    assert run("publish", "x.db", "--format", "xmp", "--keep-uncertain", "-o", "web").code == 0
    assert b"Our own words" in tree("web")["2024/b.png.xmp"]

    object_of("a.png", key).unlink()
    veilcap.remove_from_vault("vault", "2024", key=key)
    result = index()
    assert (result.code > 0, "a.png: cannot be read" in result.err) == (True, True)
    assert "2024/c.png: is in the index, but the file is missing" in result.err
    index("vault", "--prune")
    assert hits(key).keys() == {"a.png"}  # a lost object is no reason to drop what is known


def test_remove_erases_from_the_index(run, index, key):
    index()
    correct(key, "trip/b.png")
    veilcap.move_in_vault("vault", "trip/b.png", "b.png", key=key)  # the index has not followed
    assert run("vault", "remove", "vault", "b.png", "a.png", "--index", "x.db").code == 0
    assert hits(key).keys() == {"trip/c.png"}
    with veilcap.Index.open("x.db", key) as opened:
        assert opened.corrections() == []


@pytest.mark.parametrize("visible_names", [False, True])
def test_the_index_follows_a_rekey(index, key, visible_names):
    leaving, joining, new_key = (AgeKey.generate() for _ in range(3))
    options = {"recipients": leaving.recipient, "visible_names": visible_names}
    veilcap.encrypt_files("pictures", "old", key=key, **options)
    index("old")
    correct(key, "a.png" + ".age" * visible_names)
    assert visible_names or hits(leaving) == hits(key)
    for _ in range(2):
        options = {"new_key": new_key, "recipients": joining.recipient, "index": "x.db"}
        assert veilcap.rekey_vault("old", "new", key=key, **options).errors == []
    shutil.rmtree("old")
    assert sorted(hits(new_key)) == sorted(hits(joining)) == NAMES
    with veilcap.Index.open("x.db", joining) as opened:
        [hit] = opened.search("own words")[:1]
        assert opened.original(hit.id) == Path("pictures/a.png").read_bytes()
    for old in (key, leaving):
        with pytest.raises(veilcap.WrongKeyError):
            hits(old)


def test_an_index_is_shared_only_while_it_holds_nothing_but_the_shared_vault(index, key):
    other = AgeKey.generate()
    veilcap.encrypt_files("pictures/trip", "shared", key=key, recipients=other.recipient)
    index("shared")
    earlier = Path("x.db.keys").read_bytes()
    with pytest.raises(veilcap.VeilcapError, match="only that key can add"):
        veilcap.build_index("shared", "x.db", key=other)
    assert index("vault").code == 0
    Path("x.db.keys").write_bytes(earlier)
    with pytest.raises(veilcap.WrongKeyError):
        hits(other)
    assert len(hits(key)) == 5


def test_an_index_opens_with_a_key_file_that_has_grown(index, key):
    index()
    AgeKey.generate().save("new.key")
    texts = [Path(name).read_text() for name in ("my.key", "new.key")]
    for order in (texts, texts[::-1]):
        Path("both.key").write_text("".join(order))
        assert sorted(hits("both.key")) == NAMES


def corrections(key):
    with veilcap.Index.open("x.db", key) as opened:
        return {entry.file: entry.gone for entry in opened.corrections()}


def assert_shut_out(key):
    with pytest.raises(veilcap.WrongKeyError, match=r"x\.db\.keys"):
        hits(key)


@pytest.mark.parametrize("private", ["outside", "kept", "removed"])
def test_a_rekey_does_not_share_what_the_vault_lacks(run, index, key, private):
    other = AgeKey.generate()
    if private == "removed":
        index()
    veilcap.remove_from_vault("vault", "trip/b.png", key=key)
    if private != "removed":
        Path("private/trip").mkdir(parents=True)
        shutil.copy("pictures/trip/b.png", "private/trip")
        index("vault", "private")
    correct(key, "trip/b.png")
    if private == "kept":
        Path("private/trip/b.png").rename("private/trip/b.txt")
        index("vault", "--prune")
    rekey = "vault", "rekey", "vault", "--recipient", other.recipient, "--index", "x.db"
    for result in (run(*rekey, "-o", "new"), index("new")):
        assert (result.code, "does not open for" in result.err) == (0, True)
        assert "trip/b.png" in result.err
    assert_shut_out(other)
    assert corrections(key) == {"trip/b.png": private == "kept"}
    index("new", "--forget", "trip/b.png")
    assert hits(other).keys() == {"a.png", "trip/c.png"}


def reach_otherwise(way):
    """Returns the vault's other path."""
    if way == "link":
        Path("other").symlink_to("vault")
    elif way == "copy":
        shutil.copytree("vault", "other")
    elif way == "renamed":
        Path("vault").rename("other")
    return "vault" if way == "same" else "other"


@pytest.mark.parametrize("way", ["same", "link", "copy", "renamed"])
@pytest.mark.parametrize("is_pruned", [False, True])
def test_rows_are_found_after_a_move_and_by_another_path(run, index, key, way, is_pruned):
    index()
    correct(key, "trip/b.png")
    veilcap.move_in_vault("vault", "trip/b.png", "z.png", key=key)
    if is_pruned:
        run("index", "-o", "x.db", "--prune")
    vault = reach_otherwise(way)
    shutil.copy("x.db", "y.db")

    other = AgeKey.generate()
    veilcap.rekey_vault(vault, "new", key=key, recipients=other.recipient, index="x.db")
    assert corrections(other) == {"z.png": is_pruned}
    veilcap.remove_from_vault(vault, ["z.png", "a.png"], key=key, index="y.db")
    with veilcap.Index.open("x.db", other) as opened:
        assert opened.original(hits(other)["a.png"].id) == Path("pictures/a.png").read_bytes()

    Path("y.db").replace("x.db")
    assert (hits(key).keys(), corrections(key)) == ({"trip/c.png"}, {})


def test_remove_spares_the_file_that_had_the_name_before(index, key):
    index()
    correct(key, "a.png")
    veilcap.move_in_vault("vault", "a.png", "z.png", key=key)
    veilcap.move_in_vault("vault", "trip/b.png", "a.png", key=key)
    veilcap.remove_from_vault("vault", "a.png", key=key, index="x.db")
    index()
    assert (hits(key).keys(), corrections(key)) == ({"z.png", "trip/c.png"}, {"z.png": False})


def test_remove_spares_a_kept_correction_that_a_copy_can_take(run, index, key):
    index()
    correct(key, "a.png")
    veilcap.move_in_vault("vault", "a.png", "b.png", key=key)
    run("index", "-o", "x.db", "--prune")
    veilcap.encrypt_files("pictures/a.png", "vault", key=key, under="copy")
    veilcap.remove_from_vault("vault", "b.png", key=key, index="x.db")
    index()
    assert corrections(key) == {"copy/a.png": False}


def test_remove_refuses_if_the_content_would_stay_in_the_index(run, index, key):
    index()
    index("pictures")
    before = tree("vault"), hits(key)
    remove = "vault", "remove", "vault", "a.png", "--index", "x.db"
    result = run(*remove)
    assert (result.code, str(Path("pictures/a.png")) in result.err) == (2, True)
    assert (tree("vault"), hits(key)) == before
    run("index", "-o", "x.db", "--forget", Path("pictures/a.png").absolute())
    assert run(*remove).code == 0
    assert not any(name.endswith("a.png") for name in hits(key))


@pytest.mark.parametrize("has_key", [False, True])
def test_recipients_are_confirmed_once(index, key, has_key):
    other = AgeKey.generate()
    recipients = [key.recipient, other.recipient]
    veilcap.encrypt_files("pictures", "ours", key=other if has_key else None, recipients=recipients)
    assert index("ours", "--recipient", AgeKey.generate().recipient).code == 2
    assert index("vault", "--recipient", other.recipient).code == 2
    assert not Path("x.db").exists()
    assert "--recipient" in index("ours").err
    assert_shut_out(other)
    assert index("ours", "--recipient", other.recipient).code == 0
    veilcap.remove_from_vault("ours", "a.png", key=other)
    assert "does not open" not in index("ours").err
    assert sorted(hits(other)) == NAMES
