"""The Library view loses no correction, stores none unasked, and says what it has not saved."""

import pytest
from browsing import PHONE, TOKEN, never_warn, overflows, press, stored, wait_for_slots
from playwright.sync_api import expect

import veilcap

NEW_TOKEN = "the-token-of-the-next-start"


@pytest.fixture
def queue(enter, archive):
    """Open the first of two uncertain captions, those of pictures 2 and 3."""
    with archive.database.writing() as connection:
        connection.execute("UPDATE pictures SET uncertain = id IN (2, 3)")

    def queue(meanwhile=lambda: None, **options):
        page = enter(**options)
        press(page, "Uncertain (2)")
        expect(page.locator(".tile")).to_have_count(2)
        meanwhile()
        return page, open_first(page)

    return queue


def open_first(page):
    with page.expect_response(lambda response: response.url.split("/")[-1].isdecimal()) as fresh:
        page.locator(".tile").first.click()
    fresh.value.finished()
    return page.locator("#viewer-caption")


def expect_saved(page):
    page.locator("#viewer-caption").blur()
    expect(page.locator("#saving")).to_have_text("Saved")


def history(archive, id):
    return [version.caption for version in archive.history(id)]


def test_a_correction_made_since_the_listing_shows(queue, archive):
    page, box = queue(lambda: archive.correct({2: "From the phone"}))
    expect(box).to_have_value("From the phone")
    press(page, "Accept and go on")
    expect(page.locator("#viewer-place")).to_have_text("2 of 2")
    assert (archive.entry(2).caption, history(archive, 2)) == ("From the phone", [])


def test_a_correction_made_while_the_photo_is_open_is_a_conflict(queue, archive):
    page, box = queue()
    archive.correct({2: "From the phone"})
    press(page, "Accept and go on")
    expect(page.locator("#unsaved")).to_contain_text("Now stored: “From the phone”")
    expect(page.locator("#viewer-place")).to_have_text("1 of 2")
    press(page, "Keep the stored one")
    expect(box).to_have_value("From the phone")
    assert history(archive, 2) == []

    archive.correct({2: "From the phone, again"})
    box.fill("Mine")
    press(page, "Close")
    press(page, "Save yours instead")
    expect(page.locator("#unsaved")).to_be_hidden()
    assert archive.entry(2).caption == "Mine"
    assert history(archive, 2) == ["From the phone, again", "From the phone"]


def test_a_save_whose_answer_was_lost_is_no_conflict(enter, archive):
    box = open_first(page := enter())
    page.route("**/caption", lambda route: (route.fetch(), route.abort()), times=1)
    box.fill("First")
    box.blur()
    expect(page.locator("#saving")).to_have_text("Not saved")
    box.fill("Second")
    expect_saved(page)
    assert (archive.entry(1).caption, history(archive, 1)) == ("Second", ["First"])


@pytest.mark.parametrize("options", [{}, PHONE], ids=["desktop", "phone"])
def test_a_failed_save_holds_the_queue_and_stays_in_sight(queue, archive, options):
    page, box = queue(**options)
    page.route("**/caption", lambda route: route.abort())
    box.fill("Mine")
    box.press("Enter")
    message = page.locator("#unsaved .error")
    for place, way in (("1 of 2", "Next"), ("2 of 2", "Close")):
        expect(message).to_contain_text(f"Not saved: {archive.entry(2).file}")
        expect(message).to_be_in_viewport(ratio=1)
        message.click(trial=True)  # which fails if anything covers it
        expect(page.locator("#viewer-place")).to_have_text(place)
        assert not overflows(page)
        press(page, way)
    expect(message).to_be_in_viewport(ratio=1)
    expect(page.locator("#found")).to_contain_text("2 uncertain captions")
    page.unroute("**/caption")
    expect(page.locator("#unsaved")).to_be_hidden()
    assert archive.entry(2).caption == "Mine"


def test_any_earlier_version_comes_back_after_a_reload(enter, archive):
    archive.correct({1: "Oldest"})
    archive.correct({1: "Mine"})
    open_first(page := enter()).fill("")
    press(page, "Close")
    expect(page.locator(".tile .badge", has_text="Yours")).to_have_count(0)
    wait_for_slots(page, 0)
    page.reload()
    box = open_first(page)
    assert not archive.entry(1).edited
    press(page, "Bring mine back")
    expect_saved(page)
    assert archive.entry(1).caption == "Mine"
    page.get_by_text("Earlier versions").click()
    press(page, "Use this: Oldest")
    expect(box).to_have_value("Oldest")
    expect_saved(page)
    assert archive.entry(1).caption == "Oldest"


def test_a_text_that_never_reached_the_index_comes_back_too(enter):
    box = open_first(page := enter())
    page.route("**/caption", lambda route: route.abort())
    box.fill("Mine")
    press(page, "Use the model's")
    press(page, "Bring mine back")
    expect(box).to_have_value("Mine")


def test_shift_and_enter_is_a_new_line(queue, archive):
    page, box = queue()
    box.fill("One")
    box.press("Shift+Enter")
    page.keyboard.type("two")
    expect_saved(page)
    expect(box).to_have_value("One\ntwo")
    assert (archive.entry(2).caption, archive.entry(3).edited) == ("One two", False)


def test_typing_that_is_taken_back_changes_nothing(queue, archive):
    page, box = queue()
    page.clock.install()  # so that no pause of a slow machine saves the letter
    page.clock.pause_at(page.evaluate("Date.now() / 1000 + 60"))
    for key in ("End", "x", "Backspace", "Space"):
        box.press(key)
    expect(page.locator("#viewer-author")).to_contain_text("The model's")
    box.blur()
    expect(page.locator("#saving")).to_be_empty()
    assert (archive.entry(2).uncertain, history(archive, 2)) == (True, [])

    box.press("x")  # and this time it is saved before it is deleted
    expect_saved(page)
    box.press("Backspace")
    expect_saved(page)
    assert archive.entry(2).uncertain

    press(page, "Accept and go on")
    expect(page.locator("#viewer-place")).to_have_text("2 of 2")
    press(page, "Previous")
    for key in ("End", "x", "Backspace"):
        box.press(key)
    expect_saved(page)
    assert archive.entry(2).edited


@pytest.mark.parametrize("has_key", [True, False])
def test_an_unsaved_edit_outlives_a_restart(serve, visit, archive, age_key, has_key):
    options = {"index": archive, "is_token_new": True}
    options["key"] = veilcap.AgeKey.load(age_key) if has_key else None
    server = serve(token=TOKEN, **options)
    box = open_first(page := visit(server, f"/?token={TOKEN}"))
    server.stop()
    box.fill("A zebra")
    box.blur()
    expect(page.locator("#saving")).to_have_text("Not saved")
    assert "zebra" not in stored(page)
    assert archive.entry(1).file not in stored(page)
    server = serve(after=server, token=NEW_TOKEN, **options)
    page.goto(f"{server.url}/?token={NEW_TOKEN}")
    expect(page.locator(".tile").first).to_contain_text("A zebra")
    wait_for_slots(page, 0)
    assert archive.entry(1).caption == "A zebra"


def test_an_edit_is_not_stored_on_another_picture_of_its_id(enter, archive):
    never_warn(page := enter())
    page.route("**/caption", lambda route: route.abort())
    box = open_first(page)
    box.fill("A zebra")
    box.blur()
    expect(page.locator("#saving")).to_have_text("Not saved")
    with archive.database.writing() as connection:  # as in another index, or after an edit
        connection.execute("UPDATE pictures SET content = 'another' WHERE id = 1")
    page.unroute("**/caption")
    page.reload()
    expect(page.locator("#unsaved")).to_contain_text("The picture has changed")
    assert not archive.entry(1).edited
    open_first(page)
    expect(box).to_have_value(archive.entry(1).caption)
    press(page, "Bring mine back")
    expect_saved(page)
    expect(page.locator("#unsaved")).to_be_hidden()
    assert archive.entry(1).caption == "A zebra"
