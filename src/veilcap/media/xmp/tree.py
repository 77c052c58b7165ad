"""Reading and setting properties in any of RDF's layouts, while all else in the packet stays."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Self
from xml.dom import XML_NAMESPACE, XMLNS_NAMESPACE, minidom
from xml.dom.minidom import Element, Text
from xml.sax.saxutils import escape, quoteattr

from veilcap.base.errors import FormatError
from veilcap.media.xmp.elements import (
    RDF,
    children,
    declare,
    declared_prefixes,
    default_items,
    languages_of,
    lists_of,
    parse,
    remove_items,
    serialise,
    text_of,
)
from veilcap.media.xmp.properties import SUBJECT, Properties, Property, new_property
from veilcap.storage.sources import Source

_MAX_BYTES = 2**26
_EMPTY = f"""<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/">
 <rdf:RDF xmlns:rdf="{RDF}">
 </rdf:RDF>
</x:xmpmeta>
<?xpacket end="w"?>""".encode()


class PropertyTree:
    """A packet's properties, whoever wrote them. Empty `data` starts a new one."""

    def __init__(self, data: bytes, name: object) -> None:
        self._name = name
        if data.endswith(b"\0") and b"\0" not in (trimmed := data.rstrip(b"\0")):
            data = trimmed  # as some programs end it
        self._document = parse(data if data.strip() else _EMPTY, name)
        if not (found := self._document.getElementsByTagNameNS(RDF, "RDF")):
            raise FormatError(f"{name}: is not an XMP sidecar, and was left as it is")
        self._root = found[0]

    @classmethod
    def read(cls, source: Source) -> Self:
        if len(data := source.read(_MAX_BYTES + 1)) > _MAX_BYTES:
            raise FormatError(f"{source.name}: is past the limit of {_MAX_BYTES:,} bytes")
        return cls(data, source.name)

    def put(self, properties: Properties) -> None:
        """Each takes the place of any of its name."""
        held = (x for description in self._descriptions() for x in self._copies(description))
        for namespace, name in {(x.namespaceURI or "", x.localName or "") for x in held}:
            if namespace + name in properties:
                self.remove(Property("", namespace, name))
        self._append("", "\n   ".join(map(serialise, properties.values())))

    def remove(self, wanted: Property) -> None:
        for description in self._descriptions():
            if description.hasAttributeNS(wanted.namespace, wanted.name):
                description.removeAttributeNS(wanted.namespace, wanted.name)
            for element in children(description, wanted.namespace, wanted.name):
                description.removeChild(element)
                bare = all(
                    re.match(r"xmlns\b|(\w+:)?about$", name)
                    for name, _ in description.attributes.items()
                )
                if bare and not "".join(map(serialise, description.childNodes)).strip():
                    self._root.removeChild(description)

    def add_subjects(self, keywords: Sequence[str]) -> None:
        """At the end of `dc:subject`."""
        if not keywords:
            return
        if (held := next(self._subject_lists(), None)) is None:
            self.put({SUBJECT.key: new_property(SUBJECT, [*self._subjects(), *keywords])})
            return
        for keyword in keywords:
            item = self._document.createElementNS(RDF, f"{held.prefix}:li" if held.prefix else "li")
            item.appendChild(self._document.createTextNode(keyword))
            held.appendChild(item)

    def remove_subjects(self, keywords: Collection[str]) -> None:
        if keywords and set(keywords).issuperset(self._subjects()):
            self.remove(SUBJECT)
        for held in self._subject_lists():
            remove_items(held, keywords)

    def to_bytes(self) -> bytes:
        return "".join(serialise(node) + "\n" for node in self._document.childNodes).encode()

    def _all_properties(self) -> Properties:
        """Copies, which fit into any packet."""
        found: Properties = {}
        for description in self._descriptions():
            prefixes = declared_prefixes(description)
            for element in self._copies(description):
                declare(element, prefixes)
                found.setdefault(f"{element.namespaceURI}{element.localName}", element)
        return found

    def _descriptions(self) -> list[Element]:
        return [node for node in self._root.childNodes if isinstance(node, Element)]

    def _copies(self, description: Element) -> Iterator[Element]:
        """Of its properties. One that is an attribute becomes an element."""
        for attribute in description.attributes.values():
            if attribute.namespaceURI not in (None, RDF, XML_NAMESPACE, XMLNS_NAMESPACE):
                element = self._document.createElementNS(attribute.namespaceURI, attribute.name)
                element.appendChild(self._document.createTextNode(attribute.value))
                yield element
        for child in description.childNodes:
            if isinstance(child, Element) and child.namespaceURI:
                yield self._document.importNode(child, True)

    def _elements(self, wanted: Property) -> Iterator[Element]:
        for description in self._descriptions():
            yield from children(description, wanted.namespace, wanted.name)

    def _subject_lists(self) -> Iterator[Element]:
        for element in self._elements(SUBJECT):
            yield from lists_of(element)

    def _subjects(self) -> list[str]:
        """Some programs write a single keyword as plain text."""
        items = [item for held in self._subject_lists() for item in children(held, RDF, "li")]
        texts = [text_of(item).strip() for item in items] or [self._get(SUBJECT)]
        return [text for text in texts if text]

    def _get(self, wanted: Property, *, any_language: bool = False) -> str:
        """RDF lets a property be an attribute, a plain element, or a list of languages."""
        texts = [
            node.getAttributeNS(wanted.namespace, wanted.name) for node in self._descriptions()
        ]
        for element in self._elements(wanted):
            if any_language or (languages := languages_of(element)) is None:
                texts.append(text_of(element))
            else:
                texts += map(text_of, default_items(languages))
        return next((text.strip() for text in texts if text.strip()), "")

    def _set(self, wanted: Property, text: str) -> None:
        lists = [found for found in map(languages_of, self._elements(wanted)) if found is not None]
        if not lists:
            self.remove(wanted)
            item = f'<rdf:li xml:lang="x-default">{escape(text)}</rdf:li>'
            self._add(wanted, f"<rdf:Alt>{item}</rdf:Alt>")
        for languages in lists:
            for old in default_items(languages):
                languages.removeChild(old)
            new = self._document.createElementNS(RDF, languages.tagName.removesuffix("Alt") + "li")
            new.setAttributeNS(XML_NAMESPACE, "xml:lang", "x-default")
            new.appendChild(self._document.createTextNode(text))
            languages.insertBefore(new, languages.firstChild)  # XMP wants the default first

    def _add(self, wanted: Property, content: str) -> None:
        tag = f"{wanted.prefix}:{wanted.name}"
        self._append(f'xmlns:{wanted.prefix}="{wanted.namespace}"', f"<{tag}>{content}</{tag}>")

    def _append(self, prefixes: str, content: str) -> None:
        """In a description of its own, which declares its prefixes, so that none can clash."""
        subjects = (node.getAttributeNS(RDF, "about") for node in self._descriptions())
        about = next(filter(None, subjects), "")
        block = minidom.parseString(
            f'<rdf:Description xmlns:rdf="{RDF}" {prefixes} '
            f"rdf:about={quoteattr(about)}>\n   {content}\n  </rdf:Description>"
        ).documentElement
        assert block is not None
        if self._root.prefix == "rdf":
            block.removeAttribute("xmlns:rdf")
        while isinstance(last := self._root.lastChild, Text) and not last.data.strip():
            self._root.removeChild(last)
        self._root.appendChild(self._document.createTextNode("\n  "))
        self._root.appendChild(self._document.importNode(block, True))
        self._root.appendChild(self._document.createTextNode("\n "))
