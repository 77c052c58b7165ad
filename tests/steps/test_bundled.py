"""The bundled models, with their real encoders."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx_caption
import pytest
from drawings import write_dataset

import veilcap
from veilcap.media.decoding import as_pixels
from veilcap.models.backends.hardware import int8_is_fast
from veilcap.models.encoder_decoder.concept_check import ConceptCheck, ConceptGuide
from veilcap.models.encoder_decoder.folder import BUNDLED, StoredModel
from veilcap.models.names import open_model
from veilcap.models.siglip.embedder import Embedder

PHOTOS = Path(__file__).parents[2] / "examples" / "photos"
SUBJECTS = {"cat.jpg": "cat", "coffee.jpg": "cup"}
SUBJECTS |= {"astronaut.jpg": "suit", "receipt.png": "receipt", "rocket.jpg": "rocket"}
OFFLINE = """
import socket, sys
socket.socket.connect = socket.getaddrinfo = None
from veilcap.cli import main
try:
    main(sys.argv[1:])
finally:
    print("torch" in sys.modules)
"""


@pytest.mark.parametrize("name", [x.name for x in BUNDLED.iterdir()])
def test_a_bundled_model_is_small_and_pins_its_encoder(name):
    assert sum(file.stat().st_size for file in (BUNDLED / name).iterdir()) < 15e6
    encoder = StoredModel(name).description.encoder
    assert (len(encoder.revision), len(encoder.sha256)) == (40, 64)


@pytest.mark.parametrize("name", ["default", "default-2", "balanced", "private", "fast-1"])
def test_no_folder_stands_in_for_a_bundled_model(tmp_path, monkeypatch, caplog, name):
    monkeypatch.chdir(tmp_path)
    expected = open_model(name).identity
    own = shutil.copytree(PHOTOS.parents[1] / "tests/fixtures/models-v1/conv", Path(name))
    assert open_model(name).identity == expected
    assert f"Write ./{name} for the folder" in caplog.text
    assert open_model(f"./{name}").folder == open_model(own).folder == own


def test_default_names_what_is_there_and_then_needs_no_torch_or_network(cli, key_file, tmp_path):
    plain = veilcap.load(device="cpu").caption(PHOTOS)
    for result in plain:
        assert re.search(rf"^An? .*\b{SUBJECTS[result.file]}\b", result.caption)
        assert not result.uncertain
    cli("encrypt", PHOTOS / "cat.jpg", "--key", key_file, "--size", "original", "-o", tmp_path)
    command = "caption", tmp_path, "--key", key_file, "--device", "cpu", "--backend", "onnx"
    lines = subprocess.check_output([sys.executable, "-c", OFFLINE, *command], text=True)
    assert lines.splitlines() == [f"cat.jpg.drpe\t{plain[1].caption}", "False"]


def test_balanced_is_the_default_where_an_encoder_decoder_is_needed(cli, tmp_path):
    command = "caption", PHOTOS / "cat.jpg", "--format", "jsonl", "--backend", "torch"
    result = json.loads(cli(*command, "--attention", tmp_path).out)
    assert result["model"] == "balanced-3"
    assert re.search(r"\bcat\b", result["caption"])
    assert (tmp_path / "cat.jpg.attention.png").exists()
    assert 'start = "balanced"' in cli("recipes", "fine-tune").out


@pytest.mark.parametrize(
    ("name", "least"), [("balanced", 0.75), ("fast", 0.45), ("private", 0.3), ("private-1", 0.3)]
)
def test_cider_on_real_photos(real_data, name, least):
    data = real_data / "data" / "kaggle-layout"
    captions = {x.file: x.caption for x in veilcap.load(name).caption(data)}
    assert veilcap.score(captions, data, meteor=False).corpus["CIDEr"] > least


def test_private_knows_more_than_flickr8k(real_data):
    data = real_data / "data" / "coco-dev"
    captions = {x.file: x.caption for x in veilcap.load("private").caption(data)}
    assert veilcap.score(captions, data, meteor=False).corpus["CIDEr"] > 0.5


def test_balanced_doubts_what_the_picture_does_not_show():
    model, cat = open_model("balanced"), as_pixels(PHOTOS / "cat.jpg", 224)
    engine, vocabulary = model.load("cpu"), model.stored.vocabulary
    [answer] = engine.describe([cat], model.search, None)
    assert ("cat" in answer.caption, answer.uncertain) == (True, False)
    check = ConceptCheck(model.stored)
    for text in ("a man on a surfboard", "a plate of pizza", "a"):
        assert check.support(answer.embedding, vocabulary.encode(text)) < model.search.doubt_below
    assert engine.describe([cat], model.search.changed(doubt_below=99.0), None)[0].uncertain


def test_balanced_favours_what_it_sees_and_names_it_once():
    model, cat = open_model("balanced"), as_pixels(PHOTOS / "cat.jpg", 224)
    [answer] = model.load("cpu").describe([cat], model.search, None)
    guide = ConceptGuide(ConceptCheck(model.stored), answer.embedding[None], model.search)
    encode = model.stored.vocabulary.encode
    history = np.array([[encode("a small"), encode("a tabby")]])
    choices = np.array([[encode("tabby bus the")] * 2])
    even = np.full(choices.shape, np.log(1 / 3), np.float32)

    [[first, again]] = np.exp(guide.steer(np.array([0]), history, even, choices))
    assert first[0] > first[1] == pytest.approx(first[2])
    assert again[0] < again[1] / 10
    assert (first.sum(), again.sum()) == pytest.approx((1, 1))


def test_balanced_embeds_as_search_does_whatever_its_batch():
    model = open_model("balanced")
    pictures = [as_pixels(PHOTOS / name, 224) for name in ("cat.jpg", "receipt.png", "rocket.jpg")]
    engine, embedder = model.load("cpu"), Embedder.bundled()
    together = engine.describe(pictures, model.search, None)
    assert model.embedding_space == embedder.embedding_space
    expected = embedder.load("cpu").embed_images(pictures)
    for picture, answer, embedding in zip(pictures, together, expected, strict=True):
        assert answer.embedding @ embedding > 0.9999
        [alone] = engine.describe([picture], model.search, None)
        assert (alone.caption, alone.confidence) == (
            answer.caption,
            pytest.approx(answer.confidence, abs=1e-5),
        )


def test_balanceds_exported_files_give_its_caption(cli, tmp_path):
    assert cli("export", "--precision", "int8", "-o", tmp_path).code == 0
    assert "cat" in onnx_caption.caption(tmp_path, PHOTOS / "cat.jpg").split()


def test_a_fetched_cache_serves_an_offline_machine(cli, tmp_path):
    cache = Path(cli("fetch", "fast", "--device", "cpu").out.strip())
    for part in ("encoders", "onnx"):
        shutil.copytree(cache / part, tmp_path / "cache" / part, copy_function=os.link)
    elsewhere = os.environ | {"VEILCAP_CACHE": str(tmp_path / "cache"), "HF_HOME": str(tmp_path)}
    for options, with_torch in (([], not int8_is_fast()), (["--backend", "torch"], True)):
        command = ["caption", PHOTOS / "cat.jpg", "--model", "fast", "--device", "cpu", *options]
        lines = subprocess.check_output(
            [sys.executable, "-c", OFFLINE, *command], env=elsewhere, text=True
        ).splitlines()
        assert lines[0].startswith("cat.jpg\tA ")
        assert lines[1] == str(with_torch)


def test_an_encoder_from_a_folder_is_checked(cli, tmp_path):
    command = "caption", PHOTOS / "cat.jpg", "-m", "fast", "--backend", "torch"
    assert "has no model.safetensors" in cli(*command, "--encoder-data", tmp_path).err
    (tmp_path / "model.safetensors").write_bytes(b"another")
    assert "is not the file of timm/resnet50" in cli(*command, "--encoder-data", tmp_path).err
    shutil.copy(StoredModel("fast").model.encoder.file, tmp_path / "model.safetensors")
    assert cli(*command, "--encoder-data", tmp_path).out == cli(*command).out != ""


@pytest.mark.parametrize("name", ["balanced", "fast", "private"])
def test_fine_tuning_teaches_new_words(name, tmp_path):
    data = write_dataset(tmp_path / "data", train=60, dev=8, test=1)
    captions = data / "Flickr8k.token.txt"
    captions.write_text(captions.read_text().replace("triangle", "trigon"))
    assert "trigon" not in StoredModel(name).vocabulary
    run = veilcap.train("fine-tune", data, tmp_path / "run", start=name)
    truths = dict(line.split("#0\t") for line in captions.read_text().splitlines() if "#0" in line)
    results = veilcap.load(run.folder, backend="torch").caption(sorted(data.glob("photos/dev-*")))
    said, meant = (
        [("trigon" in x) for x in side]
        for side in ([x.caption for x in results], [truths[x.file] for x in results])
    )
    assert any(meant)
    assert said == meant
