"""Parsing, searching and writing the XML of an XMP packet."""

import re
from collections.abc import Collection
from typing import Any, NoReturn
from xml.dom import XMLNS_NAMESPACE, minidom
from xml.dom.minidom import Element, Text
from xml.parsers import expat
from xml.sax.saxutils import escape, quoteattr

from veilcap.base.errors import FormatError

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_MAX_DEPTH = 100


def without_forbidden(text: str) -> str:
    """XML cannot hold most control characters, even escaped."""
    return _NOT_XML.sub("", text)


def parse(data: bytes, name: object) -> minidom.Document:
    depth = 0

    def refuse_doctype(*_: object) -> NoReturn:  # its entities could fill memory, or name files
        raise ValueError("XMP has no DOCTYPE")

    def step(change: int) -> None:
        nonlocal depth
        if (depth := depth + change) > _MAX_DEPTH:
            raise ValueError("it is nested too deeply")

    check = expat.ParserCreate()
    check.StartDoctypeDeclHandler = refuse_doctype
    check.StartElementHandler = lambda *_: step(1)
    check.EndElementHandler = lambda _: step(-1)
    try:
        check.Parse(data, True)
        return minidom.parseString(data)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise FormatError(f"{name}: is not valid XMP ({error}), and was left as it is") from None


def children(parent: Element, namespace: str, name: str) -> list[Element]:
    return [
        node
        for node in parent.childNodes
        if isinstance(node, Element) and (node.namespaceURI, node.localName) == (namespace, name)
    ]


def declared_prefixes(node: object) -> dict[str, str]:
    """The declarations that hold within `node`, as attributes."""
    if not isinstance(node, Element):
        return {}
    own = {name: value for name, value in node.attributes.items() if name.startswith("xmlns")}
    return declared_prefixes(node.parentNode) | own


def declare(element: Element, prefixes: dict[str, str]) -> None:
    """Give `element` those of `prefixes` that it uses."""
    for inner in [element, *element.getElementsByTagName("*")]:
        for node in [inner, *inner.attributes.values()]:
            name = f"xmlns:{node.prefix}" if node.prefix else "xmlns"
            if name in prefixes and not element.hasAttribute(name):
                element.setAttributeNS(XMLNS_NAMESPACE, name, prefixes[name])


def lists_of(element: Element) -> list[Element]:
    return [*children(element, RDF, "Bag"), *children(element, RDF, "Seq")]


def remove_items(held: Element, texts: Collection[str]) -> None:
    for item in children(held, RDF, "li"):
        if text_of(item).strip() in texts:
            held.removeChild(item)


def languages_of(element: Element) -> Element | None:
    return next(iter(children(element, RDF, "Alt")), None)


def default_items(languages: Element) -> list[Element]:
    items = children(languages, RDF, "li")
    return [item for item in items if item.getAttribute("xml:lang").lower() in ("", "x-default")]


def text_of(node: Any) -> str:
    return node.data if isinstance(node, Text) else "".join(map(text_of, node.childNodes))


def serialise(node: Any) -> str:
    """minidom's own writer leaves line breaks in attributes bare, which turns them to spaces."""
    if isinstance(node, Text):
        return escape(node.data, {"\r": "&#13;"})
    if not isinstance(node, Element):
        return str(node.toxml())
    attributes = "".join(f" {name}={quoteattr(value)}" for name, value in node.attributes.items())
    if not node.childNodes:
        return f"<{node.tagName}{attributes}/>"
    content = "".join(map(serialise, node.childNodes))
    return f"<{node.tagName}{attributes}>{content}</{node.tagName}>"
