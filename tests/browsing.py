"""What a person does in the page, for Playwright."""

import base64
import json
import time

from playwright.sync_api import expect

PHONE = {"viewport": {"width": 320, "height": 640}, "has_touch": True, "is_mobile": True}
MARKUP = "<img src=x onerror=alert(1)>"
TOKEN = "a-token-long-enough"


def choose(page, files, chooser="#files"):
    page.set_input_files(
        chooser, [{"name": name, "mimeType": "", "buffer": data} for name, data in files.items()]
    )


def paste(page, *pictures):
    """They have one name and one time, as a clipboard's do."""
    page.evaluate(
        """(pictures) => {
          const clipboardData = new DataTransfer();
          for (const text of pictures) {
            const bytes = Uint8Array.from(atob(text), (x) => x.charCodeAt(0));
            clipboardData.items.add(new File([bytes], "image.png", { lastModified: 1 }));
          }
          const event = new ClipboardEvent("paste", { clipboardData, bubbles: true });
          document.body.dispatchEvent(event);
        }""",
        [base64.b64encode(picture).decode() for picture in pictures],
    )


def drop(page, *paths):
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": step, "x": 200, "y": 200, "data": data})


def save(page, kind, folder):
    with page.expect_download() as download:
        page.get_by_role("button", name=f"Download {kind}").press("Enter")
    download.value.save_as(path := folder / download.value.suggested_filename)
    return path


def rows(page, folder):
    lines = save(page, "JSON Lines", folder).read_text().splitlines()
    return [(row["file"], row["caption"]) for row in map(json.loads, lines)]


def expect_progress(page, text):
    expect(page.locator("#progress")).to_have_text(text)


def press(page, name):
    page.get_by_role("button", name=name).click()


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth") > page.viewport_size["width"]


def stored(page):
    """All that the page has put in the browser's storage."""
    return page.evaluate("JSON.stringify([sessionStorage, localStorage, document.cookie])")


def never_warn(page):
    """As on a phone, which reloads with no `beforeunload`."""
    page.add_init_script("addEventListener('beforeunload', (x) => x.stopImmediatePropagation())")
    page.reload()


def wait_for_slots(page, count):
    """Until the browser's storage holds so many pieces of work."""
    count_them = "Object.keys(sessionStorage).filter((name) => !name.endsWith('ticket')).length"
    deadline = time.monotonic() + 60
    while (found := page.evaluate(count_them)) != count:
        assert time.monotonic() < deadline, f"{found} are stored, not {count}"
