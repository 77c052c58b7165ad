"""From a file's blocks of metadata, or from a container's tags, to one `Metadata`."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime

from PIL.ExifTags import Base as Tag

from veilcap.media.metadata import xmp_fields as xmp
from veilcap.media.metadata.blocks import Blocks
from veilcap.media.metadata.containers import blocks_of
from veilcap.media.metadata.dates import parse_date
from veilcap.media.metadata.older_fields import (
    exif_dates,
    exif_position,
    exif_text,
    older_dates,
    older_texts,
)
from veilcap.media.metadata.places import (
    Position,
    join_place,
    local_time,
    parse_iso_6709,
    place_at,
    position_of,
)
from veilcap.media.metadata.record import DateKind, Metadata, merged
from veilcap.media.metadata.texts import distinct, own_text
from veilcap.media.xmp import (
    COMMENT,
    DESCRIPTION,
    IMAGE_DESCRIPTION,
    SUBJECT,
    Packet,
    Properties,
    Property,
)
from veilcap.media.xmp.copies import without_copies
from veilcap.storage.sources import Source


def read_metadata(source: Source) -> Metadata:
    """What a file says of itself. Only its headers are read, and damage is no error."""
    with blocks_of(source) as blocks:
        return _from_blocks(blocks, xmp.readable_packets(blocks.xmp))


def from_xmp(data: bytes) -> Metadata | None:
    """What a sidecar says, or None if it cannot be read as XMP."""
    packets = list(xmp.readable_packets([data]))
    return _from_blocks(Blocks(), packets) if packets else None


def from_tags(
    *,
    date: str | datetime | None = None,
    position: str | tuple[float, float] | None = None,
    title: str | None = None,
    description: str | None = None,
    keywords: Iterable[str] = (),
    xmp: bytes = b"",
) -> Metadata:
    """What a container's own tags say, such as a video's. Its XMP packet outranks them.

    `date` is the local clock's if it is text. A `datetime` is in universal time, and becomes the
    local time at `position`, which is in ISO 6709 or is a latitude and a longitude.
    """
    if isinstance(position, str):
        where = parse_iso_6709(position)
    else:
        where = position_of(*position) if position else None
    is_universal = isinstance(date, datetime) and parse_date(date.isoformat()) is not None
    clock = local_time(date, where) if isinstance(date, datetime) and is_universal else str(date)
    tags = Metadata(
        description=own_text(description or ""),
        title=own_text(title or ""),
        keywords=distinct(keywords),
        place=place_at(where),
        taken=parse_date(clock),
        date_kind="from UTC" if is_universal else "taken",
    )
    return merged([from_xmp(xmp) or Metadata(), tags])


def _from_blocks(blocks: Blocks, packets: Iterable[Packet]) -> Metadata:
    """XMP's words outrank the older fields', and EXIF's dates and position outrank XMP's."""
    properties: Properties = {}
    our_keywords: set[str] = set()
    for packet in packets:
        our_keywords.update(packet.our_keywords)
        properties = without_copies(packet) | properties
    older = older_texts(blocks)

    def texts(*wanted: Property) -> list[str]:
        in_xmp = [text for x in wanted for text in xmp.values(properties.get(x.key))]
        return in_xmp + [text for x in wanted for text in older.get(x, ())]

    description = _first(texts(DESCRIPTION, IMAGE_DESCRIPTION, COMMENT))
    # Windows offers these two beside the description, so they are no older copies of it.
    notes = (own_text(exif_text(blocks, tag)) or "" for tag in (Tag.XPSubject, Tag.XPComment))
    keywords = xmp.values(properties.get(SUBJECT.key))
    # A photo program that saves a job's keywords repeats them in its other fields.
    for repeated in (xmp.last_of_keyword_paths(properties), texts(SUBJECT)):
        keywords = keywords or [keyword for keyword in repeated if keyword not in our_keywords]
    named = [_first(texts(x)) or "" for x in (xmp.SUBLOCATION, xmp.CITY, xmp.STATE, xmp.COUNTRY)]
    position = exif_position(blocks) or xmp.xmp_position(properties)
    words = Metadata(
        description="\n".join(distinct([description or "", *notes])) or None,
        title=_first(texts(xmp.TITLE, xmp.HEADLINE)),
        keywords=distinct(keywords),
        people=distinct(xmp.people(properties)),
        rating=_rating(texts(xmp.RATING)),
        place=_place(named if any(named) else xmp.location(properties), position),
    )
    dates = [*exif_dates(blocks), *xmp.xmp_dates(properties), *older_dates(blocks)]
    return merged([words, *_dated(dates)])


def _first(texts: Iterable[str]) -> str | None:
    return next(filter(None, map(own_text, texts)), None)


def _dated(fields: Iterable[tuple[DateKind, str]]) -> list[Metadata]:
    """Without a bare day whose time is in another field, as when XMP has half of IPTC's date."""
    dates = [(kind, date) for kind, text in fields if text.strip() and (date := parse_date(text))]
    timed_days = {(kind, date.partition("T")[0]) for kind, date in dates if "T" in date}
    return [Metadata(taken=x, date_kind=kind) for kind, x in dates if (kind, x) not in timed_days]


def _rating(texts: Sequence[str]) -> int | None:
    with suppress(IndexError, ValueError, OverflowError):
        if -1 <= (stars := round(float(texts[0]))) <= 5:
            return stars
    return None


def _place(named: Sequence[str], position: Position | None) -> str | None:
    """A town that a person has named outranks the position, which outranks a mere country."""
    sublocation, town, *_ = named
    if not town and (found := place_at(position)):
        return join_place([sublocation, found])
    return join_place(named)
