"""The XMP properties that say something of a picture, and their values in any of RDF's layouts."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from xml.dom.minidom import Element

from veilcap.base.errors import VeilcapError
from veilcap.media.metadata.places import Position, degrees, position_of
from veilcap.media.metadata.record import DateKind
from veilcap.media.metadata.texts import decoded
from veilcap.media.xmp import (
    ALT_TEXT,
    COMMENT,
    DESCRIPTION,
    IMAGE_DESCRIPTION,
    RDF,
    Packet,
    Properties,
    Property,
    text_of,
)

DC, PHOTOSHOP = "http://purl.org/dc/elements/1.1/", "http://ns.adobe.com/photoshop/1.0/"
EXIF, BASIC = "http://ns.adobe.com/exif/1.0/", "http://ns.adobe.com/xap/1.0/"
IPTC_CORE = "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/"
_IPTC_EXTENSION = "http://iptc.org/std/Iptc4xmpExt/2008-02-29/"

TITLE = Property("dc", DC, "title", "Alt")
CREATOR = Property("dc", DC, "creator", "Seq")
RIGHTS = Property("dc", DC, "rights", "Alt")
RATING = Property("xmp", BASIC, "Rating")
HEADLINE = Property("photoshop", PHOTOSHOP, "Headline")
SUBLOCATION = Property("Iptc4xmpCore", IPTC_CORE, "Location")
CITY = Property("photoshop", PHOTOSHOP, "City")
STATE = Property("photoshop", PHOTOSHOP, "State")
COUNTRY = Property("photoshop", PHOTOSHOP, "Country")

_DATES: dict[str, DateKind] = {
    f"{EXIF}DateTimeOriginal": "taken",
    f"{PHOTOSHOP}DateCreated": "taken",
    f"{BASIC}CreateDate": "digitized",
    f"{EXIF}DateTimeDigitized": "digitized",
    f"{BASIC}ModifyDate": "modified",
}
# Keywords with their parents, as in Places|Italy|Rome, and the mark between those.
_KEYWORD_PATHS = {
    "http://ns.adobe.com/lightroom/1.0/hierarchicalSubject": "|",
    "http://www.digikam.org/ns/1.0/TagsList": "/",
    "http://ns.microsoft.com/photo/1.0/LastKeywordXMP": "/",
    "http://ns.microsoft.com/photo/1.0LastKeywordXMP": "/",
}
# Lists of people, and the field that holds each one's name.
_PEOPLE = {
    "http://www.metadataworkinggroup.com/schemas/regions/Regions": "Name",
    "http://ns.microsoft.com/photo/1.2/RegionInfo": "PersonDisplayName",
    "http://ns.acdsee.com/regions/Regions": "Name",
    f"{_IPTC_EXTENSION}PersonInImageWDetails": "PersonName",
}
_LOCATIONS = (f"{_IPTC_EXTENSION}LocationShown", f"{_IPTC_EXTENSION}LocationCreated")
_LOCATION_FIELDS = ("Sublocation", "City", "ProvinceState", "CountryName")
# How the keys of each field's properties begin.
_KEYS_OF_FIELD = {
    "description": (DESCRIPTION.key, IMAGE_DESCRIPTION.key, COMMENT.key),
    "title": (TITLE.key, HEADLINE.key),
    "people": (f"{_IPTC_EXTENSION}PersonInImage", *_PEOPLE),
    "place": (SUBLOCATION.key, CITY.key, STATE.key, COUNTRY.key, *_LOCATIONS),
    "taken": tuple(_DATES),
}
_MEANT_FOR_READERS = (ALT_TEXT.key, CREATOR.key, RIGHTS.key, RATING.key)
_MOST_TAGS = 100_000  # of a packet that is parsed
_ROOT = re.compile(rb"<(/?)x:x[am]pmeta\b")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f]")


def packets_within(data: bytes) -> list[bytes]:
    packets, start = [], None
    for tag in _ROOT.finditer(data):
        if not tag[1]:
            start = tag.start()
        elif start is not None:
            packets.append(data[start : tag.end()] + b">")
            start = None
    return packets


def readable_packets(stored: Iterable[bytes]) -> Iterator[Packet]:
    """Programs leave stray bytes around a packet and within it, so each is also tried without."""
    for data in map(_without_ancestors, stored):
        if data.count(b"<") > _MOST_TAGS:
            continue
        if packet := _parsed(data) or _parsed(_without_stray_bytes(data)):
            yield packet


def _without_ancestors(data: bytes) -> bytes:
    """Photoshop lists every document that was ever pasted in, which can grow to megabytes."""
    before, _, rest = data.partition(b"<photoshop:DocumentAncestors>")
    return before + rest.partition(b"</photoshop:DocumentAncestors>")[2]


def _parsed(data: bytes) -> Packet | None:
    with suppress(VeilcapError):
        packet = Packet(data, "")
        _ = packet.settings, packet.keyword_marks  # these refuse the marks of a newer veilcap
        return packet
    return None


def _without_stray_bytes(data: bytes) -> bytes:
    return _NOT_XML.sub("", decoded(next(iter(packets_within(data)), data))).encode()


def values(element: Element | None) -> list[str]:
    """A property's text, or its list's items with the default language first."""
    if element is None:
        return []
    items = list(element.getElementsByTagNameNS(RDF, "li"))
    items.sort(key=lambda item: item.getAttribute("xml:lang").lower() not in ("", "x-default"))
    texts = (text_of(item).strip() for item in items or [element])
    return [text for text in texts if text]


def only_fields(properties: Properties, fields: Iterable[str]) -> Properties:
    """The alt text, credits and rating, and those of `fields`. Any other may hold private words."""
    starts = (*_MEANT_FOR_READERS, *(key for field in fields for key in _KEYS_OF_FIELD[field]))
    return {key: element for key, element in properties.items() if key.startswith(starts)}


def xmp_dates(properties: Properties) -> Iterator[tuple[DateKind, str]]:
    for key, kind in _DATES.items():
        for text in values(properties.get(key))[:1]:
            yield kind, text


def last_of_keyword_paths(properties: Properties) -> Iterator[str]:
    for key, mark in _KEYWORD_PATHS.items():
        for path in values(properties.get(key)):
            yield path.rpartition(mark)[2]


def people(properties: Properties) -> Iterator[str]:
    yield from values(properties.get(f"{_IPTC_EXTENSION}PersonInImage"))
    for key, name in _PEOPLE.items():
        yield from _fields(properties.get(key), name)


def location(properties: Properties) -> list[str]:
    """The sublocation, town, region and country in IPTC's newer structures. Any may be blank."""
    for key in _LOCATIONS:
        names = [next(_fields(properties.get(key), name), "") for name in _LOCATION_FIELDS]
        if any(names):
            return names
    return [""] * len(_LOCATION_FIELDS)


def xmp_position(properties: Properties) -> Position | None:
    """Each angle is written as 48,51.504N or 48,51,30N, or by some programs as 48.8584."""

    def angle(name: str) -> float:
        [text] = values(properties.get(EXIF + name))
        side = "".join([text, *values(properties.get(f"{EXIF}{name}Ref"))]).upper()
        value = degrees(map(float, text.upper().strip("NSEW+- ").split(",")))
        return -value if text.startswith("-") or side.endswith(("S", "W")) else value

    with suppress(ValueError):
        return position_of(angle("GPSLatitude"), angle("GPSLongitude"))
    return None


def _fields(structure: Element | None, name: str) -> Iterator[str]:
    """The values of one field, at any depth. RDF lets it be an attribute or an element."""
    for element in structure.getElementsByTagName("*") if structure else ():
        if element.localName == name:
            yield from values(element)[:1]
        elif element.hasAttributes():
            yield from (x.value for x in element.attributes.values() if x.localName == name)
