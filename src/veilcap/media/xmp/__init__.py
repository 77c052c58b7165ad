"""XMP packets, as sidecars and photos hold them.

elements, properties   the XML, and the names and layouts of properties
tree                   reads and sets any property
packet                 captions and keywords, and who wrote them
keywords, copies       a job's keywords, and its copies of what a sidecar would hide
"""

from veilcap.media.xmp.elements import RDF, text_of
from veilcap.media.xmp.packet import Packet, written_forms
from veilcap.media.xmp.properties import (
    ALT_TEXT,
    COMMENT,
    DESCRIPTION,
    IMAGE_DESCRIPTION,
    SUBJECT,
    Properties,
    Property,
    new_property,
)

__all__ = [
    "ALT_TEXT",
    "COMMENT",
    "DESCRIPTION",
    "IMAGE_DESCRIPTION",
    "RDF",
    "SUBJECT",
    "Packet",
    "Properties",
    "Property",
    "new_property",
    "text_of",
    "written_forms",
]
