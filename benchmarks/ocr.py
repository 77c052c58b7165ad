"""veilcap's OCR beside stock RapidOCR: the words that each finds, and the time that each takes.

    python benchmarks/ocr.py PICTURES [--split test] [--count 12]

PICTURES holds checkouts of the sets below. Both readers run on one thread, from a file's bytes to
its text, and the times are the processor's. A word counts if it is read whole and apart from its
neighbours. Screenshots have no true words, so there the words of stock RapidOCR stand for them.
"""

import argparse
import io
import os
import re
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
from machine import describe_machine
from PIL import Image

from veilcap.documents.document import Document
from veilcap.media.decoding import Within
from veilcap.steps.text import TextStep

sys.path.append(str(Path(__file__).parents[1] / "tools"))
from public_sets import OBJECTS, PAGES, RECEIPTS, SPLITS, PublicSet

STREETS = PublicSet("ocr-algorithm-and-data/ICDAR2015", "50f031df", "End2End/TestSet/Imgs/*.jpg")
SCREENSHOTS = PublicSet("cryptomator/docs", "1123f664", "static/img/**/*.png")


class StockReader:
    """RapidOCR's own pipeline, on at most 2,000 pixels a side, without the empty margins."""

    def __init__(self):
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        from rapidocr import RapidOCR

        self.read = RapidOCR(
            params={
                "Global.log_level": "critical",
                "Global.text_score": 0.8,
                "EngineConfig.onnxruntime.intra_op_num_threads": 1,
            }
        )

    def __call__(self, data):
        size = Within(2000)
        pixels = Document("picture", data).part().pixels(size, [size])
        pixels = self.without_margins(pixels)
        least = max(pixels.shape[:2]) // 4
        margins = [(max(least - side, 0) // 2,) * 2 for side in pixels.shape[:2]]
        padded = np.pad(pixels[..., ::-1], [*margins, (0, 0)], constant_values=255)
        return "\n".join(getattr(self.read(padded), "txts", None) or ())

    @staticmethod
    def without_margins(pixels):
        green = pixels[..., 1].astype(np.int16)
        ink = np.abs(green - np.median(green[::8, ::8])) > 24
        spans = []
        for places in (np.flatnonzero(ink.any(1)), np.flatnonzero(ink.any(0))):
            first, last = places[[0, -1]] if len(places) else (0, 0)
            room = max((736 - (last - first)) // 2, 32)
            spans.append(slice(max(first - room, 0), last + room))
        return pixels[spans[0], spans[1]]


class OurReader:
    def __init__(self):
        self.step = TextStep()
        self.step.load()

    def __call__(self, data):
        return self.step.prepare(Document("picture", data).part()).text


def words(text):
    return Counter(re.findall(r"[^\W_]{2,}", text.casefold()))


def true_words(file):
    """From rows of eight coordinates and a text. ICDAR writes ### for what nobody could read."""
    rows = file.read_text("utf-8-sig", errors="replace").splitlines()
    return words(" ".join(row.split(",", 8)[-1] for row in rows))


def as_12_megapixels(file):
    """Enlarged, with a sensor's grain, so that it takes as long to decode as a phone's photo."""
    with Image.open(file) as image:
        pixels = np.asarray(image.convert("RGB").resize((4000, 3000), Image.Resampling.BICUBIC))
    grain = np.random.default_rng(0).integers(-6, 7, (3000, 4000, 1), np.int16)
    buffer = io.BytesIO()
    Image.fromarray((pixels + grain).clip(0, 255).astype(np.uint8)).save(buffer, "JPEG", quality=90)
    return buffer.getvalue()


def samples(folder, split, count):
    """For each kind of picture, its files' bytes with their true words, if those are known."""

    def some(public, number):
        return public.files(folder)[SPLITS.index(split) :: len(SPLITS)][: max(number, 1)]

    photos = some(OBJECTS, 4 * count)
    yield "Everyday photos", [(file.read_bytes(), None) for file in photos]
    yield "The same at 12 megapixels", [(as_12_megapixels(x), None) for x in photos[: count // 2]]
    for kind, public, number, truth in (
        ("Receipts", RECEIPTS, count, "box/{}.csv"),
        ("Street photos", STREETS, 4 * count, "Gts/gt_{}.txt"),
    ):
        files = some(public, number)
        yield (
            kind,
            [(x.read_bytes(), true_words(x.parents[1] / truth.format(x.stem))) for x in files],
        )
    yield "Screenshots", [(file.read_bytes(), None) for file in some(SCREENSHOTS, count)]
    pages = []
    for file in some(PAGES, count // 4):
        rows = file.with_name(file.name.replace("_ori.jpg", ".txt")).read_text("utf-8").splitlines()
        pages.append((file.read_bytes(), words(" ".join(row.split("\t")[0] for row in rows))))
    yield "Pages of papers", pages


def timed(work, *arguments):
    start = time.process_time()
    return work(*arguments), time.process_time() - start


def print_row(kind, results):
    """`results` has, for each picture, its true words and each reader's text and seconds."""
    found, seconds = np.zeros(2, int), np.zeros(2)
    for truth, stock, ours in results:
        wanted = words(stock[0]) if truth is None else truth
        found += [(words(text) & wanted).total() for text, _ in (stock, ours)]
        seconds += stock[1], ours[1]
    seconds /= len(results)
    share = f"{found[1] / found[0]:.1%}" if found[0] else ""
    print(
        f"| {kind} | {len(results)} | {found[0]} | {found[1]} | {share} "
        f"| {seconds[0]:.3f} | {seconds[1]:.3f} | {seconds[0] / seconds[1]:.1f} |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("pictures", type=Path)
    parser.add_argument("--split", choices=SPLITS, default="test")
    parser.add_argument("--count", type=int, default=12, help="of receipts; the others follow it")
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"

    print(describe_machine())
    # Ours is first, so that it pays for the imports that both need.
    (ours, our_loading), (stock, stock_loading) = timed(OurReader), timed(StockReader)
    print(
        f"Loading takes {stock_loading:.2f} s for stock RapidOCR, and {our_loading:.2f} s here.\n"
    )
    print("| Pictures | Count | Stock's words | Ours | Share | Stock's seconds | Ours | Speed-up |")
    print("| --- |" + " ---: |" * 7)
    for kind, pictures in samples(options.pictures, options.split, options.count):
        results = [(truth, timed(stock, data), timed(ours, data)) for data, truth in pictures]
        print_row(kind, results)
        if kind == "Everyday photos":
            print_row("Those in which stock reads nothing", [x for x in results if not x[1][0]])


if __name__ == "__main__":
    main()
