"""A vault gives what its plain folder gives, and all that is made from it is its owner's alone."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest

from veilcap.base import files
from veilcap.base.errors import VeilcapError
from veilcap.base.secrecy import secret


@pytest.fixture(params=[(), ("--visible-names",)], ids=["hidden", "visible"])
def vault(request, cli, drawings, age_key, tmp_path, monkeypatch):
    """The drawings, sealed with their captions and a sound. Gives the option that opens them."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(drawings, "plain")
    Path("plain/clip.wav").write_bytes(bytes(2**17))
    assert cli("encrypt", "plain", "--key", age_key, "-o", "vault", *request.param).code == 0
    return "--key", age_key


def modes(*paths):
    found = [x for path in map(Path, paths) for x in (path, *path.rglob("*"))]
    return {x.stat().st_mode & 0o777 for x in found}


def test_captions_are_the_plain_ones_and_owner_only(caption, vault):
    result = caption("vault", *vault)
    assert (result.code, result.out.replace(".age\t", "\t")) == (0, caption("plain").out)
    assert "1 .wav" in result.err
    assert ". Pass --key" in caption("vault").err
    Path("old.txt").write_text("")
    caption("vault", *vault, "-o", "old.txt", "--overwrite")
    caption("vault", *vault, "-o", "new/out.txt", "--resume")
    caption("vault", *vault, "-o", "alt", "--format", "xmp")
    assert modes("old.txt", "new", "alt") == {0o600, 0o700}
    caption("plain", "-o", "open.txt")
    assert modes("open.txt") == modes("plain/clip.wav")


def test_data_evaluate_and_train_take_a_vault(cli, vault, photo_run, empty_cache):
    plain, sealed = (cli("data", x, *vault, "--json").out for x in ("plain", "vault"))
    assert sealed.replace('"vault"', '"plain"') == plain
    assert ". Pass --key" in cli("data", "vault").err

    evaluate = "evaluate", "--model", photo_run, "--no-meteor", "--json", "--data"
    assert cli(*evaluate, "vault", *vault, "-o", "out.json").out == cli(*evaluate, "plain").out

    train = "train", "baseline-b", "--budget", "smoke", "--data"
    assert cli(*train, "vault", *vault, "-o", "run").code == 0
    assert cli(*train, "plain", "-o", "open").code == 0
    assert modes("run", "out.json") == {0o600, 0o700}
    weights = (Path(x, "model/weights.safetensors").read_bytes() for x in ("run", "open"))
    assert len(set(weights)) == 1


def test_a_sealed_workbook_and_sealed_sidecars_are_read(cli, photos, age_key):
    book = openpyxl.Workbook()
    for row in [("image", "caption"), *((name, "a shape") for name in photos)]:
        book.active.append(row)
    shutil.copytree("photos", "texts")
    book.save("photos/list.xlsx")
    for name in photos:
        Path("texts", name).with_suffix(".txt").write_text("a shape")
    cli("encrypt", "photos", "--key", age_key, "-o", "v1", "--visible-names")
    cli("encrypt", "texts", "--key", age_key, "-o", "v2", "--visible-names")
    cli("encrypt", "photos", "--key", age_key, "-o", "v3")
    cli("encrypt", "texts", "--key", age_key, "-o", "v4")
    for data in ("v1/list.xlsx.age", "v2", "v3/list.xlsx", "v4"):
        found = json.loads(cli("data", data, "--key", age_key, "--json").out)
        assert (found["images"], found["problems"]) == (6, [])


def test_the_audit_says_what_age_files_show(cli, vault):
    result = cli("audit", "vault", "-o", "report")
    is_hidden = Path("vault/veilcap-logs").exists()
    assert (result.code, "names show" in result.out) == (0, not is_hidden)
    found = json.loads(Path("report/report.json").read_text())["sealed"]
    clip = {"file": "clip.wav.age", "bytes": 2**17, "recipients": 1}
    assert (clip in found["shown"]) != is_hidden
    assert ("clip.wav.age" in Path("report/report.html").read_text()) != is_hidden


@pytest.mark.parametrize(
    ("mode", "is_secret", "after"),
    [(0o600, False, 0o600), (0o664, False, 0o664), (0o664, True, 0o600), (0o400, True, 0o400)],
)
def test_a_replaced_file_keeps_its_owner_and_gains_no_reader(tmp_path, mode, is_secret, after):
    (file := tmp_path / "a").write_text("old")
    if os.geteuid() == 0:
        os.chown(file, 1234, 1235)
    file.chmod(mode)
    owner = file.stat().st_uid, file.stat().st_gid
    with secret(is_secret):
        files.write_atomic(file, "new", overwrite=True)
    assert (file.read_text(), modes(file)) == ("new", {after})
    assert (file.stat().st_uid, file.stat().st_gid) == owner


def test_a_file_whose_owner_cannot_be_set_is_written_in_place(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "inherit", lambda *_: False)
    (file := tmp_path / "a").write_text("the old one")
    file.chmod(0o664)
    before = file.stat().st_ino
    files.write_atomic(file, "new", overwrite=True)
    with secret(), pytest.raises(VeilcapError, match="cannot be made owner-only"):
        files.write_atomic(file, "secret", overwrite=True)
    assert (file.read_text(), file.stat().st_ino, list(tmp_path.iterdir())) == (
        "new",
        before,
        [file],
    )


@pytest.mark.parametrize("has_nameless_files", [True, False])
def test_a_killed_decrypt_leaves_no_hidden_plaintext(cli, vault, has_nameless_files):
    script = "import os, veilcap.cli, veilcap.base.files as f\n"
    script += "" if has_nameless_files else "f._DESCRIPTORS /= 'none'\n"
    script += "os.fsync = lambda _: os.kill(os.getpid(), 9)\nveilcap.cli.main()"
    command = "decrypt", "vault", *vault, "-o", "back"
    assert subprocess.run([sys.executable, "-c", script, *command]).returncode == -signal.SIGKILL
    assert len(list(Path("back").iterdir())) == (not has_nameless_files)
    assert cli(*command, "--resume").code == 0
    assert not list(Path("back").rglob(".*"))
