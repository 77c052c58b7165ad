"""Copying into a sidecar what it would hide.

Many programs read one XMP packet for a photo, and pass over the photo's own and its other sidecars.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from xml.dom.minidom import Element

from veilcap.media.xmp.elements import (
    RDF,
    children,
    text_of,
)
from veilcap.media.xmp.keywords import remove_our_keywords, write_keywords
from veilcap.media.xmp.packet import Packet
from veilcap.media.xmp.properties import (
    DESCRIPTION,
    IMAGE_DESCRIPTION,
    SUBJECT,
    Properties,
)

# These tell how one file is stored or developed, and would be wrong for any other. Each is the
# start of a namespace and a name.
_OF_ONE_FILE = (
    "http://darktable.sf.net/",
    "http://ns.adobe.com/camera-raw",
    "http://ns.adobe.com/exif/1.0/Pixel",
    "http://ns.adobe.com/hdr-gain-map/",
    "http://ns.adobe.com/photoshop/1.0/DocumentAncestors",
    "http://ns.adobe.com/photoshop/1.0/EmbeddedXMPDigest",
    "http://ns.adobe.com/photoshop/1.0/SidecarForExtension",
    "http://ns.adobe.com/tiff/1.0/ImageLength",
    "http://ns.adobe.com/tiff/1.0/ImageWidth",
    "http://ns.adobe.com/tiff/1.0/Orientation",
    "http://ns.adobe.com/xap/1.0/Thumbnails",
    "http://ns.adobe.com/xap/1.0/mm/",
    "http://ns.adobe.com/xmp/1.0/DynamicMedia/",
    "http://ns.adobe.com/xmp/note/",
    "http://ns.apple.com/HDRGainMap/",
    "http://ns.apple.com/pixeldatainfo/",
    "http://ns.google.com/photos/",
    "http://purl.org/dc/elements/1.1/format",
)


def of_the_subject(properties: Properties) -> Properties:
    """Those that hold for any file of the same picture, such as its rating and keywords."""
    return {key: value for key, value in properties.items() if not key.startswith(_OF_ONE_FILE)}


def takes_copies(packet: Packet) -> bool:
    """Whether a job made it. What a person's own sidecar lacks, they may have deleted."""
    return bool(packet.copied) or not packet.properties()


def without_copies(packet: Packet) -> Properties:
    """People's own properties. A job's copy counts among them only once it has been edited."""
    held, copied = packet.properties(), packet.copied
    unedited = {key for key in copied.keys() & held.keys() if copied[key] == _digest(held[key])}
    return {key: element for key, element in held.items() if key not in unedited}


def copy_into(packet: Packet, sources: Iterable[Properties]) -> bool:
    """Add what `packet` lacks, and renew the copies that nobody has edited. True if it changed."""
    held, copied = packet.properties(), packet.copied
    found = _merged(sources)
    if DESCRIPTION.key in held or DESCRIPTION.key in found:
        found.pop(IMAGE_DESCRIPTION.key, None)  # the same field by another name
    changed = {}
    for key, element in found.items():
        now = _digest(held[key]) if key in held else None
        if now == copied.get(key) and now != _digest(element):
            changed[key] = element
    if changed:
        _put(packet, changed)
        packet.copied = copied | {key: _digest(element) for key, element in changed.items()}
    return bool(changed)


def _put(packet: Packet, properties: Properties) -> None:
    """A job's keywords stay, beside people's new ones."""
    ours, marks = packet.our_keywords, packet.keyword_marks
    if not (ours and SUBJECT.key in properties):
        packet.put(properties)
        return
    remove_our_keywords(packet)
    packet.put(properties)
    write_keywords(packet, ours, marks.vocabulary, marks.photo)


def _merged(sources: Iterable[Properties]) -> Properties:
    """The first value of each property. Unordered lists, such as keywords, are joined."""
    merged: Properties = {}
    for source in sources:
        for key, element in source.items():
            if key in merged:
                _join_bags(merged[key], element)
            elif any(_values(element)):
                merged[key] = element
    return merged


def _join_bags(first: Element, second: Element) -> None:
    bag, other, document = _bag(first), _bag(second), first.ownerDocument
    if bag is None or other is None or document is None:
        return
    known = {"", *(text_of(item).strip() for item in bag.childNodes)}
    for item in other.childNodes:
        is_text = not any(isinstance(child, Element) for child in item.childNodes)
        if is_text and (text := text_of(item).strip()) not in known:
            known.add(text)
            added = document.createElementNS(RDF, bag.tagName.removesuffix("Bag") + "li")
            added.appendChild(document.createTextNode(text))
            bag.appendChild(added)


def _bag(element: Element) -> Element | None:
    return next(iter(children(element, RDF, "Bag")), None)


def _values(element: Element) -> Iterator[str]:
    """Its texts, whichever of RDF's layouts another program has saved them in."""
    for name, value in element.attributes.items():
        if not name.startswith("xml") and not name.endswith(":parseType"):
            yield value
    for child in element.childNodes:
        if isinstance(child, Element):
            yield from _values(child)
        elif text := text_of(child).strip():
            yield text


def _digest(element: Element) -> str:
    return hashlib.sha256(json.dumps(sorted(_values(element))).encode()).hexdigest()[:12]
