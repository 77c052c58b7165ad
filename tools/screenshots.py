"""Renew the manual's pictures of the web page, from the example photos and the default model.

Run `python tools/screenshots.py` after a change to the page. It needs Chromium, from `make tools`.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Page, expect, sync_playwright

import veilcap

ROOT = Path(__file__).parents[1]
PHOTOS = ROOT / "examples/photos"
IMAGES = ROOT / "docs/images"
PATIENCE_MS = 300_000

# The examples have no dates or folders, so these names give the timeline something to show.
ARCHIVE = {
    "rocket.jpg": "trips/2023-07-09 launch.jpg",
    "cat.jpg": "home/2024-02-11 kitchen.jpg",
    "coffee.jpg": "home/2024-05-17 morning.jpg",
    "receipt.png": "scans/2024-05-17 cafe.png",
}


def index_a_vault(folder: Path) -> None:
    for example, name in ARCHIVE.items():
        target = folder / "photos" / name
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(PHOTOS / example, target)
    key = veilcap.AgeKey.generate()
    key.save(folder / "my.key")
    veilcap.encrypt_files(folder / "photos", folder / "vault", key=key)
    veilcap.build_index(folder / "vault", folder / "archive.db", key=key)


@contextmanager
def served(folder: Path) -> Iterator[str]:
    """Run `veilcap serve` on that index, and give the link that it prints."""
    options = ["--index", "archive.db", "--key", "my.key", "--port", "0"]
    command = [sys.executable, "-m", "veilcap", "serve", *options]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as server:
        try:
            for line in server.stderr:
                if link := re.search(r"http://\S+\?token=\S+", line):
                    yield link[0]
                    return
                sys.stderr.write(line)
            sys.exit("The server printed no link.")
        finally:
            server.terminate()


def save(page: Page, name: str, height: int) -> None:
    page.set_viewport_size({"width": 1200, "height": height})
    page.mouse.move(0, 0)
    for picture in page.locator("img:visible").all():
        expect(picture).to_have_js_property("complete", True)
    page.screenshot(path=IMAGES / name, animations="disabled")


def show_library(page: Page) -> None:
    expect(page.locator(".tile img[src]")).to_have_count(len(ARCHIVE))
    save(page, "library.png", 490)


def show_captions(page: Page) -> None:
    page.get_by_role("tab", name="Captions").click()
    page.get_by_label("Add keywords").check()
    page.set_input_files("#files", [PHOTOS / x for x in ("cat.jpg", "coffee.jpg", "receipt.png")])
    expect(page.locator("#progress")).to_contain_text(re.compile("^3 captioned"))
    expect(page.locator(".tracing:visible")).to_have_count(0)
    save(page, "page.png", 760)


def main() -> None:
    expect.set_options(timeout=PATIENCE_MS)
    with tempfile.TemporaryDirectory() as folder:
        index_a_vault(Path(folder))
        with served(Path(folder)) as link, sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1200, "height": 800})
            page.goto(link)
            show_library(page)
            show_captions(page)


if __name__ == "__main__":
    main()
