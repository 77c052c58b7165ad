"""What people have written into a photo, which a sidecar must repeat, or it would hide it."""

from typing import NamedTuple

from PIL.ExifTags import Base as Tag

from veilcap.media.metadata.blocks import Blocks
from veilcap.media.metadata.containers import blocks_of
from veilcap.media.metadata.older_fields import exif_text, older_texts
from veilcap.media.metadata.xmp_fields import EXIF, readable_packets
from veilcap.media.xmp import (
    COMMENT,
    DESCRIPTION,
    IMAGE_DESCRIPTION,
    Packet,
    Properties,
    new_property,
)
from veilcap.media.xmp.copies import copy_into, of_the_subject
from veilcap.storage.sources import Source

_POSITION = f"{EXIF}GPS"


class OwnWords(NamedTuple):
    has_description: bool = False
    has_alt_text: bool = False
    xmp: bytes = b""  # all that a sidecar should repeat, as a packet


def find_own_words(source: Source) -> OwnWords:
    """In XMP, EXIF, IPTC, comments or a PNG's text. Damaged metadata fails no photo."""
    with blocks_of(source) as blocks:
        return own_words_in(blocks)


def own_words_in(blocks: Blocks) -> OwnWords:
    texts = older_texts(blocks)
    windows_title = exif_text(blocks, Tag.XPTitle).strip()  # Windows shows it as a description
    packet = next(readable_packets(blocks.xmp), None) or Packet(b"", "")
    older = {wanted.key: new_property(wanted, found) for wanted, found in texts.items()}
    # XMP has room for one description, so any further ones become its comment.
    if descriptions := texts.get(IMAGE_DESCRIPTION):
        shown = packet.description or descriptions[0]
        if further := [text for text in descriptions if text != shown]:
            older[COMMENT.key] = new_property(COMMENT, ["\n".join(further)])
    has_description = bool(packet.description or descriptions or windows_title)
    together = Packet(b"", "")
    xmp = together.to_bytes() if copy_into(together, [_to_repeat(packet), older]) else b""
    return OwnWords(has_description, bool(packet.alt_text), xmp)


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
