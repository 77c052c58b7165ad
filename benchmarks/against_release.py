"""This checkout against an earlier one, through the commands that users run.

    python benchmarks/against_release.py EARLIER_CHECKOUT PHOTOS DOCUMENTS [--only NAME]...

PHOTOS and DOCUMENTS are folders of JPEG files: everyday photos, and scans such as receipts.
Both run in this environment, each with a cache of its own, and take turns. Each side's best round
counts, start-up included. Exits 1 if a target is missed.
"""

import argparse
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path

from distinct import copies
from machine import describe_machine
from PIL import Image, ImageDraw

MOST_TIME = 1.05  # of the earlier checkout's
SPED_UP = {"default": 1 / 2, "index": 1 / 2.5}  # the same, for the rows that must be faster
MOST_FOR_TEN_TIMES_THE_PAGES = 11
NUMBERS = count()


class Side:
    def __init__(self, checkout, scratch):
        self.folder = scratch / f"side-{next(NUMBERS)}"
        self.folder.mkdir()
        cache = self.folder / "cache"
        self.env = os.environ | {"PYTHONPATH": str(checkout / "src"), "VEILCAP_CACHE": str(cache)}

    def new(self):
        return self.folder / f"output-{next(NUMBERS)}"

    def start(self, *command):
        words = [sys.executable, "-m", "veilcap", *map(str, command)]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        return subprocess.Popen(words, env=self.env, **quiet)

    def seconds(self, *command):
        began = time.perf_counter()
        if self.start(*command).wait():
            sys.exit(f"failed: veilcap {' '.join(map(str, command))}")
        return time.perf_counter() - began


def serving(side, photos):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(photo):
        opener.open(f"http://127.0.0.1:{port}/v1/captions", photo.read_bytes()).read()

    server = side.start("serve", "--model", "fast", "--port", port)
    try:
        while server.poll() is None:
            with suppress(OSError):
                ask(photos[0])
                break
            time.sleep(0.2)
        began = time.perf_counter()
        with ThreadPoolExecutor(16) as clients:
            list(clients.map(ask, photos))
        return time.perf_counter() - began
    finally:
        server.terminate()
        server.wait()


def sealed_pdf(side, scratch, key, pages):
    sheets = [Image.new("L", (620, 877), 255) for _ in range(pages)]
    for number, sheet in enumerate(sheets):
        ImageDraw.Draw(sheet).text((60, 60), f"Page {number}", 0, font_size=40)
    sheets[0].save(file := scratch / f"{pages}.pdf", save_all=True, append_images=sheets[1:])
    side.seconds("encrypt", file, "--key", key, "-o", vault := side.new())
    return vault


def measures(photos, documents, scratch, earlier):
    """By name: a label, and what takes a side and gives its seconds."""
    many, some, few = (copies(photos, scratch / f"{n}", n) for n in (600, 96, 48))
    mixed = copies([*photos[:45], *documents[:5]], scratch / "mixed", 50)
    large = copies(photos, scratch / "large", 48, (4032, 3024))
    earlier.seconds("keygen", key := scratch / "my.key")
    earlier.seconds("encrypt", many, "--key", key, "-o", vault := scratch / "vault")

    def caption(folder, model, *options):
        return lambda side: side.seconds("caption", folder, "-m", model, *options, "-o", side.new())

    def index(folder, *options):
        return lambda side: side.seconds("index", folder, *options, "-o", side.new())

    return key, {
        "fast": ("`caption`, `fast`, 600 photos", caption(many, "fast")),
        "large": ("`caption`, `fast`, 48 photos of 12 megapixels", caption(large, "fast")),
        "balanced": ("`caption`, `balanced`, 96 photos", caption(some, "balanced")),
        "default": ("`caption`, `default`, 48 photos", caption(few, "default")),
        "vault": ("`caption`, `fast`, 600 sealed photos", caption(vault, "fast", "--key", key)),
        "xmp": ("`caption`, `fast`, 600 sidecars", caption(many, "fast", "--format", "xmp")),
        "serve": ("`serve`, `fast`, 600 photos", lambda x: serving(x, sorted(many.iterdir()))),
        "index": ("`index`, default settings, 45 photos and 5 documents", index(mixed)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("earlier", type=Path)
    parser.add_argument("photos", type=Path)
    parser.add_argument("documents", type=Path)
    parser.add_argument("--only", action="append", help="a row's name, or pages")
    parser.add_argument("--rounds", type=int, default=3, help="the first also fills the caches")
    args, missed = parser.parse_args(), False
    print(f"{describe_machine()}\n\n| Measure | Seconds | The other | Ratio | Target |")
    print("| --- | ---: | ---: | ---: | ---: |")

    def report(label, jobs, most):
        rounds = [[job() for job in jobs] for _ in range(args.rounds)]
        one, other = map(min, zip(*rounds, strict=True))
        print(f"| {label} | {one:.2f} | {other:.2f} | {one / other:.2f} | ≤ {most} |", flush=True)
        return one / other > most

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        now, earlier = Side(Path(__file__).parents[1], scratch), Side(args.earlier, scratch)
        photos, documents = (sorted(x.rglob("*.jpg")) for x in (args.photos, args.documents))
        key, rows = measures(photos, documents, scratch, earlier)
        for row, (label, run) in rows.items():
            if row in (args.only or rows):
                jobs = [partial(run, now), partial(run, earlier)]
                missed |= report(label, jobs, SPED_UP.get(row, MOST_TIME))
        if "pages" in (args.only or ["pages"]):
            options = "--key", key, "--model", "fast", "--no-ocr", "-o"
            jobs = [
                lambda vault=vault: now.seconds("index", vault, *options, now.new())
                for vault in [sealed_pdf(now, scratch, key, pages) for pages in (300, 30)]
            ]
            label = "`index` of a sealed PDF of 300 pages, against one of 30"
            missed |= report(label, jobs, MOST_FOR_TEN_TIMES_THE_PAGES)
    sys.exit(missed)


if __name__ == "__main__":
    main()
