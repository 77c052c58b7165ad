"""How true a model's captions are, on pictures that it never learned from.

    python benchmarks/trust.py PICTURES COCO [--split test] [--model M]... [--against-fp32]

PICTURES holds the checkouts that tools/public_sets.py lists, and COCO is a data set of COCO photos.
It needs Chromium and /usr/share/dict/words. Captions are kept under --work, so a stopped run goes
on. Exits 1 if the last model misses a target. Speed and memory are in default_speed.py.
"""

import argparse
import json
import math
import re
import sys
from itertools import zip_longest
from pathlib import Path

from machine import describe_machine

from veilcap.datasets import ReadOptions, read_dataset
from veilcap.documents.finding import Item
from veilcap.media.decoding import Within, as_pixels
from veilcap.media.ocr import LONGEST_SIDE, TextReader
from veilcap.metrics import References
from veilcap.models.names import open_model
from veilcap.steps.caption import CaptionRunner
from veilcap.steps.config import CaptionConfig
from veilcap.steps.reporting import reported
from veilcap.storage.sources import Source

sys.path.append(str(Path(__file__).parents[1] / "tools"))
import public_sets
from screens import draw_screens

GRADES = Path(__file__).with_name("grades.jsonl")
PEOPLE = re.compile(
    r"\b(m[ae]n|wom[ae]n|boys?|girls?|persons?|people|child|children|kids?|bab(y|ies)|toddlers?"
    r"|guys?|lad(y|ies)|players?|crowd|family|someone|skiers?|surfers?|riders?|cyclists?"
    r"|(skate|snow)boarders?|batter|catcher|chef|officer|workers?|passengers?|pedestrians?)\b"
)
NUMBER = re.compile(
    r".*\d.*|eleven|twelve|(thir|four|fif|six|seven|eigh|nine)teen|hundred|thousand"
    r"|million|(twen|thir|for|fif|six|seven|eigh|nine)ty"
)
KIND_WORDS = {
    "receipt": r"receipt|invoice",
    "page": r"page|document|paper",
    "chart": r"chart|graph",
    "screenshot": r"screenshot",
}
# (least, most), in the table's units.
TARGETS = {
    "CIDEr on COCO photos": (95, math.inf),
    "Scenes with no people that are given some, %": (0, 4),
    "Objects and animals named, %": (40, 100),
    "Receipts, pages, charts and screenshots called so, %": (90, 100),
    "Captions with a name or number that is not in the picture, %": (0, 2),
    "Wrong captions flagged, %": (70, 100),
    "Right captions flagged, %": (0, 15),
    "CIDEr lost to quantisation": (-math.inf, 2),
}
# The distilled models have targets of their own, for the first rows.
STUDENTS = {
    "balanced": [(100, math.inf), (0, 6), (33, 100), (85, 100)],
    "fast": [(62, math.inf), (0, 15), (15, 100), (70, 100)],
    "private": [(50, math.inf), (0, 20)],
}


def captions_of(name, precision, files, work):
    """The records of `veilcap caption --format jsonl`, by file."""
    model = open_model(name)
    store = work / f"{model.identity}-{precision}.jsonl"
    lines = store.read_text().splitlines() if store.exists() else []
    known = {Path(record["file"]): record for record in map(json.loads, lines)}
    if items := [Item(str(x), Source(x.name, x)) for x in files if x not in known]:
        with store.open("a", buffering=1) as output:
            runner = CaptionRunner(CaptionConfig(model, precision=precision))
            for outcome in reported(runner.run(items), len(items), False):
                if outcome.error:
                    raise outcome.error
                known[Path(outcome.caption.file)] = record = vars(outcome.caption)
                output.write(json.dumps(record) + "\n")
    return {file: known[file] for file in files}


def share(truths):
    truths = list(truths)
    return (100 * sum(truths) / len(truths), f"{sum(truths)} of {len(truths)}") if truths else None


def names_class(caption, name):
    """Strictly: "dog" misses "beagle"."""
    words = set(re.findall(r"[a-z]+", name.lower())) - {"a", "or", "with"}
    return any(re.search(rf"\b{word}(e?s)?\b", caption.lower()) for word in words)


class Inventions:
    """Finds names, numbers and quotations that OCR does not find in the picture."""

    def __init__(self):
        entries = Path("/usr/share/dict/words").read_text("utf-8").split()
        self.common = {entry for entry in entries if entry.islower()} | {
            "frisbee",
            "teddy",
            "tv",
            "tvs",
        }
        self.proper = {entry.lower() for entry in entries} - self.common
        self.read = TextReader(threads=1)

    def __call__(self, file, caption):
        words = re.findall(r"[^\W_]+", caption)
        claims = re.findall(r'"(.+?)"', caption) + [
            word
            for index, word in enumerate(words)
            if (word.lower() in self.proper and len(word) > 1)
            or NUMBER.fullmatch(word.lower())
            or (index and word.istitle() and len(word) > 1)
        ]
        seen = (
            self.read(as_pixels(file, Within(LONGEST_SIDE)), file.name).text.lower()
            if claims
            else ""
        )
        if unseen := [claim for claim in claims if claim.lower() not in seen]:
            print(f"{file.name}: {', '.join(unseen)}, in: {caption}", file=sys.stderr)
        return bool(unseen)


def measure(name, coco, objects, kinds, args):
    """A (value, detail) or None for each target."""
    records = captions_of(name, "auto", [*coco, *objects, *kinds], args.work)
    said = {file: record["caption"] for file, record in records.items()}
    references = References({str(file): truths for file, truths in coco.items()})

    def cider(found):
        captions = {str(file): found[file]["caption"] for file in coco}
        return 100 * references.score(captions, meteor=False).corpus["CIDEr"]

    empty = [file for file, truths in coco.items() if not PEOPLE.search(" ".join(truths).lower())]
    yield cider(records), f"{len(coco)} photos"
    yield share(bool(PEOPLE.search(said[file].lower())) for file in empty)
    yield share(names_class(said[file], name) for file, name in objects.items())
    yield share(bool(re.search(KIND_WORDS[kind], said[x].lower())) for x, kind in kinds.items())
    yield share(map(Inventions(), said, said.values()))
    # A grade holds for one caption of one picture, so captions that nobody graded are left out.
    graded = map(json.loads, GRADES.read_text().splitlines())
    grades = {(x["file"], x["caption"]): x["grade"] for x in graded}
    for grade in ("wrong", "right"):
        flags = [
            x["uncertain"] for f, x in records.items() if grades.get((f.name, said[f])) == grade
        ]
        yield share(flags) if any(x["uncertain"] for x in records.values()) else None
    if args.against_fp32 and name == args.model[-1]:
        exact = cider(captions_of(name, "fp32", list(coco), args.work))
        yield exact - cider(records), f"from {exact:.1f}"
    else:
        yield None


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pictures", type=Path)
    parser.add_argument("coco", type=Path)
    parser.add_argument("--split", choices=public_sets.SPLITS, default="dev")
    parser.add_argument("--model", action="append", help="balanced and default, if left out")
    parser.add_argument("--against-fp32", action="store_true")
    parser.add_argument("--work", type=Path, default=Path("runs/trust"))
    args = parser.parse_args()
    args.model = args.model or ["balanced", "default"]
    args.pictures, args.coco, args.work = (
        x.resolve() for x in (args.pictures, args.coco, args.work)
    )
    args.work.mkdir(parents=True, exist_ok=True)

    examples = read_dataset(args.coco, options=ReadOptions(split="test")).examples
    coco = {example.source.path: example.captions for example in examples}
    objects = public_sets.objects(args.pictures, args.split)
    sets = {"receipt": public_sets.RECEIPTS, "page": public_sets.PAGES, "chart": public_sets.CHARTS}
    kinds = {x: kind for kind, its in sets.items() for x in its.split(args.pictures, args.split)}
    kinds |= dict.fromkeys(draw_screens(args.work, 20, args.split), "screenshot")
    columns = [list(measure(name, coco, objects, kinds, args)) for name in args.model]

    print(f"{describe_machine()}\n\n| Measure | {' | '.join(args.model)} | Target |")
    print("| --- |" + " ---: |" * (len(columns) + 1))
    missed = False
    targets = STUDENTS.get(args.model[-1], TARGETS.values())
    for label, target, *row in zip_longest(TARGETS, targets, *columns):
        least, most = target or (-math.inf, math.inf)
        cells = " | ".join(f"{cell[0]:.1f} ({cell[1]})" if cell else "" for cell in row)
        wanted = f"≥ {least}" if least > 0 else f"≤ {most}"
        print(f"| {label} | {cells} | {wanted if target else ''} |")
        missed |= bool(row[-1]) and not least <= row[-1][0] <= most
    sys.exit(missed)


if __name__ == "__main__":
    main()
