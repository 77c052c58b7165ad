"""Giving each item its photo, and accounting for the photos that no item claims."""

import os
from collections import Counter
from pathlib import Path

from veilcap.ciphers import plain_name
from veilcap.datasets.dataset import Kind, Problem
from veilcap.datasets.discovery import Found
from veilcap.datasets.items import Item
from veilcap.datasets.matching import Match, PhotoIndex
from veilcap.datasets.names import is_original, is_photo_name, split_suffixes
from veilcap.storage.finding import names_under
from veilcap.storage.places import address
from veilcap.storage.sources import Source


def widen(index: PhotoIndex, items: list[Item], found: Found) -> PhotoIndex:
    """Captions in a folder of their own, such as `annotations`, have their photos next door."""
    if not all(map(is_original, index.photos)) or all(item.entry.source for item in items):
        return index
    # Not by `resolve`, which would follow links.
    root = (Path(address(index.root)) if isinstance(index.root, Path) else index.root).parent
    wider = PhotoIndex(root, names_under(root, depth=2))
    if not any(wider.find(item.name).files for item in items):
        return index
    found.notices.append(f"{index.root} holds no photos, so they are taken from {root}")
    return wider


def locate(
    items: list[Item], index: PhotoIndex, found: Found, *, moved: bool
) -> list[Source | Problem]:
    """For each item its photo, or why it has none. `moved` is true under --images."""
    known = [None if moved else item.entry.source or _outside(item) for item in items]
    matches = [
        Match([]) if source else _find(item, index, "" if moved else item.listing.folder)
        for item, source in zip(items, known, strict=True)
    ]
    claims = Counter(file for match in matches for file in match.files[:1])
    results: list[Source | Problem] = []
    loose = []
    for item, source, match in zip(items, known, matches, strict=True):
        if source:
            results.append(source)
        elif len(match.files) > 1:
            choices = " or ".join(match.files[:2])
            apart = len({file.rpartition("/")[0] for file in match.files}) > 1
            advice = "Name the folder to use with --images" if apart else "Write its name in full"
            what = f"could be {choices}. {advice}."
            results.append(item.problem(Kind.MISSING_PHOTO, what))
        elif not match.files or (match.loose and claims[match.files[0]] > 1):
            results.append(item.problem(Kind.MISSING_PHOTO, f"is not in {index.root}"))
        else:
            item.file = match.files[0]
            results.append(Source(_full_name(item.name, item.file), index.root / item.file))
            loose += [item] * match.loose
    if loose:
        found.notices.append(
            f"photos found under another folder or extension than the one written: {len(loose):,}, "
            f"such as {loose[0].file} for {loose[0].name}"
        )
    if not all(item.entry.source for item in items):
        _note_unclaimed(index, matches, known, found)
    return results


def _find(item: Item, index: PhotoIndex, near: str) -> Match:
    match = index.find(item.name, near)
    return index.find(item.entry.alias, near) if item.entry.alias and not match.files else match


def _outside(item: Item) -> Source | None:
    """The photo at a written path that the index may not cover: absolute, `../` or hidden."""
    written = item.entry.written
    if written == item.entry.name and not written.startswith("."):
        return None
    listing = item.listing
    if not isinstance(listing.context.root, Path):  # nothing in a vault leads out of it
        return None
    path = os.path.normpath(listing.context.root / listing.folder / written.replace("\\", "/"))
    is_photo = is_photo_name(path) and os.path.isfile(path)  # noqa: PTH113 (this never raises)
    return Source(item.name, Path(path)) if is_photo else None


def _full_name(name: str, file: str) -> str:
    """A name that was written without an extension gets its photo's."""
    if is_photo_name(name):
        return name
    return name + split_suffixes(plain_name(file))[1]


def _note_unclaimed(
    index: PhotoIndex, matches: list[Match], known: list[Source | None], found: Found
) -> None:
    claimed = {file for match in matches for file in match.files}
    claimed |= {
        Path(os.path.relpath(str(source.path), str(index.root))).as_posix()
        for source in known
        if source and source.size is None
    }
    used = {file.rpartition("/")[0] for file in claimed}
    elsewhere: Counter[str] = Counter()
    for file in index.photos:
        if file in claimed or plain_name(file) in claimed or is_original(file):
            continue
        if (folder := file.rpartition("/")[0]) in used:
            found.problems.append(Problem(Kind.NO_CAPTION, file, f"{file} has no caption"))
        else:
            elsewhere[folder or "."] += 1
    if elsewhere:
        found.notices.append(
            f"photos in folders that no caption refers to: {elsewhere.total():,}, "
            f"in {', '.join(list(elsewhere)[:3])}{' and others' * (len(elsewhere) > 3)}"
        )
