import json
import random
import shutil
import tracemalloc

import numpy as np
import pytest
from drawings import draw
from PIL import Image

import veilcap
from veilcap.datasets.sentences import read_sentences
from veilcap.documents.document import Part
from veilcap.jobs.formats import as_coco


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    """Five pictures that no model has seen, with a true caption for each."""
    folder, generator, truths = tmp_path_factory.mktemp("new"), random.Random(5), {}
    (folder / "sub").mkdir()
    for name in ("a.png", "b.png", "c.png", "sub/d.png", "sub/é e.png"):
        image, (truths[name], _) = draw(generator)
        image.save(folder / name)
    return folder, truths


@pytest.fixture(scope="module")
def cipher_run(tmp_path_factory, drawings, key_file):
    folder = tmp_path_factory.mktemp("cipher") / "run"
    return veilcap.train(
        "attention", drawings, folder, budget="smoke", encrypt_with=key_file
    ).folder


@pytest.fixture
def vault(cli, new, key_file, tmp_path):
    cli("encrypt", new[0], "--key", key_file, "--size", 64, "-o", tmp_path / "vault")
    return tmp_path / "vault"


def records(text):
    return [json.loads(line) for line in text.splitlines()]


def test_captions_say_what_is_drawn(cli, photo_run, new):
    result = cli("caption", new[0], "--model", photo_run)
    captions = dict(line.split("\t") for line in result.out.splitlines())
    assert (result.code, list(captions)) == (0, list(new[1]))
    for name, truth in new[1].items():
        colour_and_background = slice(1, 6, 4)
        assert captions[name].split()[colour_and_background] == truth.split()[colour_and_background]


def test_a_key_decrypts_in_memory(cli, photo_run, new, key_file, tmp_path, empty_cache):
    cli("encrypt", new[0], "--key", key_file, "--size", "original", "-o", tmp_path / "vault")
    before = set(tmp_path.rglob("*"))
    hidden = cli("caption", tmp_path / "vault", "--model", photo_run, "--key", key_file)
    assert hidden.out.replace(".drpe", "") == cli("caption", new[0], "--model", photo_run).out
    assert set(tmp_path.rglob("*")) == before


def test_every_kind_of_input_gives_one_caption(photo_run, new, key_file):
    path, key = new[0] / "a.png", veilcap.Key.load(key_file)
    with Image.open(path) as image:
        hidden = veilcap.encrypt(path, key, size="original")
        inputs = [path, str(path), path.read_bytes(), image, np.array(image), hidden]
        results = veilcap.load(photo_run).caption([*inputs, hidden.to_bytes(), 7], key=key)
    [alone] = veilcap.load(photo_run / "model").caption(path)
    assert [result.caption for result in results] == [alone.caption] * 7 + [None]
    assert "got int" in results[-1].error


def test_a_bad_file_is_named_and_the_rest_are_done(cli, photo_run, new, tmp_path):
    (tmp_path / "bad.jpg").write_bytes(b"\xff\xd8\xff")
    inputs = tmp_path / "bad.jpg", new[0] / "a.png", tmp_path / "absent.png"
    result = cli("caption", *inputs, "--model", photo_run, "--format", "jsonl")
    bad, good, absent = records(result.out)
    assert result.code == 1
    assert set(bad) == set(absent) == {"file", "error"}
    assert set(good) == {"file", "caption", "confidence", "model"}
    assert 0 < good["confidence"] <= 1
    assert "bad.jpg: not a readable photo" in result.err


@pytest.mark.parametrize("output_format", ["text", "jsonl", "coco", "xmp"])
def test_every_command_reads_what_caption_writes(cli, photo_run, drawings, tmp_path, output_format):
    photos, out = sorted(drawings.glob("photos/test-*")), tmp_path / "captions"
    cli(
        "caption", *photos, "absent.png", "--model", photo_run, "--format", output_format, "-o", out
    )
    scored = cli("score", out, drawings, "--no-meteor", "--json")
    evaluate = "evaluate", "--model", photo_run, "--no-meteor", "--json", "--data"
    assert json.loads(scored.out)["corpus"] == json.loads(cli(*evaluate, drawings).out)["corpus"]
    own = cli(*evaluate, out, "--images", drawings, "--split", "all")
    for result in map(json.loads, (own.out, cli("score", out, out, "--no-meteor", "--json").out)):
        assert (len(result["per_image"]), result["corpus"]["ROUGE_L"]) == (10, 1)
    assert len(read_sentences(out)) == 10


def test_output_is_not_replaced_unasked(cli, photo_run, new, tmp_path):
    photo, out = shutil.copy(new[0] / "a.png", tmp_path), tmp_path / "out.txt"
    out.write_text("mine")
    assert "already exists" in cli("caption", photo, "--model", photo_run, "-o", out).err
    failed = cli("caption", tmp_path / "absent.png", "--model", photo_run, "-o", out, "--overwrite")
    assert (failed.code, out.read_text()) == (2, "mine")
    refused = cli("caption", photo, "--model", photo_run, "-o", photo, "--overwrite")
    assert "is one of the inputs" in refused.err


def test_input_of_the_wrong_kind_is_refused(cli, photo_run, cipher_run, new, vault, key_file):
    for arguments, reason in [
        ((vault, "--model", photo_run), "this model reads photos. Pass --key"),
        ((new[0], "--model", cipher_run), "this model reads only ciphertexts"),
        ((vault, "--model", cipher_run, "--key", key_file), "Leave out --key"),
    ]:
        result = cli("caption", *arguments)
        assert (result.code, result.out) == (2, "")
        assert reason in result.err
    assert len(cli("caption", vault, "--model", cipher_run).out.splitlines()) == 5


def test_another_key_or_size_is_refused(cipher_run, photo_run, new, key_file):
    captioner, photo = veilcap.load(cipher_run), new[0] / "a.png"
    foreign = veilcap.encrypt(photo, veilcap.Key.generate(), size=64)
    assert "--allow-other-key" in captioner.caption(foreign)[0].error
    assert captioner.caption(foreign, allow_other_key=True)[0].caption
    assert "wrong key" in veilcap.load(photo_run).caption(foreign, key=key_file)[0].error
    larger = veilcap.encrypt(photo, veilcap.Key.load(key_file), size=80)
    assert "--size 64" in captioner.caption(larger)[0].error


def test_attention_is_drawn_for_each_word(cli, cipher_run, photo_run, vault, new, tmp_path):
    command = "caption", vault, "--model", cipher_run, "--attention", tmp_path / "maps"
    for line in cli(*command).out.splitlines():
        name, caption = line.split("\t")
        with Image.open(tmp_path / "maps" / f"{name}.attention.png") as sheet:
            assert sheet.height // 228 == len(caption.split()) // 6 + 1
    assert len(list((tmp_path / "maps").rglob("*.png"))) == 5
    assert "already exists" in cli(*command).err
    refused = cli("caption", new[0], "--model", photo_run, "--attention", tmp_path / "other")
    assert "needs a model with attention" in refused.err


@pytest.fixture
def evaluate(cli, drawings):
    def evaluate(model, *options):
        result = cli("evaluate", "-m", model, "--data", drawings, "--no-meteor", "--json", *options)
        assert result.code == 0, result.err
        return json.loads(result.out)

    return evaluate


def test_controls_score_below_a_model_that_sees(evaluate, photo_run, drawings):
    result = evaluate(photo_run, "--controls")
    sentence, others = result["controls"]["best_sentence"], result["controls"]["other_inputs"]
    assert len(result["per_image"]) == 10
    assert result["corpus"]["CIDEr"] > 1.5 * sentence["corpus"]["CIDEr"] > 0
    assert result["corpus"]["CIDEr"] > 1.5 * others["corpus"]["CIDEr"] > 0
    assert others["mean_length"] == result["mean_length"]
    constant = dict.fromkeys(result["per_image"], sentence["sentence"])
    assert veilcap.score(constant, drawings, meteor=False).corpus == sentence["corpus"]


def test_pixel_loss_and_noise(evaluate, photo_run, key_file, cli, drawings):
    through = "--encrypt-with", key_file, "--key", key_file
    clean = evaluate(photo_run, *through)["corpus"]
    assert clean == evaluate(photo_run)["corpus"]
    assert evaluate(photo_run, *through, "--pixel-loss", 1)["corpus"]["CIDEr"] < clean["CIDEr"] / 2
    assert evaluate(photo_run, *through, "--noise", 50)["corpus"]["CIDEr"] < clean["CIDEr"]
    refused = cli("evaluate", "--model", photo_run, "--data", drawings, "--noise", 1)
    assert "only a ciphertext takes loss or noise" in refused.err


def test_only_cocos_names_become_numbers():
    names = ["a/000000000139.jpg.drpe", "COCO_val2014_000000000042.jpg", "IMG_202401011200.jpg"]
    results = json.loads("".join(as_coco([veilcap.Caption(x, "A dog") for x in names], "m")))
    assert [result["image_id"] for result in results] == [139, 42, names[2]]


def test_a_huge_file_is_refused_by_its_header(photo_run, tmp_path):
    with (tmp_path / "film.jpg").open("wb") as file:
        file.truncate(2**30)
    captioner = veilcap.load(photo_run)
    tracemalloc.start()
    [result] = captioner.caption(tmp_path / "film.jpg")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "not a readable photo" in result.error
    assert peak < 2**26


def test_no_two_photos_share_a_coco_id(cli, photo_run, new, tmp_path):
    names = ["000000000002.png", "left/000000000001.png", "right/000000000001.png"]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(new[0] / "a.png", tmp_path / name)
    found = json.loads(cli("caption", tmp_path, "--model", photo_run, "--format", "coco").out)
    assert [entry["image_id"] for entry in found] == [2, *names[1:]]


def test_an_input_past_memory_fails_alone(cli, photo_run, new, monkeypatch):
    def pixels(part, *sizes, real=Part.pixels):
        return np.empty(2**60, np.uint8) if part.document.name == "b.png" else real(part, *sizes)

    monkeypatch.setattr(Part, "pixels", pixels)
    result = cli("caption", new[0], "--model", photo_run)
    assert (result.code, len(result.out.splitlines())) == (1, 4)
    assert "b.png: not enough memory" in result.err


def test_evaluate_replaces_no_file_that_it_reads(cli, photo_run, drawings, tmp_path):
    data, run = (shutil.copytree(x, tmp_path / x.name) for x in (drawings, photo_run))
    command = "evaluate", "--model", run, "--data", data, "--no-meteor", "--overwrite", "-o"
    listed = [file for file in data.iterdir() if file.is_file()]
    for file in (*listed, next(data.glob("photos/*")), run / "model" / "model.json"):
        assert "is one of the inputs" in cli(*command, file).err
    assert [cli(*command, tmp_path / "out.json").code for _ in range(2)] == [0, 0]
