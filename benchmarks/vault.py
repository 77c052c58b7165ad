"""What hiding names costs, and whether a killed job loses anything.

python benchmarks/vault.py speed PHOTOS [--count 400]   sealing, captioning and space
    --enlarge 8 makes each side that many times longer, for files of a camera's size
python benchmarks/vault.py scale [--files 100000]       listing, and adding one file
python benchmarks/vault.py kills [--kills 100]          SIGKILL during each command
"""

import argparse
import logging
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from machine import describe_machine
from PIL import Image

import veilcap
from veilcap.media.formats import PHOTO_SUFFIXES
from veilcap.storage.finding import find_sources

VEILCAP = [sys.executable, "-m", "veilcap"]
KEY = "--key", "key"
# What any command does first with a folder. Both sides pay for starting veilcap.
LIST_PLAIN = """
import veilcap.cli
from veilcap.storage.finding import EVERY_FILE, find_sources
print("\\n".join(source.name for source in find_sources(["plain"], EVERY_FILE)))
"""
# The command starts once it has been imported, so that kills meet its work.
WHEN_READY = """
import sys, veilcap.cli, veilcap.jobs.rekeying, veilcap.jobs.converting.commands
print(flush=True)
veilcap.cli.main(sys.argv[1:])
"""


def seconds(*command: object) -> float:
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return time.perf_counter() - start


def files_under(folder: str) -> dict[str, Path]:
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path for path in files}


def row(measure: str, ours: str, other: str, ratio: float, target: str) -> None:
    print(f"| {measure} | {ours} | {other} | {ratio:.2f} | {target} |")


def enlarged(path: Path, factor: int) -> Image.Image:
    """With a sensor's noise, without which its file would stay small."""
    with Image.open(path) as photo:
        pixels = np.asarray(photo.convert("RGB").resize([side * factor for side in photo.size]))
    noise = np.random.default_rng(0).integers(0, 16, pixels.shape, dtype=np.uint8)
    return Image.fromarray(pixels ^ noise)


def speed(options: argparse.Namespace) -> None:
    Path("plain").mkdir()
    photos = find_sources([options.photos], PHOTO_SUFFIXES)[: options.count]
    for index, source in enumerate(photos):
        if options.enlarge == 1:
            shutil.copy(source.path, f"plain/{index}{source.path.suffix}")
        else:
            enlarged(source.path, options.enlarge).save(f"plain/{index}.jpg", quality=95)
    captioner, layouts = veilcap.load("fast"), ("vault", "visible")
    sealing, captioning, said = dict.fromkeys(layouts, 0.0), dict.fromkeys(layouts, 0.0), set()
    for _ in range(options.rounds):
        for folder in layouts:
            shutil.rmtree(folder, ignore_errors=True)
            start = time.perf_counter()
            veilcap.encrypt_files("plain", folder, key="key", visible_names=folder == "visible")
            sealed = time.perf_counter()
            found = captioner.caption(folder, key="key")
            sealing[folder] = max(sealing[folder], len(photos) / (sealed - start))
            captioning[folder] = max(
                captioning[folder], len(found) / (time.perf_counter() - sealed)
            )
            said.add(tuple((x.caption, x.confidence) for x in found))
    assert len(said) == 1, "the captions differ"
    for label, best in (("Sealing", sealing), ("Captioning with `fast`", captioning)):
        ours, other = best["vault"], best["visible"]
        measure = f"{label}, against `--visible-names`"
        row(measure, f"{ours:.1f} photos/s", f"{other:.1f}", ours / other, "≥ 0.9")
    ours, other = (
        sum(x.stat().st_size for x in files_under(y).values()) for y in ("vault", "plain")
    )
    measure = "Space, against the originals"
    row(measure, f"{ours / 1e6:.1f} MB", f"{other / 1e6:.1f}", ours / other, "≤ 1.05")


def scale(options: argparse.Namespace) -> None:
    for folder, count in (("few", 100), ("plain", options.files)):
        for index in range(count):
            file = Path(folder, f"{2000 + index // 1000}", f"IMG_{index:06}.jpg")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(b"%d" % index)
    veilcap.encrypt_files("few", "small", key="key")
    veilcap.encrypt_files("plain", "large", key="key")
    times: dict[str, list[float]] = {"list": [], "walk": [], "large": [], "small": []}
    for number in range(options.rounds):
        times["list"].append(seconds(*VEILCAP, "vault", "list", "large", *KEY))
        times["walk"].append(seconds(sys.executable, "-c", LIST_PLAIN))
        (new := Path(f"new {number}.jpg")).write_bytes(os.urandom(100_000))
        for vault in ("large", "small"):
            times[vault].append(seconds(*VEILCAP, "encrypt", new, *KEY, "-o", f"{vault}/2000"))
    for measure, ours, other in (
        (f"`vault list` of {options.files:,} files, against a plain folder", "list", "walk"),
        (f"Adding a file to {options.files:,}, against to 100", "large", "small"),
    ):
        first, second = min(times[ours]), min(times[other])
        row(measure, f"{first:.2f} s", f"{second:.2f}", first / second, "≤ 3")


def kills(options: argparse.Namespace) -> None:
    chance = random.Random(0)
    for index in range(120):
        file = Path("old" if index < 60 else "card", "ab"[index % 2], f"{index}.jpg")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(chance.randbytes(chance.randrange(200_000)))
    veilcap.encrypt_files("old", "saved", key="key")
    old, card = ({x: y.read_bytes() for x, y in files_under(z).items()} for z in ("old", "card"))
    recipient = veilcap.AgeKey.load("key").recipient
    jobs = [  # a command, the vault that it leaves, and what that must hold
        (["encrypt", "card", *KEY, "-o", "vault"], "vault", old | card),
        (["encrypt", "card", "--recipient", recipient, "-o", "vault"], "vault", old | card),
        (["vault", "move", "vault", "a", "c", *KEY], "vault", renamed(old, "a/", "c/")),
        (["vault", "remove", "vault", "a", *KEY], "vault", without(old, "a/")),
        (["vault", "rekey", "vault", *KEY, "-o", "new"], "new", old),
    ]
    durations = [run_job(command, None) for command, _, _ in jobs]
    killed = failed = 0
    while killed < options.kills:
        (command, vault, expected), duration = jobs[killed % 5], durations[killed % 5]
        if run_job(command, chance.uniform(0, duration)) is not None:
            continue  # it was over before the kill
        killed += 1
        subprocess.run([*VEILCAP, *command], check=False, capture_output=True)
        faults = veilcap.verify_vault(vault, key="key").faults
        faults += veilcap.decrypt_files(vault, "back", key="key").errors
        if faults or {x: y.read_bytes() for x, y in files_under("back").items()} != expected:
            failed += 1
            print(f"after a kill of {command[:2]}: {faults or 'other files'}", file=sys.stderr)
    print(f"{killed} kills. After {failed} of them a file was lost, or `verify` failed.")
    sys.exit(failed > 0)


def renamed(files: dict[str, bytes], old: str, new: str) -> dict[str, bytes]:
    return {name.replace(old, new): data for name, data in files.items()}


def without(files: dict[str, bytes], folder: str) -> dict[str, bytes]:
    return {name: data for name, data in files.items() if not name.startswith(folder)}


def run_job(command: list[str], kill_after: float | None) -> float | None:
    """On a fresh copy of the vault. The seconds until it reported, or None if it was killed."""
    for folder in ("vault", "new", "back", "cache"):
        shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree("saved", "vault")
    arguments = [sys.executable, "-u", "-c", WHEN_READY, *command]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as job:
        job.stdout.readline()
        start = time.perf_counter()
        if kill_after is not None:
            time.sleep(kill_after)
            job.kill()
        return time.perf_counter() - start if job.stdout.readline() else None


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=["speed", "scale", "kills"])
    parser.add_argument("photos", type=lambda text: Path(text).absolute(), nargs="?")
    parser.add_argument("--count", type=int, default=400)
    parser.add_argument("--enlarge", type=int, default=1)
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if options.part == "speed" and options.photos is None:
        parser.error("speed needs PHOTOS")
    logging.disable(logging.WARNING)  # that visible names are not hidden
    print(describe_machine())
    if options.part != "kills":
        print("| Measure | A vault | The other | Ratio | Target |")
        print("| --- | ---: | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        if options.part != "speed":  # which needs the cached model
            os.environ["VEILCAP_CACHE"] = str(Path("cache").absolute())
        veilcap.AgeKey.generate().save("key")
        {"speed": speed, "scale": scale, "kills": kills}[options.part](options)


if __name__ == "__main__":
    main()
