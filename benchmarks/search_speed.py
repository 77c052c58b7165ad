"""What an index costs, each as a ratio to something measured in the same run.

    python benchmarks/search_speed.py COCO [--only NAME]... [--earlier CHECKOUT]

COCO is a data set of some hundred photos. The large indexes repeat its captions, and its embeddings
with noise. A million take 2.5 GB of disk and 7 GB of memory. With `--earlier`, it also times a
first search in a new process, against that checkout's. Exits 1 if a target is missed.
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
from concurrent.futures import ThreadPoolExecutor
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
from veilcap.index.words import update_words
from veilcap.jobs.contract import Policy
from veilcap.jobs.indexing import Indexing, IndexJob  # where an earlier checkout has both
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
    real = embedder.embed_images([as_pixels(x.source, 224) for x in examples[:16]])
    embeddings = np.random.default_rng(0).standard_normal((count, real.shape[1]), np.float32)
    embeddings *= 0.01
    for first, row in enumerate(real):
        embeddings[first :: len(real)] += row
    embeddings /= np.sqrt(np.einsum("ij,ij->i", embeddings, embeddings))[:, None]
    captions = [caption for example in examples for caption in example.captions[1:]][:2000]
    database = Database(path, key, create=True)
    database.put_on_disk()
    with closing(database), database.writing() as connection:
        add = connection.execute
        for id, (caption, embedding) in enumerate(zip(cycle(captions), embeddings), 1):
            columns = "id, content, lineage, caption"
            add(f"INSERT INTO pictures ({columns}) VALUES (?1, ?1, ?1, ?2)", [id, caption])
            columns = "place, location, name, picture"
            add(f"INSERT INTO files ({columns}) VALUES (?1, ?2, ?2, ?1)", [id, b"%d.jpg" % id])
            add("INSERT INTO embeddings VALUES (?, ?)", [id, pack(embedding)])
            if id <= len(captions):
                update_words(connection, id)
        repeat_words(connection, count)
    return embeddings


def repeat_words(connection, count):
    """Quicker than `update_words`. A picture's rowid is that of the first, times its id."""
    cursor = connection.execute("SELECT rowid AS id, * FROM words ORDER BY rowid")
    columns, rows = [column[0] for column in cursor.description[1:]], cursor.fetchall()
    query = f"INSERT INTO words (rowid, {', '.join(columns)}) VALUES (?{', ?' * len(columns)})"
    later = zip(range(len(rows) + 1, count + 1), cycle(rows))
    connection.executemany(query, ([rows[0][0] * id, *row[1:]] for id, row in later))


def fill_alone(path, count, coco, key_file=None):
    """For a process of its own, which may have imported an earlier veilcap."""
    examples = read_dataset(Path(coco), options=ReadOptions(split="test")).examples
    key = key_file and veilcap.AgeKey.load(key_file)
    fill(Path(path), key, int(count), examples, Embedder.bundled().load("cpu"))


def first_search(coco, earlier, scratch, count):
    """Each side searches an index that it has written, with its code compiled as after pip."""
    veilcap.AgeKey.generate().save(key := scratch / "my.key")
    here = Path(__file__).absolute().parent
    shared = os.environ | {"PYTHONPYCACHEPREFIX": str(scratch), "PYTHONDONTWRITEBYTECODE": ""}
    script = "import sys, search_speed; search_speed.fill_alone(*sys.argv[1:])"

    def python(checkout, *arguments):
        paths = {"PYTHONPATH": os.pathsep.join(map(str, [checkout.absolute() / "src", here]))}
        command = [sys.executable, *map(str, arguments)]
        subprocess.run(command, check=True, capture_output=True, env=shared | paths)

    for kind, keys in (("plain", []), ("encrypted", [key])):
        sides = {here.parent: scratch / "now.db", earlier: scratch / "earlier.db"}
        with ThreadPoolExecutor() as pool:
            list(
                pool.map(
                    lambda x, k=keys: python(x[0], "-c", script, x[1], count, coco, *k),
                    sides.items(),
                )
            )
        search = "-m", "veilcap", "search", *(f"--key={x}" for x in keys)
        rounds = [
            [seconds(python, checkout, *search, index, "dog") for checkout, index in sides.items()]
            for _ in range(3)
        ]
        label = f"A first search over {count:,} {kind}, against the earlier checkout"
        yield label, *np.min(rounds, axis=0), 0, 0.334
        for index in sides.values():
            index.unlink()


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
FIRST_SEARCHES = {"first": 100_000, "first-million": 1_000_000}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("coco", type=Path)
    parser.add_argument("--only", action="append", choices=[*MEASURES, *FIRST_SEARCHES])
    parser.add_argument("--earlier", type=Path, metavar="CHECKOUT")
    args, missed, measures = parser.parse_args(), False, dict(MEASURES)
    for name, count in FIRST_SEARCHES.items():
        if args.earlier:
            measures[name] = lambda _, scratch, n=count: first_search(
                args.coco, args.earlier, scratch, n
            )
        elif name in (args.only or ()):
            parser.error(f"--only {name} needs --earlier")
    logging.disable()
    examples = read_dataset(args.coco, options=ReadOptions(split="test")).examples
    print(f"{describe_machine()}\n\n| Measure | Seconds | The other | Ratio | Target |")
    print("| --- | ---: | ---: | ---: | ---: |")
    for name in args.only or measures:
        with tempfile.TemporaryDirectory() as scratch:
            for label, one, other, least, most in measures[name](examples, Path(scratch)):
                missed |= not least <= one / other <= most
                target = f"≥ {least}" if least else f"≤ {most}" if most < math.inf else ""
                cells = f"{one:.3g} | {other:.3g} | {one / other:.2f} | {target}"
                print(f"| {label} | {cells} |", flush=True)
    sys.exit(missed)


if __name__ == "__main__":
    main()
