"""How well an index finds things.

    python benchmarks/search_quality.py PICTURES COCO FLICKR8K [--split test] [--only NAME]...

PICTURES holds the checkouts that tools/public_sets.py lists. Indexes are made with --model, and
kept under --work. Exits 1 if a target is missed.
"""

import argparse
import random
import re
import shutil
import string
import subprocess
import sys
from pathlib import Path

import numpy as np
from machine import describe_machine

import veilcap
from veilcap.base.threads import chunks
from veilcap.datasets import ReadOptions, read_dataset
from veilcap.media.decoding import as_pixels
from veilcap.models.siglip.embedder import Embedder

sys.path.append(str(Path(__file__).parents[1] / "tools"))
import public_sets

# None of these is among the examples of tools/name_classifier.py.
GIVEN = {
    "dev": "Matilda Chiara Ngozi Tobias Gwen Oleksandr Kofi Lisa Ahmed Hans Xiao Rupert",
    "test": "Beatrice Yusuf Nora Kenji Oliver Marta Femi Henrik Ayesha Diego Wendy Ravi",
}
FAMILY = {
    "dev": "Conti Eze Lindqvist Price Shevchenko Saleh Weber Bell Henderson Morel Farquhar Zhou",
    "test": "Lambert Demir Halvorsen Mori Bishop Nowak Balogun Clarke Siddiqui Vargas Lane Iyer",
}


def indexed(files, name, args, ocr=False):
    command = [sys.executable, "-m", "veilcap", "index", *files, "--model", args.model]
    command += ["-o", path := args.work / f"{name}.db", *([] if ocr else ["--no-ocr"])]
    subprocess.run(command, check=True, stdout=sys.stderr)
    return veilcap.Index.open(path)


def places(index, queries, limit=5):
    """Of each query's file among the hits; `limit` if it is not there."""
    found = (([hit.file for hit in index.search(text, limit)], file.name) for file, text in queries)
    return np.array([hits.index(name) if name in hits else limit for hits, name in found])


def percent(truths):
    return 100 * np.mean(truths)


def coco_queries(args):
    examples = read_dataset(args.coco, options=ReadOptions(split="test")).examples
    queries = [(x.source.path, caption) for x in examples for caption in x.captions[:3]]
    return [example.source.path for example in examples], queries


def coco(args):
    """The targets are the figures of `siglip`, less a point."""
    files, queries = coco_queries(args)
    ours = places(indexed(files, "coco", args), queries)
    label = f"{len(queries)} captions find their photo among {len(files)} of COCO"
    yield f"{label}: first", percent(ours < 1), 83.3
    yield f"{label}: in the first five", percent(ours < 5), 97.8


def siglip(args):
    files, queries = coco_queries(args)
    embedder = Embedder.bundled().load("cpu", "torch", "fp32")
    pictures = [
        embedder.embed_images([as_pixels(x, 224) for x in part]) for part in chunks(files, 8)
    ]
    texts = [embedder.embed_texts([text for _, text in part]) for part in chunks(queries, 16)]
    cosines = np.concatenate(texts) @ np.concatenate(pictures).T
    own = cosines[range(len(queries)), [files.index(file) for file, _ in queries]]
    theirs = (cosines > own[:, None]).sum(1)
    for where, most in (("first", 1), ("in the first five", 5)):
        yield f"The COCO captions by SigLIP 2 alone, in fp32: {where}", percent(theirs < most), None


def flickr(args):
    examples = read_dataset(args.flickr).split(args.split)
    queries = [(example.source.path, example.captions[0]) for example in examples]
    index = indexed([file for file, _ in queries], f"flickr-{args.split}", args)
    ours = places(index, queries, len(queries))
    for where, most in (("first", 1), ("in the first five", 5), ("at all", len(queries))):
        yield f"A caption finds its photo among Flickr8k's: {where}", percent(ours < most), None
    said = " ".join(caption for x in examples for caption in x.captions).lower()
    names = public_sets.objects(args.pictures, args.split).values()
    nothing = [not index.search(name) for name in names if name.split()[-1] not in said]
    label = f"Names of {len(nothing)} objects that none of its captions has return nothing"
    yield label, percent(nothing), 65


def receipt_index(args):
    files = public_sets.RECEIPTS.files(args.pictures)[:50]
    return files, indexed(files, "receipts", args, ocr=True)


def transcript(file):
    """What the set's authors typed in. Each line begins with the eight numbers of its box."""
    lines = (file.parents[1] / "box" / f"{file.stem}.csv").read_text("utf-8").splitlines()
    return " ".join(line.split(",", 8)[-1] for line in lines)


def receipts(args):
    files, index = receipt_index(args)
    read = {hit.file: hit.text for hit in index.browse()[0]}
    texts = {
        "that OCR read": (lambda file: read[file.name], 97),
        "of its transcript": (transcript, None),
    }
    for source, (text_of, target) in texts.items():
        draw, queries = random.Random(int(args.split == "dev")), []
        for file in sorted(files):
            words = [word for word in text_of(file).split() if sum(map(str.isalnum, word)) >= 4]
            queries += [(file, " ".join(draw.sample(words, 3))) for _ in range(4)]
        label = f"Three random words {source} find a receipt among 50, in the first five"
        yield label, percent(places(index, queries) < 5), target


def object_index(args, half=0):
    """Every other class of object is in the archive. Also gives those, and the rest."""
    objects = list(public_sets.objects(args.pictures, args.split).items())
    present, lacking = objects[half::2], objects[1 - half :: 2]
    folder = args.work / f"objects-{args.split}-{half}"
    folder.mkdir(parents=True, exist_ok=True)
    for place, (file, name) in enumerate(present):  # their own names would give the answers away
        present[place] = shutil.copy2(file, folder / f"{place}.jpg"), name
    return indexed([folder], folder.name, args), present, lacking


def absent(args):
    """A photo of one object may show another, such as a person, so not every hit is wrong."""
    kept, nothing, no_look = [], [], []
    for half in (0, 1):
        index, present, lacking = object_index(args, half)
        kept += [file.name in {hit.file for hit in index.search(name)} for file, name in present]
        found = [index.search(name, None) for _, name in lacking]
        nothing += [not hits for hits in found]
        no_look += [all(hit.matched == "words" for hit in hits) for hits in found]
    yield f"Names of {len(kept)} objects that are there keep their hit", percent(kept), 95
    yield "The same names, where they are not there, return nothing", percent(nothing), 65
    yield (
        "They return nothing but files whose caption or keywords name them",
        percent(no_look),
        None,
    )


def without_a_look(args):
    """Each is asked of the photos and of the receipts, unless one of those happens to hold it."""
    draw = random.Random(args.split)

    def filled(pattern):
        choices = {"9": string.digits, "A": string.ascii_uppercase}
        return "".join(draw.choice(choices.get(x, x)) for x in pattern)

    numbers = ["9999", "99999", "999999", "999.99", "9,999.99", "099 9999 9999", "no. 99999"]
    codes = ["INV-9999", "AA99 AAA", "A9A9A9", "AAA999999", "99-AA-999", "order AA-99999"]
    given, family = GIVEN[args.split].split(), FAMILY[args.split].split()
    whole = [f"{draw.choice(given)} {name}" for name in family * 3]
    kinds = {
        "numbers": [filled(x) for x in numbers * 7],
        "codes": [filled(x) for x in codes * 8],
        "people's names": [*whole[:24], *(x.lower() for x in whole[24:]), *given],
    }
    indexes = [object_index(args)[0], receipt_index(args)[1]]
    known = " ".join(f"{x.file} {x.text or ''}" for index in indexes for x in index.browse()[0])
    held = set(re.findall(r"\w+", known.lower()))
    for kind, queries in kinds.items():
        lacking = [x for x in queries if not held >= set(re.findall(r"\w+", x.lower()))]
        nothing = [not any(index.search(query) for index in indexes) for query in lacking]
        yield f"{len(lacking)} {kind} that no file holds return nothing", percent(nothing), 95


MEASURES = {x.__name__: x for x in (coco, siglip, flickr, receipts, absent, without_a_look)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("pictures", "coco", "flickr"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--split", choices=public_sets.SPLITS, default="dev")
    parser.add_argument("--only", action="append", choices=MEASURES)
    parser.add_argument("--model", default="balanced")
    parser.add_argument("--work", type=Path, default=Path("runs/search"))
    args, missed = parser.parse_args(), False
    print(f"{describe_machine()}\n\n| Measure | % | Target |\n| --- | ---: | ---: |")
    for name in args.only or MEASURES:
        for label, value, least in MEASURES[name](args):
            missed |= least is not None and value < least
            print(f"| {label} | {value:.1f} | {f'≥ {least:.1f}' if least else ''} |", flush=True)
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
