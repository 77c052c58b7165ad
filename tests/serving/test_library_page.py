"""The Library view, in real Chromium."""

from browsing import MARKUP, PHONE, never_warn, overflows, stored
from playwright.sync_api import expect


def test_search_correct_and_more_like_this_by_keyboard(enter, archive):
    page = enter()
    keys, box = page.keyboard, page.locator("#viewer-caption")
    page.get_by_role("searchbox").focus()
    for _ in range(4):
        keys.press("Tab")
    expect(page.locator("#grid")).to_be_focused()
    keys.press("Enter")
    expect(page.locator("#viewer-name")).to_contain_text(MARKUP)
    keys.press("ArrowRight")
    expect(page.locator("#viewer-place")).to_have_text("2 of 4")
    for _ in range(4):
        keys.press("Tab")
    expect(box).to_be_focused()
    keys.press("Control+a")
    keys.type(f"A zebra {MARKUP}")
    expect(page.locator("#saving")).to_have_text("Saved")
    assert [hit.caption for hit in archive.search("zebra")] == [f"A zebra {MARKUP}"]
    page.get_by_role("button", name="More like this").press("Enter")
    expect(page.locator("#found")).to_have_text("3 photos found, best first")
    page.get_by_role("searchbox").press_sequentially("zebras\n")
    expect(page.locator(".tile")).to_have_text(
        [f"Yours A zebra {MARKUP} b.png"], use_inner_text=True
    )
    page.get_by_role("searchbox").press_sequentially(" unicorn\n")
    expect(page.locator("#found")).to_contain_text("Nothing fits")
    assert "zebra" not in stored(page) + page.url


def test_the_queue_is_worked_through_on_a_phone(enter, archive):
    with archive.database.writing() as connection:
        connection.execute("UPDATE pictures SET uncertain = id IN (2, 3)")
    page = enter(**PHONE)
    assert not overflows(page)
    page.get_by_role("button", name="Uncertain (2)").tap()
    expect(page.locator(".tile")).to_have_count(2)
    page.locator(".tile").first.tap()
    assert not overflows(page)
    page.get_by_role("button", name="Accept and go on").tap()
    expect(page.locator("#viewer-place")).to_have_text("2 of 2")
    page.locator("#viewer-caption").fill("Mine")
    page.locator("#viewer-caption").press("Enter")
    expect(page.get_by_role("button", name="Uncertain (0)")).to_be_visible()
    accepted, corrected = archive.entry(2), archive.entry(3)
    assert (accepted.edited, accepted.caption) == (True, accepted.model_caption)
    assert corrected.caption == "Mine"


def test_an_edit_that_could_not_be_sent_outlives_a_reload_sealed(enter, archive):
    never_warn(page := enter(**PHONE))
    page.route("**/caption", lambda route: route.abort())
    page.locator(".tile").first.tap()
    page.locator("#viewer-caption").fill("A zebra")
    expect(page.locator("#saving")).to_contain_text("Not saved")
    assert "zebra" not in stored(page)
    page.reload()
    expect(page.locator("#unsaved")).to_contain_text(f"Not saved: {MARKUP}")
    page.unroute("**/caption")
    page.evaluate("dispatchEvent(new Event('online'))")
    expect(page.locator("#unsaved")).to_be_hidden()
    assert archive.entry(1).caption == "A zebra"


def test_the_grid_holds_only_what_is_in_sight(enter, archive):
    numbers = "WITH n(i) AS (SELECT 5 UNION ALL SELECT i + 1 FROM n WHERE i < 100000) INSERT INTO"
    with archive.database.writing() as connection:
        for rows in (
            "pictures (id, content, caption) SELECT i, i, 'Photo ' || i",
            "files (place, location, name, picture) SELECT i, CAST(i AS BLOB), CAST(i AS BLOB), i",
        ):
            connection.execute(f"{numbers} {rows} FROM n")
    for options in ({}, PHONE):
        page = enter(100_000, **options)
        page.locator("#grid").press("End")
        expect(page.get_by_text("Photo 100000")).to_be_in_viewport()
        assert page.locator(".tile").count() < 100
        # The search form grows when a count or an error comes late.
        page.locator("#search").evaluate("form => form.style.paddingTop = '200px'")
        page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        expect(page.get_by_text("Photo 100000")).to_be_in_viewport()
