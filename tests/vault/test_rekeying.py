"""`rekey` succeeds only if the new vault holds what the old one holds at the end."""

from pathlib import Path

import pytest
from vault_tools import card, restored

import veilcap
from veilcap.jobs import rekeying
from veilcap.storage.sources import Source
from veilcap.vault.keyless import KeylessWriter


def rekey_while(change, key, monkeypatch):
    """The change comes as late as the new vault's verification."""
    verify = rekeying.verify

    def change_and_verify(contents):
        change()
        return verify(contents)

    with monkeypatch.context() as patch:
        patch.setattr(rekeying, "verify", change_and_verify)
        return veilcap.rekey_vault("vault", "new", key=key).errors


@pytest.mark.parametrize("visible_names", [False, True])
@pytest.mark.parametrize("name", ["a", "c"])
def test_a_file_that_is_added_or_replaced_meanwhile(key, monkeypatch, visible_names, name):
    veilcap.encrypt_files("photos", "vault", key=key, visible_names=visible_names)

    def add():
        veilcap.encrypt_files(card(**{f"{name}_jpg": b"late"}), "vault", key=key, overwrite=True)

    [error] = rekey_while(add, key, monkeypatch)
    assert f"vault/{name}.jpg" in error
    if name == "a":
        veilcap.remove_from_vault("new", "a.jpg", key=key)
    assert veilcap.rekey_vault("vault", "new", key=key).errors == []
    assert restored(key, "new")[f"{name}.jpg"] == b"late"


def test_a_job_that_is_still_adding(key, vault, monkeypatch):
    writer = KeylessWriter(vault, key.public_keys)
    source = Source("a.jpg", Path("photos/a.jpg"))
    errors = "\n".join(rekey_while(lambda: writer.add(source, "late.jpg"), key, monkeypatch))
    assert "late.jpg: is in the stray object" in errors
    writer.flush()
    [error] = veilcap.rekey_vault(vault, "new", key=key).errors
    assert "still adding" in error
    writer.close()
    assert veilcap.rekey_vault(vault, "new", key=key).errors == []


def test_files_that_have_left_the_old_vault_are_named(run, key, vault):
    veilcap.rekey_vault(vault, "new", key=key)
    veilcap.remove_from_vault(vault, "a.jpg", key=key)
    veilcap.move_in_vault(vault, "b.jpg", "z.jpg", key=key)
    result = run("vault", "rekey", vault, "-o", "new")
    assert (result.code, "verified" in result.out) == (1, False)
    assert all(f"new/{name}: is not in vault" in result.err for name in ("a.jpg", "b.jpg"))
    veilcap.remove_from_vault("new", ["a.jpg", "b.jpg"], key=key)
    assert run("vault", "rekey", vault, "-o", "new").code == 0
