"""The client, with nothing but what `client/pyproject.toml` installs."""

import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions, requires
from itertools import chain
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from PIL import Image

CHECKOUT = Path(__file__).parents[2]
CLIENT, WHOLE = (
    tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    for folder in (CHECKOUT / "client", CHECKOUT)
)
WITHOUT = """
import sys
sys.modules |= dict.fromkeys(sys.argv[1].split())
from veilcap.cli.client import main
main(sys.argv[2:])
"""


def brought_by(lines):
    for needed in map(Requirement, lines or ()):
        if not needed.marker or needed.marker.evaluate({"extra": ""}):
            yield canonicalize_name(needed.name)
            yield from brought_by(requires(needed.name))


@pytest.fixture(scope="module")
def light(rig):
    kept = {"veilcap", *brought_by(CLIENT["dependencies"])}
    owners = packages_distributions()
    absent = [x for x in owners if kept.isdisjoint(map(canonicalize_name, owners[x]))]
    assert {"torch", "spu", "jax", "onnxruntime"} <= set(absent)

    def run(*arguments):
        command = [sys.executable, "-c", WITHOUT, " ".join(absent), *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=600, cwd=rig.folder)

    return run


def test_its_requirements_are_veilcaps_own():
    assert set(CLIENT["dependencies"]) < set(WHOLE["dependencies"])
    offered = [*WHOLE["dependencies"], *chain(*WHOLE["optional-dependencies"].values())]
    assert set(chain(*CLIENT["optional-dependencies"].values())) < set(offered)
    assert CLIENT["requires-python"] == WHOLE["requires-python"]
    assert "version" in set(CLIENT["dynamic"]) & set(WHOLE["dynamic"])


def test_it_captions_a_vault_and_knows_a_blank(light, cli, plain, drawings, age_key, tmp_path):
    photo, blank = next(drawings.glob("photos/test-*")), tmp_path / "blank.png"
    Image.new("RGB", (64, 64), "white").save(blank)
    cli("encrypt", photo, blank, "--key", age_key, "-o", tmp_path / "vault")
    done = light(tmp_path / "vault", "--key", age_key, "-o", tmp_path / "out.txt")
    assert done.returncode == 0, done.stderr
    found = [line.split("\t")[1] for line in (tmp_path / "out.txt").read_text().splitlines()]
    assert found == [x.caption for x in plain.caption([blank, photo])]
    assert "blank" in found[0].lower()


def test_it_names_what_a_drpe_key_needs(light, cli, drawings, key_file, tmp_path):
    cli("encrypt", next(drawings.glob("photos/test-*")), "--key", key_file, "-o", tmp_path)
    done = light(tmp_path, "--key", key_file)
    assert done.returncode == 2
    assert "error: this needs scipy." in done.stderr
    assert "Traceback" not in done.stderr
