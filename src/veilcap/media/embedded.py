"""A photo's own metadata: the words that people have put there, and when it was taken."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from PIL.ExifTags import Base as Tag

from veilcap.base.errors import VeilcapError
from veilcap.media.metadata_blocks import Blocks, read_blocks
from veilcap.media.stock_comments import is_stock
from veilcap.media.xmp import (
    COMMENT,
    DESCRIPTION,
    IMAGE_DESCRIPTION,
    Packet,
    Properties,
    Property,
    new_property,
)
from veilcap.media.xmp_copies import copy_into, of_the_subject

_DC, _PHOTOSHOP = "http://purl.org/dc/elements/1.1/", "http://ns.adobe.com/photoshop/1.0/"
_IPTC_CORE = "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/"
_TITLE = Property("dc", _DC, "title", "Alt")
_KEYWORDS = Property("dc", _DC, "subject", "Bag")
_CREATOR = Property("dc", _DC, "creator", "Seq")
_RIGHTS = Property("dc", _DC, "rights", "Alt")
_RATING = Property("xmp", "http://ns.adobe.com/xap/1.0/", "Rating")
_POSITION = "http://ns.adobe.com/exif/1.0/GPS"

# The XMP property for each older field.
_FROM_EXIF = {
    Tag.ImageDescription: IMAGE_DESCRIPTION,
    Tag.XPSubject: IMAGE_DESCRIPTION,
    Tag.XPComment: IMAGE_DESCRIPTION,
    Tag.UserComment: IMAGE_DESCRIPTION,
    Tag.XPTitle: _TITLE,
    Tag.XPKeywords: _KEYWORDS,
    Tag.Artist: _CREATOR,
    Tag.XPAuthor: _CREATOR,
    Tag.Copyright: _RIGHTS,
    Tag.Rating: _RATING,
}
_FROM_IPTC = {  # by the number of the dataset in record 2
    5: _TITLE,
    10: Property("photoshop", _PHOTOSHOP, "Urgency"),
    15: Property("photoshop", _PHOTOSHOP, "Category"),
    20: Property("photoshop", _PHOTOSHOP, "SupplementalCategories", "Bag"),
    25: _KEYWORDS,
    40: Property("photoshop", _PHOTOSHOP, "Instructions"),
    80: _CREATOR,
    85: Property("photoshop", _PHOTOSHOP, "AuthorsPosition"),
    90: Property("photoshop", _PHOTOSHOP, "City"),
    92: Property("Iptc4xmpCore", _IPTC_CORE, "Location"),
    95: Property("photoshop", _PHOTOSHOP, "State"),
    100: Property("Iptc4xmpCore", _IPTC_CORE, "CountryCode"),
    101: Property("photoshop", _PHOTOSHOP, "Country"),
    103: Property("photoshop", _PHOTOSHOP, "TransmissionReference"),
    105: Property("photoshop", _PHOTOSHOP, "Headline"),
    110: Property("photoshop", _PHOTOSHOP, "Credit"),
    115: Property("photoshop", _PHOTOSHOP, "Source"),
    116: _RIGHTS,
    120: IMAGE_DESCRIPTION,
    122: Property("photoshop", _PHOTOSHOP, "CaptionWriter"),
}
_FROM_PNG = {  # by keyword in lower case, since ImageMagick writes "comment"
    "description": IMAGE_DESCRIPTION,
    "comment": IMAGE_DESCRIPTION,
    "title": _TITLE,
    "author": _CREATOR,
    "copyright": _RIGHTS,
}
# These are in UTF-16.
_WINDOWS_TAGS = (Tag.XPComment, Tag.XPSubject, Tag.XPTitle, Tag.XPKeywords, Tag.XPAuthor)
_EXIF_DATES = (Tag.DateTimeOriginal, Tag.DateTimeDigitized)


class OwnWords(NamedTuple):
    has_description: bool = False
    has_alt_text: bool = False
    xmp: bytes = b""  # all that a sidecar should repeat, as a packet


def find_own_words(data: bytes) -> OwnWords:
    """In XMP, EXIF, IPTC, comments or a PNG's text. Damaged metadata fails no photo."""
    blocks = read_blocks(data)
    packet = _packet(blocks)
    texts = _older_texts(blocks)
    older = {wanted.key: new_property(wanted, found) for wanted, found in texts.items()}
    # XMP has room for one description, so any further ones become its comment.
    if descriptions := texts.get(IMAGE_DESCRIPTION):
        shown = packet.description or descriptions[0]
        if further := [text for text in descriptions if text != shown]:
            older[COMMENT.key] = new_property(COMMENT, ["\n".join(further)])
    has_description = bool(packet.description or IMAGE_DESCRIPTION in texts)
    has_description |= bool(_exif_text(blocks, Tag.XPTitle).strip("\0 "))  # Windows shows it as one
    together = Packet(b"", "")
    xmp = together.to_bytes() if copy_into(together, [_to_repeat(packet), older]) else b""
    return OwnWords(has_description, bool(packet.alt_text), xmp)


def find_date_taken(data: bytes) -> str | None:
    """As 2024-05-17T14:03:00, by the camera's clock. From EXIF, or else XMP."""
    blocks = read_blocks(data)
    for text in filter(None, [*map(blocks.exif.get, _EXIF_DATES), _packet(blocks).date_taken]):
        with suppress(ValueError, OverflowError):  # a camera whose clock is not set writes zeros
            numbers = [*map(int, re.findall(r"\d+", str(text))), 0, 0, 0]
            year, month, day, hour, minute, second = numbers[:6]
            return datetime(year, month, day, hour, minute, second).isoformat()
    return None


def _packet(blocks: Blocks) -> Packet:
    with suppress(VeilcapError):
        packet = Packet(blocks.xmp, "")
        packet.settings  # noqa: B018  (refuses the marks of a newer veilcap)
        return packet
    return Packet(b"", "")


def _to_repeat(packet: Packet) -> Properties:
    """Not the camera's position, which nobody expects in a file of alt text."""
    properties = of_the_subject(packet.properties())
    # The copy goes under XMP's other name for it. A program that merges the sidecar with the photo
    # then still shows the photo's `dc:description`, which a person may edit later.
    if (description := properties.pop(DESCRIPTION.key, None)) and packet.description:
        description.namespaceURI = IMAGE_DESCRIPTION.namespace
        description.tagName = f"tiff:{IMAGE_DESCRIPTION.name}"
        description.setAttribute("xmlns:tiff", IMAGE_DESCRIPTION.namespace)
        properties[IMAGE_DESCRIPTION.key] = description
    return {key: value for key, value in properties.items() if not key.startswith(_POSITION)}


def _older_texts(blocks: Blocks) -> dict[Property, list[str]]:
    """What people wrote outside XMP, by the property that stands for it, and each text once."""
    texts: dict[Property, list[str]] = defaultdict(list)
    for wanted, padded in _older_fields(blocks):
        text = padded.strip("\0 \t\r\n")
        if text and not (wanted == IMAGE_DESCRIPTION and is_stock(text)):
            texts[wanted].append(text)
    return {wanted: list(dict.fromkeys(found)) for wanted, found in texts.items()}


def _older_fields(blocks: Blocks) -> Iterator[tuple[Property, str]]:
    for number, value in _iptc_datasets(blocks.iptc):
        if number in _FROM_IPTC:
            yield _FROM_IPTC[number], _decoded(value)
    for tag, wanted in _FROM_EXIF.items():
        text = _exif_text(blocks, tag)
        for part in text.split(";") if wanted.container in ("Bag", "Seq") else [text]:
            yield wanted, part
    png_text = {keyword.lower(): text for keyword, text in blocks.png_text.items()}
    for keyword, wanted in _FROM_PNG.items():
        yield wanted, png_text.get(keyword, "")
    for comment in blocks.comments:
        yield IMAGE_DESCRIPTION, _decoded(comment)


def _iptc_datasets(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Those of record 2. Each has a marker, its record, its number and two bytes of length."""
    at = 0
    while len(header := data[at : at + 5]) == 5 and header[0] == 0x1C:
        end = at + 5 + int.from_bytes(header[3:])
        if header[1] == 2:
            yield header[2], data[at + 5 : end]
        at = end


def _exif_text(blocks: Blocks, tag: int) -> str:
    value = blocks.exif.get(tag, "")
    if isinstance(value, str):  # Pillow has read it as Latin-1
        return _decoded(value.encode("latin-1", "replace"))
    if not isinstance(value, bytes):
        return str(value) if tag == Tag.Rating and isinstance(value, int) else ""
    if tag in _WINDOWS_TAGS:
        return value.decode("utf-16-le", "replace")
    if tag != Tag.UserComment:
        return _decoded(value)
    coding, text = value[:8], value[8:]
    if coding == b"UNICODE\0":
        return text.decode("utf-16-le" if blocks.endian == "<" else "utf-16-be", "replace")
    return _decoded(text)


def _decoded(text: bytes) -> str:
    """By the Metadata Working Group's rule, since these fields seldom state their encoding."""
    try:
        return text.decode()
    except UnicodeDecodeError:
        return text.decode("cp1252", "replace")
