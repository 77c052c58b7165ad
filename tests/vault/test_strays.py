"""What killed jobs, jobs that run at once and the store leave behind."""

import shutil
from pathlib import Path

import pytest
from vault_tools import card, flip, logs, object_of, restored, tree

import veilcap
from veilcap.jobs.converting.into_vault import open_writer
from veilcap.storage.sources import Source
from veilcap.vault.layout import object_name


def add(writer, name, data=b"x"):
    writer.add(Source(name, Path(card(x=data), "x")), name)


def plant(data):
    stored = Path("vault", object_name("0" * 32))
    stored.parent.mkdir(exist_ok=True)
    stored.write_bytes(data)
    return stored


def faults(key):
    return veilcap.verify_vault("vault", key=key).faults


def is_in_a_log(name, key):
    return any(name.encode() in veilcap.decrypt(log, key) for log in logs())


def test_a_running_job_writes_its_pending_file_again(run, key, vault):
    killed = open_writer(vault, key, key.public_keys)
    add(killed, "one.jpg")
    assert "one.jpg: was in no log" in run("encrypt", "photos", "-o", vault).err
    add(killed, "two.jpg")
    assert "two.jpg: was in no log" in run("encrypt", "photos", "-o", vault).err
    assert faults(key) == []


def test_removing_takes_stray_copies_without_a_pending_file(key, vault):
    killed = open_writer(vault, key, key.public_keys)
    add(killed, "a.jpg", Path("photos/a.jpg").read_bytes())
    killed._pending.unlink()
    plant(object_of("a.jpg", key).read_bytes())
    veilcap.remove_from_vault(vault, "a.jpg", key=key)
    assert faults(key) == []
    assert veilcap.repair_vault(vault, key=key) == []
    assert "a.jpg" not in restored(key)


@pytest.mark.parametrize("command", [("encrypt", "photos/b.jpg", "-o"), ("vault", "repair")])
def test_a_removed_object_never_comes_back(run, key, vault, command):
    data = object_of("a.jpg", key).read_bytes()
    veilcap.remove_from_vault(vault, "a.jpg", key=key)
    stored = plant(data)
    (vault / "veilcap-logs/0.pending").touch()
    [fault] = faults(key)
    assert "whose file was removed" in fault
    assert run(*command, vault).code == 0
    assert ("a.jpg" in restored(key), stored.exists(), faults(key)) == (False, False, [])


def test_a_killed_jobs_other_file_of_the_same_name_stays_with_its_sidecar(key, vault):
    killed = open_writer(vault, key, key.public_keys)
    add(killed, "a.jpg", b"theirs")
    add(killed, "a.xmp", b"of theirs")
    veilcap.encrypt_files(card(a_jpg=b"ours"), vault, key=key, overwrite=True)
    theirs = {"a (version 2).jpg": b"theirs", "a (version 2).xmp": b"of theirs"}
    assert restored(key) == tree("photos") | {"a.jpg": b"ours"} | theirs
    assert faults(key) == []


@pytest.mark.parametrize("then", ["remove", "repair", "encrypt"])
def test_two_rewrites_at_once_are_reported_and_then_settled(run, key, vault, then):
    shutil.copytree(vault, "elsewhere")
    veilcap.remove_from_vault(vault, "clients", key=key)
    veilcap.move_in_vault("elsewhere", "b.jpg", "z.jpg", key=key)
    for log in logs("elsewhere"):
        shutil.copy(log, vault / "veilcap-logs")
    found = "\n".join(faults(key))
    assert ("passport.jpg: was removed" in found, "z.jpg" in found) == (True, True)
    before = restored(key)
    command = {
        "remove": ("vault", "remove", vault, "clients"),
        "repair": ("vault", "repair", vault),
        "encrypt": ("encrypt", "photos/a.jpg", "-o", vault),
    }[then]
    assert "z.jpg" in run(*command).err
    assert (faults(key), is_in_a_log("passport", key), restored(key)) == ([], False, before)


@pytest.mark.parametrize("harm", [flip, Path.unlink])
def test_repair_drops_a_bad_copy_only_if_a_whole_one_exists(key, vault, harm):
    harm(object_of("a.jpg", key))
    veilcap.repair_vault(vault, key=key)
    assert len(faults(key)) == 1
    veilcap.encrypt_files("photos/a.jpg", vault, recipients=key.recipient)
    veilcap.repair_vault(vault, key=key)
    found = veilcap.verify_vault(vault, key=key)
    assert (found.faults, found.unauthenticated, restored(key)) == ([], [], tree("photos"))


@pytest.mark.parametrize("harm", [flip, Path.unlink, Path.touch])
def test_repair_keeps_the_whole_one_of_an_object_and_its_stray_copy(key, vault, harm):
    plant((listed := object_of("a.jpg", key)).read_bytes())
    harm(listed)
    assert "a.jpg: has a stray copy" in faults(key)[-1]
    veilcap.repair_vault(vault, key=key)
    found = veilcap.verify_vault(vault, key=key)
    assert (found.faults, found.unauthenticated, restored(key)) == ([], [], tree("photos"))
