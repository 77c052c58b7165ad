"""Sealed content is never destroyed unasked, and a sidecar stays with its own photo."""

import os
import random
import secrets
import shutil
from pathlib import Path

import fsspec
import pytest

import veilcap
from veilcap import AgeKey, VeilcapError
from veilcap.ciphers.names import OutputName, original_name
from veilcap.jobs.converting import job, output_folder
from veilcap.storage.places import save
from veilcap.vault import writing

KEY = AgeKey.generate()
SIDECARS = ["a.JPG.xmp", "a.xmp", "a.json", "a.AAE", "a.txt", "a.JPG.supplemental-metadata.json"]


def shoot(files, folder="card"):
    """Format the card, and fill it with `files`."""
    shutil.rmtree(folder, ignore_errors=True)
    Path(folder).mkdir()
    for name, text in files.items():
        Path(folder, name).write_text(text)


def at_version(number, files):
    return {name.replace(".", f" (version {number}).", 1): text for name, text in files.items()}


def read_folder(folder):
    return {file.name: file.read_text() for file in Path(folder).iterdir()}


class Vault:
    def __init__(self, place, writer):
        self.place, self.writer = place, writer

    def seal(self, inputs="card", **options):
        if "no ledger" in self.writer:
            shutil.rmtree("cache", ignore_errors=True)
        keys = {"recipients": KEY.recipient} if "recipient" in self.writer else {"key": KEY}
        options = {"resume": True, "visible_names": "hidden" not in self.writer} | options
        return veilcap.encrypt_files(inputs, self.place, **keys, **options)

    def add(self, files):
        """Seal a fresh card, and check that a second run adds nothing."""
        shoot(files)
        assert self.seal().errors == []
        for file in Path("card").iterdir():
            file.chmod(0o600)  # its stamp changes, as when a card is mounted again
        again = self.seal()
        assert (again.written, again.skipped, again.errors) == (0, len(files), [])

    def contents(self):
        shutil.rmtree("back", ignore_errors=True)
        assert veilcap.decrypt_files(self.place, "back", key=KEY).errors == []
        return read_folder("back")


@pytest.fixture
def desk(tmp_path, monkeypatch, empty_cache):
    monkeypatch.chdir(tmp_path)


WRITERS = ["key", "key, no ledger", "recipient", "key, URL", "recipient, URL"]
WRITERS += ["key, hidden", "key, hidden, no ledger", "key, hidden, URL"]


@pytest.fixture(params=WRITERS)
def vault(request, desk):
    if "URL" not in request.param:
        yield Vault("vault", request.param)
        return
    yield Vault(url := f"memory://{secrets.token_hex(4)}", request.param)
    fsspec.filesystem("memory").rm(url, recursive=True)


@pytest.fixture
def local(desk):
    return Vault("vault", "key")


@pytest.fixture(params=["key", "key, hidden"])
def either(request, desk):
    return Vault("vault", request.param)


def test_each_photo_of_one_name_keeps_its_partners_and_sidecars(vault):
    names = ["a.JPG", "a.CR2", "a.MOV", *SIDECARS]
    first, second, third = ({name: f"{week} {name}" for name in names} for week in "123")
    del second["a.xmp"], third["a.MOV"]
    for files in (first, second, third, first, second):
        vault.add(files)
    assert vault.contents() == first | at_version(2, second) | at_version(3, third)


@pytest.mark.parametrize("writer", ["key, no ledger", "recipient", "key, hidden"])
def test_so_it_does_in_a_bucket(bucket, desk, writer):
    vault = Vault(f"{bucket}/vault", writer)
    first, second = ({"a.jpg": f"photo {x}", "a.xmp": f"words {x}"} for x in "12")
    for files in (first, second, first, second | {"a.xmp": "words 3"}):
        vault.add(files)
    edited = {"a.xmp": "words 3", "a.xmp.kept-1": "words 2"}
    assert vault.contents() == first | at_version(2, second | edited)


def test_an_emptied_photo_or_sidecar_hides_nothing(vault, caplog):
    files = {"a.jpg": "photo", "a.xmp": "words"}
    for change in ({}, {"a.xmp": ""}, {"a.jpg": ""}, {}):
        vault.add(files | change)
    assert vault.contents() == files | {"a.xmp.kept-1": ""} | at_version(2, files | {"a.jpg": ""})
    assert "a.jpg: is empty" in caplog.text
    assert "a.xmp: is empty" in caplog.text


@pytest.mark.parametrize("name", SIDECARS)
def test_the_newest_edit_of_a_sidecar_counts(vault, name):
    for words in ("one", "two", "one"):
        vault.add({"a.JPG": "photo", name: words})
    kept = {f"{name}.kept-1": "one", f"{name}.kept-2": "two"}
    assert vault.contents() == {"a.JPG": "photo", name: "one"} | kept


def test_a_stale_copy_of_a_sidecar_does_not_count(either):
    either.add({"a.jpg": "photo", "a.xmp": "corrected"})
    shoot({"a.jpg": "photo", "a.xmp": "as it was"}, "backup")
    os.utime("backup/a.xmp", (9, 9))
    assert [either.seal("backup").written for _ in range(2)] == [1, 0]
    assert either.contents() == {
        "a.jpg": "photo",
        "a.xmp": "corrected",
        "a.xmp.kept-1": "as it was",
    }


def test_a_document_is_no_sidecar_and_has_no_partner(vault):
    for words in ("one", "two"):
        vault.add({"notes.txt": words, "notes.odt": "same"})
    expected = {"notes.txt": "one", "notes.odt": "same", "notes (version 2).txt": "two"}
    assert vault.contents() == expected


def test_a_photo_of_another_format_does_not_share_a_sidecar(vault):
    first, second = {"a.jpg": "1", "a.xmp": "one"}, {"a.heic": "2", "a.xmp": "two"}
    for files in (first, second, {"b.jpg": "3"}, {"b.cr2": "4"}):
        vault.add(files)
    assert vault.contents() == first | at_version(2, second) | {"b.jpg": "3", "b.cr2": "4"}


def test_a_version_never_takes_an_inputs_name(vault):
    vault.add({"a.jpg": "1"})
    vault.add({"a.jpg": "2", "a (version 2).jpg": "3"})
    assert vault.contents() == {"a.jpg": "1", "a (version 2).jpg": "3", "a (version 3).jpg": "2"}


def test_a_sidecar_given_alone_goes_by_the_photo_beside_it(either):
    for photo in "12":
        either.add({"a.jpg": photo})
    for photo, errors in {"1": 0, "2": 0, "3": 1, None: 1}.items():
        shoot({"a.xmp": f"of {photo}"} | ({"a.jpg": photo} if photo else {}))
        assert len(either.seal("card/a.xmp").errors) == errors
    first, second = ({"a.jpg": x, "a.xmp": f"of {x}"} for x in "12")
    assert either.contents() == first | at_version(2, second)


def test_with_neither_key_nor_ledger_only_lengths_tell(desk):
    vault = Vault("vault", "recipient, no ledger")
    for photo, written in [("one", 1), ("three", 1), ("three", 0), ("two", 0)]:
        shoot({"a.jpg": photo})
        report = vault.seal()
        assert report.written == written
        assert ["without --key" in error for error in report.errors] == [True] * (1 - written)
    assert vault.contents() == {"a.jpg": "one", "a (version 2).jpg": "three"}


@pytest.mark.parametrize("saves", range(1, 6))
@pytest.mark.parametrize("is_saved", [False, True])
def test_a_kill_between_any_two_steps_is_resumed(local, monkeypatch, saves, is_saved):
    first = {"a.jpg": "1", "a.cr2": "raw", "a.xmp": "one", "b.jpg": "b", "b.xmp": "old"}
    local.add(first)
    second = {"a.jpg": "2", "a.cr2": "raw", "a.xmp": "two"}
    shoot(first | second | {"b.xmp": "new"})
    remaining, save = list(range(saves)), job.save

    def dying(*arguments, **options):
        remaining.pop()
        written = save(*arguments, **options) if remaining or is_saved else None
        if not remaining:
            raise KeyboardInterrupt
        return written

    with monkeypatch.context() as patch:
        patch.setattr(job, "save", dying)
        with pytest.raises(KeyboardInterrupt):
            local.seal()
    assert local.seal().errors == []
    edited = {"b.xmp": "new", "b.xmp.kept-1": "old"}
    assert local.contents() == first | at_version(2, second) | edited


@pytest.mark.parametrize("seed", range(3))
def test_no_sequence_of_cards_loses_or_mixes_anything(vault, seed):
    draw, photos, words = random.Random(seed), set(), {}
    for step in range(12):
        photo = f"photo {draw.randrange(4)}"
        files = {"a.jpg": photo, "a.cr2": f"raw {photo}", "a.xmp": f"{step:02} on {photo}"}
        shoot({x: text for x, text in files.items() if x == "a.jpg" or draw.random() < 0.7})
        assert vault.seal().errors == []
        photos.add(photo)
        if Path("card/a.xmp").exists():
            words.setdefault(photo, []).append(files["a.xmp"])
    found = vault.contents()
    stems = {name.removesuffix(".jpg"): x for name, x in found.items() if name.endswith(".jpg")}
    assert sorted(stems.values()) == sorted(photos)
    for stem, photo in stems.items():
        assert found.get(f"{stem}.cr2") in (None, f"raw {photo}")
        assert found.get(f"{stem}.xmp") == words.get(photo, [None])[-1]
    assert {text for texts in words.values() for text in texts} <= set(found.values())


def test_only_overwrite_replaces_and_no_error_advises_it(local):
    local.add({"a.jpg": "one", "b.jpg": "whole"})
    shoot({"a.jpg": "two", "b.jpg": "whole"})
    with pytest.raises(VeilcapError, match="--resume") as exists:
        local.seal(resume=False)
    with pytest.raises(VeilcapError, match="other keys") as other:
        veilcap.encrypt_files("card", "vault", key=AgeKey.generate(), resume=True)
    os.truncate("vault/b.jpg.age", 300)
    [damaged] = local.seal("card/b.jpg").errors
    assert "--overwrite" not in f"{exists.value} {other.value} {damaged}"
    local.seal(resume=False, overwrite=True)
    assert local.contents() == {"a.jpg": "two", "b.jpg": "whole"}


def test_overwrite_replaces_the_version_that_holds_the_input(vault):
    first, second = ({"a.jpg": x, "a.xmp": f"of {x}"} for x in "12")
    for files in (first, second):
        vault.add(files)
    shoot(second | {"a.xmp": "edited"})
    report = vault.seal(resume=False, overwrite=True)
    assert (report.written, report.errors) == (2, [])
    assert vault.contents() == first | at_version(2, second | {"a.xmp": "edited"})


def test_overwrite_spares_the_first_version_if_a_later_one_is_damaged(local):
    for photo in "12":
        local.add({"a.jpg": photo})
    os.truncate("vault/a (version 2).jpg.age", 300)
    assert len(local.seal(resume=False, overwrite=True).errors) == 1
    assert veilcap.decrypt(Path("vault/a.jpg.age"), KEY) == b"1"


POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:0\n"


@pytest.mark.parametrize("stub", [{".a.jpg.icloud": "bplist"}, {"a.jpg": POINTER}])
@pytest.mark.parametrize("sidecar", ["a.jpg.xmp", "a.xmp", "a.json", "a_01.jpg.xmp"])
def test_a_sidecar_waits_for_a_photo_that_is_left_out(either, stub, sidecar):
    shoot(stub | {sidecar: "words", "b.jpg": "b"})
    assert len(either.seal().errors) == 2
    either.add({"a.jpg": "another card's"})
    assert either.contents() == {"a.jpg": "another card's", "b.jpg": "b"}


ATTACHED = [
    ("b.docx", "b.docx.xmp", "b (version 2).docx.xmp"),
    ("b.pdf", "b.pdf.txt", "b (version 2).pdf.txt"),
    ("IMG_1.JPG", "IMG_1_01.JPG.xmp", "IMG_1 (version 2)_01.JPG.xmp"),
    ("IMG_1.JPG", "IMG_O1.AAE", "IMG_O1 (version 2).AAE"),
]


@pytest.mark.parametrize(("file", "sidecar", "moved"), ATTACHED)
@pytest.mark.parametrize("is_alone", [False, True])
def test_a_sidecar_of_another_stem_follows_its_file(either, file, sidecar, moved, is_alone):
    either.add(first := {file: "1", sidecar: "one"})
    if is_alone:
        either.add({file: "2"})
        shoot({file: "2", sidecar: "two"})
        assert either.seal(f"card/{sidecar}").errors == []
    either.add({file: "2", sidecar: "two"})
    assert either.contents() == first | at_version(2, {file: "2"}) | {moved: "two"}
    assert original_name(moved) == sidecar


def test_a_numbered_photo_keeps_its_own_sidecar(either):
    either.add(first := {"a.jpg": "1", "a_01.jpg": "other", "a_01.jpg.xmp": "words"})
    either.add(first | {"a.jpg": "2"})
    assert either.contents() == first | {"a (version 2).jpg": "2"}


@pytest.mark.parametrize("writer", ["key", "key, URL", "key, hidden"])
def test_two_cards_at_once_are_not_mixed(desk, monkeypatch, writer):
    vault = Vault(f"memory://{secrets.token_hex(4)}" if "URL" in writer else "vault", writer)
    theirs = {"a.jpg": "theirs"}
    ours = {"a.jpg": "ours", "a.jpg.xmp": "words", "a_01.jpg.xmp": "duplicate"}
    shoot(theirs, "other")
    module = writing if "hidden" in writer else job
    vault.add({"b.jpg": "b"})
    shoot(ours)

    def overtaken(*arguments, **options):
        monkeypatch.setattr(module, "save", save)
        assert vault.seal("other").errors == []
        return save(*arguments, **options)

    monkeypatch.setattr(module, "save", overtaken)
    assert "--overwrite" not in " ".join(vault.seal().errors)
    assert vault.seal().errors == []
    found = vault.contents()
    [stem] = [name.removesuffix(".jpg") for name, text in found.items() if text == "ours"]
    assert (found[f"{stem}.jpg.xmp"], found[f"{stem}_01.jpg.xmp"]) == ("words", "duplicate")
    assert sorted(found.values()) == ["b", "duplicate", "ours", "theirs", "words"]


def test_a_photo_that_appears_just_after_the_listing_keeps_its_name(local, monkeypatch):
    local.add(theirs := {"a.jpg": "theirs", "b.jpg": "theirs"})
    shoot(ours := {"a.jpg": "ours", "b.jpg": "ours", "b.xmp": "words"})
    with monkeypatch.context() as patch:
        patch.setattr(output_folder, "_list", lambda *_: [])
        assert len(local.seal().errors) == 3
    local.add(ours)
    assert local.contents() == theirs | at_version(2, ours)


def test_decrypting_again_follows_the_vault_and_destroys_nothing(local):
    for words in ("one", "two", "three"):
        local.add({"a.jpg": "photo", "a.xmp": words})
        assert veilcap.decrypt_files("vault", "copy", key=KEY, resume=True).errors == []
        assert read_folder("copy") == local.contents()
    before = read_folder("copy")
    shoot({"a.jpg": "other"})
    local.seal(resume=False, overwrite=True)
    Path("copy/a.xmp.kept-1").write_text("edited")
    [error] = veilcap.decrypt_files("vault", "copy", key=KEY, resume=True).errors
    assert "kept-1 holds something else" in error
    added = at_version(2, {"a.jpg": "other", "a.xmp": "three"})
    assert read_folder("copy") == before | added | {"a.xmp.kept-1": "edited"}


@pytest.mark.parametrize(
    ("name", "second"),
    [
        ("a.jpg.age", "a (version 2).jpg.age"),
        ("2024.05.01 at 9.30.JPG.xmp.age", "2024.05.01 at 9.30 (version 2).JPG.xmp.age"),
        (".hidden.age", ".hidden (version 2).age"),
        ("scan.001", "scan.001 (version 2)"),
        ("a.jpg.npy", "a (version 2).jpg.npy"),
    ],
)
def test_a_version_keeps_the_suffixes(name, second):
    parsed = OutputName.parse(name)
    assert (str(parsed.at_version(2)), original_name(second)) == (second, name)
    assert original_name(parsed.at_version(2).kept(3)) == name
