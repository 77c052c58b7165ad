import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from veilcap.ciphers import OPTICAL
from veilcap.ciphers.drpe import Key
from veilcap.jobs.contract import Policy
from veilcap.jobs.converting.job import ConvertedFiles
from veilcap.storage.sources import Source

pytestmark = pytest.mark.usefixtures("desk")

ENCRYPT = ["encrypt", "--key", "my.key", "-o", "vault", "--size", "original"]
DECRYPT = ["decrypt", "vault", "--key", "my.key", "-o", "back"]


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_keygen_prints_the_id_and_never_replaces_a_file(cli):
    result = cli("keygen", "new.key", "--cipher", "drpe")
    assert result.code == 0
    assert cli("keygen", "new.key").code == 2
    assert result.out + result.err == f"Wrote key {Key.load('new.key').id} to new.key\n"


def test_a_folder_comes_back_pixel_for_pixel(cli):
    before = contents("photos")
    assert cli(*ENCRYPT, "photos").code == cli(*DECRYPT).code == 0
    assert set(contents("vault")) == {"one.png.drpe", "trip/two.jpg.drpe"}
    assert contents("photos") == before
    for name in before:
        with Image.open(f"back/{name}.png") as back, Image.open(f"photos/{name}") as original:
            np.testing.assert_array_equal(back, original)
        if os.name == "posix":
            assert Path(f"back/{name}.png").stat().st_mode & 0o777 == 0o600


def test_encrypt_says_what_it_does_not_give(cli):
    notices = cli("encrypt", "photos", "--key", "my.key", "-o", "vault").err.splitlines()
    assert "not secure" in notices[0]
    assert "docs/threat-model.md" in notices[0]
    assert "reduced copy, 256 x 256" in notices[1]


def test_bad_inputs_are_named_and_the_rest_are_done(cli, stored):
    Path("photos/broken.jpg").write_text("no photo")
    result = cli(*ENCRYPT, "photos", "missing.jpg", stored / "seed-v1.drpe")
    assert (result.code, result.out) == (1, "Encrypted 2 files into vault; 3 failed\n")
    for start in ["broken.jpg: ", "missing.jpg: ", "seed-v1.drpe: is a ciphertext"]:
        assert f"error: {start}" in result.err
    assert len(contents("vault")) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (ENCRYPT, "no input was given"),
        ([*ENCRYPT, "missing.jpg"], "nothing was encrypted"),
        ([*ENCRYPT, "photos", "--size", "big"], "--size takes"),
        ([*ENCRYPT, "photos", "--size", "100000"], "past the limit"),
        ([*ENCRYPT, "photos", "--key", "photos/one.png"], "not a veilcap key"),
        ([*ENCRYPT, "photos", "--key", "none"], "none: the key cannot be read"),
        ([*ENCRYPT, "photos", "-o", "my.key"], "must be a folder"),
        ([*ENCRYPT, "photos", "--resume", "--overwrite"], "pick one"),
        (["decrypt", "photos", "--key", "my.key", "-o", "back"], "no input found"),
        (["keygen", "new.key", "--transform", "furier"], "Choose from: fourier"),
        (["keygen", "new.key", "--centred"], "need --from-masks"),
        (["arrays", "my.key", "-o", "out", "--format", "csv"], "Choose from: npy, mat"),
        (["arrays", "my.key", "-o", "out", "--size", "0"], "--size takes"),
    ],
)
def test_a_mistake_exits_2_and_writes_nothing(cli, arguments, message):
    result = cli(*arguments)
    assert (result.code, result.out) == (2, "")
    assert message in result.err
    assert sorted(path.name for path in Path().iterdir()) == ["my.key", "photos"]


def test_a_wrong_key_writes_nothing(cli):
    cli(*ENCRYPT, "photos")
    cli("keygen", "other.key", "--cipher", "drpe")
    result = cli(*DECRYPT, "--key", "other.key")
    assert (result.code, result.err.count("wrong key")) == (2, 2)
    assert not Path("back").exists()


def test_an_altered_key_id_is_not_called_a_wrong_key(cli, key):
    cli(*ENCRYPT, "photos")
    path = Path("vault/one.png.drpe")
    path.write_bytes(path.read_bytes().replace(key.id.encode(), b"0" * 32))
    result = cli(*DECRYPT)
    assert result.code == 1
    assert "one.png.drpe: altered" in result.err
    assert set(contents("back")) == {"trip/two.jpg.png"}


def test_outputs_are_replaced_only_on_request(cli):
    cli(*ENCRYPT, "photos/one.png", "--size", 4)
    before = contents("vault")
    assert cli(*ENCRYPT, "photos").code == 2
    assert contents("vault") == before
    assert cli(*ENCRYPT, "photos", "--overwrite").code == 0
    assert contents("vault")["one.png.drpe"] != before["one.png.drpe"]


@pytest.mark.parametrize(("original", "role"), [("photos/one.png", []), ("my.key", ["--key"])])
def test_overwrite_spares_inputs_and_the_key(cli, original, role):
    Path("vault").mkdir()
    shutil.copy(original, "vault/one.png.drpe")
    result = cli(*ENCRYPT, "photos", *role, "photos/../vault/one.png.drpe", "--overwrite")
    assert result.code == 2
    assert contents("vault") == {"one.png.drpe": Path(original).read_bytes()}


def test_resume_retries_errors_and_keeps_the_rest(cli):
    Path("photos/late.png").write_text("still uploading")
    assert cli(*ENCRYPT, "photos").code == 1
    assert cli(*DECRYPT).code == 0
    shutil.copy("photos/one.png", "photos/late.png")
    assert cli(*ENCRYPT, "photos", "--resume").out.endswith("1 file into vault; 2 already done\n")
    assert cli(*DECRYPT, "--resume").out.endswith("1 file into back; 2 already done\n")
    assert contents("back")["late.png.png"] == contents("back")["one.png.png"]


@pytest.mark.parametrize("change", [["--size", "8"], ["--key", "other.key"]])
def test_resume_refuses_changed_settings(cli, change):
    cli("keygen", "other.key", "--cipher", "drpe")
    cli(*ENCRYPT, "photos")
    Path("vault/one.png.drpe").unlink()
    result = cli(*ENCRYPT, "photos", "--resume", *change)
    assert result.code == 2
    assert "same settings" in result.err
    assert set(contents("vault")) == {"trip/two.jpg.drpe"}


def test_resume_does_not_count_a_cut_output_as_done(cli):
    cli(*ENCRYPT, "photos")
    os.truncate("vault/one.png.drpe", 1000)
    result = cli(*ENCRYPT, "photos", "--resume")
    assert result.code == 1
    assert "truncated" in result.err


def test_two_inputs_with_one_output_name_are_refused(cli):
    shutil.copy("photos/one.png", "one.png")
    result = cli(*ENCRYPT, "photos", "one.png", "--overwrite")
    assert result.code == 2
    assert "would both be written" in result.err
    assert not Path("vault").exists()


def test_two_names_for_one_output_file_do_not_replace_each_other(cli):
    """A linked folder stands in for a disk that ignores case."""
    shutil.copy("photos/trip/two.jpg", "photos/trip/one.png")
    Path("vault").mkdir()
    Path("vault/trip").symlink_to(".")
    result = cli(*ENCRYPT, "photos", "--overwrite")
    assert result.code == 1
    assert "already the output of another input" in result.err


def test_no_output_leaves_its_folder(key):
    job = ConvertedFiles([Source("../up.png", Path("photos/one.png"))], Path("vault"), Policy())
    report = job.run(OPTICAL.sealing(key))
    assert "outside vault" in report.errors[0]
    assert sorted(path.name for path in Path().iterdir()) == ["my.key", "photos"]


def test_a_full_disk_is_refused_before_any_work(cli, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=3_000_000))
    result = cli(*ENCRYPT, "photos", "--size", 256)  # each takes 1.57 MB
    assert result.code == 2
    assert "more, or use another disk" in result.err
    assert not Path("vault").exists()


def test_the_commands_never_import_torch():
    commands = [["keygen", "k"], [*ENCRYPT, "photos"], DECRYPT, ["arrays", "vault", "-o", "out"]]
    script = (
        "import sys\nfrom veilcap.cli.app import app\n"
        f"for command in {commands}: app(command, standalone_mode=False)\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    assert len(contents("out")) == 2


def test_a_new_photo_of_another_shape_is_not_taken_for_other_settings(cli, pixels):
    for width in (12, 20, 15):  # the first is square, as a reduced copy is
        Image.fromarray(pixels[:, :width]).save("photos/one.png")
        assert cli(*ENCRYPT, "photos/one.png", "--resume").code == 0
    assert len(contents("vault")) == 3


def test_resume_replaces_no_output_of_another_file(cli):
    cli(*ENCRYPT, "photos/one.png")
    cli(*DECRYPT)
    before = contents("vault"), contents("back")
    with Image.open("photos/one.png") as photo:
        photo.transpose(Image.Transpose.ROTATE_180).save("one.png")
    cli(*ENCRYPT, "one.png", "-o", "other")
    result = cli("decrypt", "other", *DECRYPT[2:], "--resume")
    assert (result.code, "holds something else" in result.err) == (2, True)
    assert cli(*ENCRYPT, "one.png", "--resume").code == 0
    added = {"one (version 2).png.drpe": Path("other/one.png.drpe").read_bytes()}
    assert (contents("vault"), contents("back")) == (before[0] | added, before[1])
