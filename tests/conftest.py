import logging
import os
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from drawings import write_dataset
from hypothesis import settings

import veilcap
from veilcap.cli import main

pytest_plugins = ["rig"]
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds `data/flickr8k`, `metrics/` and the other real samples."""
    folder = os.environ.get("VEILCAP_TEST_DATA")
    if not folder:
        pytest.skip("VEILCAP_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """Tests never touch the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VEILCAP_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("VEILCAP_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def drawings(tmp_path_factory):
    """A small data set of coloured shapes. Tests must not change it."""
    return write_dataset(tmp_path_factory.mktemp("data") / "drawings", train=40, dev=10, test=10)


@pytest.fixture(scope="session")
def key_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("keys") / "my.key"
    veilcap.Key(bytes(32), veilcap.Key.generate().transform).save(path)
    return path


@pytest.fixture(scope="session")
def age_key(tmp_path_factory):
    veilcap.AgeKey.generate().save(path := tmp_path_factory.mktemp("keys") / "age.key")
    return path


@pytest.fixture(scope="session")
def photo_run(tmp_path_factory):
    """A model that has really learned the drawings' colours and backgrounds."""
    folder = tmp_path_factory.mktemp("learned")
    data = write_dataset(folder / "data", train=240, dev=30, test=1)
    settings = {"encoder.size": 32, "training.epochs": 16}
    settings |= {"training.encoder_learning_rate": 2e-3, "training.choose_by": "CIDEr"}
    return veilcap.train("tiny", data, folder / "run", settings=settings, precision="fp32").folder


@dataclass
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run the `veilcap` command in this process."""

    def run(*args):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(arg) for arg in args])
        return Outcome(stopped.value.code, *capsys.readouterr())

    yield run
    logging.getLogger("veilcap").handlers = []


@pytest.fixture(scope="session")
def tiny_default(tmp_path_factory):
    """The default model, with a few random weights."""
    from tiny_models import write_tuned

    return write_tuned(tmp_path_factory.mktemp("hub"))


@pytest.fixture(scope="session")
def tiny_vlm(tiny_default):
    """A folder that `transformers` reads."""
    return tiny_default.encoder_data / "tiny" / "generator"


@pytest.fixture
def as_default(tiny_default, monkeypatch):
    """Put the tiny model in the default's place. Call it to change its settings."""

    def change(**settings):
        model = replace(tiny_default, spec=tiny_default.spec.model_copy(update=settings))
        monkeypatch.setattr(type(model), "bundled", lambda *_: model)
        monkeypatch.setattr(type(model.embedder), "bundled", lambda *_: model.embedder)

    change()
    return change
