"""Stored models, runs and studies: old ones open, and damaged ones raise only our own errors."""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import veilcap
from veilcap import FormatError, NewerFormatError, VeilcapError
from veilcap.models import hub
from veilcap.models.encoder_decoder.decoders import BUILT_IN
from veilcap.models.encoder_decoder.folder import StoredModel, save_model
from veilcap.studies.page import to_html
from veilcap.studies.results import read_results
from veilcap.training.run import RunFolder

FIXTURES = Path(__file__).parents[1] / "fixtures"
PHOTO = (np.arange(8 * 8 * 3).reshape(8, 8, 3) * [1, 3, 7] % 256).astype(np.uint8)
EXPECTED = json.loads((FIXTURES / "models-v1" / "captions.json").read_text())


def caption(model):
    [result] = veilcap.load(model, backend="torch", precision="fp32").caption(PHOTO)
    return [result.caption, pytest.approx(result.confidence, abs=1e-4)]


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(FIXTURES / "models-v1" / "conv", tmp_path / "model")


@pytest.mark.parametrize("decoder", BUILT_IN)
def test_version_1_models_give_the_same_caption(decoder):
    assert caption(FIXTURES / "models-v1" / decoder) == EXPECTED[decoder]


def test_a_version_1_run_opens_whole():
    folder = RunFolder(FIXTURES / "run-v1")
    run = folder.finished()
    assert folder.recipe().training.epochs == len(run.log) == 2
    assert run.dev == run.log[run.best_epoch - 1]["dev"]
    assert caption(run.folder) == EXPECTED["run"]


def test_a_version_1_study_opens_whole():
    [result] = read_results(FIXTURES / "study-v1.json").values()
    assert len(result.test.resampled("CIDEr")) == 1000
    page = to_html(json.loads((FIXTURES / "study-v1.json").read_text()), [])
    assert f"{100 * result.test.corpus['CIDEr']:.1f}" in page.decode()


@given(
    name=st.sampled_from(["model.json", "weights.safetensors"]),
    place=st.floats(0, 1, exclude_max=True),
    change=st.sampled_from(["cut", "insert", "flip", "remove"]),
    value=st.integers(1, 255),
)
def test_damage_raises_only_our_errors(name, place, change, value):
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(FIXTURES / "models-v1" / "conv", Path(scratch, "model"))
        data = (folder / name).read_bytes()
        before, byte, after = data[: (at := int(place * len(data)))], data[at], data[at + 1 :]
        middle = {"insert": [value, byte], "flip": [byte ^ value]}.get(change, [])
        (folder / name).write_bytes(before + bytes(middle) + (b"" if change == "cut" else after))
        try:
            opened = StoredModel(folder).model
        except VeilcapError:
            return
        # What still opens differs in white space, or in the search table, which may be edited.
        original = StoredModel(FIXTURES / "models-v1" / "conv").model
        assert opened.description.words == original.description.words
        torch.testing.assert_close(opened.state_dict(), original.state_dict(), atol=0, rtol=0)


def edit(folder, **changes):
    stored = json.loads((folder / "model.json").read_text())
    (folder / "model.json").write_text(json.dumps(stored | changes))


def test_only_the_search_table_may_be_edited(copy):
    edit(copy, search={"max_words": 1})
    assert " " not in caption(copy)[0]
    edit(copy, unit="character")
    with pytest.raises(FormatError, match="does not match"):
        veilcap.load(copy)


def test_a_newer_model_asks_for_an_upgrade(copy):
    edit(copy, version=2)
    with pytest.raises(NewerFormatError, match="Upgrade veilcap"):
        veilcap.load(copy)


def test_packed_weights_are_smaller_and_close(photo_run, tmp_path):
    model = StoredModel(photo_run).model
    save_model(model, tmp_path, packed=True)
    packed = StoredModel(tmp_path).model.decoder.to_logits.weight
    assert 0 < (packed - model.decoder.to_logits.weight).abs().max() < packed.abs().max() / 250
    saved = [(x / "weights.safetensors").stat().st_size for x in (photo_run / "model", tmp_path)]
    assert saved[0] - saved[1] > 2.7 * sum(x.numel() for x in model.decoder.parameters())


def test_only_a_marked_name_goes_to_the_hub(copy, monkeypatch):
    asked = []
    monkeypatch.setattr(
        hub, "download", lambda *request: asked.append(request) or copy / request[1]
    )
    with pytest.raises(VeilcapError, match="is not a folder"):
        veilcap.load("runs/mistyped")
    assert caption("hf:lab/captioner@v2") == EXPECTED["conv"]
    assert asked == [
        ("lab/captioner", "model.json", "v2"),
        ("lab/captioner", "weights.safetensors", "model"),
    ]
