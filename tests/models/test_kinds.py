"""What sets the kinds of caption model apart."""

import json
import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

import veilcap
from veilcap.models.names import open_model
from veilcap.models.smolvlm.spec import Kind
from veilcap.models.vlm.model import PROMPT
from veilcap.steps import reporting
from veilcap.steps.outcomes import Outcome


@pytest.fixture(params=["words", "tuned", "vlm"])
def model(request, as_default, tiny_vlm):
    if request.param == "words":
        return request.getfixturevalue("photo_run")
    return {"tuned": "default", "vlm": f"vlm:{tiny_vlm}"}[request.param]


@pytest.fixture
def photos(drawings, tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for file in sorted(drawings.glob("photos/test-*"))[:3]:
        shutil.copy(file, folder)
    return folder


def records(result):
    assert result.code == 0, result.err
    return [json.loads(line) for line in result.out.splitlines()]


def test_a_pickled_model_loads_from_a_copy_of_its_own_files(model, tmp_path):
    opened = open_model(model)
    for name in opened.own_files():
        shutil.copy(opened.folder / name, tmp_path)
    moved = replace(pickle.loads(pickle.dumps(replace(opened))), folder=opened.folder and tmp_path)
    picture = np.random.default_rng(0).integers(256, size=(opened.size,) * 2 + (3,), dtype="u1")
    first, second = (x.load().describe([picture], x.search, None)[0] for x in (opened, moved))
    assert (first.caption, opened.identity) == (second.caption, moved.identity)


@pytest.mark.parametrize("beam", [1, 3])
def test_a_vlm_says_what_transformers_does(tiny_vlm, photos, beam):
    processor = transformers.AutoProcessor.from_pretrained(tiny_vlm)
    network = transformers.AutoModelForImageTextToText.from_pretrained(tiny_vlm)
    captioner, photo = veilcap.load(tiny_vlm, precision="fp32"), min(photos.iterdir())
    for prompt in (None, "Two cats?"):
        parts = [{"type": "image"}, {"type": "text", "text": prompt or PROMPT}]
        text = processor.apply_chat_template([{"role": "user", "content": parts}])
        inputs = processor(text=text, images=Image.open(photo).convert("RGB"), return_tensors="pt")
        whole = network.generate(**inputs, num_beams=beam, max_new_tokens=256)
        tokens = whole[0, inputs.input_ids.shape[1] :]
        [found] = captioner.caption(photo, prompt=prompt, beam=beam)
        assert found.caption.split() == processor.decode(tokens, skip_special_tokens=True).split()
        with torch.no_grad():
            logits = network(whole, pixel_values=inputs.pixel_values, mm_token_type_ids=None).logits
        scores = logits[0, -len(tokens) - 1 : -1].log_softmax(-1)[range(len(tokens)), tokens]
        words = ~torch.isin(tokens, torch.tensor(processor.tokenizer.all_special_ids))
        assert found.confidence == pytest.approx(float(scores[words].mean().exp()), rel=1e-3)


def test_a_vlm_never_runs_its_own_code(cli, tiny_vlm, photos, tmp_path):
    folder = shutil.copytree(tiny_vlm, tmp_path / "model")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = {"AutoConfig": "own.Config", "AutoModelForImageTextToText": "own.Model"}
    (folder / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    result = cli("caption", photos, "--model", f"vlm:{folder}")
    assert (result.code, (tmp_path / "ran").exists()) == (2, False)
    assert "needs code of its own" in result.err


def test_what_a_model_cannot_do_is_refused(cli, tiny_vlm, photo_run, photos, tmp_path):
    for command, reason in [
        (("caption", photos, "-m", photo_run, "--prompt", "Why?"), "--prompt is for vlm:"),
        (("caption", photos, "-m", tiny_vlm, "--precision", "int8"), "runs on torch alone"),
        (("caption", photos, "-m", tiny_vlm, "--attention", tmp_path), "such as balanced"),
        (("caption", photos, "-m", "vlm:../absent"), "give vlm:OWNER/NAME"),
        (("caption", photos, "-m", f"vlm:{tiny_vlm.with_name('reranker')}"), "cannot be loaded"),
        (("export", "-m", "default-2", "-o", tmp_path), "is not an encoder-decoder"),
        (("recipes", "fine-tune", "--from", tiny_vlm), "is not an encoder-decoder"),
    ]:
        result = cli(*command)
        assert (result.code, reason in result.err) == (2, True), result.err


def test_doubtful_captions_are_marked_counted_and_kept_out_of_xmp(cli, as_default, photos):
    as_default(doubt_below=9.0, kind_sure=9.0)
    result = cli("caption", photos, "--format", "jsonl")
    assert [x["uncertain"] for x in records(result)] == [True] * 3
    assert "Uncertain: 3 of 3" in result.err
    result = cli("caption", photos, "--format", "xmp")
    assert (result.code, result.out) == (0, "Wrote 0 sidecars; 3 left out\n")
    assert not list(photos.glob("*.xmp"))
    assert cli("caption", photos, "--format", "xmp", "--keep-uncertain").out == "Wrote 3 sidecars\n"


@pytest.mark.parametrize(
    ("total", "is_slow", "told"),
    [
        (100, True, None),
        (1000, True, "16 min to go."),
        (9000, False, "2 h 29 min to go."),
        (9000, True, "2 h 29 min to go. --model balanced is"),
    ],
)
def test_a_long_job_tells_its_time(monkeypatch, caplog, total, is_slow, told):
    """A second for each photo, in bursts of eight, after a slow start."""
    clock = iter([200 + 8 * (index // 8) + index % 8 / 100 for index in range(100)])
    monkeypatch.setattr(reporting, "monotonic", lambda: next(clock))
    with caplog.at_level("INFO", "veilcap"):
        list(reporting.reported([Outcome("a")] * 100, total, is_slow))
    assert [told in message for message in caplog.messages] == [True] * bool(told)
    assert ("balanced" in caplog.text) == (total == 9000 and is_slow)


def test_a_sure_kind_stands_in_for_a_doubtful_caption(as_default, photos):
    kind = Kind(looks=("a chart",), opening="A chart about", plain="A chart")
    as_default(kinds=(kind,), doubt_below=-9.0)
    assert veilcap.load().caption(photos)[0].caption.startswith("A chart about ")
    as_default(kinds=(kind,), doubt_below=9.0, kind_sure=-9.0)
    assert {(x.caption, x.uncertain) for x in veilcap.load().caption(photos)} == {
        ("A chart", False)
    }


def test_a_picture_that_a_model_refuses_fails_alone(photo_run, photos, monkeypatch):
    captioner, files = veilcap.load(photo_run), sorted(photos.iterdir()) * 4
    expected, engine = captioner.caption(files), captioner._engine
    describe, odd = engine.describe, captioner._config.reader().read(files[1], "")

    def fussy(pictures, *options):
        pictures = list(pictures)
        if any(np.array_equal(x, odd) for x in pictures):
            raise veilcap.VeilcapError("too thin")
        return describe(pictures, *options)

    monkeypatch.setattr(engine, "describe", fussy)
    for file, found, before in zip(files, captioner.caption(files), expected, strict=True):
        if file == files[1]:
            assert found.error == f"{before.file}: too thin"
        else:
            assert found.caption == before.caption
