"""How many resized or recompressed copies `duplicates` finds, and how many groups are wrong.

    python benchmarks/duplicates.py PICTURES [--split dev|test] [--scale N]

PICTURES holds the public sets of tools/public_sets.py. Two in three pictures get a copy, of a
random size, filter and quality. Beside them lie pictures that are alike but no copies: receipts of
the same shops, drawn invoices of one layout, and shots as from a burst. No model runs.
`--scale N` instead times the search for neighbours among N / 10 and N descriptors.
Exits 1 if a target is missed.
"""

import argparse
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

import veilcap
from veilcap.documents.finding import Item
from veilcap.index.catalogue import Catalogue, File, Finding
from veilcap.index.copies import NEIGHBOURS
from veilcap.index.database import Database
from veilcap.index.neighbours import earlier_neighbours
from veilcap.media.likeness import DESCRIPTOR_LENGTH, DESCRIPTOR_RADIUS
from veilcap.steps.pipeline import InputPipeline
from veilcap.steps.runner import Runner
from veilcap.steps.signature import SignatureStep
from veilcap.steps.thumbnail import ThumbnailStep
from veilcap.storage.sources import Source

sys.path.insert(0, str(Path(__file__).parents[1] / "tools"))
from public_sets import CHARTS, OBJECTS, PAGES, RECEIPTS, SPLITS

LEAST_FOUND, MOST_WRONG = 0.95, 0.01
FILTERS = [Image.Resampling[name] for name in ("BILINEAR", "BICUBIC", "LANCZOS", "BOX")]


def opened(path, longest=2000):
    with Image.open(path) as image:
        image.thumbnail((longest, longest))
        return image.convert("RGB")


def invoice(number, total, size):
    """All have the same shop, customer and items. Only the number and the total differ."""
    page, scale = Image.new("RGB", size, "white"), size[0] / 1240
    pen = ImageDraw.Draw(page)
    lines = ["Northwind Supplies Ltd", f"Invoice INV-{number}", "Bill to: 12 Harbour Road"]
    lines += [f"{count} x Printer paper, A4, 500 sheets" for count in range(1, 9)]
    pen.rectangle((0, 0, size[0], 90 * scale), (30, 60, 120))
    for row, line in enumerate([*lines, f"Total due: {total}.00"]):
        place = 100 * scale, (160 + 70 * row) * scale
        pen.text(place, line, "black", ImageFont.load_default(round(26 * scale)))
    return page


def invoices(chance):
    for size in ((1240, 1754), (850, 1100)):
        first = chance.randrange(1000, 9000)
        for number in range(first, first + 20):  # half differ from another in one digit alone
            yield invoice(number, 120 if number % 2 else chance.randrange(100, 999), size)


def burst(photo, chance):
    """Two shots by hand, between which the camera shakes, and one where only a small part moves."""
    width, height = photo.size
    for _ in range(2):
        shift = [chance.choice((-1, 1)) * chance.uniform(0.003, 0.02) * x for x in photo.size]
        shot = photo.rotate(chance.uniform(-0.5, 0.5), Image.Resampling.BICUBIC, translate=shift)
        yield shot.crop((width // 25, height // 25, width * 24 // 25, height * 24 // 25))
    shot, (left, top) = photo.copy(), (width * 9 // 20, height * 9 // 20)
    part = photo.crop((left, top, left + width // 8, top + height // 8))
    shot.paste(part, (left + width // 50, top + height // 50))
    yield shot


def originals(folder, split, chance):
    """Each picture with its kind. No two are copies."""
    half = SPLITS.index(split)
    photos = OBJECTS.files(folder)[half::2]
    yield from (("photos", opened(path)) for path in photos[:120])
    for photo in map(opened, photos[120:150]):
        yield from (("bursts", shot) for shot in (photo, *burst(photo, chance)))
    # In the order of their names, the receipts of one shop follow each other.
    receipts = sorted(RECEIPTS.files(folder))[half * 100 :][:50]
    receipts = {path.read_bytes(): path for path in receipts}.values()
    yield from (("receipts", opened(path)) for path in receipts)
    for kind, public in (("pages", PAGES), ("charts", CHARTS)):
        yield from ((kind, opened(path)) for path in public.split(folder, split))
    yield from (("invoices", page) for page in invoices(chance))


def write_archive(folder, split, archive):
    """Files are named KIND-NUMBER.SUFFIX, and their copies KIND-NUMBER.copy.SUFFIX."""
    chance = random.Random(split)
    for number, (kind, picture) in enumerate(originals(folder, split, chance)):
        suffix = "png" if kind in ("invoices", "charts") and number % 2 else "jpg"
        picture.save(archive / f"{kind}-{number}.{suffix}", quality=92, compress_level=1)
        if number % 3:
            scale = chance.choice((0.25, 0.33, 0.5, 0.5, 0.75, 1))
            size = [round(side * scale) for side in picture.size]
            suffix = chance.choice(("jpg", "jpg", "jpg", "webp", "png"))
            options = {"quality": chance.choice((40, 60, 75, 85)), "compress_level": 1, "method": 0}
            copy = picture.resize(size, chance.choice(FILTERS))
            copy.save(archive / f"{kind}-{number}.copy.{suffix}", **options)


def write_index(archive, path):
    """With only the steps that `duplicates` needs."""
    sources = [Source(file.name, file) for file in sorted(archive.iterdir())]
    steps = [ThumbnailStep(), SignatureStep()]
    outcomes = Runner(steps, InputPipeline()).run([Item(x.name, x) for x in sources])
    findings = [
        Finding(File.of(source.name, source), outcome.content, outcome.pages, outcome.results)
        for source, outcome in zip(sources, outcomes, strict=True)
    ]
    with closing(Database(path, None, create=True)) as database:
        database.put_on_disk()
        Catalogue(database).add(findings, {step.name: step.identity for step in steps})


def score(archive, index):
    def original(name):
        return name.partition(".")[0]

    def kind(name):
        return name.partition("-")[0]

    groups = [group.files for group in veilcap.find_duplicates(index)]
    wrong = [files for files in groups if len(set(map(original, files))) > 1]
    paired = set()
    for files in groups:
        paired |= {name for name, count in Counter(map(original, files)).items() if count > 1}
    names = [file.name for file in archive.iterdir()]
    copied = Counter(kind(name) for name in names if ".copy." in name)
    found, mixed = Counter(map(kind, paired)), Counter(kind(files[0]) for files in wrong)
    print(
        "| Pictures | Files | Copies | Found | Wrong groups |\n| --- | ---: | ---: | ---: | ---: |"
    )
    for name, files in sorted(Counter(map(kind, names)).items()):
        print(f"| {name} | {files} | {copied[name]} | {found[name]} | {mixed[name]} |")
    found_share, wrong_share = found.total() / copied.total(), len(wrong) / len(groups)
    print(f"\nCopies found: {found_share:.1%} (at least {LEAST_FOUND:.0%})")
    print(
        f"Wrong groups: {len(wrong)} of {len(groups)}, {wrong_share:.1%} (at most {MOST_WRONG:.0%})"
    )
    return found_share >= LEAST_FOUND and wrong_share <= MOST_WRONG


def scaling(count):
    """Pairs of random points. A tenth crowd together, as forms of one layout do."""
    generator, shares = np.random.default_rng(0), []
    for size in (count // 10, count):
        points = generator.standard_normal((size // 2, DESCRIPTOR_LENGTH), np.float32)
        points[: size // 20] *= 0.02
        noise = 0.002 * generator.standard_normal(points.shape, np.float32)
        points, began = np.concatenate([points, points + noise]), time.process_time()
        nearest = earlier_neighbours(points, DESCRIPTOR_RADIUS, NEIGHBOURS)[size // 2 :, 0]
        shares.append(np.mean(nearest == np.arange(size // 2)))
        print(f"{size:,} pictures: {time.process_time() - began:.1f} s, {shares[-1]:.1%} paired")
    return min(shares) >= LEAST_FOUND


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pictures", type=Path)
    parser.add_argument("--split", choices=SPLITS, default="test")
    parser.add_argument("--scale", type=int, metavar="N")
    args = parser.parse_args()
    if args.scale:
        sys.exit(not scaling(args.scale))
    with tempfile.TemporaryDirectory() as scratch:
        archive, index = Path(scratch, "archive"), Path(scratch, "index.db")
        archive.mkdir()
        write_archive(args.pictures, args.split, archive)
        write_index(archive, index)
        sys.exit(not score(archive, index))


if __name__ == "__main__":
    main()
