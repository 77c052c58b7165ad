"""How well, and how fast, a lens is learned from a few ciphertexts at 256 x 256.

python benchmarks/audit.py PHOTOS OTHER_PHOTOS [--only TEXT]

Each trial has its own key and photos, and is scored on eight photos that it did not learn from.
The rows named "other" use OTHER_PHOTOS. Trials are kept in docs/results/audit.json as they end,
and are not run again. It also draws docs/images/lens.png.
"""

import argparse
import hashlib
import json
import random
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
from machine import describe_machine
from matplotlib.figure import Figure
from PIL import Image

import veilcap
from veilcap.base.files import write_atomic
from veilcap.base.progress import progress
from veilcap.ciphers.transforms import NAMES, Transform
from veilcap.media.decoding import as_pixels
from veilcap.media.formats import PHOTO_SUFFIXES
from veilcap.storage.finding import find_sources

DOCS = Path(__file__).parents[1] / "docs"
RESULTS, PLOT = DOCS / "results" / "audit.json", DOCS / "images" / "lens.png"
COUNTS, SIDE, SCORED, TARGET_DB = (1, 2, 4, 8, 16), 256, 8, 40


class Row(NamedTuple):
    count: int
    trials: int = 20
    transform: str = "fourier"
    knowledge: str = "ciphertexts alone"
    other: bool = False

    def __str__(self):
        return f"{self.transform}, {self.count}, {self.knowledge}" + ", other" * self.other


ROWS = [
    *(Row(count) for count in (16, 8, 1, 2, 4)),
    *(Row(8, 10, name) for name in NAMES[1:]),
    Row(1, knowledge="known photo"),
    Row(1, knowledge="chosen photo"),
    Row(8, 10, other=True),
    Row(1, 10, other=True),
]


def trial(row, number, files):
    seed = f"{row} {number}"
    key = veilcap.Key(hashlib.sha256(seed.encode()).digest(), Transform.named(row.transform))
    photos = [
        as_pixels(file, SIDE) for file in random.Random(seed).sample(files, row.count + SCORED)
    ]
    if row.knowledge == "chosen photo":
        photos[0] = np.zeros_like(photos[0])
        photos[0][0, 0] = 255
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "plain").mkdir()
        for index, photo in enumerate(photos[: row.count]):
            veilcap.encrypt(photo, key).save(folder / "vault" / f"{index}.png.drpe")
            Image.fromarray(photo).save(folder / "plain" / f"{index}.png")
        plain = None if row.knowledge == "ciphertexts alone" else folder / "plain"
        began = time.process_time()
        try:
            lens = veilcap.learn_lens(folder / "vault", plain=plain)
        except veilcap.VeilcapError:
            lens = None
        seconds = round(time.process_time() - began, 2)
    worst = lens and min(psnr(lens, key, photo) for photo in photos[row.count :])
    return {"psnr": worst, "seconds": seconds}


def psnr(lens, key, photo):
    """Before rounding to 8 bits, which usually leaves no error at all."""
    spectrum = key.transform.forward(veilcap.encrypt(photo, key).field)
    seen = np.abs(key.transform.inverse(spectrum * lens.mask.conj())).transpose(1, 2, 0)
    return round(float(-10 * np.log10(np.square(seen - photo / 255).mean())), 1)


def print_table(results):
    print(f"| Row | At {TARGET_DB} dB or more | Below | Not recovered | Median dB | CPU seconds |")
    for name, trials in results.items():
        found = [x["psnr"] for x in trials if x["psnr"] is not None]
        good = sum(value >= TARGET_DB for value in found)
        print(
            f"| {name} | {good} of {len(trials)} | {len(found) - good} | "
            f"{len(trials) - len(found)} | {median(found or [0]):.0f} | "
            f"{median(x['seconds'] for x in trials):.1f} |"
        )


def plot(results):
    figure = Figure(figsize=(6, 3.2), layout="constrained")
    axes = figure.subplots()
    for place, count in enumerate(COUNTS):
        values = [x["psnr"] for x in results.get(str(Row(count)), ())]
        for x, value in zip(np.linspace(-0.25, 0.25, len(values)) + place, values, strict=True):
            axes.plot(x, value or 2, "x" if value is None else "o", color="#0072b2", markersize=3.5)
    axes.axhline(TARGET_DB, color="#d55e00", linewidth=1)
    axes.text(len(COUNTS) - 0.7, TARGET_DB - 2, "40 dB", color="#d55e00", ha="right", va="top")
    axes.set_xticks(range(len(COUNTS)), COUNTS)
    axes.set(xlabel="Ciphertexts learned from", ylabel="PSNR on other photos (dB)", ylim=(0, None))
    axes.set_title("One dot for each key; a cross is “not recovered”", fontsize=10)
    axes.spines[["top", "right"]].set_visible(False)
    PLOT.parent.mkdir(exist_ok=True)
    figure.savefig(PLOT, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs=2, metavar="PHOTOS")
    parser.add_argument("--only", default="", help="run the rows whose name holds this")
    arguments = parser.parse_args()
    files = [
        [x.path for x in find_sources([folder], PHOTO_SUFFIXES)] for folder in arguments.photos
    ]
    results = json.loads(RESULTS.read_text())["rows"] if RESULTS.exists() else {}
    for row in (row for row in ROWS if arguments.only in str(row)):
        trials = results.setdefault(str(row), [])
        with progress(str(row), row.trials, "trial", len(trials)) as bar:
            for number in range(len(trials), row.trials):
                trials.append(trial(row, number, files[row.other]))
                document = {"machine": describe_machine(), "rows": results}
                write_atomic(RESULTS, json.dumps(document) + "\n", overwrite=True)
                bar.update()
    print_table(results)
    plot(results)


if __name__ == "__main__":
    main()
