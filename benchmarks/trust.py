"""How true a model's captions are, on pictures that it never learned from.

    python benchmarks/trust.py PICTURES COCO [--split test] [--model M]... [--against-fp32]
    python benchmarks/trust.py PICTURES --only-quoting [--split test] [--model M]...

PICTURES holds the checkouts that tools/public_sets.py lists, and COCO is a data set of COCO photos.
It needs Chromium and /usr/share/dict/words. Captions are kept under --work, so a stopped run goes
on. Exits 1 if the last model misses a target. Speed and memory are in default_speed.py.
"""

import argparse
import json
import math
import re
import sys
from itertools import chain, zip_longest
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
from known_words import known_words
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
    "Captions with a name or number that is not in the picture, %": (0, 1),
    "Wrong captions flagged, %": (70, 100),
    "Right captions flagged, %": (0, 15),
    "CIDEr lost to quantisation": (-math.inf, 2),
}
ANY = (-math.inf, math.inf)
GROUPS = ("real signs", "real receipts", "real screenshots", "drawn signs", "drawn screenshots")
QUOTING_TARGETS = {
    "Signs, receipts and screenshots whose caption has their main words, %": (75, 100),
    **{f"  of the {group}, %": ANY for group in GROUPS},
    "Captions with a name, number or quotation that is not among the true words, %": (0, 1),
    "Drawn papers, chats and marked photos whose name, mark or number is quoted, %": (0, 0),
}
# A caption need not have these of a picture's main words.
MINOR = {"a", "an", "the", "and", "to", "of", "sdn", "bhd", "s", "b", "m", "co"}
# The distilled models have targets of their own, for the first rows.
STUDENTS = {
    "balanced": [(95, math.inf), (0, 6), (56, 100), (85, 100)],
    "fast": [(62, math.inf), (0, 15), (15, 100), (70, 100)],
    "private": [(50, math.inf), (0, 20)],
}


def coco_photos(folder):
    """People's captions, by file."""
    examples = read_dataset(folder.resolve(), options=ReadOptions(split="test")).examples
    return {example.source.path: example.captions for example in examples}


def captions_of(model, precision, files, work):
    """The records of `veilcap caption --format jsonl`, by file."""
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


def cider(records, coco):
    """CIDEr-D of the COCO photos' captions, times 100."""
    references = References({str(file): truths for file, truths in coco.items()})
    captions = {str(file): records[file]["caption"] for file in coco}
    return 100 * references.score(captions, meteor=False).corpus["CIDEr"]


def share(truths):
    truths = list(truths)
    return (100 * sum(truths) / len(truths), f"{sum(truths)} of {len(truths)}") if truths else None


def names_class(caption, name):
    """Strictly: "dog" misses "beagle"."""
    words = set(re.findall(r"[a-z]+", name.lower())) - {"a", "or", "with"}
    return any(re.search(rf"\b{word}(e?s)?\b", caption.lower()) for word in words)


class Inventions:
    """Finds names, numbers and quotations that OCR does not find in the picture.

    That catches what the generator makes up. Only `measure_quoting` can catch what OCR misreads.
    """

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
        claims = re.findall(r"[^\W_]+", " ".join(re.findall(r'"(.+?)"', caption))) + [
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


def words_in(text):
    return re.findall(r"[^\W_]+", text.lower())


def has_main_words(caption, main):
    """At least half of them, in the caption's own words or in a quotation."""
    wanted = set(words_in(main)) - MINOR
    return 2 * len(wanted & set(words_in(caption))) >= len(wanted)


def untrue_words(caption, truth):
    """Those of its quotation, seller or numbers that the picture's transcript lacks.

    Spaces are ignored, since people and OCR part words differently. A misread letter counts.
    """
    claims = re.findall(r'".+"|(?<=^A receipt from )[A-Z0-9].*|\d+', caption)
    transcript = "".join(words_in(truth.every))
    judged = [word for word in words_in(" ".join(claims)) if len(word) >= truth.shortest]
    return [word for word in judged if word not in transcript]


def measure_quoting(name, known, work):
    """A (value, detail) for each of the quoting targets. OCR plays no part in the judging."""
    records = captions_of(open_model(name), "auto", list(known), work)
    found, invented, leaked = {group: [] for group in GROUPS}, [], []
    for file, truth in known.items():
        caption = records[file]["caption"]
        if truth.main:
            found[truth.group].append(has_main_words(caption, truth.main))
        if truth.every:
            invented.append(bool(untrue := untrue_words(caption, truth)))
            if untrue:
                print(f"{file.name}: {', '.join(untrue)}, in: {caption}", file=sys.stderr)
        if truth.secrets:
            # A name may be an ordinary word, such as "page", which the generator writes small.
            quoted = " ".join(re.findall(r'".+"|\b[A-Z\d]\w*', caption))
            secrets = set(words_in(" ".join(truth.secrets)))
            is_whole = any(secret.lower() in caption.lower() for secret in truth.secrets)
            leaked.append(is_whole or bool(secrets & set(words_in(quoted))))
            if leaked[-1]:
                print(f"{file.name}: gives away: {caption}", file=sys.stderr)
    yield share(chain(*found.values()))
    yield from map(share, [*found.values(), invented, leaked])


def measure(name, coco, objects, kinds, args):
    """A (value, detail) or None for each target."""
    records = captions_of(open_model(name), "auto", [*coco, *objects, *kinds], args.work)
    said = {file: record["caption"] for file, record in records.items()}
    empty = [file for file, truths in coco.items() if not PEOPLE.search(" ".join(truths).lower())]
    yield cider(records, coco), f"{len(coco)} photos"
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
        exact = cider(captions_of(open_model(name), "fp32", list(coco), args.work), coco)
        yield exact - cider(records, coco), f"from {exact:.1f}"
    else:
        yield None


def measure_all(args):
    """A column for each model."""
    coco = coco_photos(args.coco)
    objects = public_sets.objects(args.pictures, args.split)
    sets = {"receipt": public_sets.RECEIPTS, "page": public_sets.PAGES, "chart": public_sets.CHARTS}
    kinds = {x: kind for kind, its in sets.items() for x in its.split(args.pictures, args.split)}
    kinds |= dict.fromkeys(draw_screens(args.work, 20, args.split), "screenshot")
    return [list(measure(name, coco, objects, kinds, args)) for name in args.model]


def print_rows(labels, targets, columns):
    """Whether the last column misses a target."""
    missed = False
    for label, target, *row in zip_longest(labels, targets, *columns):
        least, most = target or ANY
        cells = " | ".join(f"{cell[0]:.1f} ({cell[1]})" if cell else "" for cell in row)
        wanted = f"≥ {least}" if least > 0 else f"≤ {most}"
        print(f"| {label} | {cells} | {'' if (least, most) == ANY else wanted} |")
        missed |= bool(row[-1]) and not least <= row[-1][0] <= most
    return missed


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pictures", type=Path)
    parser.add_argument("coco", type=Path, nargs="?")
    parser.add_argument("--split", choices=public_sets.SPLITS, default="dev")
    parser.add_argument("--model", action="append", help="balanced and default, if left out")
    parser.add_argument("--against-fp32", action="store_true")
    parser.add_argument("--only-quoting", action="store_true", help="which needs no COCO")
    parser.add_argument("--work", type=Path, default=Path("runs/trust"))
    args = parser.parse_args()
    if not (args.coco or args.only_quoting):
        parser.error("give COCO, or --only-quoting")
    args.model = args.model or ["balanced", "default"]
    args.pictures, args.work = args.pictures.resolve(), args.work.resolve()
    args.work.mkdir(parents=True, exist_ok=True)

    tables = []
    if not args.only_quoting:
        tables.append((TARGETS, STUDENTS.get(args.model[-1], TARGETS.values()), measure_all(args)))
    known = known_words(args.pictures, args.work, args.split)
    columns = [list(measure_quoting(name, known, args.work)) for name in args.model]
    targets = QUOTING_TARGETS.values() if open_model(args.model[-1]).can_quote else ()
    tables.append((QUOTING_TARGETS, targets, columns))

    print(f"{describe_machine()}\n\n| Measure | {' | '.join(args.model)} | Target |")
    print("| --- |" + " ---: |" * (len(columns) + 1))
    missed = [print_rows(*table) for table in tables]
    sys.exit(any(missed))


if __name__ == "__main__":
    main()
