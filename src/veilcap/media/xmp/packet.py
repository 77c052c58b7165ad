"""Reading and setting the alt text and keywords in an XMP packet, while all else in it stays."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn, Self, TypeAlias
from xml.dom import XML_NAMESPACE, XMLNS_NAMESPACE, minidom
from xml.dom.minidom import Element, Text
from xml.parsers import expat
from xml.sax.saxutils import escape, quoteattr

from veilcap.base.errors import FormatError, check_version
from veilcap.storage.sources import Source

MAX_ALT_TEXT = 250  # characters, by IPTC's standard
VERSION = 1
_MAX_DEPTH, _MAX_BYTES = 100, 2**26
RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_EMPTY = f"""<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/">
 <rdf:RDF xmlns:rdf="{RDF}">
 </rdf:RDF>
</x:xmpmeta>
<?xpacket end="w"?>""".encode()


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
_OTHER_DESCRIPTIONS = (IMAGE_DESCRIPTION, COMMENT)  # shown if there is no `dc:description`
_MADE_WITH = Property("veilcap", "urn:veilcap:xmp/", "MadeWith")
_COPIED = Property("veilcap", "urn:veilcap:xmp/", "Copied")
_KEYWORD_MARKS = Property("veilcap", "urn:veilcap:xmp/", "Keywords")


class KeywordMarks(NamedTuple):
    """Whose keywords are whose. They hold digests, so that a deleted word is gone from the file."""

    ours: Sequence[str] = ()  # those that a job wrote
    theirs: Sequence[str] = ()  # those that a person has added or deleted
    vocabulary: str | None = None  # what the job chose from
    photo: str | None = None  # the digest of the file that it chose for


def shorten(text: str) -> str:
    if len(text) <= MAX_ALT_TEXT:
        return text
    words = text[:MAX_ALT_TEXT].rpartition(" ")[0]
    return (words or text[: MAX_ALT_TEXT - 1]) + "…"


def written_forms(caption: str) -> tuple[str, str]:
    """What `Packet.caption` may be once `caption` is written: the whole of it, or its start."""
    caption = _NOT_XML.sub("", caption)
    return caption.strip(), shorten(caption).strip()


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def keyword_digest(keyword: str) -> str:
    """Programs may save the same letters in another of Unicode's forms."""
    return _digest(unicodedata.normalize("NFC", keyword))


def new_property(wanted: Property, texts: Sequence[str]) -> Element:
    """Only a list takes more than the first of `texts`."""
    texts = [escape(_NOT_XML.sub("", text)) for text in texts]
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


class Packet:
    """A sidecar's content. Empty `data` starts a new one."""

    def __init__(self, data: bytes, name: object) -> None:
        self._name = name
        if data.endswith(b"\0") and b"\0" not in (trimmed := data.rstrip(b"\0")):
            data = trimmed  # as some programs end it
        self._document = _parse(data if data.strip() else _EMPTY, name)
        if not (found := self._document.getElementsByTagNameNS(RDF, "RDF")):
            raise FormatError(f"{name}: is not an XMP sidecar, and was left as it is")
        self._root = found[0]

    @classmethod
    def read(cls, source: Source) -> Self:
        if len(data := source.read(_MAX_BYTES + 1)) > _MAX_BYTES:
            raise FormatError(f"{source.name}: is past the limit of {_MAX_BYTES:,} bytes")
        return cls(data, source.name)

    @property
    def alt_text(self) -> str:
        """The default one, or else any language's."""
        return self._get(ALT_TEXT) or self._get(ALT_TEXT, any_language=True)

    @property
    def description(self) -> str:
        """In any language, unless it is as a job wrote it."""
        text = self._get(DESCRIPTION, any_language=True)
        others = (self._get(x, any_language=True) for x in _OTHER_DESCRIPTIONS)
        is_ours = (self.settings or {}).get("description") == _digest(text)
        return next(filter(None, ("" if is_ours else text, *others)), "")

    @property
    def settings(self) -> dict[str, Any] | None:
        """Those of the job that wrote the alt text; None if no job did."""
        with suppress(ValueError, RecursionError):
            if isinstance(stored := json.loads(self._get(_MADE_WITH)), dict):
                check_version(self._name, stored.get("version"), VERSION)
                return stored
        return None

    @property
    def is_ours(self) -> bool:
        """Whether a job wrote the alt text, and nobody has edited it."""
        return (self.settings or {}).get("alt text") == _digest(self.alt_text)

    @property
    def is_correction(self) -> bool:
        """Whether the job that wrote the alt text had it from a person."""
        return self.is_ours and bool((self.settings or {}).get("edited"))

    @property
    def caption(self) -> str:
        """The alt text, or the description if that is a job's uncut caption."""
        return self._get(DESCRIPTION) if self._has_our_description else self.alt_text

    @property
    def _has_our_description(self) -> bool:
        return (self.settings or {}).get("description") == _digest(self._get(DESCRIPTION))

    @property
    def copied(self) -> dict[str, str]:
        """A digest of each property that a job copied here, by its key, to notice an edit."""
        with suppress(ValueError, RecursionError):
            if isinstance(stored := json.loads(self._get(_COPIED)), dict):
                return stored
        return {}

    @copied.setter
    def copied(self, digests: dict[str, str]) -> None:
        self.remove(_COPIED)
        self._add(_COPIED, escape(json.dumps(digests)))

    @property
    def keywords(self) -> list[str]:
        """People's own: those in `dc:subject` that no job wrote."""
        ours = set(self.our_keywords)
        return [keyword for keyword in self._subjects() if keyword not in ours]

    @property
    def our_keywords(self) -> list[str]:
        written = set(self.keyword_marks.ours)
        return [keyword for keyword in self._subjects() if keyword_digest(keyword) in written]

    @property
    def keyword_marks(self) -> KeywordMarks:
        """If they are damaged, every keyword counts as a person's."""
        with suppress(ValueError, RecursionError, TypeError):
            if isinstance(stored := json.loads(self._get(_KEYWORD_MARKS)), dict):
                check_version(self._name, stored.pop("version", None), VERSION)
                marks = KeywordMarks(**stored)
                ours, theirs = list(map(str, marks.ours)), list(map(str, marks.theirs))
                return marks._replace(ours=ours, theirs=theirs)
        return KeywordMarks()

    @keyword_marks.setter
    def keyword_marks(self, marks: KeywordMarks) -> None:
        self.remove(_KEYWORD_MARKS)
        self._add(_KEYWORD_MARKS, escape(json.dumps({"version": VERSION, **marks._asdict()})))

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
            _remove_items(held, keywords)

    def properties(self) -> Properties:
        """Copies of all but a job's own marks, keywords and unedited captions."""
        found: Properties = {}
        for description in self._descriptions():
            prefixes = _prefixes(description)
            for element in self._copies(description):
                _declare(element, prefixes)
                found.setdefault(f"{element.namespaceURI}{element.localName}", element)
        settings = self.settings or {}
        for wanted, mark in ((ALT_TEXT, "alt text"), (DESCRIPTION, "description")):
            if settings.get(mark) == _digest(self._get(wanted, any_language=True)):
                found.pop(wanted.key, None)
        if ours := self.our_keywords:
            for held in _lists(found[SUBJECT.key]):
                _remove_items(held, ours)
            if not self.keywords:
                del found[SUBJECT.key]
        return {key: x for key, x in found.items() if x.namespaceURI != _MADE_WITH.namespace}

    def put(self, properties: Properties) -> None:
        """Each takes the place of any of its name."""
        held = (x for description in self._descriptions() for x in self._copies(description))
        for namespace, name in {(x.namespaceURI or "", x.localName or "") for x in held}:
            if namespace + name in properties:
                self.remove(Property("", namespace, name))
        self._append("", "\n   ".join(map(_serialise, properties.values())))

    def describe(self, caption: str, settings: dict[str, Any], is_described: bool = False) -> None:
        """Set the alt text; and the description too, unless the photo has one anywhere."""
        caption = _NOT_XML.sub("", caption)
        elsewhere = (self._get(x, any_language=True) for x in _OTHER_DESCRIPTIONS)
        if is_described or any(elsewhere):
            self.remove_our_description()  # programs would show it in place of theirs
        elif self._has_our_description or not self.description:
            self._set(DESCRIPTION, caption)
            settings = settings | {"description": _digest(caption.strip())}  # to notice an edit
        self._set(ALT_TEXT, shorten(caption))
        settings = settings | {"alt text": _digest(self.alt_text)}
        self.remove(_MADE_WITH)
        self._add(_MADE_WITH, escape(json.dumps({"version": VERSION, **settings})))

    def remove_our_description(self) -> None:
        """Unless a person has edited it."""
        is_only_text = self._get(DESCRIPTION) == self._get(DESCRIPTION, any_language=True)
        if self._has_our_description and is_only_text:
            self.remove(DESCRIPTION)

    def remove_our_caption(self) -> None:
        """A job's unedited texts go. People's edits and translations stay."""
        unedited = [ALT_TEXT] if self.is_ours else []
        unedited += [DESCRIPTION] if self._has_our_description else []
        for wanted in unedited:
            for languages in filter(None, map(_languages, self._elements(wanted))):
                for item in _defaults(languages):
                    languages.removeChild(item)
            if self._get(wanted) == self._get(wanted, any_language=True):
                self.remove(wanted)
        # Copies that our texts had replaced would now pass for ones that a person deleted.
        if replaced := self.copied.keys() & {wanted.key for wanted in unedited}:
            self.copied = {key: x for key, x in self.copied.items() if key not in replaced}

    def to_bytes(self) -> bytes:
        return "".join(_serialise(node) + "\n" for node in self._document.childNodes).encode()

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
            yield from _lists(element)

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
            if any_language or (languages := _languages(element)) is None:
                texts.append(text_of(element))
            else:
                texts += map(text_of, _defaults(languages))
        return next((text.strip() for text in texts if text.strip()), "")

    def _set(self, wanted: Property, text: str) -> None:
        lists = [found for found in map(_languages, self._elements(wanted)) if found is not None]
        if not lists:
            self.remove(wanted)
            item = f'<rdf:li xml:lang="x-default">{escape(text)}</rdf:li>'
            self._add(wanted, f"<rdf:Alt>{item}</rdf:Alt>")
        for languages in lists:
            for old in _defaults(languages):
                languages.removeChild(old)
            new = self._document.createElementNS(RDF, languages.tagName.removesuffix("Alt") + "li")
            new.setAttributeNS(XML_NAMESPACE, "xml:lang", "x-default")
            new.appendChild(self._document.createTextNode(text))
            languages.insertBefore(new, languages.firstChild)  # XMP wants the default first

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
                if bare and not "".join(map(_serialise, description.childNodes)).strip():
                    self._root.removeChild(description)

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


def _parse(data: bytes, name: object) -> minidom.Document:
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


def _prefixes(node: object) -> dict[str, str]:
    """The declarations that hold within `node`, as attributes."""
    if not isinstance(node, Element):
        return {}
    own = {name: value for name, value in node.attributes.items() if name.startswith("xmlns")}
    return _prefixes(node.parentNode) | own


def _declare(element: Element, prefixes: dict[str, str]) -> None:
    """Give `element` those of `prefixes` that it uses."""
    for inner in [element, *element.getElementsByTagName("*")]:
        for node in [inner, *inner.attributes.values()]:
            name = f"xmlns:{node.prefix}" if node.prefix else "xmlns"
            if name in prefixes and not element.hasAttribute(name):
                element.setAttributeNS(XMLNS_NAMESPACE, name, prefixes[name])


def _lists(element: Element) -> list[Element]:
    return [*children(element, RDF, "Bag"), *children(element, RDF, "Seq")]


def _remove_items(held: Element, texts: Collection[str]) -> None:
    for item in children(held, RDF, "li"):
        if text_of(item).strip() in texts:
            held.removeChild(item)


def _languages(element: Element) -> Element | None:
    return next(iter(children(element, RDF, "Alt")), None)


def _defaults(languages: Element) -> list[Element]:
    items = children(languages, RDF, "li")
    return [item for item in items if item.getAttribute("xml:lang").lower() in ("", "x-default")]


def text_of(node: Any) -> str:
    return node.data if isinstance(node, Text) else "".join(map(text_of, node.childNodes))


def _serialise(node: Any) -> str:
    """minidom's own writer leaves line breaks in attributes bare, which turns them to spaces."""
    if isinstance(node, Text):
        return escape(node.data, {"\r": "&#13;"})
    if not isinstance(node, Element):
        return str(node.toxml())
    attributes = "".join(f" {name}={quoteattr(value)}" for name, value in node.attributes.items())
    if not node.childNodes:
        return f"<{node.tagName}{attributes}/>"
    content = "".join(map(_serialise, node.childNodes))
    return f"<{node.tagName}{attributes}>{content}</{node.tagName}>"
