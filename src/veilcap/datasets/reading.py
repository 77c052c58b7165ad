"""From a folder or a caption file to a `Dataset`."""

import logging
from collections.abc import Iterable

from veilcap.base.errors import VeilcapError
from veilcap.base.files import StrPath
from veilcap.base.garbage import collector_paused
from veilcap.ciphers.contract import CipherKey
from veilcap.datasets.dataset import Dataset, Example, Kind, Problem, Split, summarise
from veilcap.datasets.discovery import Found, discover_file, discover_folder
from veilcap.datasets.dividing import apply_given_splits, draw_missing, settle
from veilcap.datasets.items import Item, collect
from veilcap.datasets.layouts.listing import ReadContext
from veilcap.datasets.locating import locate, widen
from veilcap.datasets.matching import PhotoIndex
from veilcap.datasets.options import ReadOptions
from veilcap.metrics.checks import name_some
from veilcap.storage.finding import names_under
from veilcap.storage.sources import Source
from veilcap.storage.url import Place, Url
from veilcap.vault.locating import VaultLocator

logger = logging.getLogger(__name__)

_DEFAULTS = ReadOptions()
_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".jsonl", ".parquet", ".tar", ".tar.gz", ".tgz")
_NOTICES_LOGGED = 10


def read_dataset(
    path: StrPath,
    images: StrPath | None = None,
    *,
    need_photos: bool = True,
    options: ReadOptions = _DEFAULTS,
    key: CipherKey | None = None,
) -> Dataset:
    """Read a data set in any layout, and log a summary of its problems and notices.

    `images` is another folder to find the photos in, or their ciphertexts. Photos are found but
    not decoded, and an example without one is left out. With `need_photos=False` they are not
    looked for: every captioned image is kept, in file order, with its text unchanged.
    `key` opens caption files that were sealed with their photos.
    """
    dataset = gather(path, images, need_photos=need_photos, options=options, key=key)
    for notice in dataset.notices[:_NOTICES_LOGGED]:
        logger.warning("note: %s", notice)
    if len(dataset.notices) > _NOTICES_LOGGED:
        logger.warning("note: `veilcap data` shows all %d notes", len(dataset.notices))
    summary = "".join(f"\n  {line}" for line in summarise(dataset.problems, each=3))
    if not dataset.examples:
        raise VeilcapError(f"{path}: no photo can be used. Is --images needed?{summary}")
    if summary:
        logger.warning("problems in %s:%s", path, summary)
    return dataset


@collector_paused()
def gather(
    path: StrPath,
    images: StrPath | None,
    *,
    need_photos: bool,
    options: ReadOptions,
    key: CipherKey | None = None,
) -> Dataset:
    """`read_dataset` without logging. The result has no examples if no photo can be used."""
    locator = VaultLocator(key)
    place = _data_place(path, locator)
    if not place.exists():
        raise VeilcapError(f"{place}: no such file or folder")
    index = None
    if images is not None and need_photos:
        if not (folder := _data_place(images, locator)).is_dir():
            raise VeilcapError(f"{images}: no such folder (given as --images)")
        index = PhotoIndex(folder, names_under(folder))
    context = ReadContext(place if place.is_dir() else place.parent, options, not need_photos, key)
    if place.is_dir():
        files = context.plainly(names_under(place))
        found = discover_folder(files, index, context)
    else:
        files = context.plainly(names_under(context.root, depth=0) if need_photos else [])
        found = discover_file(context.plainly([place.name])[0], files, context)
    items = collect(found.listings)
    _check_captions(items, place, found)

    seeded: tuple[Split, ...] = ()
    if not need_photos:
        examples = _references(items)
    else:
        moved = index is not None
        if index is None:
            if not place.is_dir() and not all(item.entry.source for item in items):
                files = names_under(context.root)
            index = widen(PhotoIndex(context.root, files), items, found)
        photos = locate(items, index, found, moved=moved)
        apply_given_splits(items, context, found)
        examples, seeded = _examples(zip(items, photos, strict=True), context, found)
    for file, reason in found.others.items():
        if reason and file.lower().endswith(_TABLE_SUFFIXES):
            found.notices.append(f"passed over {reason}")
    return Dataset(
        place,
        " + ".join(dict.fromkeys(listing.layout for listing in found.listings)),
        tuple(examples),
        tuple(found.problems),
        tuple(found.notices),
        seeded,
        files=tuple(listing.label for listing in found.listings if listing.label),
        listed=(len(items), sum(len(item.entry.captions) for item in items)),
        read_from=tuple(map(context.path, sorted(context.opened - set(found.others)))),
    )


def _data_place(given: StrPath, locator: VaultLocator) -> Place:
    place = locator.locate(given)
    if isinstance(place, Url) and not place.is_secret:
        raise VeilcapError(f"{place}: a data set is read from a disk, or from a vault with --key")
    return place


def _check_captions(items: list[Item], path: Place, found: Found) -> None:
    """Take over the readers' findings, and refuse a data set without a single caption."""
    for listing in found.listings:
        found.problems += listing.problems
        found.notices += listing.notices
        if failed := [name for name in listing.failed if name not in listing.entries]:
            found.notices.append(
                f"{listing.label}: left out, since captioning them failed: {name_some(failed)}"
            )
    reported = {problem.file for problem in found.problems}
    for item in items:
        if not item.entry.captions and item.entry.name not in reported:
            found.problems.append(item.problem(Kind.NO_CAPTION, "has no caption"))
    if empty := [item.name for item in items if "" in item.entry.captions]:
        found.notices.append(
            f"images with an empty reference, which is scored as it is: {len(empty):,}, "
            f"such as {empty[0]}"
        )
    if not any(item.entry.captions for item in items):
        details = "".join(f"\n  {line}" for line in summarise(found.problems, each=3))
        files = ", ".join(listing.label or listing.layout for listing in found.listings[:3])
        raise VeilcapError(f"{path}: there is no usable caption in {files}{details}")


def _references(items: list[Item]) -> list[Example]:
    examples: dict[str, Example] = {}
    for item in items:
        if captions := item.entry.captions:
            id = item.entry.id or item.name
            if id in examples and examples[id].source.name != item.name:
                id = item.name  # the ids restart in each file
            source = item.entry.source or Source(item.name, item.listing.context.root / item.name)
            earlier = examples.get(id) or Example(id, source, (), "test")
            exported = earlier.exported + item.entry.exported
            examples[id] = Example(id, source, (*earlier.captions, *captions), "test", exported)
    return list(examples.values())


def _examples(
    located: Iterable[tuple[Item, Source | Problem]], context: ReadContext, found: Found
) -> tuple[list[Example], tuple[Split, ...]]:
    # Two spellings of a name are one photo, which must not end up in two splits.
    photos: dict[tuple[str, int], tuple[Source, list[Item]]] = {}
    for item, photo in located:
        if not item.entry.captions:
            continue
        if not item.splits:
            label = f" ({item.entry.splits[0]!r} is not known)" if item.entry.splits else ""
            absent = ", and has no photo" if isinstance(photo, Problem) else ""
            found.problems.append(item.problem(Kind.NO_SPLIT, f"is in no split{label}{absent}"))
        elif isinstance(photo, Problem):
            found.problems.append(photo)
        else:
            photos.setdefault((str(photo.path), photo.offset), (photo, []))[1].append(item)
    groups = list(photos.values())
    splits = [settle(spellings, found) for _, spellings in groups]
    seeded = draw_missing([spellings[0].name for _, spellings in groups], splits, context, found)
    examples: dict[str, Example] = {}
    for (source, spellings), split in zip(groups, splits, strict=True):
        ids = (spellings[0].entry.id or source.name, source.name, str(source.path))
        id = next(id for id in ids if id not in examples)
        captions = tuple(caption for item in spellings for caption in item.entry.captions)
        examples[id] = Example(id, source, captions, split)
    return list(examples.values()), seeded
