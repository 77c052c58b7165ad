"""Each command's twin in Python: that it exists, and that a program can use it."""

import inspect
import json
import re
import shutil
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from operator import attrgetter
from pathlib import Path

import httpx
import pytest
import typer

import veilcap
from veilcap import private
from veilcap.cli.app import app

PHOTOS = Path(__file__).parents[1] / "examples" / "photos"
API = (Path(__file__).parents[1] / "docs" / "api.md").read_text()
# A command's parameter, and its name in Python.
RENAMED = {
    "assignments": "settings",
    "captions": "model",
    "client_certificate": "client_certificates",
    "file_format": "format",
    "more_photos": "photos",
    "no_ocr": "ocr",
    "no_videos": "videos",
    "output_format": "format",
    "recipient": "recipients",
    "server": "servers",
    "server_certificate": "server_certificates",
}
# These choose how a result is printed, or which of two twins is called.
ONLY_FOR_COMMANDS = {"as_json", "printed_as", "intervals", "against", "dry_run"}


def commands(group, prefix=""):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix}{name} ")
        else:
            yield prefix + name, command


COMMANDS = dict(commands(typer.main.get_command(app)))


def documented_twins(command):
    table = API.partition("## Each command and its twin")[2].partition("\n## ")[0]
    row = re.search(rf"^\| `{command}` \|(.*?)\|", table, re.MULTILINE)
    return re.findall(r"`(.+?)`", row[1]) if row else []


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_a_twin_that_takes_its_options(command):
    names = documented_twins(command)
    assert names, f"export a twin of `{command}`, and add it to the table in docs/api.md"
    twins = [attrgetter(name)(veilcap) for name in names]
    assert all(map(callable, twins))
    if any(name.partition(".")[0] in veilcap.__all__ and "." in name for name in names):
        return  # a class spreads the options over several methods
    taken = {name for twin in twins for name in inspect.signature(twin).parameters}
    options = {option.name for option in COMMANDS[command].params} - ONLY_FOR_COMMANDS
    assert {name for name in options if not {name, RENAMED.get(name)} & taken} == set()


@pytest.mark.parametrize("package", [veilcap, private])
def test_public_names_are_documented_and_hide_no_module(package):
    modules = {path.stem for path in Path(package.__file__).parent.iterdir()}
    assert modules.isdisjoint(package.__all__)
    # The manual shows these docstrings. A dataclass that has none gets its signature as one.
    docstrings = {name: getattr(package, name).__doc__ for name in package.__all__}
    assert [name for name, x in docstrings.items() if not x or x.startswith(f"{name}(")] == []


def test_importing_veilcap_imports_no_work():
    script = "import sys, veilcap, veilcap.private; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.fixture
def photos(drawings):
    return sorted(drawings.glob("photos/test-*"))[:3]


def test_caption_files_writes_and_resumes(photo_run, photos, tmp_path):
    key, vault, output = veilcap.AgeKey.generate(), tmp_path / "vault", tmp_path / "out.jsonl"
    veilcap.encrypt_files(photos, vault, key=key)
    options = {"model": photo_run, "format": "jsonl", "key": key}
    report = veilcap.caption_files(vault, output, **options)
    assert isinstance(report, veilcap.Report)
    assert (report.written, report.errors) == (3, [])
    written = [json.loads(line)["caption"] for line in output.read_text().splitlines()]
    assert written == [x.caption for x in veilcap.load(photo_run).caption(photos)]
    with pytest.raises(veilcap.VeilcapError, match="already exists"):
        veilcap.caption_files(vault, output, **options)
    again = veilcap.caption_files(vault, output, resume=True, **options)
    assert (again.written, again.skipped) == (0, 3)


def test_caption_files_prints_and_names_a_bad_file(photo_run, photos, tmp_path, capsys):
    (bad := tmp_path / "bad.jpg").write_text("no photo")
    inputs = iter([photos[0], bad])
    report = veilcap.caption_files(inputs, model=photo_run)
    assert report.written == 1
    assert [error.startswith("bad.jpg: ") for error in report.errors] == [True]
    assert capsys.readouterr().out.startswith(f"{photos[0].name}\t")


def test_no_twin_replaces_a_key_that_was_named_as_text(photos, drawings, age_key, tmp_path):
    key = str(shutil.copy(age_key, tmp_path))
    for twin, inputs in [(veilcap.caption_files, photos), (veilcap.evaluate, drawings)]:
        with pytest.raises(veilcap.VeilcapError, match="is one of the inputs"):
            twin(inputs, key, key=key, overwrite=True)
    assert Path(key).read_bytes() == age_key.read_bytes()


def test_evaluate_saves_captions_that_score_the_same(photo_run, drawings, tmp_path):
    output = str(tmp_path / "results.json")
    found = veilcap.evaluate(drawings, output, model=photo_run, controls=True, meteor=False)
    assert len(found.captions) == 10
    assert found.scores.corpus["CIDEr"] > found.controls["other_inputs"].corpus["CIDEr"]
    assert veilcap.score(output, drawings, meteor=False).corpus == found.scores.corpus


def test_survey_dataset(drawings, age_key):
    survey = veilcap.survey_dataset(str(drawings), key=age_key)
    assert survey.to_json()["splits"] == {"train": 40, "dev": 10, "test": 10}
    assert not survey.has_failures
    as_test = veilcap.survey_dataset(drawings, read=veilcap.ReadOptions(split="test"))
    assert as_test.to_json()["splits"]["test"] == 60


def test_recipes(photo_run):
    assert "fine-tune" in veilcap.bundled_recipes()
    text = veilcap.recipe_toml("fine-tune", start=photo_run, settings={"training.epochs": 3})
    recipe = tomllib.loads(text)
    assert (recipe["start"], recipe["training"]["epochs"]) == (str(photo_run), 3)


def test_export_model_and_fetch(photo_run, tmp_path, empty_cache):
    assert veilcap.fetch(photo_run, backend="onnx") == empty_cache
    assert any(path.is_file() for path in empty_cache.rglob("*"))
    files = veilcap.export_model(photo_run, str(tmp_path / "onnx"))
    assert set(files) == set((tmp_path / "onnx").iterdir())
    assert json.loads(files[-1].read_text())["format"] == "veilcap-onnx"


def test_write_lens(tmp_path):
    key, vault, file = veilcap.Key.generate(), tmp_path / "vault", tmp_path / "my.lens"
    veilcap.encrypt_files(PHOTOS, vault, key=key, size=48)
    report = veilcap.write_lens(vault, str(file))
    assert (report.ciphertexts, report.errors) == (len(list(vault.glob("*.drpe"))), {})
    assert veilcap.Lens.load(file).key_id == report.lens.key_id == key.id


def test_estimate_study(drawings, tmp_path):
    (grid := tmp_path / "mine.toml").write_text('[[table]]\nrecipes = ["conv"]\n')
    estimate = veilcap.estimate_study(grid, drawings, tmp_path / "out", budget="smoke", seeds=2)
    assert [row.seed for row in estimate.rows] == [0, 1]
    assert (estimate.trainings, estimate.seconds > 0) == (2, True)
    assert not (tmp_path / "out").exists()


def test_serve_shows_its_token_but_never_logs_it(photo_run, photos, age_key, tmp_path, monkeypatch):
    monkeypatch.delenv("VEILCAP_TOKEN", raising=False)
    script = f"""
import logging, veilcap
logging.basicConfig(filename={str(tmp_path / "log")!r}, level=logging.INFO)
veilcap.serve({str(photo_run)!r}, port=0, key=veilcap.AgeKey.load({str(age_key)!r}))
"""
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            link = next(line for line in server.stderr if "?token=" in line)
            url, _, token = link.strip().partition("/?token=")
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                assert client.get("/v1/model").status_code == 401
                client.headers["Authorization"] = f"Bearer {token}"
                answer = client.post("/v1/captions", content=photos[0].read_bytes())
            server.terminate()
            assert server.wait(60) == 0
        finally:
            server.kill()
    assert answer.json()["caption"] == veilcap.load(photo_run).caption(photos[0])[0].caption
    log = (tmp_path / "log").read_text()
    assert url in log
    assert token not in log


def test_serve_refuses_bad_arguments_before_it_listens():
    for option in ({"port": 65536}, {"queue": 0}, {"max_upload": 0}):
        with pytest.raises(veilcap.VeilcapError, match=r"--port|--queue"):
            veilcap.serve("no-such-model", **{"port": 0} | option)
    with ThreadPoolExecutor() as pool, pytest.raises(veilcap.VeilcapError, match="main thread"):
        pool.submit(veilcap.serve, "no-such-model", port=0).result()
