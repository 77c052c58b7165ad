"""How well the built-in vocabulary's keywords fit pictures.

    python benchmarks/keywords.py PICTURES [--split test] [--sheets DIR]

PICTURES holds the checkouts that tools/public_sets.py lists, and those of STREETS and SCREENSHOTS
below. Embeddings are kept under --work. Whether a keyword is right is looked up in
keyword_grades.jsonl, which a model wrote from the contact sheets that --sheets draws. A keyword
with no grade counts as wrong. Exits 1 if a target is missed.
"""

import argparse
import json
import sys
import textwrap
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps
from trust import names_class, share

from veilcap.documents.finding import Item
from veilcap.models.keywords.vocabulary import open_vocabulary
from veilcap.models.siglip.embedder import Embedder
from veilcap.steps.embedding import EmbeddingStep
from veilcap.steps.keywords import KeywordStep
from veilcap.steps.pipeline import InputPipeline
from veilcap.steps.reporting import reported
from veilcap.steps.runner import Runner
from veilcap.storage.sources import Source

sys.path.append(str(Path(__file__).parents[1] / "tools"))
import public_sets
from public_sets import PublicSet

GRADES = Path(__file__).with_name("keyword_grades.jsonl")
COCO, CALTECH, LANDSCAPES, HOUSES = public_sets.TRAINING[:4]
STREETS = PublicSet("ocr-algorithm-and-data/ICDAR2015", "50f031df", "End2End/TestSet/**/*.jpg")
SCREENSHOTS = PublicSet("cryptomator/docs", "1123f664", "static/img/**/*.png")
MIXTURE = {
    COCO: 40,
    CALTECH: 12,
    LANDSCAPES: 15,
    HOUSES: 8,
    STREETS: 8,
    SCREENSHOTS: 5,
    public_sets.RECEIPTS: 4,
    public_sets.PAGES: 4,
    public_sets.CHARTS: 4,
}
TILE, LABEL, COLUMNS, ROWS = 290, 56, 4, 3


def objects_of(folder, split):
    """Dev has two photos of each class, and test a third."""
    chosen = (public_sets.nth_objects(folder, x) for x in {"dev": (0, 1), "test": (2,)}[split])
    return {file: name for photos in chosen for file, name in photos.items()}


def mixed(folder, split):
    """The keywords' rules were fitted to the 300 pictures of dev. Test has 100 others."""
    start, end = {"dev": (0, 3), "test": (3, 4)}[split]
    files = []
    for public, count in MIXTURE.items():
        files += public.files(folder)[::-1][start * count : end * count]
    return files


def embeddings_of(files, store):
    """None for a blank picture."""
    known = dict(np.load(store)) if store.exists() else {}
    if items := [Item(str(x), Source(x.name, x)) for x in files if str(x) not in known]:
        runner = Runner([EmbeddingStep(Embedder.bundled())], InputPipeline())
        outcomes = reported(runner.run(items), len(items), False, label="embedding")
        found = {outcome.name: outcome.results["embedding"] for outcome in outcomes}
        known |= {name: x for name, x in found.items() if x is not None}
        np.savez(store, **known)
    return [known.get(str(file)) for file in files]


def keywords_of(files, store):
    step = KeywordStep(open_vocabulary(None))
    return dict(zip(files, map(step.choose, embeddings_of(files, store)), strict=True))


def draw_sheets(files, keywords, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for start in range(0, len(files), COLUMNS * ROWS):
        sheet = Image.new("RGB", (COLUMNS * TILE, ROWS * (TILE + LABEL)), "white")
        for place, file in enumerate(files[start : start + COLUMNS * ROWS]):
            left, top = place % COLUMNS * TILE, place // COLUMNS * (TILE + LABEL)
            with Image.open(file) as image:
                sheet.paste(ImageOps.contain(image.convert("RGB"), (TILE - 4,) * 2), (left, top))
            label = textwrap.fill(f"{start + place}: {', '.join(keywords[file])}", 42)
            ImageDraw.Draw(sheet).text((left, top + TILE - 2), label, "black", font_size=14)
        sheet.save(folder / f"{start:03}.png")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pictures", type=Path)
    parser.add_argument("--split", choices=public_sets.SPLITS, default="dev")
    parser.add_argument("--sheets", type=Path, help="draw the mixed pictures with their keywords")
    parser.add_argument("--work", type=Path, default=Path("runs/keywords"))
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    pictures = args.pictures.resolve()

    objects, files = objects_of(pictures, args.split), mixed(pictures, args.split)
    keywords = keywords_of([*objects, *files], args.work / f"{args.split}.npz")
    if args.sheets:
        draw_sheets(files, keywords, args.sheets)

    grades = {x["file"]: x for x in map(json.loads, GRADES.read_text().splitlines())}
    verdicts, ungraded = [], 0
    for file in files:
        grade = grades.get(file.relative_to(pictures).as_posix(), {"right": [], "wrong": []})
        verdicts += [keyword in grade["right"] for keyword in keywords[file]]
        ungraded += len(set(keywords[file]) - {*grade["right"], *grade["wrong"]})
    named = share(names_class(", ".join(keywords[file]), name) for file, name in objects.items())
    rows = [("Objects named among the keywords, %", named, 75)]
    if ungraded < len(verdicts):  # only test is graded
        rows.append(("Keywords that are right, model-graded, %", share(verdicts), 85))

    print("| Measure | Result | Target |\n| --- | ---: | ---: |")
    for label, (value, detail), least in rows:
        print(f"| {label} | {value:.1f} ({detail}) | ≥ {least} |")
    empty = sum(not keywords[file] for file in files)
    print(f"\nOf {len(files)} mixed pictures, {empty} have no keyword.", end=" ")
    print(f"They have {len(verdicts)} in all, of which {ungraded} have no grade.")
    sys.exit(any(value < least for _, (value, _), least in rows))


if __name__ == "__main__":
    main()
