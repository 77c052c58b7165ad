"""A store that knows the recipient changes the vault. Every loss shows, and nothing is replaced."""

import random
import shutil
from pathlib import Path

import pytest
from vault_tools import card, flip, logs, object_of, restored, tree

import veilcap
from veilcap.storage.sources import Source
from veilcap.vault.keyless import KeylessWriter
from veilcap.vault.layout import object_id_of
from veilcap.vault.manifest import Manifest

SECRET = "f" * 64  # the forger's own


def forge(key, names, **head):
    """With what a store knows. Its logs claim to be the oldest, and to be a holder's."""
    forger = KeylessWriter(Path("vault"), key.public_keys)
    forger._sequence = -10
    for name in names:
        forger.add(Source(name, Path(card(x=b"forged"), "x")), name)
    stored = (object_id_of(name) for name in tree("vault"))
    head = {"secret": SECRET, "secrets": [SECRET], "erased": {x: x for x in stored if x}} | head
    forger._memory.remember = lambda *_, **__: None
    forger._write_log(forger._unlogged, **head)
    forger._pending.unlink()
    return forger


def tamper(kind, chance, key, names):
    files = sorted(Path("vault").rglob("*.age"), key=lambda file: file.stat().st_mtime_ns)
    file, other = chance.sample(files, 2)
    data = file.read_bytes()
    if kind == "delete":
        file.unlink()
    elif kind == "swap":
        file.write_bytes(other.read_bytes())
        other.write_bytes(data)
    elif kind == "cut":
        file.write_bytes(data[: chance.randrange(len(data))])
    elif kind == "flip":
        flip(file, chance.randrange(len(data)))
    elif kind == "forge a file":
        file.write_bytes(veilcap.encrypt(b"forged", key))
    else:
        forge(key, chance.sample(names, 2))


@pytest.mark.parametrize("kind", ["delete", "swap", "cut", "flip", "forge a file", "forge a log"])
@pytest.mark.parametrize("remembers", [True, False])
def test_every_loss_is_reported_and_no_file_is_replaced(key, vault, kind, remembers):
    veilcap.encrypt_files(card(c_jpg=b"c"), vault, key=key)
    originals = restored(key)
    shutil.copytree(vault, "saved")
    for seed in range(8):
        shutil.rmtree(vault)
        shutil.copytree("saved", vault)
        shutil.rmtree("back", ignore_errors=True)
        if not remembers:
            shutil.rmtree("cache", ignore_errors=True)
        tamper(kind, random.Random(seed), key, sorted(originals))
        report = veilcap.decrypt_files(vault, "back", key=key)
        found = tree("back")
        assert report.errors or originals.keys() <= found.keys()
        assert all(found[name] == data for name, data in originals.items() if name in found)
        faults = "\n".join(veilcap.verify_vault(vault, key=key).faults)
        assert all(f"{name}: " in faults for name in originals.keys() - found.keys())
        if kind == "forge a log":
            assert originals.keys() < found.keys()
            unauthenticated = veilcap.verify_vault(vault, key=key).unauthenticated
            assert set(unauthenticated) == found.keys() - originals.keys()
            shutil.rmtree("cache")  # it has seen a log that the next round lacks
        elif kind != "swap":  # two logs may swap their names without harm
            assert faults


def test_readers_fail_a_missing_or_swapped_file_by_name(run, key, vault):
    a, b = object_of("a.jpg", key), object_of("b.jpg", key)
    b.replace(a)
    result = run("decrypt", vault, "-o", "back")
    assert result.code == 1
    assert f"a.jpg: cannot be read (its object {a.relative_to(vault)} was swapped" in result.err
    assert f"b.jpg: cannot be read (its object {b.relative_to(vault)} is missing" in result.err
    assert len(tree("back")) == 3


def test_the_loss_of_the_newest_log_shows_on_any_machine(key, vault):
    before = logs()
    veilcap.encrypt_files(card(c_jpg=b"c"), vault, key=key)
    (logs() - before).pop().unlink()
    shutil.rmtree("cache")
    [error] = veilcap.decrypt_files(vault, "back", key=key).errors
    assert "in no log" in error


def test_a_forged_entry_stays_marked_and_takes_no_name_that_was_seen(key):
    veilcap.encrypt_files("photos", "vault", recipients=key.recipient)
    forge(key, ["a.jpg"])
    veilcap.move_in_vault("vault", "b.jpg", "z.jpg", key=key)
    assert restored(key)["a.jpg"] == Path("photos/a.jpg").read_bytes()
    assert not any(x.authenticated for x in veilcap.list_vault("vault", key=key).files)


def test_a_forged_hash_does_not_have_a_file_skipped(key, vault):
    wanted = Source("c.jpg", Path(shutil.copy("photos/a.jpg", "c.jpg")))
    forger = KeylessWriter(vault, key.public_keys)
    entry = forger.add(Source("x", Path("photos/b.jpg")), "c.jpg")
    forger._unlogged = [entry._replace(sha256=wanted.digest(), size=wanted.length())]
    forger.close()
    assert veilcap.encrypt_files("c.jpg", vault, key=key).written == 1
    assert restored(key)["c.jpg"] == wanted.read()


def test_removing_a_forged_entry_spares_the_object_that_it_names(key, vault):
    forger = KeylessWriter(vault, key.public_keys)
    entry = forger.add(Source("x", Path("photos/b.jpg")), "junk.jpg")
    forger._unlogged = [entry._replace(object=object_of("a.jpg", key).stem)]
    forger.close()
    veilcap.remove_from_vault(vault, "junk.jpg", key=key)
    assert restored(key, "vault/a.jpg") == {"a.jpg": Path("photos/a.jpg").read_bytes()}


def test_recipients_are_never_taken_from_a_forged_log(key, vault, run):
    store = veilcap.AgeKey.generate()
    forger = KeylessWriter(vault, key.public_keys)
    forger.public_keys = [*key.public_keys, *store.public_keys]
    forger._write_log([])
    assert run("encrypt", card(c_jpg=b"c"), "-o", vault).code == 1
    assert run("vault", "move", vault, "a.jpg", "z.jpg").code == 2
    assert run("vault", "repair", vault).code == 2
    assert len(Manifest(vault, store).logs) == 1
    with pytest.raises(veilcap.WrongKeyError):
        store.open(Source("c", object_of("c.jpg", key)))


def test_a_forged_manifest_is_given_no_genuine_name(key, vault):
    store = veilcap.AgeKey.generate()
    forger = KeylessWriter(vault, key.public_keys)
    for log in logs():
        log.unlink()
    forger.public_keys = [*key.public_keys, *store.public_keys]
    forger._write_log([])
    assert veilcap.repair_vault(vault, key=key) == []
    assert veilcap.list_vault(vault, key=store).files == []
    assert not Manifest(vault, key).has_authentic_recipients  # so no index is opened to the store


def test_a_damaged_header_of_the_only_log_is_not_taken_for_a_wrong_key(key, vault):
    veilcap.repair_vault(vault, key=key)
    [log] = logs()
    log.write_bytes(veilcap.encrypt(b"", veilcap.AgeKey.generate()))
    assert len(veilcap.repair_vault(vault, key=key)) == len(tree("photos"))
    log.unlink()
    assert restored(key) == tree("photos")


@pytest.mark.parametrize("path", ["../x.jpg", "/x.jpg", "a/../../x.jpg", "a\0.jpg"])
def test_a_path_in_a_log_never_leads_outside(key, vault, path):
    forger = KeylessWriter(vault, key.public_keys)
    entry = forger.add(Source("x", Path("photos/b.jpg")), "x.jpg")
    forger._unlogged = [entry._replace(path=path)]
    before = logs()
    forger.close()
    [error] = veilcap.decrypt_files(vault, "deep/back", key=key).errors
    assert (logs() - before).pop().name in error
    assert tree("deep/back") == tree("photos")
    assert not Path("deep/x.jpg").exists()


@pytest.mark.parametrize(
    ("forged", "shown"),
    [
        ("clients", "clients (version 2)"),
        ("clients/asylum 2024", "clients/asylum 2024 (version 2)"),
        ("a.jpg/x/y", "a.jpg (version 2)/x/y"),
    ],
)
def test_a_file_and_a_folder_never_share_a_name(run, key, vault, forged, shown):
    forge(key, [forged])
    result = run("decrypt", vault, "-o", "back")
    assert (result.code, tree("back")) == (0, tree("photos") | {shown: b"forged"})
    [warning] = result.err.splitlines()
    assert f"{shown}: is not authenticated" in warning
    veilcap.remove_from_vault(vault, shown, key=key)
    assert restored(key) == tree("photos")


def test_the_loss_of_a_keyless_writers_earlier_job_shows_on_any_machine(key, vault):
    before = tree(vault).keys()
    veilcap.encrypt_files(card(jan_jpg=b"1"), vault, recipients=key.recipient)
    january = tree(vault).keys() - before
    veilcap.encrypt_files(card(feb_jpg=b"2"), vault, recipients=key.recipient)
    for name in january:
        (vault / name).unlink()
    shutil.rmtree("cache")
    [fault] = veilcap.verify_vault(vault, key=key).faults
    assert "this log is missing" in fault
