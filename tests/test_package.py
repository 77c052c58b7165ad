import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

import veilcap

PHOTOS = Path(__file__).parents[1] / "examples" / "photos"
WATCHED = """
import sys
from veilcap.cli import main
try:
    main(sys.argv[1:])
finally:
    assert "torch" not in sys.modules
"""


@pytest.mark.parametrize("name", veilcap.__all__)
def test_every_public_name_exists_and_is_described(name):
    assert getattr(veilcap, name).__doc__


def test_light_commands_never_import_torch(drawings, tmp_path):
    (tmp_path / "captions.json").write_text('[{"image_id": "test-000.png", "caption": "a cross"}]')
    for command in [
        ["--help"],
        ["train", "--help"],
        ["keygen", "age.key"],
        ["keygen", "key", "--cipher", "drpe"],
        ["encrypt", PHOTOS, "--key", "key", "-o", "vault", "--size", "48"],
        ["decrypt", "vault", "--key", "key", "-o", "back"],
        ["lens", "vault", "-o", "lens"],
        ["audit", "vault", "--no-captions", "-o", "report"],
        ["data", drawings],
        ["score", "captions.json", drawings, "--no-meteor"],
    ]:
        result = subprocess.run(
            [sys.executable, "-c", WATCHED, *command], cwd=tmp_path, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr


def test_the_version_is_printed(cli):
    result = cli("--version")
    assert (result.code, result.out) == (0, f"veilcap {veilcap.__version__}\n")
    assert veilcap.__version__ == version("veilcap")
