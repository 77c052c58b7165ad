"""WebDataset tar shards. Nothing is unpacked: a photo is read from its place in the shard."""

import hashlib
import tarfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from veilcap.base.errors import FormatError
from veilcap.datasets.dataset import Kind, Problem
from veilcap.datasets.layouts.listing import Listing, NoCaptionsError, ReadContext, as_text
from veilcap.datasets.layouts.records import captions_in
from veilcap.datasets.layouts.sidecar import is_sidecar_name, read_lines
from veilcap.datasets.names import is_photo_name, safe_name
from veilcap.datasets.splits import split_named
from veilcap.storage.finding import is_litter
from veilcap.storage.sources import Source
from veilcap.storage.url import Place
from veilcap.text.reading import json_values

_BLOCK = tarfile.BLOCKSIZE


def is_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar" and b"\0" in head[:257]


def read_shards(shards: list[str], context: ReadContext) -> Listing:
    """One listing for all shards, because a photo may repeat anywhere among them."""
    listing = Listing(context, "", "webdataset")
    samples = [
        (shard, members)
        for shard in shards
        for members in _samples(shard, context.root / shard, listing)
    ]
    sizes = Counter(part.size for _, parts in samples for part in parts if is_photo_name(part.name))
    names: dict[object, str] = {}  # by content
    for shard, members in samples:
        photos = [member for member in members if is_photo_name(member.name)]
        texts = [member for member in members if member not in photos]
        place = f"{shard}, {members[0].name}"
        captions, split = _captions(shard, texts, listing)
        if len(photos) != 1:
            if photos or captions:
                listing.reject(place, f"a sample needs one photo, but has {len(photos)}", shard)
            continue
        photo = photos[0]
        # Repeats may have other keys. Only photos of equal size need to be read to find them.
        content = hashlib.sha256(photo.read()).digest() if sizes[photo.size] > 1 else photo.size
        name = names.get(content, photo.name)
        if content not in names and name in listing.entries:  # keys may restart in each shard
            name = f"{shard}/{name}"
            if name in listing.entries:
                name = f"{shard}/{photo.offset}/{photo.name}"
        names[content] = name
        if entry := listing.entry(place, name):
            entry.source = entry.source or replace(photo, name=name)
            listing.extend(entry, place, captions, split or split_named(shard) or "")
    if not listing.problems and not any(entry.captions for entry in listing.entries.values()):
        raise NoCaptionsError(f"{shards[0]}: no photo in it has captions in a .txt or .json member")
    return listing


def _samples(shard: str, path: Place, listing: Listing) -> Iterator[list[Source]]:
    """Members by key, which ends at the first dot of the base name."""
    samples: dict[str, list[list[Source]]] = {}
    for member in _members(shard, path, listing):
        folder, _, base = member.name.rpartition("/")
        repeats = samples.setdefault(f"{folder}/{base.partition('.')[0]}", [[]])
        if any(other.name == member.name for other in repeats[-1]):
            repeats.append([])
        repeats[-1].append(member)
    for repeats in samples.values():
        yield from repeats


def _members(shard: str, path: Place, listing: Listing) -> Iterator[Source]:
    end = 0
    try:
        with (
            Source(shard, path).open() as file,
            tarfile.open(None, "r:", file, encoding="utf-8", errors="replace") as archive,
        ):
            size = Source(shard, path).length()
            for member in archive:
                name = safe_name(member.name)
                if member.offset_data + member.size > size:
                    raise tarfile.ReadError(f"it ends inside {name}")
                end = archive.offset
                if member.isdir() or any(map(is_litter, name.split("/"))):
                    continue
                if member.isreg() and not member.issparse():
                    yield Source(name, path, member.offset_data, member.size)
                else:
                    listing.reject(f"{shard}, {name}", "a link or device, not a file", shard)
        # `tarfile` takes a damaged or cut header for the end of the archive.
        if Source(shard, path, end, _BLOCK).read() != bytes(_BLOCK):
            raise tarfile.ReadError("its end mark is missing")
    except (tarfile.TarError, ValueError) as error:
        message = f"{shard}: truncated or damaged after byte {end:,} ({error}); the rest is lost"
        listing.problems.append(Problem(Kind.UNREADABLE_FILE, shard, message))


def _captions(shard: str, members: list[Source], listing: Listing) -> tuple[list[object], str]:
    """A sample's captions and split. Its text wins over its JSON, which often repeats it."""
    key = listing.context.options.caption_column
    in_text: list[object] = []
    in_json: list[object] = []
    split = ""
    for member in members:
        source = replace(member, name=f"{shard}, {member.name}")
        if is_sidecar_name(member.name) or member.name.lower().endswith(".text"):
            in_text += read_lines(source, listing) or []
        elif member.name.lower().endswith(".json"):
            try:
                for _, value in json_values(
                    "\n".join(read_lines(source, listing) or []), source.name
                ):
                    in_json += [text for text in captions_in(value, key) if isinstance(text, str)]
                    split = as_text(value.get("split")) if isinstance(value, dict) else ""
            except FormatError as error:
                listing.problems.append(Problem(Kind.UNREADABLE_FILE, shard, str(error)))
    json_has_all = key is not None or set(in_text) <= set(in_json)
    return (in_json if json_has_all else in_text), split
