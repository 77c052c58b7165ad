import json
import subprocess
import sys
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont
from programs import offline

import veilcap

PHOTOS = Path(__file__).parents[2] / "examples" / "photos"


def test_text_is_read_offline_and_changes_no_caption(photo_run):
    photos = PHOTOS / "receipt.png", PHOTOS / "cat.jpg"
    command = "caption", *photos, "--model", photo_run, "--ocr", "--format", "jsonl"
    output = subprocess.check_output(offline(sys.executable, "-m", "veilcap", *command))
    receipt, cat = map(json.loads, output.splitlines())
    assert {"CORNER BAKERY", "$14.99"} <= set(receipt["text"].splitlines())
    assert cat["text"] == ""
    plain = veilcap.load(photo_run).caption(photos)
    assert [(x.caption, x.text) for x in plain] == [(x["caption"], None) for x in (receipt, cat)]


def test_text_is_read_from_a_ciphertext_into_a_third_column(cli, photo_run, key_file, tmp_path):
    cli("encrypt", PHOTOS / "receipt.png", "--key", key_file, "--size", "original", "-o", tmp_path)
    [line] = cli("caption", tmp_path, "-m", photo_run, "--key", key_file, "--ocr").out.splitlines()
    assert line.split("\t")[2].startswith("CORNER BAKERY\\n")


def test_the_missing_extra_is_named(cli, photo_run, monkeypatch):
    monkeypatch.setitem(sys.modules, "rapidocr", None)
    assert "pip install '.[ocr]'" in cli("caption", PHOTOS, "-m", photo_run, "--ocr").err


def test_a_thin_strip_is_read(photo_run):
    words = "Trains to the coast leave from platform 4"
    strip = Image.new("RGB", (2000, 30), "white")
    ImageDraw.Draw(strip).text((20, 2), words, "black", ImageFont.load_default(22))
    results = veilcap.load(photo_run).caption([strip, strip.resize((1, 2000))], ocr=True)
    assert [result.text for result in results] == [words, ""]


def test_a_few_words_on_an_empty_page_are_read(photo_run):
    page = Image.new("RGB", (1400, 2000), "white")
    ImageDraw.Draw(page).text((900, 200), "Invoice 20417", "black", ImageFont.load_default(22))
    assert veilcap.load(photo_run).caption(page, ocr=True)[0].text == "Invoice 20417"
