"""The fields that came before XMP: EXIF, IPTC, comments, and a PNG's or a PDF's texts."""

import re
from collections import defaultdict
from collections.abc import Iterator

from PIL.ExifTags import GPS
from PIL.ExifTags import Base as Tag

from veilcap.media.metadata import xmp_fields as xmp
from veilcap.media.metadata.blocks import Blocks
from veilcap.media.metadata.places import Position, degrees, position_of
from veilcap.media.metadata.record import DateKind
from veilcap.media.metadata.stock import is_stock
from veilcap.media.metadata.texts import decoded
from veilcap.media.xmp import IMAGE_DESCRIPTION, SUBJECT, Property

# The XMP property for each older field.
_FROM_EXIF = {
    Tag.ImageDescription: IMAGE_DESCRIPTION,
    Tag.XPSubject: IMAGE_DESCRIPTION,
    Tag.XPComment: IMAGE_DESCRIPTION,
    Tag.UserComment: IMAGE_DESCRIPTION,
    Tag.XPTitle: xmp.TITLE,
    Tag.XPKeywords: SUBJECT,
    Tag.Artist: xmp.CREATOR,
    Tag.XPAuthor: xmp.CREATOR,
    Tag.Copyright: xmp.RIGHTS,
    Tag.Rating: xmp.RATING,
}
_FROM_IPTC = {  # by the number of the dataset in record 2
    5: xmp.TITLE,
    10: Property("photoshop", xmp.PHOTOSHOP, "Urgency"),
    15: Property("photoshop", xmp.PHOTOSHOP, "Category"),
    20: Property("photoshop", xmp.PHOTOSHOP, "SupplementalCategories", "Bag"),
    25: SUBJECT,
    40: Property("photoshop", xmp.PHOTOSHOP, "Instructions"),
    80: xmp.CREATOR,
    85: Property("photoshop", xmp.PHOTOSHOP, "AuthorsPosition"),
    90: xmp.CITY,
    92: xmp.SUBLOCATION,
    95: xmp.STATE,
    100: Property("Iptc4xmpCore", xmp.IPTC_CORE, "CountryCode"),
    101: xmp.COUNTRY,
    103: Property("photoshop", xmp.PHOTOSHOP, "TransmissionReference"),
    105: xmp.HEADLINE,
    110: Property("photoshop", xmp.PHOTOSHOP, "Credit"),
    115: Property("photoshop", xmp.PHOTOSHOP, "Source"),
    116: xmp.RIGHTS,
    120: IMAGE_DESCRIPTION,
    122: Property("photoshop", xmp.PHOTOSHOP, "CaptionWriter"),
}
_FROM_NAMED = {  # in lower case, since ImageMagick writes "comment"
    "description": IMAGE_DESCRIPTION,
    "subject": IMAGE_DESCRIPTION,
    "comment": IMAGE_DESCRIPTION,
    "title": xmp.TITLE,
    "keywords": SUBJECT,
    "author": xmp.CREATOR,
    "copyright": xmp.RIGHTS,
}
# These are in UTF-16.
_WINDOWS_TAGS = (Tag.XPComment, Tag.XPSubject, Tag.XPTitle, Tag.XPKeywords, Tag.XPAuthor)
_IPTC_CREATED, _IPTC_DIGITIZED = (55, 60), (62, 63)  # each a day, and a time
_NAMED_DATES: dict[str, DateKind] = {
    "creation time": "taken",
    "creationtime": "taken",
    "creationdate": "digitized",
    "create-date": "modified",
    "moddate": "modified",
}


def older_texts(blocks: Blocks) -> dict[Property, list[str]]:
    """What people wrote outside XMP, by the property that stands for it, and each text once."""
    texts: dict[Property, list[str]] = defaultdict(list)
    for wanted, padded in _older_fields(blocks):
        text = padded.strip("\0 \t\r\n")
        if text and not (wanted in (IMAGE_DESCRIPTION, xmp.TITLE) and is_stock(text)):
            texts[wanted].append(text)
    return {wanted: list(dict.fromkeys(found)) for wanted, found in texts.items()}


def older_dates(blocks: Blocks) -> Iterator[tuple[DateKind, str]]:
    """Those that count only after EXIF's and XMP's of the same kind."""
    datasets = dict(_iptc_datasets(blocks.iptc))

    def iptc(day: int, time: int) -> str:
        return decoded(datasets.get(day, b"") + b" " + datasets.get(time, b""))

    yield "taken", iptc(*_IPTC_CREATED)
    yield "taken", str(blocks.maker_date or "")
    yield "digitized", iptc(*_IPTC_DIGITIZED)
    for key, kind in _NAMED_DATES.items():
        yield kind, decoded(blocks.named.get(key, b""))


def exif_dates(blocks: Blocks) -> Iterator[tuple[DateKind, str]]:
    yield "taken", exif_text(blocks, Tag.DateTimeOriginal)
    yield "digitized", exif_text(blocks, Tag.DateTimeDigitized)
    yield "modified", exif_text(blocks, Tag.DateTime)


def exif_position(blocks: Blocks) -> Position | None:
    def angle(tag: int, side_tag: int, negative_side: bytes) -> float:
        side = blocks.gps[side_tag].stored.read(0, 1) if side_tag in blocks.gps else b""
        value = degrees(blocks.gps[tag].numbers())
        return -abs(value) if side.upper() == negative_side else value

    if GPS.GPSLatitude not in blocks.gps or GPS.GPSLongitude not in blocks.gps:
        return None
    latitude = angle(GPS.GPSLatitude, GPS.GPSLatitudeRef, b"S")
    return position_of(latitude, angle(GPS.GPSLongitude, GPS.GPSLongitudeRef, b"W"))


def exif_text(blocks: Blocks, tag: int) -> str:
    """Up to its terminator, after which cameras leave whatever was in their memory."""
    if (value := blocks.exif.get(tag)) is None:
        return ""
    if tag == Tag.Rating:
        return "".join(map(str, value.numbers(1))) if value.format in ("H", "h") else ""
    data = value.stored.read()
    if tag in _WINDOWS_TAGS:
        text = data.decode("utf-16-le", "ignore")
    elif tag == Tag.UserComment:
        text = _user_comment(data, value.endian)
    elif tag == Tag.Copyright:  # the photographer's, and then the editor's
        text = decoded(data).replace("\0", " ")
    else:
        text = decoded(data.partition(b"\0")[0])
    return text.partition("\0")[0]


def _user_comment(data: bytes, endian: str) -> str:
    """Its first eight bytes name its encoding, though some programs leave them out."""
    coding, text = data[:8].rstrip(b"\0 ").upper(), data[8:]
    if coding != b"UNICODE":
        text = text if coding in (b"ASCII", b"JIS", b"") else data
        return decoded(text.partition(b"\0")[0])
    # Programs often ignore the file's byte order. A character's high byte is the more uniform.
    even, odd = len(set(text[::2])), len(set(text[1::2]))
    is_little = endian == "<" if even == odd or b"\0" not in text.strip(b"\0") else odd < even
    return text.decode("utf-16-le" if is_little else "utf-16-be", "ignore").lstrip("\ufeff")


def _older_fields(blocks: Blocks) -> Iterator[tuple[Property, str]]:
    for number, value in _iptc_datasets(blocks.iptc):
        if number in _FROM_IPTC:
            yield _FROM_IPTC[number], decoded(value)
    for tag, wanted in _FROM_EXIF.items():
        text = exif_text(blocks, tag)
        for part in text.split(";") if wanted.container in ("Bag", "Seq") else [text]:
            yield wanted, part
    for key, wanted in _FROM_NAMED.items():
        text = decoded(blocks.named.get(key, b""))
        for part in re.split("[;,]", text) if wanted == SUBJECT else [text]:
            yield wanted, part
    for comment in blocks.comments:
        yield IMAGE_DESCRIPTION, decoded(comment)


def _iptc_datasets(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Those of record 2. Each has a marker, its record, its number and two bytes of length."""
    at = 0
    while len(header := data[at : at + 5]) == 5 and header[0] == 0x1C:
        end = at + 5 + int.from_bytes(header[3:])
        if header[1] == 2:
            yield header[2], data[at + 5 : end]
        at = end
