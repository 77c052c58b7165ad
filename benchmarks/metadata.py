"""How often veilcap reads the date that ExifTool reads, and what reading a file's metadata costs.

python benchmarks/metadata.py FOLDER... [--misses]

It takes the pictures in each folder. docs/metadata.md names the public ones that it was run on.
ExifTool's date is the first real one among DATE_TAGS. They agree if they are equal to the second,
or as far as ExifTool's goes. Sidecars and dates in names are left out, as ExifTool reads neither.
"""

import argparse
import json
import re
import subprocess
import time
from datetime import date
from pathlib import Path

from veilcap.media.formats import PHOTO_SUFFIXES, is_picture
from veilcap.media.metadata import Metadata, read_metadata
from veilcap.media.metadata.places import Position, place_at
from veilcap.storage.finding import find_sources
from veilcap.storage.sources import Source

DATE_TAGS = ["DateTimeOriginal", "DateCreated", "CreationTime", "CreateDate"]
# Of a TIFF's first page. A PNG's own ModifyDate is when an encoder ran, and is left out on purpose.
DATE_TAGS += ["IFD0:ModifyDate", "XMP:ModifyDate", "PDF:ModifyDate"]


def exiftool_dates(sources: list[Source]) -> dict[str, str]:
    """By path, as 2024-05-17T14:03:00 or a start of that."""
    command = ["exiftool", "-json", "-quiet", *(f"-{tag}" for tag in DATE_TAGS), "-@", "-"]
    paths = "\n".join(str(source.path) for source in sources)
    output = subprocess.run(command, input=paths.encode(), capture_output=True).stdout
    dates = {}
    for tags in json.loads(output):
        stated = (as_iso(str(tags.get(tag.rpartition(":")[2], ""))) for tag in DATE_TAGS)
        if found := next(filter(None, stated), None):
            dates[tags["SourceFile"]] = found
    return dates


def as_iso(text: str) -> str | None:
    """Not by veilcap's parser, which is under test."""
    match = re.match(r"(\d{4})\D(\d\d)\D(\d\d)(?:\D(\d\d:\d\d(?::\d\d)?))?", text)
    if not match:
        return None
    try:
        day = date(*map(int, match.group(1, 2, 3))).isoformat()
    except ValueError:
        return None
    return f"{day}T{match[4]}" if match[4] else day


def compare(folder: Path, shows_misses: bool) -> None:
    sources = [x for x in find_sources([folder], PHOTO_SUFFIXES) if is_picture(x)]
    expected = exiftool_dates(sources)
    start = time.process_time()
    found: dict[str, Metadata] = {str(x.path): read_metadata(x) for x in sources}
    reading = time.process_time() - start
    start = time.process_time()
    for source in sources:
        source.digest()
    hashing = time.process_time() - start

    misses = [x for x, when in expected.items() if not (found[x].taken or "").startswith(when)]
    agreed = len(expected) - len(misses)
    further = [path for path, metadata in found.items() if metadata.taken and path not in expected]
    print(
        f"| {folder.name} | {len(sources):,} | {len(expected):,} "
        f"| {agreed:,} ({agreed / max(len(expected), 1):.1%}) | {len(further)} "
        f"| {1000 * reading / len(sources):.2f} | {reading / hashing:.1f} |"
    )
    for path in [*misses, *further] if shows_misses else ():
        print(f"  {path}: ExifTool {expected.get(path)}, veilcap {found[path].taken}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--misses", action="store_true", help="list the files that differ")
    arguments = parser.parse_args()
    start = time.process_time()
    place_at(Position(48.86, 2.29))
    print(f"Loading the towns takes {time.process_time() - start:.2f} s of CPU, once.\n")
    print(
        "| Folder | Pictures | Dated by ExifTool | The same date | Dated only by veilcap "
        "| ms of CPU a file | Times the cost of hashing |\n| --- |" + " ---: |" * 6
    )
    for folder in arguments.folders:
        compare(folder, arguments.misses)


if __name__ == "__main__":
    main()
