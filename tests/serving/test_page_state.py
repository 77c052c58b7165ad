"""The page loses nobody's work, and shows nothing under the wrong heading."""

from io import BytesIO
from unittest.mock import ANY

import pytest
from browsing import PHONE, TOKEN, choose, drop, expect_progress, never_warn, paste, rows, stored
from PIL import Image
from playwright.sync_api import expect

import veilcap


def saved_as(photo, kind):
    Image.open(BytesIO(photo)).save(file := BytesIO(), kind)
    return file.getvalue()


def test_namesakes_stay_apart_and_outlive_a_phones_reload(serve, visit, photos, tmp_path):
    never_warn(page := visit(serve(), **PHONE))
    first, second = (saved_as(photo, "BMP") for photo in photos[:2])  # of one size
    paste(page, first, second)
    expect_progress(page, "2 captioned")
    paste(page, second)
    expect(page.locator("#notice")).to_have_text("1 of these is here already.")
    page.get_by_label("Caption of image.png").last.fill("Mine")
    before = rows(page, tmp_path)
    assert before == [("image.png", ANY), ("image.png", "Mine")]
    page.reload()
    expect_progress(page, "2 captioned · 1 edited")
    assert rows(page, tmp_path) == before


def test_leaving_warns_even_after_a_download(serve, visit, photos, tmp_path):
    page = visit(serve())
    choose(page, {"a.png": photos[0]})
    expect_progress(page, "1 captioned")
    rows(page, tmp_path)
    with page.expect_event("dialog", lambda dialog: dialog.type == "beforeunload"):
        page.reload()


def test_a_ciphertexts_caption_is_kept_sealed(serve, visit, photos, key):
    page = visit(serve(key=key, token=TOKEN), f"/?token={TOKEN}")
    choose(page, {"private.drpe": veilcap.encrypt(photos[0], key).to_bytes()})
    page.get_by_label("Caption of private.drpe").fill("A zebra")
    choose(page, {"other.drpe": veilcap.encrypt(photos[0], veilcap.Key.generate()).to_bytes()})
    expect(page.locator(".card .error").last).to_have_text(
        "Encrypted with another key, so this server's key cannot read it."
    )
    assert not [word for word in ("zebra", "private", TOKEN) if word in stored(page)]
    page.reload()
    expect(page.get_by_label("Caption of private.drpe")).to_have_value("A zebra")


def test_what_failed_is_tried_again(serve, visit, photos):
    page = visit(serve())
    page.route("**/v1/captions*", lambda route: route.abort())
    choose(page, {f"{number}.png": photos[number] for number in range(4)})
    expect_progress(page, "0 captioned · 4 failed")
    page.unroute("**/v1/captions*")
    choose(page, {"0.png": photos[0]})
    expect_progress(page, "1 captioned · 3 failed")
    page.get_by_role("button", name="Try again: 1.png").click()
    expect_progress(page, "2 captioned · 2 failed")
    page.get_by_role("button", name="Retry all failed").click()
    expect_progress(page, "4 captioned")


def test_a_double_click_removes_one_which_comes_back(serve, visit, photos):
    page = visit(serve())
    choose(page, {f"{number}.png": photos[number] for number in range(3)})
    expect_progress(page, "3 captioned")
    expect(page.locator(".tracing:visible")).to_have_count(0)
    page.get_by_label("Caption of 0.png").fill("Mine")
    page.get_by_role("button", name="Remove: 0.png").dblclick()
    expect(page.locator(".name")).to_have_text(["1.png", "2.png"])
    page.get_by_role("button", name="Bring back").click()
    expect(page.locator(".card textarea").first).to_have_value("Mine")


def test_dropped_folders_keep_their_names_and_tell_what_is_skipped(serve, visit, photos, tmp_path):
    for number, name in enumerate(("x/a.tif", "y/a.tif", "y/b.xyz")):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(saved_as(photos[number], "TIFF"))
    drop(page := visit(serve()), tmp_path / "x", tmp_path / "y")
    expect_progress(page, "2 captioned")
    expect(page.locator("#skipped-names")).to_have_text("y/b.xyz")
    expect(page.locator(".card img").first).to_have_js_property(
        "naturalWidth", Image.open(BytesIO(photos[0])).width
    )
    assert list(dict(rows(page, tmp_path))) == ["x/a.tif", "y/a.tif"]


def test_a_partial_download_and_failed_attention_are_told(serve, visit, photos, tmp_path):
    page = visit(server := serve())
    page.route("**/v1/captions?attention=true", lambda route: route.abort())
    choose(page, {"a.png": photos[0]})
    expect(page.locator(".note")).to_contain_text("Where it looked cannot be shown")
    server.hold(photos[0])
    choose(page, {"b.png": photos[1]})
    expect_progress(page, "1 captioned · 1 waiting")
    rows(page, tmp_path)
    expect(page.locator("#notice")).to_contain_text("only 1 of 2 files (1 waiting)")


@pytest.fixture
def encrypting(serve, visit, photos):
    page = visit(server := serve(), "/#encryption", **PHONE)
    expect(page.get_by_text("a copy squashed to 256")).to_be_visible()
    paste(page, *photos[:2])
    expect(page.locator("#cipher-notice")).to_contain_text("it took the first of 2")
    expect(page.locator("#psnr")).to_have_text("exactly")
    return page, server


def test_no_result_stands_under_other_settings(encrypting, photos):
    page, server = encrypting
    shown = page.locator("#stages img[src]")
    page.route("**/v1/drpe?*", lambda route: route.abort(), times=1)
    page.get_by_label("Noise").fill("1")
    expect(page.locator("#cipher-error")).to_contain_text("cannot be reached")
    expect(shown).to_have_count(1)  # the photo itself
    page.get_by_role("button", name="Try again").tap()
    expect(page.locator("#psnr")).to_contain_text("dB")
    server.hold(photos[0])
    choose(page, {"next.png": photos[2]}, "#file")
    expect(page.locator("#cipher-progress")).to_have_text("Encrypting…")
    expect(shown).to_have_count(0)
    server.valve.open.set()
    expect(page.locator("#psnr")).to_contain_text("dB")


def test_a_slider_follows_a_finger(encrypting):
    page, _ = encrypting
    (slider := page.get_by_label("Pixel loss")).scroll_into_view_if_needed()
    box, session = slider.bounding_box(), page.context.new_cdp_session(page)
    for kind, share in (("Start", 0.02), ("Move", 0.25), ("Move", 0.5), ("End", None)):
        point = share and {"x": box["x"] + share * box["width"], "y": box["y"] + box["height"] / 2}
        event = {"type": f"touch{kind}", "touchPoints": [point] if point else []}
        session.send("Input.dispatchTouchEvent", event)
    expect(page.locator("#loss-value")).to_have_text("50%")
    expect(page.locator("#psnr")).to_contain_text("dB")
