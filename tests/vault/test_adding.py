import json
import os
import shutil
from pathlib import Path

import pytest
from vault_tools import FILES, card, flip, logs, object_of, restored, tree

import veilcap
from veilcap import AgeKey
from veilcap.jobs.converting.into_vault import open_writer
from veilcap.storage.sources import Source
from veilcap.vault.objects import padded_length


def test_the_store_sees_no_name_date_or_exact_size(key, run):
    os.utime("photos/a.jpg", ns=(0, 1_234_567_890_123_456_789))
    result = run("encrypt", "photos", "-o", "vault")
    assert (result.code, result.err) == (0, "")
    for name, data in tree("vault").items():
        assert not any(word in name.encode() + data for word in (b"passport", b"asylum", b".jpg"))
        assert Path("vault", name).stat().st_mtime > 1.3e9
    a, b = (object_of(name, key).stat().st_size for name in ("a.jpg", "b.jpg"))
    assert a == b
    assert restored(key) == tree("photos")
    assert Path("back/a.jpg").stat().st_mtime_ns == 1_234_567_890_123_456_789
    records = map(json.loads, run("vault", "list", "vault", "--format", "jsonl").out.splitlines())
    by_name = {record["file"]: record for record in records}
    assert {name: record["size"] for name, record in by_name.items()} == FILES
    assert by_name["a.jpg"]["modified"] == "2009-02-13T23:31:30.123456+00:00"


@pytest.mark.parametrize("size", [65_535, 65_536, 65_537, 2**20, 2**22 + 1])
def test_sizes_at_the_edges_of_chunks(key, size):
    assert size <= padded_length(size) <= 1.032 * size
    veilcap.encrypt_files(card(a_bin=os.urandom(size)), "vault", key=key)
    assert restored(key) == tree("card")


@pytest.mark.parametrize("has_key", [True, False])
def test_it_grows_and_a_reused_name_keeps_both_photos_with_their_sidecars(key, has_key):
    keys = {"key": key} if has_key else {"recipients": key.recipient}

    def add(**files):
        report = veilcap.encrypt_files(card(**files), "vault", under="2024", **keys)
        assert report.errors == []
        return report.written, report.skipped

    assert add(a_jpg=b"one", a_xmp=b"of one") == (2, 0)
    assert add(a_jpg=b"one", a_xmp=b"of one", b_jpg=b"b") == (1, 2)
    assert add(a_jpg=b"two", a_xmp=b"of two") == (2, 0)
    assert add(a_jpg=b"two", a_xmp=b"edited") == (1, 1)
    assert add(a_jpg=b"two", a_xmp=b"edited") == (0, 2)
    counts, kept = (b"edited", b"of two") if has_key else (b"of two", b"edited")
    assert restored(key, "vault/2024") == {
        "a.jpg": b"one",
        "a.xmp": b"of one",
        "b.jpg": b"b",
        "a (version 2).jpg": b"two",
        "a (version 2).xmp": counts,
        "a (version 2).xmp.kept-1": kept,
    }
    assert veilcap.verify_vault("vault", key=key).faults == []


def test_a_keyless_writers_later_sidecar_finds_its_photo(key):
    veilcap.encrypt_files(card(a_jpg=b"ours"), "vault", key=key)
    veilcap.encrypt_files(card(a_jpg=b"theirs"), "vault", recipients=key.recipient)
    veilcap.move_in_vault("vault", "a (version 2).jpg", "c.jpg", key=key)
    veilcap.encrypt_files(card(a_jpg=b"theirs", a_xmp=b"x"), "vault", recipients=key.recipient)
    assert restored(key) == {"a.jpg": b"ours", "c.jpg": b"theirs", "c.xmp": b"x"}
    assert veilcap.verify_vault("vault", key=key).unauthenticated == ["c.jpg", "c.xmp"]


def test_two_machines_add_at_once(key, vault):
    first, second = (open_writer(vault, key, key.public_keys) for _ in range(2))
    for writer, word in ((first, b"one"), (second, b"two")):
        for name in tree(card(c_jpg=word, c_xmp=b"of " + word, d_jpg=b"same")):
            writer.add(Source(name, Path("card", name)), name)
    first.close()
    second.close()
    added = {"c.jpg": b"one", "c.xmp": b"of one", "d.jpg": b"same"}
    added |= {"c (version 2).jpg": b"two", "c (version 2).xmp": b"of two"}
    assert restored(key) == tree("photos") | added
    veilcap.remove_from_vault(vault, "d.jpg", key=key)
    assert veilcap.verify_vault(vault, key=key).faults == []


@pytest.mark.parametrize("has_key", [True, False])
@pytest.mark.parametrize("harm", [flip, Path.unlink])
def test_sealing_again_repairs(key, harm, has_key):
    keys = {"key": key} if has_key else {"recipients": key.recipient}
    veilcap.encrypt_files("photos", "vault", **keys)
    harm(object_of("a.jpg", key))
    report = veilcap.encrypt_files("photos", "vault", **keys)
    assert (report.written, report.skipped, report.errors) == (1, len(FILES) - 1, [])
    assert restored(key) == tree("photos")
    veilcap.encrypt_files("photos", "vault", key=key)  # only a holder can drop the bad copy
    assert veilcap.verify_vault("vault", key=key).faults == []


def test_damage_that_changes_no_time_is_repaired_once_verify_has_found_it(key, vault, monkeypatch):
    monkeypatch.setattr("veilcap.storage.sources.change_time", lambda *_: 0)
    veilcap.encrypt_files("photos", vault, key=key)
    status = (stored := object_of("a.jpg", key)).stat()
    flip(stored)
    os.utime(stored, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert not veilcap.verify_vault(vault, key=key).is_whole
    assert veilcap.encrypt_files("photos", vault, key=key).written == 1
    assert veilcap.verify_vault(vault, key=key).is_whole


def test_a_shared_vault_takes_files_only_for_all_of_its_keys(key):
    other, stranger = AgeKey.generate(), AgeKey.generate()
    veilcap.encrypt_files("photos", "vault", key=key, recipients=other.recipient)
    before = tree("vault")
    for keys in (
        {"key": key},
        {"recipients": key.recipient},
        {"recipients": [key.recipient, stranger.recipient]},
        {"key": key, "recipients": [other.recipient, stranger.recipient]},
    ):
        with pytest.raises(veilcap.VeilcapError, match="other keys or recipients"):
            veilcap.encrypt_files(card(c_jpg=b"c"), "vault", **keys)
    assert tree("vault") == before
    veilcap.encrypt_files("card", "vault", key=other, recipients=key.recipient)
    veilcap.move_in_vault("vault", "a.jpg", "z.jpg", key=other)
    assert veilcap.verify_vault("vault", key=key).unauthenticated == []
    veilcap.remove_from_vault("vault", "b.jpg", key=key)
    found = veilcap.verify_vault("vault", key=other)
    assert (found.faults, found.unauthenticated, found.files) == ([], [], len(FILES))


def test_logs_are_merged_when_they_are_many(key, vault):
    for number in range(20):
        veilcap.encrypt_files(card(**{f"n{number}_jpg": b"x"}), vault, key=key)
    assert len(logs()) <= 16
    assert veilcap.verify_vault(vault, key=key).files == len(FILES) + 20


def test_each_output_keeps_its_layout(key, run, vault):
    assert run("encrypt", "photos/clients", "-o", "cloud/old", "--visible-names").code == 0
    assert run("encrypt", card(c_jpg=b"c"), "-o", "cloud/old/2025").code == 0
    assert run("encrypt", "card", "-o", "cloud/old", "--under", "x").code == 0
    assert {"2025/c.jpg.age", "x/c.jpg.age"} < tree("cloud/old").keys()
    assert run("encrypt", "card", "-o", "cloud/new").code == 0  # beside it, not within it
    assert restored(key, "cloud")["new/c.jpg"] == b"c"
    assert logs("cloud/new")
    assert run("encrypt", "card", "-o", "vault/2025", "--under", "x").code == 0
    assert restored(key, "vault/2025/x/c.jpg") == {"c.jpg": b"c"}
    for arguments, cause in (
        (("encrypt", "card", "-o", "vault", "--visible-names"), "is a vault"),
        (("encrypt", "card", "-o", "photos"), "a folder of its own"),
        (("encrypt", "card", "-o", "vault", "--under", "../x"), "not a path within"),
        (("decrypt", "vault", "-o", "vault/plain"), "is a vault"),
    ):
        result = run(*arguments)
        assert (result.code, cause in result.err) == (2, True)


def test_a_store_cannot_turn_a_vault_into_visible_names(run, vault):
    shutil.rmtree(vault)
    vault.mkdir()
    (vault / "planted.jpg.age").write_bytes(b"x")
    assert "was a vault" in run("encrypt", "photos", "-o", vault).err
    assert tree(vault).keys() == {"planted.jpg.age"}


def test_a_vault_within_its_input_is_not_sealed_into_itself(key):
    expected = tree("photos")
    for written in (len(FILES), 0):
        report = veilcap.encrypt_files("photos", "photos/vault", key=key)
        assert (report.written, report.errors) == (written, [])
    assert restored(key, "photos/vault") == expected


def test_the_key_and_placeholders_are_left_out(key, run):
    shutil.copy("my.key", "photos/notes.txt")
    Path("photos/.wedding.jpg.icloud").write_bytes(b"stub")
    result = run("encrypt", "photos", "-o", "vault")
    assert (result.code, "notes.txt" in result.err, "wedding.jpg" in result.err) == (1, True, True)
    assert restored(key).keys() == FILES.keys()


def test_a_file_named_like_a_folder_is_kept_as_a_later_version(run, key, vault):
    assert "a file and a folder" in run("encrypt", card(clients=b"x"), "-o", vault).err
    assert veilcap.encrypt_files("card", vault, key=key).skipped == 1
    assert "a file and a folder" in run("encrypt", "card", "-o", vault, "--under", "a.jpg").err
    added = {"clients (version 2)": b"x", "a.jpg (version 2)/clients": b"x"}
    assert restored(key) == tree("photos") | added
