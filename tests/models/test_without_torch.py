"""The plain install: what runs with no torch, and what says how to get it."""

import json
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

import veilcap
from veilcap.base import extras
from veilcap.models.backends import hardware
from veilcap.models.backends.runtime import Runtime
from veilcap.models.encoder_decoder.folder import BUNDLED, StoredModel
from veilcap.models.names import open_model

CHECKOUT = Path(__file__).parents[2]
CAT = CHECKOUT / "examples" / "photos" / "cat.jpg"
FIXTURES = CHECKOUT / "tests" / "fixtures"
HINT = "pip install '.[torch]'"
WITHOUT_TORCH = f"""
import sys
sys.modules |= dict.fromkeys({extras.TORCH_MODULES})
import veilcap
from veilcap.cli import main
exec(sys.argv[1])
"""


def python(code, *arguments):
    """A process of its own, since this one has torch loaded."""
    command = [sys.executable, "-c", WITHOUT_TORCH, code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def caption(photo, model, *options):
    done = python("main(sys.argv[2:])", "caption", photo, "-m", model, "--format=jsonl", *options)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    return result["caption"], result["confidence"]


def on_torch(photo, model):
    [result] = veilcap.load(model, backend="torch", precision="fp32").caption(photo)
    return result.caption, pytest.approx(result.confidence, abs=1e-3)


@pytest.fixture
def no_torch(monkeypatch):
    monkeypatch.setattr(extras, "TORCH_MODULES", ("a_module_that_is_not_installed",))


@pytest.mark.parametrize("name", sorted(folder.name for folder in BUNDLED.iterdir()))
def test_a_bundled_model_gives_torchs_caption(name):
    assert caption(CAT, name, "--precision", "fp32") == on_torch(CAT, name)
    assert (BUNDLED / name / "graphs.zip").stat().st_size < 50_000  # so it holds no weights


def test_the_bundled_models_keep_the_identities_that_indexes_know():
    assert {folder.name: open_model(folder.name).identity for folder in BUNDLED.iterdir()} == {
        "balanced-2": "e5e4e5d4d38219f27e2c48ea5b30b9ba",
        "balanced-3": "48f0745523021347b38ba9d9f6f04f08",
        "default-1": "2e2db4ac5d3d908a6d52926370bee22e",
        "fast-1": "51943e0b68151e64c755f5912524087d",
        "fast-2": "9422833fbfd2243954c4c3c47ab1a22f",
        "private-1": "aec74c233c30bbe5d472d15fa68755bd",
        "private-2": "93bca0374a7af2593ba3b491946a64d4",
    }


def test_a_trained_model_runs(photo_run, drawings, empty_cache):
    photo = min(drawings.glob("photos/test-*"))
    assert caption(photo, photo_run) == on_torch(photo, photo_run)


def test_weights_that_timm_alters_are_stored_with_the_graph(drawings, key_file, tmp_path):
    """A ciphertext has six channels, so the first filters differ from the hub's."""
    settings = {"encoder.size": 32, "data.photos": 8, "data.min_count": 1, "training.epochs": 1}
    run = veilcap.train(
        "private-2", drawings, tmp_path / "run", settings=settings, encrypt_with=key_file
    )
    photo, sealed = min(drawings.glob("photos/test-*")), tmp_path / "a.drpe"
    sealed.write_bytes(veilcap.encrypt(photo, veilcap.Key.load(key_file), size=32).to_bytes())
    assert caption(sealed, run.folder) == on_torch(sealed, run.folder)
    assert 20_000 < (run.folder / "model" / "graphs.zip").stat().st_size < 200_000


def test_stored_graphs_of_version_1_open(no_torch):
    [result] = veilcap.load(FIXTURES / "model-with-graphs-v1").caption(CAT)
    assert (result.caption, result.confidence) == ("A on a page a", pytest.approx(0.2032, abs=1e-3))


def test_a_folder_without_graphs_says_what_to_do_and_that_works(cli, tmp_path):
    folder = shutil.copytree(FIXTURES / "models-v1" / "transformer", tmp_path / "model")
    identity = StoredModel(folder).identity
    refused = python("main(sys.argv[2:])", "caption", CAT, "-m", folder)
    assert refused.returncode == 2
    assert HINT in refused.stderr
    assert "veilcap export --model" in refused.stderr

    assert cli("export", "--model", folder).code == 0
    assert caption(CAT, folder) == on_torch(CAT, folder)
    assert StoredModel(folder).identity == identity
    assert "already exists" in cli("export", "--model", folder).err
    assert "not a folder of your own" in cli("export", "--model", "fast", "--overwrite").err


def test_graphs_that_are_damaged_newer_or_anothers_are_never_run(no_torch, tmp_path):
    folder = shutil.copytree(FIXTURES / "model-with-graphs-v1", tmp_path / "model")
    file = folder / "graphs.zip"
    sound = file.read_bytes()
    for damaged in (b"", sound[:-30], sound[:200] + bytes(20) + sound[220:]):
        file.write_bytes(damaged)
        with pytest.raises(veilcap.FormatError, match=r"graphs\.zip: is damaged"):
            veilcap.load(folder)

    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("graphs.json", '{"version": 2}')
    with pytest.raises(veilcap.NewerFormatError):
        veilcap.load(folder)

    shutil.copy(BUNDLED / "fast-2" / "graphs.zip", file)
    with pytest.raises(veilcap.VeilcapError, match=r"has no graphs\.zip of its own"):
        veilcap.load(folder)


@pytest.mark.parametrize(
    "command",
    [
        "train tiny --data data -o run",
        "study conv-depth --data data -o study",
        "recipes tiny",
        f"caption {CAT.name} --model vlm:owner/name",
        f"caption {CAT.name} --attention maps",
        f"caption {CAT.name} --model fast --device cuda",
        f"caption {CAT.name} --backend torch",
        f"caption {CAT.name} --precision bf16",
    ],
)
def test_a_command_that_needs_torch_says_how_to_install_it(
    cli, no_torch, command, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    shutil.copy(CAT, tmp_path)
    result = cli(*command.split())
    assert (result.code, HINT in result.err) == (2, True), result.err


def test_so_does_a_public_name():
    done = python("veilcap.load, veilcap.Index, veilcap.audit_archive, veilcap.train")
    assert "MissingExtraError: veilcap.train needs PyTorch" in done.stderr
    assert HINT in done.stderr


def test_a_machine_with_a_gpu_uses_its_cpu(no_torch, monkeypatch):
    monkeypatch.setattr(hardware, "_has_gpu_driver", lambda: True)
    monkeypatch.setattr(hardware, "cpu_flags", lambda: {"avx2", "avx512_bf16"})
    assert Runtime.choose() == Runtime("cpu", "onnx", "fp32")
    assert Runtime.choose(int8=True) == Runtime("cpu", "onnx", "int8")


def test_the_plain_install_has_no_torch_and_every_extra_that_is_named_exists():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    offered = project["optional-dependencies"]
    for module in extras.TORCH_MODULES:
        assert any(line.startswith(f"{module}>") for line in offered["torch"])
        assert not any(line.startswith(module) for line in project["dependencies"])

    source = "".join(file.read_text() for file in CHECKOUT.glob("src/**/*.py"))
    named = set(re.findall(r'\brequire\(\s*"(\w+)"', source))
    assert {"formats", "s3"} <= named <= {*offered, "web"}  # only the light client can lack `web`
