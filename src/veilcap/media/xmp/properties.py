"""The names of XMP properties, and how their values are laid out."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias
from xml.dom import minidom
from xml.dom.minidom import Element
from xml.sax.saxutils import escape

from veilcap.media.xmp.elements import RDF, without_forbidden


class Property(NamedTuple):
    prefix: str
    namespace: str
    name: str
    container: str = ""  # Alt for languages, Bag or Seq for a list, or none for plain text

    @property
    def key(self) -> str:
        return self.namespace + self.name


# By their keys. Each element declares the prefixes that it uses, so it fits into any packet.
Properties: TypeAlias = dict[str, Element]

ALT_TEXT = Property(
    "Iptc4xmpCore", "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/", "AltTextAccessibility"
)
DESCRIPTION = Property("dc", "http://purl.org/dc/elements/1.1/", "description", "Alt")
IMAGE_DESCRIPTION = Property("tiff", "http://ns.adobe.com/tiff/1.0/", "ImageDescription", "Alt")
COMMENT = Property("exif", "http://ns.adobe.com/exif/1.0/", "UserComment", "Alt")
SUBJECT = Property("dc", DESCRIPTION.namespace, "subject", "Bag")


def new_property(wanted: Property, texts: Sequence[str]) -> Element:
    """Only a list takes more than the first of `texts`."""
    texts = [escape(without_forbidden(text)) for text in texts]
    if wanted.container == "Alt":
        content = f'<rdf:Alt><rdf:li xml:lang="x-default">{texts[0]}</rdf:li></rdf:Alt>'
    elif wanted.container:
        items = "".join(f"<rdf:li>{text}</rdf:li>" for text in texts)
        content = f"<rdf:{wanted.container}>{items}</rdf:{wanted.container}>"
    else:
        content = texts[0]
    tag = f"{wanted.prefix}:{wanted.name}"
    prefixes = f'xmlns:{wanted.prefix}="{wanted.namespace}" xmlns:rdf="{RDF}"'
    element = minidom.parseString(f"<{tag} {prefixes}>{content}</{tag}>").documentElement
    assert element is not None
    return element
