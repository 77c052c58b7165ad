"""From a user's files, folders, URLs and lists to sources."""

import codecs
import logging
import os
import re
import sys
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from veilcap.base.errors import FormatError, VeilcapError
from veilcap.base.files import PARTIAL_FILES, StrPath
from veilcap.storage.placeholders import FOLDER_STUB_SUFFIX, is_placeholder, offloaded_name
from veilcap.storage.places import AS_STORED, Locator, locate
from veilcap.storage.sources import Source
from veilcap.storage.url import Place, Url

logger = logging.getLogger("veilcap")

EVERY_FILE = frozenset({""})  # as a set of suffixes
# Thumbnails, bins and snapshots: of Windows, macOS, Synology, QNAP and Lightroom. See files.js too.
_LITTER = re.compile(
    r"(?i)thumbs\.db|desktop\.ini|__macosx|\$recycle\.bin|recycler|system volume information"
    r"|@eadir|@tmp|[#@]recycle|#snapshot|@recently-snapshot|@__thumb|lost\+found|.*\.lrdata"
)
# The previews, edited copies and databases in the libraries of Apple's Photos, iPhoto, Aperture,
# iMovie and Final Cut, and of Capture One. The originals lie in other folders of the library.
_LIBRARY_CACHE = re.compile(
    r"(?i)\.(photos?library|(migrated)?(photo|ap)library)/((scopes/[^/]+/)?resources"
    r"|private|internal|database|thumbnails|previews|modified|data|data\.noindex)/$"
    r"|\.(imovielibrary|fcpbundle)/[^/]+/(render files|analysis files|transcoded media)/$"
    r"|(\.cocatalog|/captureone)/cache/$"
)


def _is_library_cache(top: Place, below: str) -> bool:
    """Whether the folder `below`, which ends in a slash, is one. `top` itself is never left out."""
    return _LIBRARY_CACHE.search(f"/{top.name}/{below}") is not None


def is_litter(name: str, takes_hidden: bool = False, takes_placeholders: bool = False) -> bool:
    """Whether a file or folder name is one that systems leave beside photos."""
    if takes_hidden:
        return fnmatchcase(name, PARTIAL_FILES)
    if takes_placeholders:  # iCloud hides its stubs
        name = offloaded_name(name) or name
    return name.startswith(".") or _LITTER.fullmatch(name) is not None


def walk(
    folder: Path,
    depth: int | None = None,
    takes_hidden: bool = False,
    takes_placeholders: bool = False,
) -> list[str]:
    """The names of all files but litter, down to `depth` folders below `folder`, in a fixed order.

    Links to folders are followed last, and no folder is listed twice. One that cannot be listed
    is named like a file, so that reading it reports the cause. With `takes_hidden`, so is a
    link that is not followed.
    """
    names, seen = [], set()
    top = Path(os.path.realpath(folder))
    waiting = deque([("", top)])
    while waiting:
        prefix, real = waiting.popleft()
        if real in seen or real in top.parents:
            names += [prefix.removesuffix("/")] * takes_hidden
            continue
        seen.add(real)
        try:
            entries = sorted(os.scandir(folder / prefix), key=lambda entry: entry.name)
        except OSError:
            names.append(prefix.removesuffix("/"))
            continue
        for entry in entries:
            if is_litter(entry.name, takes_hidden, takes_placeholders):
                continue
            is_link, below = entry.is_symlink(), f"{prefix}{entry.name}/"
            if not (_is_folder(entry) if is_link else entry.is_dir()):
                names.append(prefix + entry.name)
            elif not takes_hidden and _is_library_cache(top, below):
                continue
            elif prefix.count("/") != depth and is_link:
                waiting.append((below, Path(os.path.realpath(entry))))
            elif prefix.count("/") != depth:
                waiting.appendleft((below, real / entry.name))
    return sorted(names, key=_walking_order)


def _walking_order(name: str) -> tuple[list[str], str]:
    *folders, file = name.split("/")
    return folders, file


class _Wanted(NamedTuple):
    """Which of a folder's files are inputs."""

    suffixes: frozenset[str]
    takes_hidden: bool = False
    takes_placeholders: bool = False  # of files that would be inputs, so that a job can name them
    locator: Locator = AS_STORED


def gather_inputs(
    inputs: Sequence[StrPath] | None,
    files_from: Path | None,
    suffixes: frozenset[str],
    takes_hidden: bool = False,
    takes_placeholders: bool = False,
    locator: Locator = AS_STORED,
) -> list[Source]:
    """Every source that the user named; in folders, the files that end in one of `suffixes`."""
    if not inputs and files_from is None:
        raise VeilcapError("no input was given. Name files or folders, or pass --files-from.")
    wanted = _Wanted(suffixes, takes_hidden, takes_placeholders, locator)
    sources = find_sources(inputs or [], *wanted)
    if files_from is not None:
        sources += find_listed(files_from, *wanted)
    if not sources:
        places = ", ".join(str(locate(path)) for path in [*(inputs or []), files_from] if path)
        kinds = " ".join(sorted({suffix[suffix.rfind(".") :] for suffix in suffixes}))
        looked_for = "any file" if "" in suffixes else kinds
        raise VeilcapError(f"{places}: no input found (looked for {looked_for})")
    return sources


def find_sources(
    inputs: Iterable[StrPath],
    suffixes: frozenset[str],
    takes_hidden: bool = False,
    takes_placeholders: bool = False,
    locator: Locator = AS_STORED,
) -> list[Source]:
    """Files as given, and each folder's files that end in one of `suffixes`."""
    wanted = _Wanted(suffixes, takes_hidden, takes_placeholders, locator)
    return [source for given in inputs for source in _find(locator.locate(given), wanted)]


def _find(place: Place, wanted: _Wanted) -> list[Source]:
    suffixes, takes_hidden, takes_placeholders, locator = wanted

    def picked(files: dict[str, Place]) -> list[Source]:
        listed = _in_order(place, locator.opened(place, files), takes_hidden, takes_placeholders)
        return _pick((Source(x or place.name, file) for x, file in listed.items()), place, wanted)

    has_suffix = place.suffix and place.name.lower().endswith(tuple(suffixes - EVERY_FILE))
    if isinstance(place, Path):
        if _is_folder(place):
            names = walk(place, None, takes_hidden, takes_placeholders)
            return picked({name: place / name for name in names})
    # A URL with an input's suffix is taken at its word, so a long list of them costs no requests.
    elif not (place.on_web or has_suffix) and (files := _listing(place)):
        return picked(files)
    return [Source(place.name, place)]  # a file, or nothing at all, which reading will report


def names_under(folder: Place, depth: int | None = None) -> list[str]:
    """`walk` for any place. It warns of files that could not be listed."""
    if isinstance(folder, Path):
        return walk(folder, depth)
    files = _in_order(folder, _listing(folder.as_root()))
    for name in [name for name, file in files.items() if _could_not_be_listed(file)]:
        try:
            Source(name, files.pop(name)).read()
        except VeilcapError as error:
            logger.warning(f"warning: {error}")
    return [name for name in files if depth is None or name.count("/") <= depth]


def _listing(folder: Url) -> dict[str, Place]:
    return {file.below: file for file in folder.files() if file.below}


def _in_order(
    top: Place,
    files: dict[str, Place],
    takes_hidden: bool = False,
    takes_placeholders: bool = False,
) -> dict[str, Place]:
    """And without litter, which `walk` has left out already."""

    def has_litter(name: str) -> bool:
        parts = (part for part in name.split("/") if part not in (".", ".."))
        if any(is_litter(part, takes_hidden, takes_placeholders) for part in parts):
            return True
        folders = accumulate(f"{part}/" for part in name.split("/")[:-1])
        return not takes_hidden and any(_is_library_cache(top, below) for below in folders)

    if all(isinstance(file, Path) for file in files.values()):
        return files
    return {x: files[x] for x in sorted(files, key=_walking_order) if not has_litter(x)}


def find_listed(
    listing: Path,
    suffixes: frozenset[str],
    takes_hidden: bool = False,
    takes_placeholders: bool = False,
    locator: Locator = AS_STORED,
) -> list[Source]:
    """`find_sources` for a list of inputs, one a line; `-` is standard input.

    A file listed by a relative path keeps that path as its name, so that a list can pick photos
    of one name from several folders.
    """
    try:
        data = sys.stdin.buffer.read() if str(listing) == "-" else listing.read_bytes()
    except OSError as error:
        raise VeilcapError(f"{listing}: cannot be read ({error.strerror})") from error
    if b"\0" in data:
        raise FormatError(f"{listing}: not a list of inputs. Save it as UTF-8, one name a line.")
    sources = []
    for raw in data.removeprefix(codecs.BOM_UTF8).splitlines():
        line = raw.decode(sys.getfilesystemencoding(), "surrogateescape")
        # Spreadsheets and "Copy as path" add spaces and quotes, but a real name may have them too.
        text = line if os.path.lexists(line) else line.strip().strip('"')
        if not text:
            continue
        path, place = locate(text), locator.locate(text)
        is_relative = isinstance(path, Path) and not path.anchor and ".." not in path.parts
        if is_relative and not (_is_folder(place) if isinstance(place, Path) else place.is_dir()):
            sources.append(Source(Path(text).as_posix(), place))
        else:
            sources += _find(place, _Wanted(suffixes, takes_hidden, takes_placeholders, locator))
    return sources


def _is_folder(path: StrPath) -> bool:
    return os.path.isdir(path)  # noqa: PTH112  (`Path.is_dir` raises where access is denied)


def _could_not_be_listed(listed: Place) -> bool:
    return _is_folder(listed) if isinstance(listed, Path) else listed.is_fault


def _stands_for_input(source: Source, endings: tuple[str, ...]) -> bool:
    name = offloaded_name(source.path.name)
    if name is None or not is_placeholder(source):
        return False
    return name.lower().endswith(endings) or source.path.suffix == FOLDER_STUB_SUFFIX


def _pick(found: Iterable[Source], folder: Place, wanted: _Wanted) -> list[Source]:
    sources, endings = [], tuple(wanted.suffixes)
    others: Counter[str] = Counter()
    for source in found:
        path, name = source.path, source.path.name.lower()
        is_stub = wanted.takes_placeholders and _stands_for_input(source, endings)
        is_whole_vault = wanted.takes_hidden and source.is_secret  # `decrypt` misses no file
        if is_stub or is_whole_vault or name.endswith(endings) or _could_not_be_listed(path):
            sources.append(source)
        elif path.suffix and any(x.endswith(path.suffix.lower()) for x in endings):  # a.mp4.age
            others["".join(Path(name).suffixes[-2:])] += 1
        else:
            others[path.suffix.lower() or "with no suffix"] += 1
    if others:
        kinds = ", ".join(f"{count:,} {suffix}" for suffix, count in others.most_common(5))
        more = ", and more" if len(others) > 5 else ""
        logger.info("%s: passed over files of other kinds: %s%s", folder, kinds, more)
    return sources
