"""A packet's alt text, description and keywords, and the marks that tell a job's from people's."""

import hashlib
import json
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from xml.sax.saxutils import escape

from veilcap.base.errors import check_version
from veilcap.media.xmp.elements import (
    default_items,
    languages_of,
    lists_of,
    remove_items,
    without_forbidden,
)
from veilcap.media.xmp.properties import (
    ALT_TEXT,
    COMMENT,
    DESCRIPTION,
    IMAGE_DESCRIPTION,
    SUBJECT,
    Properties,
    Property,
)
from veilcap.media.xmp.tree import PropertyTree

MAX_ALT_TEXT = 250  # characters, by IPTC's standard
VERSION = 1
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
    caption = without_forbidden(caption)
    return caption.strip(), shorten(caption).strip()


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def keyword_digest(keyword: str) -> str:
    """Programs may save the same letters in another of Unicode's forms."""
    return _digest(unicodedata.normalize("NFC", keyword))


class Packet(PropertyTree):
    """A sidecar's content. Empty `data` starts a new one."""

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

    def properties(self) -> Properties:
        """Copies of all but a job's own marks, keywords and unedited captions."""
        found = self._all_properties()
        settings = self.settings or {}
        for wanted, mark in ((ALT_TEXT, "alt text"), (DESCRIPTION, "description")):
            if settings.get(mark) == _digest(self._get(wanted, any_language=True)):
                found.pop(wanted.key, None)
        if ours := self.our_keywords:
            for held in lists_of(found[SUBJECT.key]):
                remove_items(held, ours)
            if not self.keywords:
                del found[SUBJECT.key]
        return {key: x for key, x in found.items() if x.namespaceURI != _MADE_WITH.namespace}

    def describe(self, caption: str, settings: dict[str, Any], is_described: bool = False) -> None:
        """Set the alt text; and the description too, unless the photo has one anywhere."""
        caption = without_forbidden(caption)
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
            for languages in filter(None, map(languages_of, self._elements(wanted))):
                for item in default_items(languages):
                    languages.removeChild(item)
            if self._get(wanted) == self._get(wanted, any_language=True):
                self.remove(wanted)
        # Copies that our texts had replaced would now pass for ones that a person deleted.
        if replaced := self.copied.keys() & {wanted.key for wanted in unedited}:
            self.copied = {key: x for key, x in self.copied.items() if key not in replaced}
