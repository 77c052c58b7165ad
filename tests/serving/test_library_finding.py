"""Finding things in the Library view, and getting them out, in real Chromium."""

import json
from io import BytesIO

import pytest
from browsing import MARKUP, PHONE, TOKEN, overflows, press, stored
from PIL import Image
from playwright.sync_api import expect

from veilcap.index import library

RECEIPT = "CORNER SHOP\nTea 2.40\nBread 1.10\nTotal 3.50"
SIDECAR = """<x:xmpmeta xmlns:x="adobe:ns:meta/">
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/"
  xmlns:Iptc4xmpExt="http://iptc.org/std/Iptc4xmpExt/2008-02-29/">
<dc:description><rdf:Alt><rdf:li xml:lang="x-default">Our picnic &lt;img src=x onerror=alert(1)&gt;
</rdf:li></rdf:Alt></dc:description>
<dc:subject><rdf:Bag><rdf:li>honeymoon</rdf:li></rdf:Bag></dc:subject>
<Iptc4xmpExt:PersonInImage><rdf:Bag><rdf:li>Ada Quill</rdf:li></rdf:Bag></Iptc4xmpExt:PersonInImage>
</rdf:Description></rdf:RDF></x:xmpmeta>"""


def jpeg(photo, taken=None, size=None, is_in_rome=False):
    picture, exif, file = Image.open(BytesIO(photo)).convert("RGB"), Image.Exif(), BytesIO()
    if taken:
        exif.get_ifd(0x8769)[0x9003] = f"{taken} 14:03:00"
    if is_in_rome:
        exif.get_ifd(0x8825).update({1: "N", 2: (41, 53, 31), 3: "E", 4: (12, 30, 41)})
    picture.resize(size or picture.size).save(file, "JPEG", exif=exif)
    return file.getvalue()


@pytest.fixture
def originals(photos):
    pages, document = [Image.open(BytesIO(x)).convert("RGB") for x in photos[4:6]], BytesIO()
    pages[0].save(document, "TIFF", save_all=True, append_images=pages[1:])
    return {
        "trips/Rome/a.jpg": jpeg(photos[0], "2024:05:17", is_in_rome=True),
        "trips/Rome/a.jpg.xmp": SIDECAR.encode(),
        f"trips/{MARKUP}/b.jpg": jpeg(photos[1], "2024:07:02"),
        "holiday/c.jpg": jpeg(photos[2], "2019:12:24"),
        "till.jpg": jpeg(photos[3], size=(1200, 4000)),
        "letter.tiff": document.getvalue(),
    }


def id_of(archive, name):
    return next(hit.id for hit in archive.browse()[0] if hit.file.endswith(name))


def search(page, words):
    page.get_by_role("searchbox").fill(words)
    page.get_by_role("searchbox").press("Enter")


def expect_found(page, text):
    expect(page.locator("#found")).to_contain_text(text)


def branch(page, name):
    return page.locator("#overview").get_by_role("button", name=name)


def open_file(page, name):
    page.locator(".tile", has_text=name).first.click()
    expect(page.locator("#viewer-name")).to_contain_text(name)


def mark_uncertain(archive, *names):
    ids = [id_of(archive, name) for name in names]
    with archive.database.writing() as connection:
        connection.execute("UPDATE pictures SET uncertain = 0")
        for id in ids:
            connection.execute("UPDATE pictures SET uncertain = 1 WHERE id = ?", (id,))
    return ids


def test_words_come_first_and_look_alikes_are_marked(enter, monkeypatch):
    monkeypatch.setattr(library, "FITS", -1)
    search(page := enter(6), "picnic")
    expect_found(page, "1 holds the words, and")
    first, others = page.locator(".tile").first, page.locator(".tile:not(:first-child)")
    expect(first.locator(".caption")).to_have_text(f"Our picnic {MARKUP}")
    expect(first.locator("mark")).to_have_text("picnic")
    expect(first).to_contain_text("17 May 2024 · Rome")
    expect(first).not_to_contain_text("Look-alike")
    expect(others.filter(has_text="Look-alike")).to_have_count(others.count())
    page.get_by_label("Order").select_option("Latest first")
    expect(first).to_contain_text("2 Jul 2024")
    first.click()
    expect(page.locator("#viewer-match")).to_contain_text("does not hold your words")


def test_what_is_known_is_shown_and_a_name_can_be_searched_for(enter):
    (page := enter(6)).locator(".tile", has_text="Rome").click()
    for fact in (MARKUP, "17 May 2024, 14:03", "Italy", "honeymoon"):
        expect(page.locator("#facts")).to_contain_text(fact)
    press(page, "Ada Quill")
    expect_found(page, "1 photo found")
    expect(page.get_by_role("searchbox")).to_have_value('"Ada Quill"')


def test_back_forward_and_a_reload_bring_the_results_back_and_leave_no_trace(enter):
    page, addresses = enter(6), []
    page.on("request", lambda request: addresses.append(request.url))
    viewer = page.locator("#viewer")

    def expect_results():
        expect(viewer).to_be_hidden()
        expect_found(page, "1 photo found")
        expect(page.get_by_role("searchbox")).to_have_value("honeymoon")
        traces.append(page.evaluate("JSON.stringify([history.state, document.title])"))
        traces.extend([stored(page), page.url, *addresses])

    def open_hit():
        page.locator(".tile").first.click()
        page.wait_for_function("() => history.state.isViewing")

    traces = []
    search(page, "honeymoon")
    expect_results()
    open_hit()
    page.go_back()
    expect_results()
    page.go_forward()
    expect(viewer).to_be_visible()
    page.reload()
    expect_results()
    open_hit()
    press(page, "More like this")
    expect_found(page, "5 photos found")
    page.reload()
    expect(page.locator("#like-name")).to_have_text("trips/Rome/a.jpg")
    traces.append(page.evaluate("JSON.stringify(history.state)"))
    page.go_back()
    expect_results()
    open_hit()
    press(page, "Close")  # which takes its own step out of the history
    page.wait_for_function("() => !history.state.isViewing")
    page.go_back()
    expect_found(page, "6 photos, latest first")
    entries = page.context.new_cdp_session(page).send("Page.getNavigationHistory")
    for secret in ("honeymoon", "Rome"):
        assert secret not in json.dumps([traces, entries])


def test_back_returns_to_the_place_in_the_grid(enter):
    page = enter(6, viewport={"width": 320, "height": 400})
    page.locator("#grid").press("End")
    page.keyboard.press("Enter")
    scrolled = page.evaluate("scrollY")
    press(page, "More like this")
    expect_found(page, "5 photos found")
    page.go_back()
    expect(page.locator("#tile-5")).to_have_attribute("aria-selected", "true")
    assert page.evaluate("scrollY") == scrolled > 0


def test_a_search_that_a_restart_lost_is_said_to_be_lost(enter, library_server, serve, archive):
    search(page := enter(6), "honeymoon")
    expect_found(page, "1 photo found")
    serve(after=library_server, token=TOKEN, index=archive)
    page.reload()
    expect(page.locator("#lost")).to_contain_text("no longer has that search")
    expect_found(page, "6 photos, latest first")


def test_a_folder_is_found_as_people_type_it(enter):
    press(page := enter(6), "Filters")
    for typed, date in (("Holiday", "24 Dec 2019"), ("Rome", "17 May 2024")):
        page.get_by_label("Folder", exact=True).fill(typed)
        page.keyboard.press("Enter")
        expect(page.locator(".whereabouts")).to_contain_text([date])
        expect_found(page, "1 photo,")
        expect(branch(page, typed)).to_have_attribute("aria-pressed", "true")


@pytest.mark.parametrize("options", [{}, PHONE], ids=["desktop", "phone"])
def test_the_timeline_and_the_folders_filter_with_no_query(enter, options):
    page = enter(6, **options)
    if options:
        press(page, "Filters")
    expect(page.locator("#months li")).to_have_text(["2024 2", "July 1", "May 1", "2019 1"])
    branch(page, "2019").press("Enter")
    expect(branch(page, "December")).to_be_visible()
    expect(branch(page, "2019")).to_be_focused()
    expect_found(page, "1 photo,")
    expect(page.locator("#left-out")).to_contain_text("left out 2 files without a date")
    branch(page, "2019").click()
    expect_found(page, "6 photos")
    expect(page.locator("#left-out")).to_be_empty()
    branch(page, "trips").click()
    expect(page.locator("#folders li")).to_have_text(
        ["holiday 1", "trips 2", f"{MARKUP} 1", "Rome 1"]
    )
    expect(page.locator("#months li")).to_have_text(["2024 2", "July 1", "May 1"])
    branch(page, "May").click()
    expect(page.locator(".whereabouts")).to_have_text(["17 May 2024 · Rome"])
    assert not overflows(page)


def test_enter_accepts_the_first_uncertain_photo(enter, archive):
    first, second = mark_uncertain(archive, "a.jpg", "c.jpg")
    page = enter(6)
    page.get_by_role("button", name="Uncertain (2)").press("Enter")
    expect_found(page, "2 uncertain captions")
    page.keyboard.press("Enter")
    expect(page.locator("#viewer-place")).to_have_text("1 of 2")
    page.keyboard.press("Enter")
    expect(page.locator("#viewer-place")).to_have_text("2 of 2")
    assert (archive.entry(first).edited, archive.entry(second).edited) == (True, False)


def test_uncertain_lists_what_it_counts_after_a_search_or_a_filter(enter, archive):
    mark_uncertain(archive, "b.jpg", "c.jpg")
    search(page := enter(6), "honeymoon")
    branch(page, "May").click()
    expect_found(page, "1 photo found")
    press(page, "Uncertain (2)")
    expect(page.locator(".tile")).to_have_count(2)
    search(page, "honeymoon")
    expect_found(page, "1 photo found")


def test_a_wrong_date_is_told_at_its_field(enter):
    press(page := enter(6), "Filters")
    for label, typed, cause in (
        ("Taken from", "17/05/2024", "year first"),
        ("Taken until", "2023-02-30", "year first"),
        ("Taken until", "2018", "earlier than"),
    ):
        page.get_by_label("Taken from").fill("2019-06")
        (field := page.get_by_label(label)).fill(typed)
        press(page, "Apply")
        expect(page.locator("#filters-error")).to_contain_text(f"{label}: ")
        expect(page.locator("#filters-error")).to_contain_text(cause)
        expect(field).to_be_focused()
        expect(page.get_by_role("button", name="Try again")).to_be_hidden()
        expect(page.locator(".tile")).to_have_count(6)
    field.fill("2019")
    field.press("Enter")
    expect_found(page, "1 photo,")
    expect(page.locator("#filters-error")).to_be_empty()


def test_a_receipt_can_be_read_and_closed_on_a_phone(enter, archive):
    till = id_of(archive, "till.jpg")
    with archive.database.writing() as connection:
        connection.execute("UPDATE pictures SET text = ? WHERE id = ?", (RECEIPT, till))
    open_file(page := enter(6, **PHONE), "till.jpg")
    page.wait_for_function("() => document.getElementById('viewer-picture').width >= 300")
    text = page.locator("#viewer-text")
    text.scroll_into_view_if_needed()
    assert text.inner_text() == RECEIPT
    assert page.locator("#viewer").evaluate("x => x.scrollTop > 0 && x.scrollWidth <= innerWidth")
    expect(page.locator("#close")).to_be_in_viewport(ratio=1)
    page.locator("#close").tap()
    expect(page.locator("#viewer")).to_be_hidden()


def test_zooming_fetches_a_sharper_picture(enter):
    open_file(page := enter(6), "till.jpg")
    picture = page.locator("#viewer-picture")
    page.keyboard.press("0")
    expect(page.locator("#zoom-level")).to_have_text("100%")
    expect(picture).to_be_in_viewport(ratio=0.99)
    for _ in range(4):
        press(page, "Zoom in")
    expect(picture).to_have_js_property("naturalWidth", 1200)
    assert picture.bounding_box()["width"] > 900
    page.locator("#stage").press("ArrowRight")  # which now moves within the picture
    expect(page.locator("#viewer-name")).to_have_text("till.jpg")
    press(page, "Fit")
    expect(picture).to_be_in_viewport(ratio=0.99)


def test_a_documents_pages_are_at_hand_and_its_original_downloads(enter, originals):
    open_file(page := enter(6), "letter.tiff")
    press(page, "Page 2")
    expect(page.locator("#viewer-name")).to_have_text("letter.tiff#page=2")
    expect(page.get_by_role("button", name="Page 2")).to_have_attribute("aria-pressed", "true")
    with page.expect_download() as download:
        press(page, "Download original")
    assert download.value.suggested_filename == "letter.tiff"
    assert download.value.path().read_bytes() == originals["letter.tiff"]
    assert TOKEN not in download.value.url


def test_an_original_that_is_gone_is_named(enter, tmp_path):
    (tmp_path / "vault").rename(tmp_path / "elsewhere")
    open_file(page := enter(6), "till.jpg")
    press(page, "Download original")
    expect(page.locator("#viewer-error")).to_contain_text("The original did not come. Till.jpg")
