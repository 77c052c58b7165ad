"""Files that are gone: naming them, dropping them, and erasing them with their corrections."""

import logging
import os
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

from veilcap.base.errors import VeilcapError
from veilcap.documents.document import at_page
from veilcap.index.catalogue import Catalogue, File, Known
from veilcap.index.corrections import Corrections
from veilcap.index.entries import folder_prefixes, from_blob
from veilcap.index.matching import Row
from veilcap.storage.places import Locator, holds_files, is_missing
from veilcap.storage.url import is_url
from veilcap.text.printing import printable

log = logging.getLogger(__name__)

_NAMED_OF_A_FOLDER = 5  # files, if the whole of it is missing


def missing_locations(
    known: Mapping[str, Known],
    listed: Collection[File],
    folders: Sequence[str],
    with_corrected: bool,
    locator: Locator,
) -> set[str]:
    """Of the files below the folders that were listed; if asked, also of corrected local ones."""
    present = {file.location for file in listed}
    given = (from_blob(folder_prefixes(folder)[1]) for folder in folders)  # perhaps empty by now
    roots = tuple({*given, *map(_root_of, listed)})
    unlisted = {
        file.location
        for file in known.values()
        if file.location not in present
        and (
            file.location.startswith(roots)
            or (with_corrected and file.was_corrected and not is_url(file.location))
        )
    }
    return {location for location in unlisted if is_missing(location, locator)}


def name_missing(files: Iterable[Known], locator: Locator) -> None:
    """Each by its name, unless its whole folder is gone."""
    by_folder = _by_folder(files)
    for folder, names in by_folder.items():
        if is_url(folder) or holds_files(folder, locator) or len(names) <= _NAMED_OF_A_FOLDER:
            for name in names:
                log.warning(f"warning: {name}: is in the index, but the file is missing.")
        else:
            log.warning(f"warning: {folder}: is missing or empty. It held {some_names(names)}.")
    if by_folder:
        log.warning("They stay in the index. --prune drops those whose folder is still there.")


def name_kept(catalogue: Catalogue, but_for: Collection[int] = ()) -> None:
    """The corrections that have lost their files, but for those of some lineages."""
    kept = [x for x in Corrections(catalogue.database).kept() if x.lineage not in but_for]
    for correction in kept:
        log.warning(
            f"{correction.name}: no file holds this picture now. Its correction is kept in case "
            "it comes back."
        )
    if kept:
        log.warning(
            "Such corrections stay out of search and exports. `veilcap corrections` shows them. To "
            "erase one for good, run `veilcap index -o INDEX --forget NAME` with the name above."
        )


def prune(catalogue: Catalogue, present: Collection[File]) -> int:
    """Drop the files that are gone, and return how many. Those that are `present` were just seen.

    A folder that is missing or empty may be a disk that is not mounted, so its files stay.
    """
    locations = {file.location for file in present}
    listed = {_folder_of(file.location) for file in present if file.source.remote}
    is_there = cache(lambda folder: folder in listed or holds_files(folder, catalogue.locator))
    is_gone = cache(partial(is_missing, locator=catalogue.locator))  # pages share a location
    missing = {
        place: file
        for place, file in catalogue.known().items()
        if file.location not in locations and is_gone(file.location)
    }
    gone = {place: x for place, x in missing.items() if is_there(_folder_of(x.location))}
    for folder, names in _by_folder(x for place, x in missing.items() if place not in gone).items():
        log.warning(
            f"warning: {folder}: is missing or empty, as a disk that is not mounted would be, so "
            f"these stay in the index: {some_names(names)}. If it is gone for good, --forget "
            "erases it, together with its corrections."
        )
    dropped = _drop(catalogue, gone, ())
    name_kept(catalogue)
    return dropped


def forget(catalogue: Catalogue, targets: Sequence[str]) -> int:
    """Erase all that the index has of these files and folders. Returns how many files went."""
    known = catalogue.known()
    held, kept = _held(catalogue, known), Corrections(catalogue.database).kept()
    by_label = {x.name: x.lineage for x in kept if "#earlier=" in x.name}

    chosen: list[Row] = []
    for target in targets:
        labelled = [lineage for x, lineage in by_label.items() if _spelling(x) == _spelling(target)]
        chosen += [Row(target, "", x, None) for x in labelled] or _meant_by(target, held)
    return erase_rows(catalogue, known, chosen)


def _held(catalogue: Catalogue, known: Mapping[str, Known]) -> list[Row]:
    held = [Row(x.name, x.location, x.lineage, place) for place, x in known.items()]
    kept = Corrections(catalogue.database).kept()
    return held + [Row(*file, x.lineage, None) for x in kept for file in x.files]


def erase_rows(catalogue: Catalogue, known: Mapping[str, Known], chosen: Sequence[Row]) -> int:
    """With their corrections. Returns how many files went."""
    gone = {x.place: known[x.place] for x in chosen if x.place}
    copies = {x.lineage: x.name for place, x in known.items() if place not in gone}
    corrections = Corrections(catalogue.database)
    corrected, kept = corrections.lineages(), corrections.kept()
    names = {x.lineage: x.name for x in chosen if x.lineage in corrected}

    dropped = _drop(catalogue, gone, names.keys() - copies.keys())
    for lineage, name in names.items():
        if lineage in copies:
            log.warning(f"{name}: its correction remains with its copy, {copies[lineage]}.")
        else:
            log.info(f"{name}: its correction is erased, with all earlier versions.")
    locations = {file.location for file in gone.values()}
    name_kept(catalogue, {x.lineage for x in kept if locations.isdisjoint(dict(x.files).values())})
    return dropped


def _meant_by(target: str, held: Sequence[Row]) -> list[Row]:
    """`target` is a file or a folder, by its name in results or by its path or URL."""
    meanings: dict[str, list[Row]] = defaultdict(list)  # by the path that it would stand for
    written, page = _without_page(target)
    name = _spelling(written.replace(os.sep, "/").rstrip("/"))
    path = _spelling(written.rstrip("/") if is_url(written) else os.path.abspath(written))  # noqa: PTH100
    for each in held if written else ():
        file_name, own_page = _without_page(each.name)
        if page and page != (own_page or "1"):
            continue
        file_name, location = _spelling(file_name), _spelling(each.location)
        if _is_within(location, path):
            meanings[path].append(each)
        if _is_within(file_name, name):
            below = len(file_name) - len(name)
            meanings[location[: len(location) - below]].append(each)
    if len(meanings) > 1:
        choices = ", or ".join(at_page(x, int(page or 1)) for x in sorted(meanings))
        raise VeilcapError(
            f"--forget {target}: could mean {choices}. Nothing was erased. Give the whole path."
        )
    if not meanings:
        alike = sorted({x.name for x in held if name and f"/{name}" in f"/{_spelling(x.name)}"})
        advice = f" It has these, whose names are like it: {some_names(alike)}." if alike else ""
        raise VeilcapError(
            f"--forget {target}: nothing was erased, since the index has no file or folder of that "
            f"name or path.{advice}"
        )
    [(meant, found)] = meanings.items()
    listed = [each for each in found if each.place and _spelling(each.location) == meant]
    return listed or found  # a file's name does not mean the pictures that it held before


def _without_page(name: str) -> tuple[str, str]:
    """And that page's number, or "". A file's own name may have "#page=" within it."""
    file, separator, page = name.rpartition("#page=")
    return (file, page) if separator and page.isdecimal() else (name, "")


def _drop(catalogue: Catalogue, files: Mapping[str, Known], erased: Collection[int]) -> int:
    corrections = Corrections(catalogue.database)
    corrections.note_files()  # or a correction would be left without a name
    catalogue.drop(files, erased)
    corrections.note_files()  # or it would keep the name of a copy that was dropped
    first_pages = {file.location: file.name for file in reversed(_in_order(files.values()))}
    for name in sorted(first_pages.values()):
        log.info(f"{name}: dropped from the index.")
    catalogue.database.scrub()
    return sum(file.page == 1 or file.time is None for file in files.values())  # a video is one


def _in_order(files: Iterable[Known]) -> list[Known]:
    return sorted(files, key=lambda file: (file.location, file.page))


def _by_folder(files: Iterable[Known]) -> dict[str, list[str]]:
    names = defaultdict(list)
    for file in _in_order(files):
        if file.page == 1:
            names[_folder_of(file.location)].append(file.name)
    return names


def some_names(names: Sequence[str]) -> str:
    more = len(names) - _NAMED_OF_A_FOLDER
    return ", ".join(names[:_NAMED_OF_A_FOLDER]) + (f" and {more:,} more" if more > 0 else "")


def _spelling(text: str) -> str:
    """Equal for a name and for how the text format, or another system, spells it."""
    return unicodedata.normalize("NFC", printable(text))


def _is_within(text: str, prefix: str) -> bool:
    return text == prefix or text.startswith((f"{prefix}/", f"{prefix}{os.sep}"))


def _root_of(file: File) -> str:
    """The folder that was given, with its separator; or the one that holds a file given alone."""
    return file.location[: -len(file.source.name)]


def _folder_of(location: str) -> str:
    return location.rpartition("/")[0] if is_url(location) else str(Path(location).parent)
