"""Which outputs belong to one photo, and the names under which they lie beside earlier ones.

a.jpg.age, a.cr2.age, a.jpg.xmp.age     a photo, its RAW file and its sidecar share a stem
a (version 2).jpg.age                   other content that came under the name a.jpg
a.jpg.xmp.kept-1.age                    a sidecar's content that is not the one that counts
"""

import re
import unicodedata
from collections.abc import Collection
from typing import NamedTuple, Self

from veilcap.ciphers import plain_name
from veilcap.media.formats import PHOTO_SUFFIXES

_VIDEO_SUFFIXES = {".3gp", ".avi", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpg", ".mts", ".webm"}
_MEDIA_SUFFIXES = PHOTO_SUFFIXES | _VIDEO_SUFFIXES | {".psd"}
_ALWAYS_SIDECARS = {".aae", ".acr", ".arp", ".dop", ".on1", ".pp3", ".thm", ".xmp"}
# These are documents in their own right, unless a photo or video bears their name.
_MAYBE_SIDECARS = {".caption", ".json", ".md", ".srt", ".txt", ".vtt", ".xml", ".yaml", ".yml"}
_VERSIONED = re.compile(r"(?s)(.+) \(version ([2-9]|[1-9]\d{1,8})\)")
_KEPT = re.compile(r"(?s)(.+)\.kept-[1-9]\d*")
_DARKTABLE_DUPLICATE = re.compile(r"(?is)(.+)(_\d{2,})(\.\w+)\.xmp")  # a_01.jpg.xmp, of a.jpg
_APPLE_ORIGINAL = re.compile(r"(?is)(IMG_)O(\d.*)\.aae")  # IMG_O1.AAE, of IMG_1.HEIC


class OutputName(NamedTuple):
    """A file's name in three parts, such as `a`, `.jpg.xmp` and `.age`."""

    stem: str
    ending: str
    cipher_suffix: str

    @classmethod
    def parse(cls, name: str) -> Self:
        plain = plain_name(name)
        stem = plain if _KEPT.fullmatch(plain) else _stem_of(plain)
        return cls(stem, plain[len(stem) :], name[len(plain) :])

    def __str__(self) -> str:
        return "".join(self)

    @property
    def is_media(self) -> bool:
        return self._suffix in _MEDIA_SUFFIXES

    @property
    def may_be_sidecar(self) -> bool:
        return self._suffix in _ALWAYS_SIDECARS or self._suffix in _MAYBE_SIDECARS

    @property
    def is_surely_sidecar(self) -> bool:
        return self._suffix in _ALWAYS_SIDECARS or (self.may_be_sidecar and self.names_its_photo)

    @property
    def names_its_photo(self) -> bool:
        """a.jpg.xmp describes a.jpg alone, whereas a.xmp describes any photo named a."""
        return self.ending.count(".") > 1

    def names(self, file: "OutputName") -> bool:
        """Whether this sidecar has `file`'s suffix in its name, as a.jpg.xmp has that of a.jpg."""
        return bool(file.ending) and f"{file.ending}.".lower() in self.ending.lower()

    @property
    def _suffix(self) -> str:
        return "." + self.ending.rpartition(".")[2].lower()

    def at_version(self, version: int) -> Self:
        return self if version == 1 else self._replace(stem=f"{self.stem} (version {version})")

    def split_version(self) -> tuple[Self, int]:
        """Undoes `at_version`."""
        if found := _VERSIONED.fullmatch(self.stem):
            return self._replace(stem=found[1]), int(found[2])
        return self, 1

    def kept(self, number: int) -> str:
        """No program takes a file of this name for a sidecar."""
        return f"{self.stem}{self.ending}.kept-{number}{self.cipher_suffix}"

    @property
    def kept_from(self) -> str | None:
        """Undoes `kept`."""
        found = _KEPT.fullmatch(self.stem)
        return found[1] + self.cipher_suffix if found else None


class Attachment(NamedTuple):
    """A sidecar that belongs to a file of another stem, as b.docx.xmp does to b.docx."""

    name: OutputName  # the sidecar's, split where a version's number goes
    owner: OutputName  # with no ending, if any file of that stem will do


def possible_attachment(name: OutputName) -> Attachment | None:
    """Only the files beside it can tell: my.trip.xmp may belong to my.trip, or to my.trip.jpg."""
    if not name.may_be_sidecar:
        return None
    plain = name.stem + name.ending
    if found := _APPLE_ORIGINAL.fullmatch(plain):
        return Attachment(name, name._replace(stem=found[1] + found[2], ending=""))
    if found := _DARKTABLE_DUPLICATE.fullmatch(plain):
        stem, ending = found[1], found[3]
    elif not name.names_its_photo and (stem := _stem_of(name.stem)) != name.stem:
        ending = name.stem[len(stem) :]
    else:
        return None
    sidecar = name._replace(stem=stem, ending=plain[len(stem) :])
    return Attachment(sidecar, name._replace(stem=stem, ending=ending))


def attachments(names: Collection[OutputName]) -> dict[OutputName, Attachment]:
    """Among the files of one folder, the sidecars whose owner has another stem, and that owner."""
    owners: dict[tuple[str, str], OutputName] = {}
    for name in names:
        if not name.may_be_sidecar:
            owners[folded(name.stem), ""] = owners[folded(name.stem), name.ending.lower()] = name
    found = {}
    for name in names:
        if (possible := possible_attachment(name)) and (folded(name.stem), "") not in owners:
            wanted = folded(possible.owner.stem), possible.owner.ending.lower()
            if wanted in owners:
                found[name] = Attachment(possible.name, owners[wanted])
    return found


def original_name(name: str) -> str:
    """The name that an output would have had, if that had been free."""
    parsed = OutputName.parse(OutputName.parse(name).kept_from or name)
    original, version = parsed.split_version()
    if version == 1 and (possible := possible_attachment(parsed)):
        original, _ = possible.name.split_version()
    return str(original)


def folded(stem: str) -> str:
    """Photo programs, and many disks, ignore case and how an accent is encoded."""
    return unicodedata.normalize("NFC", stem).casefold()


def _stem_of(name: str) -> str:
    """All before the last suffix of a photo or video, or else before the last suffix."""
    parts = name.split(".")
    for count in range(len(parts) - 1, 0, -1):
        if f".{parts[count].lower()}" in _MEDIA_SUFFIXES:
            return ".".join(parts[:count]) or name
    stem, _, suffix = name.rpartition(".")
    is_suffix = suffix.isalnum() and not suffix.isdecimal()  # scan.001 is one of a series
    return stem if stem and is_suffix else name
