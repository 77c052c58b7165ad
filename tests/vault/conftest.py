import os
import random
from pathlib import Path

import pytest
from vault_tools import FILES

import veilcap


@pytest.fixture
def key(tmp_path, monkeypatch, empty_cache):
    """A working folder with `my.key`, and the folder `photos`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "fsync", lambda _: None)  # no test here cuts the power
    for name, size in FILES.items():
        Path("photos", name).parent.mkdir(parents=True, exist_ok=True)
        Path("photos", name).write_bytes(random.Random(name).randbytes(size))
    (key := veilcap.AgeKey.generate()).save("my.key")
    return key


@pytest.fixture
def vault(key):
    assert veilcap.encrypt_files("photos", "vault", key=key).written == len(FILES)
    return Path("vault")


@pytest.fixture
def run(cli):
    return lambda *arguments: cli(*arguments, "--key", "my.key")
