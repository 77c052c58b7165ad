"""Every command on a small input and on one ten times as large, through each interface.

    python benchmarks/commands.py [--only TEXT]... [--files 200] [--processor-time]

It makes its own inputs. A command runs in a new process, so its time includes start-up. Python is
timed in this process, and the service over loopback, both after a first call. The targets are:

- Growth: in Python, ten times the input takes at most 15 times as long.
- The command line: without its start-up, which is its loss to Python on the small input, the
  large one takes at most twice as long as in Python.
- The service: the large input takes at most twice as long as in Python.

A miss of less than 0.2 seconds does not count, and a row that misses is timed again. Exits 1 if
a target is still missed. benchmarks/private.py times the private mode's servers.
"""

import argparse
import csv
import logging
import os
import re
import resource
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, chdir, contextmanager
from itertools import cycle
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import httpx
import numpy as np
from distinct import copies
from machine import describe_machine
from PIL import ExifTags, Image, ImageDraw

import veilcap
from veilcap import private
from veilcap.models.contract import Answer, unit
from veilcap.models.encoder_decoder.model import EncoderDecoderEngine
from veilcap.models.keywords.terms import built_in_terms

VEILCAP = [sys.executable, "-m", "veilcap"]
PHOTOS = sorted((Path(__file__).absolute().parents[1] / "examples" / "photos").glob("*.jpg"))
MOST_GROWTH, MOST_AGAINST_PYTHON, SLACK_SECONDS = 15, 2, 0.2
CLIENTS = 16
KEY = {"key": "key"}
RANDOM = np.random.default_rng(0)
WORDS = ["dog", "man", "beach"] * 100 + [term.text for term in built_in_terms()]
HEADINGS = [
    *("Measure", "Command, small", "Command, large", "Python, small", "Python, large"),
    *("Service, large", "Growth", "Command against Python", "Service against Python", "Missed"),
]


class Case(NamedTuple):
    """It runs in the inputs' folder. Whatever it writes to `out` is removed afterwards."""

    label: str
    command: str
    python: Callable[[], object]
    service: Callable[[httpx.Client], object] | None = None
    undo: Callable[[], object] | None = None  # if it changes its input
    grows: bool = True  # False if it has no input, or one of a fixed size


def search(*arguments, **options):
    with veilcap.Index.open("index", **KEY) as index:
        return index.search(*arguments, **options)


def asking(**question):
    return lambda client: client.post("/v1/library/search", json=question)


def upload_photos(client):
    def upload(photo):
        client.post("/v1/captions", content=photo.read_bytes())

    with ThreadPoolExecutor(CLIENTS) as clients:
        list(clients.map(upload, Path("photos").iterdir()))


def corrections():
    with veilcap.Index.open("corrected", **KEY) as index:
        return index.corrections()


def copy_index():
    shutil.copyfile("index", "changed")


def cases():
    v, tiny = veilcap, {"training.epochs": 1}
    filters = {"after": "2015", "folder": "2019"}
    return [
        Case(
            "`caption`, photos",
            "caption photos -m fast -o out",
            lambda: v.caption_files("photos", "out", model="fast"),
            upload_photos,
        ),
        Case(
            "`caption`, a second run",
            "caption vault --key key -m balanced -o captions --resume",
            lambda: v.caption_files("vault", "captions", model="balanced", resume=True, **KEY),
        ),
        Case(
            "`index`, a PDF",
            "index pages.pdf -m fast --no-ocr -o out",
            lambda: v.build_index("pages.pdf", "out", model="fast", ocr=False),
        ),
        Case(
            "`index`, a second run",
            "index vault --key key --no-ocr -o index",
            lambda: v.build_index("vault", "index", ocr=False, **KEY),
        ),
        Case(
            "`index`, one more photo",
            "index vault new.jpg --key key --no-ocr -o changed",
            lambda: v.build_index(["vault", "new.jpg"], "changed", ocr=False, **KEY),
            undo=copy_index,
        ),
        Case(
            "`search`",
            "search index dog --key key",
            lambda: search("dog"),
            asking(query="dog"),
        ),
        Case(
            "`search`, with filters",
            "search index dog --key key --after 2015 --folder 2019 --sort date",
            lambda: search("dog", sort="date", **filters),
            asking(query="dog", sort="date", **filters),
        ),
        Case(
            "`search`, filters alone",
            "search index --key key --after 2015 --folder 2019",
            lambda: search(**filters),
            asking(**filters),
        ),
        Case(
            "`search --like`",
            "search index --like new.jpg --key key",
            lambda: search(like="new.jpg"),
        ),
        Case(
            "`duplicates`",
            "duplicates index --key key",
            lambda: v.find_duplicates("index", **KEY),
        ),
        Case(
            "`publish`, CSV",
            "publish index --key key --format csv -o out",
            lambda: v.publish_index("index", "out", format="csv", **KEY),
        ),
        Case(
            "`publish`, XMP",
            "publish index --key key --format xmp -o out",
            lambda: v.publish_index("index", "out", format="xmp", **KEY),
        ),
        Case(
            "`correct`",
            "correct changed edited.csv --key key",
            lambda: v.correct_index("changed", "edited.csv", **KEY),
            undo=copy_index,
        ),
        Case("`corrections`", "corrections corrected --key key", corrections),
        Case(
            "`rescue`",
            "rescue corrected --key key -o out",
            lambda: v.rescue_index("corrected", "out", **KEY),
        ),
        Case(
            "`encrypt`, tiny files",
            "encrypt tiny --key key -o out",
            lambda: v.encrypt_files("tiny", "out", **KEY),
        ),
        Case(
            "`encrypt`, one large file",
            "encrypt large.bin --key key -o out",
            lambda: v.encrypt_files("large.bin", "out", **KEY),
        ),
        Case(
            "`encrypt`, a second run",
            "encrypt tiny --key key -o vault --resume",
            lambda: v.encrypt_files("tiny", "vault", resume=True, **KEY),
        ),
        Case(
            "`encrypt`, one more file",
            "encrypt new.jpg --key key -o vault",
            lambda: v.encrypt_files("new.jpg", "vault", **KEY),
            undo=lambda: v.remove_from_vault("vault", "new.jpg", **KEY),
        ),
        Case(
            "`decrypt`",
            "decrypt vault --key key -o out",
            lambda: v.decrypt_files("vault", "out", **KEY),
        ),
        Case("`vault list`", "vault list vault --key key", lambda: v.list_vault("vault", **KEY)),
        Case(
            "`vault verify`",
            "vault verify vault --key key --against tiny",
            lambda: v.verify_vault("vault", against="tiny", **KEY),
        ),
        Case(
            "`vault move`",
            "vault move vault 2019 moved --key key",
            lambda: v.move_in_vault("vault", "2019", "moved", **KEY),
            undo=lambda: v.move_in_vault("vault", "moved", "2019", **KEY),
        ),
        Case(
            "`vault rekey`",
            "vault rekey vault --key key -o out",
            lambda: v.rekey_vault("vault", "out", **KEY),
        ),
        Case(
            "`vault repair`",
            "vault repair vault --key key",
            lambda: v.repair_vault("vault", **KEY),
        ),
        Case(
            "`vault remove`",
            "vault remove vault 2019 --key key",
            lambda: v.remove_from_vault("vault", "2019", **KEY),
            undo=lambda: v.encrypt_files("tiny/2019", "vault/2019", **KEY),
        ),
        Case(
            "`encrypt`, DRPE",
            "encrypt photos --key drpe.key -o out",
            lambda: v.encrypt_files("photos", "out", key="drpe.key"),
        ),
        Case("`arrays`", "arrays drpe -o out", lambda: v.export_arrays("drpe", "out")),
        Case("`lens`", "lens drpe -o out", lambda: v.write_lens("drpe", "out")),
        Case(
            "`audit`",
            "audit drpe --no-captions -o out",
            lambda: v.audit_archive("drpe", "out", model=None),
        ),
        Case(
            "`data`",
            "data tiny.csv --images tiny",
            lambda: v.survey_dataset("tiny.csv", images="tiny"),
        ),
        Case("`score`", "score edited.csv tiny.csv", lambda: v.score("edited.csv", "tiny.csv")),
        Case(
            "`evaluate`",
            "evaluate --data data -m fast",
            lambda: v.evaluate("data", model="fast"),
        ),
        Case(
            "`train`",
            "train tiny --data data --set training.epochs=1 -o out",
            lambda: v.train("tiny", "data", "out", settings=tiny),
        ),
        Case(
            "`study`",
            "study grid.toml --data data --budget none --set training.epochs=1 -o out",
            lambda: v.study("grid.toml", "data", "out", budget="none", settings=tiny),
        ),
        Case("`keygen`", "keygen out", lambda: v.AgeKey.generate().save("out"), grows=False),
        Case("`recipes`", "recipes", v.bundled_recipes, grows=False),
        Case("`fetch`", "fetch fast", lambda: v.fetch("fast"), grows=False),
        Case(
            "`export`", "export -m fast -o out", lambda: v.export_model("fast", "out"), grows=False
        ),
        Case(
            "`private init`", "private init out", lambda: private.init_cluster("out"), grows=False
        ),
    ]


def sentence():
    return f"A {' with a '.join(WORDS[x] for x in RANDOM.integers(len(WORDS), size=4))}."


def make_inputs(files):
    """In the working folder: `files` tiny pictures, and other inputs in proportion."""
    rows = [("file", "caption")]
    for number in range(files):
        year = 2010 + number % 10
        name = f"{year}/trip {number // 100}/IMG_{number:06}.jpg"
        Path("tiny", name).parent.mkdir(parents=True, exist_ok=True)
        exif = Image.Exif()
        exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: f"{year}:06:17 12:00:00"}
        noise = RANDOM.integers(256, size=(24, 32, 3), dtype=np.uint8)
        Image.fromarray(noise).save(Path("tiny", name), exif=exif)
        rows += [(name, sentence()) for _ in range(5)]
    write_csv("tiny.csv", rows)

    photos = sorted(copies(PHOTOS, Path("photos"), files // 20).iterdir())
    shutil.copyfile(PHOTOS[0], "new.jpg")
    Path("large.bin").write_bytes(RANDOM.bytes(files * 50_000))
    pages = [Image.new("L", (620, 877), 255) for _ in range(files // 100)]
    for page in pages:
        ImageDraw.Draw(page).text((60, 60), sentence(), 0, font_size=40)
    pages[0].save("pages.pdf", save_all=True, append_images=pages[1:])

    shutil.copytree("photos", "data")
    rows = [("file", "caption", "split")]
    for photo, split in zip(photos, cycle(["train", "train", "dev", "test", "test"])):
        rows += [(photo.name, sentence(), split) for _ in range(5)]
    write_csv("data/captions.csv", rows)
    Path("grid.toml").write_text('[[table]]\nrecipes = ["tiny"]\n')

    veilcap.Key.generate().save("drpe.key")
    veilcap.encrypt_files("photos", "drpe", key="drpe.key", size=48)
    veilcap.AgeKey.generate().save("key")
    veilcap.encrypt_files("tiny", "vault", **KEY)
    make_indexes()


def make_indexes():
    """Of the vault, with random captions and embeddings, since the model would take minutes."""

    def describe(_, pictures, *__):
        embeddings = unit(RANDOM.standard_normal((len(list(pictures)), 768), np.float32))
        return [Answer(sentence(), 0.5, embedding=embedding) for embedding in embeddings]

    with patch.object(EncoderDecoderEngine, "describe", describe):
        veilcap.build_index("vault", "index", model="balanced", ocr=False, **KEY)
        veilcap.caption_files("vault", "captions", model="balanced", **KEY)
    veilcap.publish_index("index", "published.csv", format="csv", **KEY)
    with Path("published.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    for row in rows[::3]:
        row[header.index("caption")] = sentence()
    write_csv("edited.csv", [header, *rows])
    copy_index()
    shutil.copyfile("index", "corrected")
    veilcap.correct_index("corrected", "edited.csv", **KEY)


def write_csv(name, rows):
    with Path(name).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)


@contextmanager
def serving(folder):
    """A client of a new server, which raises at any answer that is an error."""
    token = secrets.token_urlsafe()
    command = [*VEILCAP, "serve", "-m", "fast", "--port", "0", "--index", "index", "--key", "key"]
    env = os.environ | {"VEILCAP_TOKEN": token}
    options = {"cwd": folder, "env": env, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **options) as server:
        try:
            url = next(x[0] for line in server.stderr if (x := re.search(r"http://[\d.:]+", line)))
            with httpx.Client(
                base_url=url,
                headers={"Authorization": f"Bearer {token}"},
                event_hooks={"response": [httpx.Response.raise_for_status]},
                trust_env=False,
                timeout=120,
            ) as client:
                yield client
        finally:
            server.terminate()


def processor_seconds(client=None):
    """Of this process, of its children that have ended, and of a client's server."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    total = time.process_time() + children.ru_utime + children.ru_stime
    if client:
        metrics = client.get("/metrics").text
        total += float(re.search(r"\nprocess_cpu_seconds_total (.*)", metrics)[1])
    return total


def run_command(words):
    done = subprocess.run([*VEILCAP, *words.split()], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"veilcap {words}: {done.stderr[-2000:]}")


def run_twin(twin):
    if errors := getattr(twin(), "errors", None):
        sys.exit(f"A twin failed: {errors}")


def measure(case, small, large, client, clock):
    """The row's cells, and whether it misses a target."""

    def seconds(folder, run, given, client=None):
        with chdir(folder):
            began = clock(client)
            run(given)
            taken = clock(client) - began
            if case.undo:
                case.undo()
            for output in Path().glob("out*"):
                shutil.rmtree(output) if output.is_dir() else output.unlink()
        return taken

    seconds(small, run_twin, case.python)  # imports what it needs, and fills the caches
    python = seconds(small, run_twin, case.python)
    command = seconds(small, run_command, case.command)
    if not case.grows:
        return [f"{command:.2f}", "", f"{python:.2f}", "", "", "", "", ""], False
    python_large = seconds(large, run_twin, case.python)
    command_large = seconds(large, run_command, case.command)
    start_up = command - python
    compared = [
        (python_large, python, MOST_GROWTH),
        (max(command_large - start_up, 0), python_large, MOST_AGAINST_PYTHON),
    ]
    times = [command, command_large, python, python_large]
    if case.service:
        times.append(min(seconds(large, case.service, client, client) for _ in range(2)))
        compared.append((times[-1], python_large, MOST_AGAINST_PYTHON))
    blank = [] if case.service else [""]
    cells = [f"{x:.2f}" for x in times] + blank
    cells += [f"{one / other:.1f}" for one, other, _ in compared] + blank
    return cells, any(one > most * other + SLACK_SECONDS for one, other, most in compared)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", action="append", help="rows whose label holds this text")
    parser.add_argument("--files", type=int, default=200, help="of the small input; 200 or more")
    parser.add_argument("--processor-time", action="store_true", help="for a busy Linux machine")
    args, missed = parser.parse_args(), False
    clock = processor_seconds if args.processor_time else lambda _: time.perf_counter()
    logging.disable()
    with ExitStack() as stack:
        small, large = (stack.enter_context(tempfile.TemporaryDirectory()) for _ in range(2))
        for folder, files in ((small, args.files), (large, 10 * args.files)):
            with chdir(folder):
                make_inputs(files)
        client = stack.enter_context(serving(large))
        print(f"{describe_machine()}. Times are in seconds.\n")
        print(f"| {' | '.join(HEADINGS)} |\n| --- |{' ---: |' * (len(HEADINGS) - 1)}")
        for case in cases():
            if any(text in case.label for text in args.only or [""]):
                cells, misses = measure(case, small, large, client, clock)
                if misses:
                    cells, misses = measure(case, small, large, client, clock)
                print(
                    f"| {case.label} | {' | '.join(cells)} | {'yes' if misses else ''} |",
                    flush=True,
                )
                missed |= misses
    sys.exit(missed)


if __name__ == "__main__":
    main()
