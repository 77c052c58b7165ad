"""What the vault's tests share."""

import shutil
from pathlib import Path

import veilcap
from veilcap.vault.contents import Contents
from veilcap.vault.layout import object_name

FILES = {
    "clients/asylum 2024/passport.jpg": 70_000,
    "clients/asylum 2024/passport.jpg.xmp": 300,
    "a.jpg": 5_000,
    "b.jpg": 5_001,
    ".hidden": 0,
}


def tree(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def restored(key, vault="vault"):
    shutil.rmtree("back", ignore_errors=True)
    assert veilcap.decrypt_files(vault, "back", key=key).errors == []
    return tree("back")


def object_of(name, key, vault="vault"):
    return Path(vault, object_name(Contents.read(Path(vault), key).files[name][0].object))


def logs(vault="vault"):
    return set(Path(vault).glob("veilcap-logs/*.age"))


def flip(file, position=-20):
    data = bytearray(file.read_bytes())
    data[position] ^= 1
    file.write_bytes(data)


def card(**files):
    """A formatted card. `a_jpg` stands for a.jpg."""
    shutil.rmtree("card", ignore_errors=True)
    Path("card").mkdir()
    for name, data in files.items():
        Path("card", name.replace("_", ".")).write_bytes(data)
    return "card"
