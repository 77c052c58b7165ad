"""How well an index finds things.

    python benchmarks/search_quality.py PICTURES COCO FLICKR8K [--split test] [--only NAME]...

PICTURES holds the checkouts that tools/public_sets.py lists. Indexes are made with `balanced`, and
kept under --work. Exits 1 if a target is missed.
"""

import argparse
import random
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


def indexed(files, name, args, ocr=False):
    command = [sys.executable, "-m", "veilcap", "index", *files, "--model", "balanced"]
    command += ["-o", path := args.work / f"{name}.db", *([] if ocr else ["--no-ocr"])]
    subprocess.run(command, check=True, stdout=sys.stderr)
    return veilcap.Index.open(path)


def places(index, queries, limit=5):
    """Of each query's file among the hits; `limit` if it is not there."""
    found = (([hit.file for hit in index.search(text, limit)], file.name) for file, text in queries)
    return np.array([hits.index(name) if name in hits else limit for hits, name in found])


def percent(truths):
    return 100 * np.mean(truths)


def coco(args):
    examples = read_dataset(args.coco, options=ReadOptions(split="test")).examples
    files = [example.source.path for example in examples]
    queries = [(x.source.path, caption) for x in examples for caption in x.captions[:3]]
    ours = places(indexed(files, "coco", args), queries)
    embedder = Embedder.bundled().load("cpu", "torch", "fp32")
    pictures = [
        embedder.embed_images([as_pixels(x, 224) for x in part]) for part in chunks(files, 8)
    ]
    texts = [embedder.embed_texts([text for _, text in part]) for part in chunks(queries, 16)]
    cosines = np.concatenate(texts) @ np.concatenate(pictures).T
    own = cosines[range(len(queries)), [files.index(file) for file, _ in queries]]
    theirs = (cosines > own[:, None]).sum(1)
    label = f"{len(queries)} captions find their photo among {len(files)} of COCO"
    for where, most in (("first", 1), ("in the first five", 5)):
        yield f"{label}: {where}", percent(ours < most), percent(theirs < most) - 1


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
    yield label, percent(nothing), 80


def receipts(args):
    files = public_sets.RECEIPTS.files(args.pictures)[:50]
    index, draw, queries = indexed(files, "receipts", args, ocr=True), random.Random(0), []
    for hit in sorted(index.browse()[0], key=lambda hit: hit.file):
        words = [word for word in hit.text.split() if sum(map(str.isalnum, word)) >= 4]
        queries += [(Path(hit.file), " ".join(draw.sample(words, 3))) for _ in range(4)]
    label = "Three random words of a receipt find it among 50, in the first five"
    yield label, percent(places(index, queries) < 5), 90


def absent(args):
    """Every other class of object is in the archive, and the rest are asked for too."""
    objects = list(public_sets.objects(args.pictures, args.split).items())
    first = public_sets.SPLITS.index(args.split)
    present, lacking = objects[first::2], objects[1 - first :: 2]
    index = indexed([file for file, _ in present], f"objects-{args.split}", args)
    kept = [file.name in {hit.file for hit in index.search(name)} for file, name in present]
    nothing = [not index.search(name) for _, name in lacking]
    yield f"Names of {len(present)} objects that are there keep their hit", percent(kept), 95
    yield f"Names of {len(lacking)} that are not there return nothing", percent(nothing), 80


MEASURES = {measure.__name__: measure for measure in (coco, flickr, receipts, absent)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("pictures", "coco", "flickr"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--split", choices=public_sets.SPLITS, default="dev")
    parser.add_argument("--only", action="append", choices=MEASURES)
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
