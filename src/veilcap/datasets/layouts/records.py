"""Records of a photo and its captions, wherever they were stored."""

from collections.abc import Sequence
from typing import Any

from veilcap.datasets.layouts.chats import without_chat
from veilcap.datasets.layouts.columns import KNOWN_PHOTO, SAMPLE_ROWS, choose_columns, photo_in
from veilcap.datasets.layouts.listing import Listing, NoCaptionsError, as_text
from veilcap.datasets.names import is_photo_name, words
from veilcap.datasets.splits import split_named

Records = Sequence[tuple[int | str, Any]]  # each with its place in the file

_TEXT_KEYS = ("raw", "caption", "captions", "text", "sentence", "sentences", "assistant")
_RESULT_KEYS = {"file", "image_id", "caption", "confidence", "model", "text", "error"}
_RESULT_KEYS |= {"uncertain", "edited", "keywords", "check"}
_EXPORT_KEYS = frozenset({"check", "edited", "confidence"})  # each marks a record that we wrote


def read_records(records: Records, listing: Listing, key: str = "") -> None:
    records = _plain(records, listing)
    sample = [record for _, record in records[:SAMPLE_ROWS] if isinstance(record, dict)]
    if not sample:
        raise NoCaptionsError(f"{listing.file}: JSON, but with no records of photos and captions")
    fields = list(dict.fromkeys(field for record in sample for field in record))
    # What `caption` writes: the `text` that OCR read is no caption, and a failure has none.
    is_results = set(fields) <= _RESULT_KEYS and bool({"caption", "error"} & set(fields))
    if is_results and listing.context.options.caption_column is None:
        fields = [field for field in fields if field in ("file", "image_id")] + ["caption"]
    cells = [[_preview(record.get(field)) for field in fields] for record in sample]
    columns = choose_columns(fields, cells, listing, records[0][0])
    is_karpathy = key == "images" and "sentences" in fields
    if is_karpathy:
        listing.layout = "karpathy"
    for place, record in records:
        if not isinstance(record, dict):
            listing.reject(place, f"expected an object, but got {record!r:.60}")
            continue
        if isinstance(photo := record.get(fields[columns.image]), list) and len(photo) > 1:
            listing.reject(place, f"it has {len(photo)} photos, and a caption is of one")
            continue
        name = _preview(photo) if isinstance(photo, list) else as_text(photo)
        if is_results and isinstance(photo, str) and photo.startswith(" "):
            name = photo.rstrip()  # we wrote it, so the space belongs to the name
        if is_results and not name:  # files that were joined may name photos both ways
            name = as_text(record.get("image_id", record.get("file")))
        name, id = photo_in(name) or name, None
        if is_karpathy:
            id = as_text(record.get("cocoid")) or None
            if name and (folder := as_text(record.get("filepath"))) and not is_photo_name(folder):
                name = f"{folder}/{name}"
        if is_results and record.get("caption") is None and "error" in record:
            listing.failed.append(name)
            continue
        values = [record.get(fields[i]) for i in columns.captions]
        if len(values) > 1:  # one field for each caption, and not every photo fills them all
            values = [value for value in values if value]
        split = "" if columns.split is None else as_text(record.get(fields[columns.split]))
        if entry := listing.entry(place, name, id):
            if columns.alias is not None:
                entry.alias = as_text(record.get(fields[columns.alias]))
            split = split or (key if split_named(key) else "")
            exported = None if _EXPORT_KEYS.isdisjoint(record) else record
            listing.extend(entry, place, captions_in(values) or [None], split, exported)


def _preview(value: Any) -> str:
    """A field as one cell of text, to judge what it holds."""
    texts = (item for item in captions_in(value) if isinstance(item, str | int | float))
    return next(filter(None, map(as_text, texts)), "")


def captions_in(value: Any, key: str | None = None) -> list[object]:
    """The captions in a string, a list, or an object such as Karpathy's sentences."""
    if isinstance(value, list):
        return [caption for item in value for caption in captions_in(item, key)]
    if isinstance(value, dict):
        for candidate in [key] if key else _TEXT_KEYS:
            if candidate in value:
                return captions_in(value[candidate])
        if isinstance(tokens := value.get("tokens"), list):
            return [" ".join(map(str, tokens))]
    return [value]


def with_photo(record: dict[str, Any], name: str) -> dict[str, Any]:
    """For a record whose photo is known from its place."""
    others = {key: x for key, x in record.items() if "".join(words(key)) != "filename"}
    return {KNOWN_PHOTO: name} | others


def flattened(record: dict[str, Any]) -> dict[str, Any]:
    """Objects within, unless they are captions, become fields such as `meta.title`."""
    flat: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, dict) and captions_in(value) == [value]:
            flat |= {f"{key}.{name}": inner for name, inner in value.items()}
        elif key == "images" and isinstance(value, list):
            flat[key] = [x.get("path", x.get("url")) if isinstance(x, dict) else x for x in value]
        else:
            flat[key] = value
    return flat


def _plain(records: Records, listing: Listing) -> Records:
    sample = [record for _, record in records[:SAMPLE_ROWS] if isinstance(record, dict)]
    if all(without_chat(record)[0] == record == flattened(record) for record in sample):
        return records
    plain, longer = [], 0
    for place, record in records:
        if isinstance(record, dict):
            record, is_longer = without_chat(record)
            record, longer = flattened(record), longer + is_longer
        plain.append((place, record))
    if longer:
        listing.notices.append(
            f"{listing.at(records[0][0])}: only the first answer is taken of {longer:,} "
            "conversations that have several"
        )
    return plain
