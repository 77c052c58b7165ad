"""Quoting on each path, with real OCR and a tiny model that takes every picture for a receipt."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import pytest

import veilcap
from veilcap.documents.finding import as_items
from veilcap.media.ocr import TextReader
from veilcap.models.names import open_model
from veilcap.models.smolvlm.model import SmolVlmModel
from veilcap.models.smolvlm.spec import Kind
from veilcap.steps import config
from veilcap.steps.caption import CaptionRunner, caption_steps
from veilcap.steps.config import CaptionConfig
from veilcap.steps.runner import Runner
from veilcap.training.distributed import World
from veilcap.training.labels import Labeller

RECEIPT = Path(__file__).parents[2] / "examples/photos/receipt.png"
QUOTED = "A receipt from Corner Bakery"
QUOTING = SmolVlmModel.bundled("default-3").spec.quoting


@pytest.fixture(autouse=True)
def _quoting(as_default):
    kind = Kind(looks=("a receipt",), plain="A receipt", quotes="seller")
    as_default(quoting=QUOTING, kinds=(kind,))


def test_ocr_adds_the_text_and_changes_no_caption(cli):
    plain, read = (
        json.loads(cli("caption", RECEIPT, "--format", "jsonl", *flags).out)
        for flags in ([], ["--ocr"])
    )
    assert (plain["caption"], "text" in plain) == (QUOTED, False)
    assert (read["caption"], "CORNER BAKERY" in read["text"]) == (QUOTED, True)


def test_an_everyday_photo_does_not_load_ocr(as_default, monkeypatch):
    no_looks = QUOTING.model_copy(update={"personal_looks": (), "public_looks": ()})
    as_default(quoting=no_looks, kinds=(Kind(looks=("a photo",)),))
    monkeypatch.setattr(TextReader, "__init__", lambda *_: pytest.fail("OCR was loaded"))
    [result] = veilcap.load().caption(RECEIPT.with_name("cat.jpg"))
    assert result.caption


def test_the_steps_quote_after_a_journey_to_a_worker():
    chosen = CaptionConfig(open_model("default"))
    steps = pickle.loads(pickle.dumps(caption_steps(chosen)))
    [outcome] = Runner(steps, chosen.pipeline).run(as_items(RECEIPT.read_bytes(), None))
    assert outcome.caption.caption == QUOTED


def test_a_teacher_and_a_machine_without_ocr_do_not_quote(monkeypatch):
    quoting = CaptionConfig(open_model("default"))
    settings, teacher = quoting.settings(), replace(quoting, may_quote=False)
    [outcome] = CaptionRunner(teacher).run(as_items(RECEIPT, None))
    assert "Bakery" not in outcome.caption.caption
    monkeypatch.setattr(config, "has_ocr", lambda: False)
    assert veilcap.load().caption(RECEIPT)[0].caption == outcome.caption.caption
    assert quoting.settings() != settings  # so that no job is resumed half quoted


def test_distilling_gets_labels_without_quotations(tmp_path):
    [item] = as_items(RECEIPT, None)
    labeller = Labeller(CaptionConfig(open_model("default")), tmp_path / "labels.jsonl", World())
    labels, _ = labeller.label({"hash": item}, [])
    assert labels["hash"].caption
    assert "Bakery" not in labels["hash"].caption


def test_an_index_quotes_once_it_may_read_and_keeps_that(tmp_path):
    def caption(ocr):
        veilcap.build_index(RECEIPT, output=tmp_path / "x.db", ocr=ocr, keywords=False)
        with veilcap.Index.open(tmp_path / "x.db") as index:
            return index.database.rows("SELECT caption FROM pictures")[0][0]

    assert "Bakery" not in caption(ocr=False)
    assert caption(ocr=True) == caption(ocr=False) == QUOTED
