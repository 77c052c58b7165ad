"""What age costs: captioning NAME.age files against plain photos, and sealing against `age` itself.

python benchmarks/age_files.py PHOTOS [--count 400] [--gigabytes 5]
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from machine import describe_machine

import veilcap
from veilcap.media.formats import PHOTO_SUFFIXES
from veilcap.storage.finding import find_sources

VEILCAP = [sys.executable, "-m", "veilcap"]
# A child of this large process would be counted with its memory.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def run(*command: object) -> tuple[float, float]:
    """Seconds until its output is on the disk, and peak memory in MB."""
    os.sync()
    start = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-S", "-c", MEASURE, *map(str, command)])
    os.sync()
    return time.perf_counter() - start, int(peak) / 1000


def captioning(photos: Path, count: int, rounds: int) -> tuple[float, float]:
    Path("plain").mkdir()
    for index, source in enumerate(find_sources([photos], PHOTO_SUFFIXES)[:count]):
        shutil.copy(source.path, f"plain/{index}{source.path.suffix}")
    run(*VEILCAP, "encrypt", "plain", "--key", "key", "-o", "vault", "--visible-names")
    captioner, best, said = veilcap.load("fast"), {"vault": 0.0, "plain": 0.0}, set()
    for _ in range(rounds):
        for folder in best:
            start = time.perf_counter()
            found = captioner.caption(folder, key="key" if folder == "vault" else None)
            best[folder] = max(best[folder], len(found) / (time.perf_counter() - start))
            said.add(tuple((x.caption, x.confidence) for x in found))
    assert len(said) == 1, "the captions differ"
    return best["vault"], best["plain"]


def large_file(gigabytes: float, rounds: int) -> dict[str, tuple[float, float]]:
    """MB a second and peak MB, for whole commands."""
    with Path("large").open("wb") as file:
        file.writelines([os.urandom(10**6)] * round(1000 * gigabytes))
    sealed = "out/large.age"
    ways = {
        "age seals": ["age", "-e", "-i", "key", "-o", sealed, "large"],
        "veilcap seals": [
            *VEILCAP,
            "encrypt",
            "large",
            "--key",
            "key",
            "-o",
            "out",
            "--visible-names",
        ],
        "age opens": ["age", "-d", "-i", "key", "-o", "out/large", sealed],
        "veilcap opens": [*VEILCAP, "decrypt", sealed, "--key", "key", "-o", "out"],
    }
    Path("out").mkdir()
    best = dict.fromkeys(ways, (0.0, 0.0))
    for _ in range(rounds):
        for name, command in ways.items():
            Path("out/large").unlink(missing_ok=True)
            if name.endswith("seals"):
                Path(sealed).unlink(missing_ok=True)
            seconds, peak = run(*command)
            best[name] = max(best[name], (1000 * gigabytes / seconds, peak))
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--count", type=int, default=400)
    parser.add_argument("--gigabytes", type=float, default=5)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    photos = options.photos.absolute()
    print(describe_machine())
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        veilcap.AgeKey.generate().save("key")
        vault, plain = captioning(photos, options.count, 2 * options.rounds)
        found = large_file(options.gigabytes, options.rounds)
    print("| Measure | veilcap | The other | Ratio | Target |\n| --- | ---: | ---: | ---: | ---: |")
    print(
        f"| Captioning age files with `fast`, against their plain photos | {vault:.1f} photos/s "
        f"| {plain:.1f} | {vault / plain:.2f} | ≥ 0.95 |"
    )
    for verb, label, target in (("seals", "Sealing", "≥ 0.8"), ("opens", "Opening", "")):
        (ours, peak), (theirs, _) = found[f"veilcap {verb}"], found[f"age {verb}"]
        print(
            f"| {label} {options.gigabytes:g} GB, against `age` | {ours:.0f} MB/s, "
            f"in {peak:.0f} MB of memory | {theirs:.0f} | {ours / theirs:.2f} | {target} |"
        )


if __name__ == "__main__":
    main()
