"""What an index costs, each as a ratio to something measured in the same run.

    python benchmarks/search_speed.py COCO [--only NAME]...

COCO is a data set of some hundred photos. The large indexes repeat its captions, and its embeddings
with noise. A million take 2.5 GB of disk and 7 GB of memory. Exits 1 if a target is missed.
"""

import argparse
import logging
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from itertools import cycle
from pathlib import Path

import numpy as np
from machine import describe_machine

import veilcap
from veilcap.ciphers import INPUT_SUFFIXES
from veilcap.datasets import ReadOptions, read_dataset
from veilcap.index.database import Database
from veilcap.index.vectors import pack
from veilcap.jobs.contract import Policy
from veilcap.jobs.indexing import Indexing, IndexJob
from veilcap.media.decoding import as_pixels
from veilcap.models.siglip.embedder import Embedder
from veilcap.storage.finding import find_sources

BALANCED = "--model", "balanced"


def seconds(job, *arguments):
    began = time.perf_counter()
    job(*arguments)
    return time.perf_counter() - began


def run(*command):
    subprocess.run([sys.executable, "-m", "veilcap", *command], check=True, capture_output=True)


def fill(path, key, count, examples, embedder):
    """Returns the embeddings."""
    real = embedder.embed_images([as_pixels(x.source, 224) for x in examples[:32]])
    embeddings = np.random.default_rng(0).standard_normal((count, real.shape[1]), np.float32)
    embeddings *= 0.01
    for first, row in enumerate(real):
        embeddings[first :: len(real)] += row
    embeddings /= np.sqrt(np.einsum("ij,ij->i", embeddings, embeddings))[:, None]
    captions = [caption for example in examples for caption in example.captions[1:]]
    database = Database(path, key, create=True)
    database.put_on_disk()
    with closing(database), database.writing() as connection:
        for id, (caption, embedding) in enumerate(zip(cycle(captions), embeddings), 1):
            name, add = f"{id}.jpg".encode(), connection.execute
            columns = "id, content, lineage, caption"
            add(f"INSERT INTO pictures ({columns}) VALUES (?1, ?1, ?1, ?2)", [id, caption])
            add("INSERT INTO files VALUES (?, ?, ?, 0, '', ?, 1)", [id, name, name, id])
            add("INSERT INTO embeddings VALUES (?, ?)", [id, pack(embedding)])
            add("INSERT INTO words (rowid, caption) VALUES (?, ?)", [id, caption])
    return embeddings


def querying(examples, scratch, count, most):
    embedder, key = Embedder.bundled().load("cpu"), veilcap.AgeKey.generate()
    key.save(scratch / "my.key")
    embeddings = fill(path := scratch / "large.db", key, count, examples, embedder)
    queries = [example.captions[0] for example in examples[:20]]
    queries += ["dog", "man", "a kitchen", "people on a beach", "red bus", "invoice 4821"] * 2

    def bare(query):
        return embeddings @ embedder.embed_texts([query])[0]

    with veilcap.Index.open(path, key) as index:
        index.search("warm"), bare("warm")
        rounds = [[(seconds(index.search, x), seconds(bare, x)) for x in queries] for _ in range(2)]
    label = f"A warm query over {count:,} encrypted, against encoding it and one product"
    yield label, *np.min(rounds, axis=0).mean(0), 0, most
    cold = seconds(run, "search", path, "dog", "--key", scratch / "my.key")
    yield (
        "The same as a new process, against a warm query",
        cold,
        np.mean(rounds, (0, 1))[0],
        0,
        math.inf,
    )


def indexing(examples, scratch):
    photos, key, vault = (
        [x.source.path for x in examples[:96]],
        scratch / "my.key",
        scratch / "vault",
    )
    run("keygen", key)
    run("encrypt", *photos, "--key", key, "-o", vault)
    run("caption", photos[0], *BALANCED)
    options = *BALANCED, "--no-ocr", "-o"
    rounds = [
        (
            seconds(run, "caption", *photos, *BALANCED),
            seconds(run, "index", *photos, *options, scratch / f"plain-{turn}.db"),
            seconds(run, "index", vault, "--key", key, *options, scratch / f"sealed-{turn}.db"),
        )
        for turn in range(2)
    ]
    caption, plain, sealed = np.min(rounds, axis=0)
    yield "`caption`, against `index --no-ocr`, with `balanced`", caption, plain, 0.8, math.inf
    yield "Indexing plain photos, against their vault", plain, sealed, 0.8, math.inf


def again(examples, scratch, count=20_000):
    def listing():
        return find_sources([scratch / "photos"], INPUT_SUFFIXES)

    def index():
        return IndexJob(listing(), scratch / "x.db", Policy()).run(Indexing("balanced", ocr=False))

    (scratch / "photos").mkdir()
    original = shutil.copy(examples[0].source.path, scratch / "photos")
    index()  # the copies are then known by their content
    for number in range(1, count):
        (folder := scratch / "photos" / str(number // 500)).mkdir(exist_ok=True)
        os.link(original, folder / f"{number}.jpg")
    index()
    assert index().skipped == count
    rounds = [
        (seconds(index), seconds(lambda: [x.path.stat() for x in listing()])) for _ in range(5)
    ]
    label = f"Indexing {count:,} unchanged files, against listing them with their times"
    yield label, *np.min(rounds, axis=0), 0, 3


MEASURES = {
    "query": lambda *given: querying(*given, 100_000, 1.5),
    "million": lambda *given: querying(*given, 1_000_000, math.inf),
    "indexing": indexing,
    "again": again,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("coco", type=Path)
    parser.add_argument("--only", action="append", choices=MEASURES)
    args, missed = parser.parse_args(), False
    logging.disable()
    examples = read_dataset(args.coco, options=ReadOptions(split="test")).examples
    print(f"{describe_machine()}\n\n| Measure | Seconds | The other | Ratio | Target |")
    print("| --- | ---: | ---: | ---: | ---: |")
    for name in args.only or MEASURES:
        with tempfile.TemporaryDirectory() as scratch:
            for label, one, other, least, most in MEASURES[name](examples, Path(scratch)):
                missed |= not least <= one / other <= most
                target = f"≥ {least}" if least else f"≤ {most}" if most < math.inf else ""
                cells = f"{one:.3g} | {other:.3g} | {one / other:.2f} | {target}"
                print(f"| {label} | {cells} |", flush=True)
    sys.exit(missed)


if __name__ == "__main__":
    main()
