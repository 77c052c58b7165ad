"""A vault whose marker, or all of which, is gone."""

import shutil
from pathlib import Path

import fsspec
import pytest
from vault_tools import tree

import veilcap
from veilcap.vault.memory import cache_file


@pytest.fixture
def bucket(key, tmp_path):
    url = f"memory://{tmp_path.name}/vault"
    veilcap.encrypt_files("photos", url, key=key)
    yield url
    fsspec.filesystem("memory").store.clear()


@pytest.mark.parametrize("remembers", [True, False])
def test_a_bucket_without_its_marker_is_still_a_vault(run, bucket, remembers):
    store = fsspec.filesystem("memory")
    store.rm(f"{bucket}/veilcap-vault.json")
    if not remembers:
        shutil.rmtree("cache")
    result = run("encrypt", "photos", "-o", f"{bucket}/clients/lopez")
    assert (result.code, "vault repair" in result.err) == (1, True)
    assert "clients/lopez/a.jpg" in run("vault", "list", f"{bucket}/clients").out
    assert "is a vault" in run("decrypt", bucket, "-o", f"{bucket}/lopez").err
    assert not any("lopez" in name for name in store.find(bucket))


@pytest.mark.parametrize("below", ["", "/clients/lopez"])
def test_a_wiped_bucket_is_not_started_again(run, bucket, below):
    store = fsspec.filesystem("memory")
    store.rm(bucket, recursive=True)
    result = run("encrypt", "photos", "-o", bucket + below)
    assert (result.code, "was a vault" in result.err, store.find(bucket)) == (2, True, [])


@pytest.mark.parametrize("output", ["vault", "vault/clients/lopez"])
def test_an_emptied_folder_is_refused_until_its_record_is_renamed(run, key, vault, output):
    vault.rename("unmounted")
    vault.mkdir()
    record = cache_file(vault, ".json")
    for command in (("encrypt", "photos"), ("vault", "rekey", "unmounted")):
        result = run(*command, "-o", output)
        assert (result.code, str(record) in result.err, list(vault.iterdir())) == (2, True, [])
    record.rename(record.with_suffix(".old"))
    assert run("encrypt", "photos", "-o", output).code == 0


def test_a_deleted_vault_is_made_again_with_a_warning(run, key, vault):
    shutil.rmtree(vault)
    assert run("encrypt", "photos", "-o", "vault/lopez").code == 2
    result = run("encrypt", "photos", "-o", vault)
    assert (result.code, "an earlier vault was here" in result.err) == (0, True)
    assert veilcap.verify_vault(vault, key=key).faults == []


def test_a_vault_whose_parent_is_gone_too_is_refused(run, key):
    run("encrypt", "photos", "-o", "disk/vault")
    before = tree("disk")
    Path("disk").rename("unplugged")
    assert run("encrypt", "photos", "-o", "disk/vault").code == 2
    assert (Path("disk").exists(), tree("unplugged")) == (False, before)
