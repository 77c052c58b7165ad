"""What holds for every kind of caption model, by every way in."""

import json
import shutil

import pytest
from fastapi.testclient import TestClient
from model_server import model_server
from PIL import Image

import veilcap
from veilcap.datasets import read_dataset
from veilcap.evaluation.evaluate import evaluate_split
from veilcap.models.names import open_model
from veilcap.models.server.options import ServerOptions
from veilcap.serving.app import create_app
from veilcap.serving.limits import Limits
from veilcap.serving.service import Service
from veilcap.steps.caption import CaptionRunner
from veilcap.steps.captioner import Captioner
from veilcap.steps.config import CaptionConfig


@pytest.fixture
def server_url():
    with model_server() as server:
        yield server.url


@pytest.fixture(params=["words", "tuned", "vlm", "server", "private"])
def kind(request, as_default, tiny_vlm):
    """A model's config, and the command that captions with it."""
    if request.param == "private":
        rig = request.getfixturevalue("rig")
        return rig.client().config(), ("private", "caption", "--cluster", rig.file)
    if request.param == "server":
        url = request.getfixturevalue("server_url")
        config = CaptionConfig(open_model("server:mock", server=ServerOptions(url)))
        return config, ("caption", "--model", "server:mock", "--server", url)
    name = {"tuned": "default", "vlm": f"vlm:{tiny_vlm}"}.get(request.param)
    name = name or request.getfixturevalue("photo_run")
    return CaptionConfig(open_model(name)), ("caption", "--model", name)


@pytest.fixture
def photos(drawings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "photos").mkdir()
    return [folder / shutil.copy(x, folder) for x in sorted(drawings.glob("photos/test-*"))[:2]]


def test_every_way_in_gives_one_caption(kind, cli, photos, drawings, key_file):
    (config, command), key, photo = kind, veilcap.Key.load(key_file), photos[0]
    lines = cli(*command, "photos", "--format", "jsonl").out.splitlines()
    first, second = expected = [json.loads(line)["caption"] for line in lines]
    assert all(0 < json.loads(line)["confidence"] <= 1 for line in lines)

    blank, hidden = Image.new("RGB", (90, 60)), veilcap.encrypt(photo, key, size="original")
    inputs = [photo, photo.read_bytes(), blank, Image.open(photo), b"none", hidden, photos[1]]
    found = [x.caption for x in Captioner(config).caption(inputs, key=key)]
    assert found == [first, first, "A blank black picture", first, None, first, second]

    runner = CaptionRunner(config)
    scored = evaluate_split(runner, read_dataset(drawings), most=2, meteor=False)
    assert list(scored.captions.values()) == expected
    with Service(runner, Limits()) as service:
        client = TestClient(create_app(service, None), "http://localhost")
        assert client.post("/v1/captions", content=photo.read_bytes()).json()["caption"] == first


def test_its_jobs_resume_with_their_own_settings_and_write_sidecars(kind, cli, photos, key_file):
    command = *kind[1], "-o", "out", "--resume"
    cli(*command, photos[0])
    assert "1 of 2 inputs done" in cli(*command, "photos").err
    assert "key or lens was None" in cli(*command, "photos", "--key", key_file).err
    sidecar = cli(*kind[1], photos[0], "--format", "xmp")
    assert sidecar.out in ("Wrote 1 sidecar\n", "Wrote 0 sidecars; 1 left out\n")


def test_only_servers_are_shown_a_blank_picture(kind, monkeypatch):
    captioner, seen = Captioner(kind[0]), []
    monkeypatch.setattr(
        captioner._engine, "describe", lambda pictures, *_: [seen.append(x) for x in pictures]
    )
    assert (
        captioner.caption(Image.new("RGB", (9, 6), "white"))[0].caption == "A blank white picture"
    )
    assert len(seen) == (kind[1][0] == "private")
