"""JSON and JSON Lines: COCO, Karpathy's splits, and plain records such as Hugging Face's."""

from typing import Any

from veilcap.base.errors import FormatError
from veilcap.base.wording import counted
from veilcap.datasets.layouts.listing import Listing, NoCaptionsError, as_text
from veilcap.datasets.layouts.records import Records, captions_in, flattened, read_records
from veilcap.datasets.names import is_document_name, is_photo_name
from veilcap.text.reading import json_values

# VizWiz marks spam, and the stock sentence for a photo that is too poor. Its scorer drops both.
_FLAGS = ("is_rejected", "is_precanned")


def read_json_captions(text: str, listing: Listing) -> None:
    # COCO's object and keypoint files lie beside its captions, and take gigabytes to parse.
    if '"category_id"' in text and '"annotations"' in text and '"caption"' not in text:
        raise NoCaptionsError(f"{listing.file}: COCO annotations of objects, without captions")
    values = list(json_values(text, listing.file))
    document = values[0][1] if len(values) == 1 else None
    if isinstance(document, list):
        read_records(_numbered(document, "record"), listing)
    elif not isinstance(document, dict):
        read_records(values, listing)
    elif _objects(document.get("images")) and isinstance(document.get("annotations"), list):
        _read_coco(document, listing)
    elif _names_photos(document):
        key = listing.context.options.caption_column
        for name, value in document.items():
            split = as_text(value.get("split")) if isinstance(value, dict) else ""
            record = flattened(value) if key and isinstance(value, dict) else value
            captions = captions_in(record, key) or [None]
            listing.add(f"key {name!r:.60}", name.strip(), captions, split)
    elif lists := _record_lists(document):
        for key, records in lists.items():  # {"images": [...]}, or {"train": [...], "val": [...]}
            read_records(_numbered(records, f"{key} entry"), listing, key)
    elif document and all(isinstance(x, dict) and _has_photo(x) for x in document.values()):
        read_records([(f"key {key!r:.60}", x) for key, x in document.items()], listing)
    else:
        read_records(values, listing)


def _objects(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) for item in value)


def _numbered(items: list[Any], noun: str) -> Records:
    return [(f"{noun} {number}", item) for number, item in enumerate(items, 1)]


def _names_photos(document: dict[str, Any]) -> bool:
    """Whether this is `{photo: captions}`. Bare ids count if each has sentences, or as in kohya."""

    def is_entry(key: str, value: Any) -> bool:
        if isinstance(value, dict):  # unless it names a photo itself
            return bool(value.keys() & {"caption", "captions", "tags"}) and not _has_photo(value)
        return any(map(str.isdigit, key)) and isinstance(value, list) and " " in str(value[:1])

    entries = sum(map(is_entry, document, document.values()))
    is_even = len({type(value) for value in document.values() if value}) == 1
    most = len(document) / 2
    return sum(map(is_document_name, document)) > most or (entries >= max(most, 1) and is_even)


def _has_photo(record: dict[str, Any]) -> bool:
    values = (x[0] if isinstance(x, list) and len(x) == 1 else x for x in record.values())
    return any(isinstance(value, str) and is_photo_name(value) for value in values)


def _record_lists(document: dict[str, Any]) -> dict[str, list[Any]]:
    if _has_photo(document):
        return {}  # it is itself the only record
    return {
        key: value
        for key, value in document.items()
        if _objects(value) and key not in ("licenses", "categories")
    }


def _read_coco(document: dict[str, Any], listing: Listing) -> None:
    listing.layout = "coco"
    for place, image in _numbered(document["images"], "image"):
        if not isinstance(image, dict) or not (id := as_text(image.get("id"))):
            listing.reject(place, "it has no id")
            continue
        names = (as_text(image.get(key)) for key in ("file_name", "filename", "coco_url"))
        name = next(filter(None, names), id)
        if entry := listing.entry(place, name, id):
            listing.extend(entry, place, [], as_text(image.get("split")))
            if entry.written != name:
                raise FormatError(
                    f"{listing.at(place)}: the id {id} is given to both {entry.written} and "
                    f"{name}, so its captions could belong to either. Give each its own id."
                )
    key, flagged = listing.context.options.caption_column or "caption", 0
    for place, annotation in _numbered(document["annotations"], "annotation"):
        id = as_text(annotation.get("image_id")) if isinstance(annotation, dict) else ""
        if not (entry := listing.entries.get(id)):
            listing.reject(place, f"its image_id {id!r:.60} is not among the images")
        elif any(map(annotation.get, _FLAGS)):
            flagged += 1
        else:
            listing.extend(
                entry, place, captions_in(annotation.get(key, annotation.get("caption")))
            )
    if flagged:
        listing.notices.append(
            f"{listing.file}: {counted(flagged, 'caption is', 'captions are')} marked "
            f"{' or '.join(_FLAGS)}, and left out"
        )
