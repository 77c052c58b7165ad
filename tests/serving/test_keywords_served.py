"""Keywords over HTTP, and in the Captions view."""

import csv
import json
from pathlib import Path

from browsing import choose, expect_progress, save
from playwright.sync_api import expect

import veilcap
from veilcap.serving.keywords import Keywords

PHOTOS = Path(__file__).parents[2] / "examples" / "photos"
CAT, COFFEE = ((PHOTOS / name).read_bytes() for name in ("cat.jpg", "coffee.jpg"))


def test_keywords_come_only_on_request_and_equal_the_commands(serve, photo_run):
    server = serve()
    [expected] = veilcap.load(photo_run).caption(CAT, keywords=True)
    assert "cat" in expected.keywords
    assert "keywords" not in server.post(CAT).json()
    assert server.post(CAT, keywords=True).json()["keywords"] == list(expected.keywords)


def test_a_bundled_model_needs_no_second_embedding(serve, monkeypatch):
    monkeypatch.delattr(Keywords, "_embedder")
    assert "cat" in serve("balanced").post(CAT, keywords=True).json()["keywords"]


def test_a_model_of_ciphertexts_refuses_them(serve, cipher_run, key):
    size = veilcap.load(cipher_run)._engine.encoder.spec.settings.size
    ciphertext = veilcap.encrypt(CAT, key, size=size).to_bytes()
    answer = serve(cipher_run).post(ciphertext, keywords=True)
    assert (answer.status_code, "chosen for photos" in answer.text) == (422, True)


def test_the_page_adds_them_to_old_and_new_files_and_to_downloads(serve, visit, tmp_path):
    choose(page := visit(serve()), {"cat.jpg": CAT})
    expect_progress(page, "1 captioned")
    page.locator(".card textarea").fill("Mine")
    page.get_by_label("Add keywords").check()
    choose(page, {"coffee.jpg": COFFEE})
    expect(page.locator(".keywords")).to_contain_text(["cat", "coffee"])
    page.reload()
    expect(page.get_by_label("Add keywords")).to_be_checked()
    records = list(map(json.loads, save(page, "JSON Lines", tmp_path).read_text().splitlines()))
    assert (records[0]["caption"], "cat" in records[0]["keywords"]) == ("Mine", True)
    table = save(page, "CSV", tmp_path)
    rows = csv.DictReader(table.read_text("utf-8-sig").splitlines())
    assert [row["keywords"].split("; ") for row in rows] == [x["keywords"] for x in records]
