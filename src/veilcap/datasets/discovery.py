"""Which of a folder's files hold its captions."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from veilcap.base.errors import FormatError, VeilcapError
from veilcap.ciphers import cipher_of
from veilcap.datasets.caption_files import HEAD_BYTES, read_caption_file
from veilcap.datasets.dataset import Kind, Problem, Split
from veilcap.datasets.layouts.columns import UnclearColumnsError
from veilcap.datasets.layouts.listing import Listing, NoCaptionsError, ReadContext
from veilcap.datasets.layouts.parquet import is_parquet, read_parquet
from veilcap.datasets.layouts.sidecar import (
    is_sidecar_name,
    pair_sidecars,
    read_json_sidecars,
    read_sidecars,
)
from veilcap.datasets.layouts.webdataset import is_tar, read_shards
from veilcap.datasets.matching import PhotoIndex
from veilcap.datasets.names import is_photo_name, name_key, words
from veilcap.datasets.splits import split_named

# Documents and programs may quote captions, but are never the place where they are kept.
_PROSE_SUFFIXES = {".md", ".rst", ".html", ".htm", ".xml", ".xmp", ".log", ".py", ".ipynb", ".sh"}
_PROSE_WORDS = {"readme", "license", "licence", "changelog"}


@dataclass
class Found:
    """What is known so far. Later steps add their own problems and notices."""

    listings: list[Listing] = field(default_factory=list)
    others: dict[str, str] = field(default_factory=dict)  # files without captions, and why not
    problems: list[Problem] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)


def discover_file(file: str, siblings: list[str], context: ReadContext) -> Found:
    """The captions in the file that the user named."""
    head = _head(file, context)
    if is_tar(head):
        found = Found([read_shards([file], context)])
    elif is_parquet(head):
        found = Found(read_parquet([file], context))
    else:
        found = Found(read_caption_file(file, head, context))
    _choose(found, context)
    found.others = {other: "" for other in siblings if other != file}
    return found


def discover_folder(files: list[str], elsewhere: PhotoIndex | None, context: ReadContext) -> Found:
    """The captions among a folder's files. Their photos may be `elsewhere`."""
    found = Found()
    sidecars = pair_sidecars(list(filter(is_sidecar_name, files)), files, elsewhere)
    records = pair_sidecars([x for x in files if x.lower().endswith(".json")], files, elsewhere)
    records = records if len(records) > 1 or sidecars else {}  # a lone train.json may list all
    # img2dataset describes each shard, be it a folder or a tar file, in a Parquet file of its name.
    described = {x[:-4] if x.endswith(".tar") else x.rpartition("/")[0] for x in files}
    shards, tables, failures = [], [], []
    for file in files:
        if file in sidecars or file in records or not _may_hold_captions(file, context):
            continue
        if file.endswith(".parquet") and file[:-8] in described and file[-9].isdigit():
            continue
        if "lemma" in words(PurePosixPath(file).name):
            found.notices.append(f"{file}: passed over as lemmatised. To use it, give its path.")
            continue
        try:
            head = _head(file, context)
            if is_tar(head):
                shards.append(file)
            elif is_parquet(head):
                tables.append(file)
            elif _is_list(file) and _holds_only_names(head, files):
                found.others[file] = ""  # a comma in a name must not make it a table
            else:
                found.listings += read_caption_file(file, head, context)
        except NoCaptionsError as error:
            found.others[file] = str(error)
        except VeilcapError as error:
            failures.append((file, error))

    captioned = {name for names in sidecars.values() for name in names}
    records = {file: names for file, names in records.items() if not captioned.issuperset(names)}
    if context.options.layout != "sidecar" and not all(x.guessed for x in found.listings):
        records = {}  # they are then some downloader's notes
    readers: list[tuple[list[str], Callable[[], list[Listing]]]] = [
        (tables, lambda: read_parquet(tables, context)),
        (list(records), lambda: [read_json_sidecars(records, context)]),
    ]
    for group, read in readers:
        try:
            found.listings += read() if group else []
        except NoCaptionsError as error:
            found.others[group[0]] = str(error)
        except VeilcapError as error:
            failures.append((group[0], error))

    # A tar beside loose photos and their captions is the archive that they came from.
    is_unpacked = bool(found.listings or sidecars) and any(map(is_photo_name, files))
    if shards and is_unpacked and context.options.layout != "webdataset":
        found.notices.append(f"{shards[0]}: passed over. --read layout=webdataset reads tar files.")
    elif shards:
        try:
            found.listings.append(read_shards(shards, context))
        except NoCaptionsError as error:
            found.others[shards[0]] = str(error)

    # Text files without a photo are sidecars too, if others are or if no photos are needed.
    if not found.listings and (sidecars or (context.verbatim and not failures)):
        orphans = (file for file in found.others if is_sidecar_name(file) and not _is_list(file))
        sidecars |= {file: [file.rpartition(".")[0]] for file in orphans}
    if not (sidecars or found.listings or failures):  # photo programs leave these in any set
        packets = [file for file in files if file.lower().endswith(".xmp")]
        sidecars = {file: [file[:-4]] for file in packets if context.verbatim}
        sidecars |= pair_sidecars(packets, files, elsewhere)
    if sidecars:
        found.listings.append(read_sidecars(sidecars, context))

    if failures and all(listing.guessed for listing in found.listings):
        raise failures[0][1]
    for file, failure in failures:
        if isinstance(failure, UnclearColumnsError) and not split_named(file):
            found.notices.append(f"passed over {failure}")
        else:
            found.problems.append(Problem(Kind.UNREADABLE_FILE, file, str(failure)))
    _choose(found, context)
    return found


def _head(file: str, context: ReadContext) -> bytes:
    head = (source := context.source(file)).read(HEAD_BYTES)
    if (cipher := cipher_of(source)) and cipher.seals_files:
        raise NoCaptionsError(f"{file}: is encrypted. Pass --key to read it.")
    if is_tar(head) and file in context.sealed:
        raise NoCaptionsError(f"{file}: a shard is read in place. Unpack it, then encrypt that.")
    return head


def _may_hold_captions(file: str, context: ReadContext) -> bool:
    if is_photo_name(file):
        return False
    path = PurePosixPath(file)
    is_prose = path.suffix.lower() in _PROSE_SUFFIXES or _PROSE_WORDS & set(words(path.stem))
    is_lock = path.name.startswith("~$")  # Excel leaves one while a workbook is open
    return not is_prose and not is_lock and context.path(file).is_file()


def _is_list(file: str) -> bool:
    """Whether a name is like `train.txt`, and unlike `train_017.txt`."""
    stem = PurePosixPath(file).stem
    return split_named(stem) is not None and not stem[-1].isdigit()


def _holds_only_names(head: bytes, files: list[str]) -> bool:
    lines = {line.strip() for line in head.decode("utf-8-sig", "replace").splitlines()[:50]}
    return lines <= {"", *(file.rpartition("/")[2] for file in files)}


def _choose(found: Found, context: ReadContext) -> None:
    """Keep the listings that make up one data set. Rival captions for a photo are an error."""
    wanted = context.options.layout
    listings = [listing for listing in found.listings if wanted in (None, listing.layout)]
    if not listings:
        reasons = [f"{_title(other)}: the layout is {other.layout}" for other in found.listings]
        reasons += [*found.notices, *found.others.values()]
        details = "".join(f"\n  {reason}" for reason in reasons[:5])
        what = f"{wanted} captions" if wanted else "captions"
        raise FormatError(f"{context.root}: no {what} were found{details}")
    if len(listings) == 1:
        found.listings = listings
        return

    # The surest come first, so that it is the others that are passed over.
    listings.sort(key=lambda listing: (listing.guessed, listing_split(listing) is None))
    in_splits = len({listing_split(listing) for listing in listings} - {None}) > 1
    found.listings = []
    owners: dict[str, Listing] = {}
    for listing in listings:
        keys = _captions_by_photo(listing)
        split = listing_split(listing)
        rivals = (owners[key] for key in keys if key in owners)
        rival = next((r for r in rivals if split is None or listing_split(r) == split), None)
        is_sibling = split and listing_split(listings[0])
        if listing.guessed and not listings[0].guessed and not is_sibling:
            found.others[listing.file] = f"{_title(listing)}: no column is named caption"
        elif rival is None:
            found.listings.append(listing)
            owners.update(dict.fromkeys(keys, listing))
        elif (in_splits and split is None) or keys == _captions_by_photo(rival):
            found.notices.append(f"{_title(listing)}: passed over, as it repeats {_title(rival)}")
        else:
            advice = "Give the path of the one to use"
            if listing.file == rival.file and listing.sheet:
                advice = f"Choose, as in --read 'sheet={rival.sheet}'"
            elif listing.layout != rival.layout:
                advice += f", or choose as in --read layout={listing.layout}"
            raise FormatError(
                f"{context.root}: {_title(rival)} and {_title(listing)} give different captions "
                f"for the same photos. {advice}."
            )


def listing_split(listing: Listing) -> Split | None:
    """The split that the names of a listing's sheet, file or folders imply."""
    return split_named(f"{listing.file}/{listing.sheet or ''}")


def _title(listing: Listing) -> str:
    return listing.label or f"the {listing.layout} files"


def _captions_by_photo(listing: Listing) -> dict[str, list[str]]:
    # In two image folders, the same name means two photos.
    folder = listing.folder if listing.layout == "huggingface" else ""
    return {name_key(folder + entry.name): entry.captions for entry in listing.entries.values()}
