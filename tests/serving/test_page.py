"""The page, in real Chromium."""

import csv
import json
import re
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from browsing import MARKUP, PHONE, TOKEN, choose, drop, overflows, save, stored
from PIL import Image
from playwright.sync_api import expect

import veilcap
from veilcap.ciphers.age.sealed import seal
from veilcap.datasets.reading import read_dataset
from veilcap.storage.sources import Source

AWKWARD = {
    "=1+1.png": '=HYPERLINK("http://site.example","a")',
    "-2, 'two'.png": "- a dash, a comma",
    "@a;=b.png": 'a;=1+1;+2; @x;"=3',
    "'=quoted.png": "'+' on a sign",
    f'{MARKUP}".png': f"</textarea>{MARKUP}",
    " 写真 é #1.PNG": '["not", "a list"]',
    "a|b\tc.png": "[]",
    "plain.png.drpe": "ends like a photo.jpg",
    "\uff1dwide.png": "\uff0b 犬 🐕 back\\slash",
}


def pixels(locator):
    return np.asarray(Image.open(BytesIO(locator.screenshot())).convert("L"), float)


def test_awkward_text_stays_text_all_the_way_to_train(
    serve, visit, photos, key, key_file, cli, tmp_path
):
    page, images = visit(serve(key=key), **PHONE), tmp_path / "images"
    images.mkdir()
    files = dict(zip(AWKWARD, [*photos, photos[0] + b"\0"], strict=True))
    files["plain.png.drpe"] = veilcap.encrypt(photos[7], key).to_bytes()
    for name, data in files.items():
        (images / name).write_bytes(data)
    choose(page, files | {f"{'long' * 40}.png": b"bad"})
    expect(page.locator("#progress")).to_have_text("9 captioned · 1 failed")
    assert page.locator(".name").all_text_contents()[:-1] == list(AWKWARD)
    for box, caption in zip(page.locator(".card textarea").all(), AWKWARD.values(), strict=False):
        box.fill(f" {caption}\n")
    assert not overflows(page)

    for kind in ("CSV", "JSON Lines"):
        path = save(page, kind, tmp_path)
        dataset = read_dataset(path, images)
        read = {example.source.path.name: example.captions for example in dataset.examples}
        assert read == {name: (caption,) for name, caption in AWKWARD.items()}
        assert not dataset.problems
    for delimiter in ",;\t":  # as spreadsheets split it, in one country or another
        with (tmp_path / "captions.csv").open(encoding="utf-8-sig", newline="") as file:
            cells = [cell for row in csv.reader(file, delimiter=delimiter) for cell in row]
        assert not [cell for cell in cells if re.match(r'[ "]*[-+=@\uff0b\uff1d]', cell)]
    options = "--images", images, "--key", key_file, "--budget", "smoke"
    result = cli(
        "train", "tiny", "--data", tmp_path / "captions.csv", *options, "-o", tmp_path / "r"
    )
    assert result.code == 0, result.err
    assert "犬" in json.loads((tmp_path / "r" / "model" / "model.json").read_bytes())["words"]


def test_a_dropped_folder_is_captioned_through_a_full_queue(serve, visit, photos, key, tmp_path):
    server, folder = serve(key=key, queue=1), tmp_path / "trip"
    (folder / "sub").mkdir(parents=True)
    files = {"a.png": photos[0], "sub/a.png": photos[1]}
    files["sub/c.png.drpe"] = veilcap.encrypt(photos[2], key).to_bytes()
    expected = {name: server.post(data).json() for name, data in files.items()}
    for name, data in (files | {"notes.txt": b"", ".hidden.png": b""}).items():
        (folder / name).write_bytes(data)
    (previews := folder / "Photos.photoslibrary/resources").mkdir(parents=True)
    (previews / "a.png").write_bytes(photos[0])
    page = visit(server)
    expect(page.get_by_role("heading", name="Drop photos or ciphertexts here")).to_be_visible()
    server.hold(photos[0])
    with page.expect_response(lambda response: response.status == 503):
        drop(page, folder)
    server.valve.open.set()
    expect(page.locator("#progress")).to_have_text("3 captioned")
    for card, answer in zip(page.locator(".card").all(), expected.values(), strict=True):
        expect(card.get_by_role("textbox")).to_have_value(answer["caption"])
        shown = float(card.locator(".confidence").inner_text().split()[1])
        assert shown == pytest.approx(answer["confidence"], abs=0.006)
    expect(card.locator(".badge")).to_have_text("Ciphertext")
    expect(page.locator(".tracing:visible")).to_have_count(0)
    expect(page.locator(".words button")).to_have_count(0)  # this model has no attention
    lines = save(page, "JSON Lines", tmp_path).read_text().splitlines()
    records = [
        {"file": f"trip/{name}", **answer, "edited": False} for name, answer in expected.items()
    ]
    assert list(map(json.loads, lines)) == records


def test_the_keyboard_alone_is_enough(serve, visit, attention_run, photos, tmp_path):
    page = visit(serve(attention_run, token=TOKEN))
    keys, focused = page.keyboard, page.locator(":focus")
    page.on("filechooser", lambda _: None)  # now, since Chromium takes a moment to start telling

    def tab_to(name, key="Tab"):
        for _ in range(12):
            keys.press(key)
            if (
                page.get_by_role("button", name=name)
                .or_(page.get_by_label(name))
                .and_(focused)
                .count()
            ):
                return
        pytest.fail(f"Tab does not reach {name}")

    expect(page.get_by_label("This server needs its token")).to_be_focused()
    keys.type("a-wrong-token\n")
    expect(page.locator("#token-error")).to_have_text("That is not this server's token.")
    keys.type(f"{TOKEN}\n")
    expect(page.locator("#model")).to_contain_text("Model run")
    tab_to("Choose files")
    with page.expect_file_chooser() as chooser:
        keys.press("Enter")
    chooser.value.set_files({"name": "a.png", "mimeType": "image/png", "buffer": photos[0]})
    expect(page.locator("#progress")).to_have_text("1 captioned")
    expect(page.get_by_role("toolbar")).to_be_visible()
    tab_to("Caption of a.png")
    caption = focused.input_value()
    keys.type("mine ")
    expect(page.locator("#progress")).to_have_text("1 captioned · 1 edited")
    keys.press("Tab")
    keys.press("ArrowLeft")
    expect(page.locator(".words .shown").and_(focused)).to_have_text(caption.lower().split()[-1])
    tab_to("Undo edit")
    keys.press("Enter")
    expect(focused).to_have_value(caption)
    tab_to("Download CSV", "Shift+Tab")
    assert caption in save(page, "CSV", tmp_path).read_text()
    tab_to("Encrypt: a.png")
    keys.press("Enter")
    expect(page.locator("#psnr")).to_have_text("exactly")
    tab_to("Pixel loss")
    keys.press("PageUp")
    expect(page.locator("#loss-value")).to_have_text("10%")
    expect(page.locator("#psnr")).to_contain_text("dB")
    page.get_by_role("tab", name="Encryption").press("ArrowLeft")
    tab_to("Remove: a.png")
    keys.press("Enter")
    expect(page.get_by_role("button", name="Choose files")).to_be_focused()
    assert TOKEN not in stored(page)


def test_a_word_lights_the_place_where_it_looked(serve, visit):
    page, wide = visit(serve(), **PHONE), BytesIO()
    Image.new("RGB", (400, 300), "white").save(wide, "PNG")
    looks = [{"word": MARKUP, "weights": [[0, 0, 1], [0, 0, 0], [0, 0, 0]]}]
    looks += [{"word": "all", "weights": [[0.25, 0.25], [0.25, 0.25]]}]
    answer = {"caption": MARKUP, "confidence": 0.5, "attention": looks}
    page.route("**/v1/captions*", lambda route: route.fulfill(json=answer))
    choose(page, {"white.png": wide.getvalue()})
    page.get_by_role("button", name=MARKUP).tap()
    expect(page.locator(".look")).to_have_text("It looked most at the top right")
    shown = pixels(page.locator(".card .picture"))
    assert shown[20, -20] > 220
    assert max(shown[20, 20], shown[-20, -20], shown[-20, 20]) < 60
    page.get_by_role("button", name="all", exact=True).tap()
    expect(page.locator(".look")).to_have_text("It looked at the whole photo")
    assert pixels(page.locator(".card .picture"))[20:-20, 20:-20].min() > 250


def test_the_switch_repairs(serve, visit, photos):
    page = visit(serve())
    page.get_by_role("tab", name="Encryption").click()
    choose(page, {"a.png": photos[0]}, "#file")
    page.get_by_label("Pixel loss").fill("60")
    expect(page.locator("#psnr")).to_have_text(re.compile(r"PSNR 1?\d\.\d dB"))
    page.get_by_role("switch", name="Repair").check()
    expect(page.locator("#psnr")).to_have_text(re.compile(r"PSNR [3-9]\d\.\d dB"))


def test_the_sliders_show_what_the_server_makes_of_them(serve, visit, photos):
    server = serve()
    page = visit(server, **PHONE)
    page.get_by_role("tab", name="Encryption").tap()
    choose(page, {f"{MARKUP}.png": b"bad"}, "#file")
    expect(page.locator("#cipher-error")).to_contain_text(f"{MARKUP}.png: Not a readable photo")
    choose(page, {f"{MARKUP}.png": photos[0]}, "#file")
    expect(page.locator("#original-name")).to_have_text(f"{MARKUP}.png")
    for noise, loss in (("0.5", "10"), ("2", "30"), ("1", "90")):
        page.get_by_label("Noise").fill(noise)
        page.get_by_label("Pixel loss").fill(loss)
    expect(page.locator("#stages")).to_have_attribute("aria-busy", "false")
    clean = server.post(photos[0], "/v1/drpe").json()
    damaged = server.post(photos[0], "/v1/drpe", noise=1, pixel_loss=0.9).json()
    pictures = {stage: damaged[stage] for stage in ("amplitude", "phase", "decrypted")}
    for stage, picture in (pictures | {"original": clean["decrypted"]}).items():
        assert page.locator(f"#{stage}").get_attribute("src").endswith(picture), stage
    expect(page.locator("#original-caption")).to_have_text(clean["result"]["caption"])
    expect(page.locator("#decrypted-caption")).to_have_text(damaged["result"]["caption"])
    expect(page.locator("#cipher-error")).to_be_empty()
    assert not overflows(page)
    page.goto(f"{server.url}/docs")
    assert not overflows(page)


def test_what_cannot_be_used_says_why(serve, visit, photos, tmp_path):
    page = visit(serve(upload_bytes=2**20))
    page.route("**/v1/captions*", lambda route: route.abort(), times=1)
    choose(page, {"a.png": photos[0]})
    page.get_by_role("button", name="Try again").click()
    expect(page.locator("#progress")).to_have_text("1 captioned")
    choose(page, {"a.png": photos[1], "b.png": photos[2], "large.png": bytes(2**20 + 1)})
    page.get_by_label("Caption of b.png").fill(" ")
    expect(page.locator("#progress")).to_have_text("3 captioned · 1 failed · 1 left out")
    expect(page.locator(".card")).to_contain_text(
        ["a.png", "Another file is called a.png", "the caption is empty", "limit of 1 MiB"]
    )
    assert len(save(page, "JSON Lines", tmp_path).read_text().splitlines()) == 2


def test_a_doubtful_caption_is_marked_until_it_is_edited(serve, visit, as_default, tmp_path):
    as_default(doubt_below=9.0, kind_sure=9.0)
    page = visit(serve("default", ocr=True))
    receipt = Path(__file__).parents[2] / "examples" / "photos" / "receipt.png"
    choose(page, {"=a.png": receipt.read_bytes()})
    expect(page.locator("#progress")).to_have_text("1 captioned · 1 uncertain")
    expect(page.locator(".uncertain")).to_be_visible()
    expect(page.locator(".visible")).to_contain_text("CORNER BAKERY")
    assert json.loads(save(page, "JSON Lines", tmp_path).read_text())["uncertain"] is True
    table = save(page, "CSV", tmp_path)
    assert next(csv.DictReader(table.read_text("utf-8-sig").splitlines()))["uncertain"] == "true"
    (tmp_path / "=a.png").write_bytes(receipt.read_bytes())
    assert [x.source.name for x in read_dataset(table).examples] == ["=a.png"]
    page.locator(".card textarea").fill("A receipt")
    expect(page.locator(".uncertain")).to_be_hidden()


def test_the_servers_link_signs_in_and_a_vault_is_captioned(serve, visit, photos):
    key = veilcap.AgeKey.generate()
    page = visit(server := serve(key=key, token=TOKEN))
    page.goto(f"{server.url}/?token={TOKEN}")
    choose(page, {"a.png.age": b"".join(seal(Source.holding("", photos[0]), key.public_keys))})
    expect(page.locator(".card textarea")).to_have_value(server.post(photos[0]).json()["caption"])
    expect(page.locator(".badge").first).to_have_text("Ciphertext")
    assert page.url == f"{server.url}/"
