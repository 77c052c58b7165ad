import json
import shutil
from pathlib import Path

import pytest

from veilcap.index import library
from veilcap.steps.runner import Runner

NAMES = ["a.png", "b.png", "trip/c.png", "trip/é d.png"]


@pytest.fixture
def photos(drawings, tmp_path, monkeypatch, as_default):
    """A working folder with four pictures. The tiny matcher's cosines mean nothing: none fits."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(library, "FITS", 2)
    for name, picture in zip(NAMES, sorted(drawings.glob("photos/*")), strict=False):
        Path("photos", name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(picture, Path("photos", name))
    return NAMES


@pytest.fixture
def index(cli, photos, photo_run):
    def run(*arguments, model=photo_run):
        inputs = () if arguments and not str(arguments[0]).startswith("-") else ("photos",)
        chosen = ("--model", model) if model else ()
        return cli("index", *inputs, *arguments, "-o", "x.db", "--no-ocr", *chosen)

    return run


@pytest.fixture
def held(cli):
    """The index's records, by name."""

    def run(*options):
        lines = cli("publish", "x.db", "--format", "jsonl", *options).out.splitlines()
        records = [json.loads(line) for line in lines]
        assert all(record.pop("check") for record in records)
        return {record["file"]: record for record in records}

    return run


@pytest.fixture
def correct(cli):
    def run(captions, *options):
        records = ({"file": file, "caption": caption} for file, caption in captions.items())
        Path("mine.jsonl").write_text("\n".join(map(json.dumps, records)))
        return cli("correct", "x.db", "mine.jsonl", *options)

    return run


@pytest.fixture
def found(cli):
    def run(*arguments):
        result = cli("search", "x.db", "--format", "jsonl", *arguments)
        assert result.code == 0, result.err
        return [json.loads(line)["file"] for line in result.out.splitlines()]

    return run


@pytest.fixture
def passes(monkeypatch):
    """Each pass, as its inputs' names and that of its caption model, or else "search"."""
    seen, run = [], Runner.run

    def spy(self, items):
        models = [step.config.model.name for step in self.steps if step.name == "caption"]
        seen.append((models[0] if models else "search", [item.name for item in items]))
        return run(self, items)

    monkeypatch.setattr(Runner, "run", spy)
    return seen
