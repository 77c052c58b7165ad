"""Kill `index` at random moments, and check that nothing is lost or doubled.

    python benchmarks/index_kills.py [--kills 100]

The networks are the tests' tiny ones, so that most kills land in the index's own work.
"""

import argparse
import logging
import multiprocessing
import random
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
from PIL import Image

import veilcap
from veilcap.ciphers import INPUT_SUFFIXES
from veilcap.index.database import Database
from veilcap.index.entries import FILES
from veilcap.jobs import indexing
from veilcap.jobs.contract import Policy
from veilcap.jobs.index_steps import Indexing
from veilcap.models.smolvlm.model import SmolVlmModel
from veilcap.steps.pipeline import InputPipeline
from veilcap.storage.finding import find_sources

PHOTOS = 120
HELD = f"""SELECT name, content, vector, jpeg, caption,
    (SELECT words.model FROM words WHERE words.rowid = id << 32 | number)
    FROM {FILES} LEFT JOIN embeddings USING (picture) LEFT JOIN thumbnails USING (picture)"""


def index(model, folder, name, ready=None):
    logging.disable()
    SmolVlmModel.bundled, indexing._BATCH = lambda *_: model, 3
    type(model.embedder).bundled = lambda *_: model.embedder
    job = indexing.IndexJob(
        find_sources([folder / "photos"], INPUT_SUFFIXES), folder / name, Policy()
    )
    if ready:
        ready.send(None)
    job.run(Indexing("default", InputPipeline.load(folder / "my.key"), ocr=False, prune=True))


def held(path, key):
    with closing(Database(path, key, create=True)) as database:
        assert database.rows("PRAGMA integrity_check") == [("ok",)]
        rows = database.rows(HELD)
        for table in ("pictures", "embeddings", "thumbnails", "signatures", "words"):
            assert database.rows(f"SELECT count(*) FROM {table}") == [(len(rows),)]
    return {name: rest for name, *rest in rows}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=100)
    args, draw = parser.parse_args(), random.Random(0)
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from tiny_models import write_tuned

    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["veilcap.jobs.indexing", "onnxruntime"])
    with tempfile.TemporaryDirectory() as scratch:
        folder, key = Path(scratch), veilcap.AgeKey.generate()
        key.save(folder / "my.key")
        model = write_tuned(folder / "hub")
        (folder / "photos").mkdir()
        for number in range(PHOTOS):
            pixels = np.random.default_rng(number).integers(0, 256, (8, 8, 3), np.uint8)
            Image.fromarray(pixels).resize((64, 64)).save(folder / "photos" / f"{number}.png")
        index(model, folder, "unbroken.db")
        whole, path = held(folder / "unbroken.db", key), folder / "killed.db"
        kills, finished, before, counts = 0, 0, {}, set()
        while kills < args.kills or before:
            waiting, ready = processes.Pipe(False)
            (job := processes.Process(target=index, args=(model, folder, path.name, ready))).start()
            waiting.recv()
            job.join(draw.uniform(0, 0.7) if kills < args.kills else None)
            job.kill()
            job.join()
            assert job.exitcode in (0, -9)
            now = held(path, key)
            for name, rest in before.items():
                assert all(old in (None, "", new) for old, new in zip(rest, now[name], strict=True))
            counts.add((len(now), sum(rest[3] is not None for rest in now.values())))
            kills, before = kills + (job.exitcode != 0), now
            if job.exitcode == 0:
                assert now == whole
                finished, before = finished + 1, {}
                path.unlink()
    print(f"{kills} kills, at {len(counts)} different stages: nothing was lost or doubled.")
    print(f"All {finished} indexes that were finished equal an unbroken one.")


if __name__ == "__main__":
    main()
