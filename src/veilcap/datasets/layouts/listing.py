"""What a reader makes of one caption file, and the checks that all readers share."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from veilcap.base.errors import FormatError
from veilcap.ciphers import plain_name, unsealed
from veilcap.ciphers.contract import CipherKey
from veilcap.datasets.dataset import ExportedRow, Kind, Problem
from veilcap.datasets.names import is_photo_name, safe_name
from veilcap.datasets.options import ReadOptions
from veilcap.metrics.checks import MAX_CAPTION_CHARACTERS
from veilcap.storage.sources import Source
from veilcap.storage.url import Place
from veilcap.text.printing import printable

MAX_NAME_CHARACTERS = 4096

# Terminal colour codes, control characters, and halves of surrogate pairs.
_NOT_TEXT = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1b\x7f\ud800-\udfff]")


class NoCaptionsError(FormatError):
    """A file is something else than captions. In a folder, such files are passed over."""


@dataclass(frozen=True)
class ReadContext:
    """What the user asked to read, and how."""

    root: Place  # the folder given, or the one that holds the file given
    options: ReadOptions
    verbatim: bool  # references must reach the scorer unchanged, empty ones included
    key: CipherKey | None = None  # opens sealed caption files
    sealed: dict[str, str] = field(default_factory=dict)  # their names, by those that they had
    opened: set[str] = field(default_factory=set)

    def plainly(self, files: list[str]) -> list[str]:
        """With a key, sealed files that are no photos go by the names that they had."""
        if self.key:
            known = set(files)
            others = (x for x in files if plain_name(x) not in known and not is_photo_name(x))
            self.sealed.update({plain_name(file): file for file in others})
        plain = {file: name for name, file in self.sealed.items()}
        return [plain.get(file, file) for file in files]

    def path(self, file: str) -> Place:
        return self.root / self.sealed.get(file, file)

    def source(self, file: str) -> Source:
        self.opened.add(file)
        source = Source(file, self.path(file))
        return unsealed(source, self.key) if file in self.sealed else source


@dataclass(slots=True)
class Entry:
    """All that a file says about one photo."""

    name: str
    written: str  # the name before `safe_name`: it may be a path that leads to the photo
    place: int | str  # a line number, or words such as "annotation 3"
    id: str | None = None
    alias: str = ""  # another name to look for
    source: Source | None = None  # known from the start inside a shard
    captions: list[str] = field(default_factory=list)
    splits: tuple[str, ...] = ()  # in the file's own words
    exported: tuple[ExportedRow, ...] = ()


@dataclass
class Listing:
    context: ReadContext
    file: str  # relative to the root
    layout: str
    sheet: str | None = None
    guessed: bool = False  # no heading said which column holds the captions
    entries: dict[str, Entry] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)  # photos whose line holds an error instead

    @property
    def label(self) -> str:
        return self.file if self.sheet is None else f"{self.file} (sheet {self.sheet})"

    @property
    def folder(self) -> str:
        """Empty, or ending in a slash."""
        return self.file[: self.file.rfind("/") + 1]

    def at(self, place: int | str) -> str:
        if isinstance(place, int):
            place = f"{'line' if self.sheet is None else 'row'} {place}"
        return ", ".join(filter(None, (self.label, place)))

    def reject(self, place: int | str, cause: str, name: str | None = None) -> None:
        message = f"{self.at(place)}: {cause}"
        self.problems.append(Problem(Kind.BAD_ENTRY, name or self.file, message))

    def entry(self, place: int | str, name: str, id: str | None = None) -> Entry | None:
        """The entry for a photo, new or not. None, with a problem noted, if the name is no use."""
        if entry := self.entries.get(id or name):
            return entry
        if len(name) > MAX_NAME_CHARACTERS:
            self.reject(place, f"a name past the limit of {MAX_NAME_CHARACTERS:,} characters")
        elif safe := safe_name(name if name.isprintable() else _readable(name)):
            entry = self.entries[id or name] = Entry(safe, name, place, id)
        else:
            self.reject(place, "no photo is named")
        return entry

    def add(
        self,
        place: int | str,
        name: str,
        captions: Iterable[object],
        split: str = "",
        exported: Mapping[str, object] | None = None,
    ) -> None:
        if entry := self.entry(place, name):
            self.extend(entry, place, captions, split, exported)

    def extend(
        self,
        entry: Entry,
        place: int | str,
        captions: Iterable[object],
        split: str = "",
        exported: Mapping[str, object] | None = None,
    ) -> None:
        """`exported` has the row's cells by their headings, if it is from an export of ours."""
        if split and split not in entry.splits:
            entry.splits += (split,)
        for caption in captions:
            if not isinstance(caption, str):
                cause = "empty" if caption is None else f"not text: {caption!r:.40}"
            elif len(caption) > MAX_CAPTION_CHARACTERS:
                cause = f"past the limit of {MAX_CAPTION_CHARACTERS:,} characters"
            elif self.context.verbatim:
                entry.captions.append(caption.replace("\r\n", "\n").replace("\n", " ").strip())
                if exported is not None:
                    entry.exported += (_exported_row(entry.captions[-1], exported),)
                continue
            elif text := _tidy(caption):
                entry.captions.append(text)
                continue
            else:
                cause = "empty"
            self.reject(place, f"a caption of {entry.name} is {cause}", entry.name)


def _exported_row(caption: str, cells: Mapping[str, object]) -> ExportedRow:
    confidence = as_text(cells["confidence"]) if "confidence" in cells else None
    check, edited = as_text(cells.get("check")), as_text(cells.get("edited"))
    return ExportedRow(caption, check, edited, confidence)


def _readable(name: str) -> str:
    """A byte of a name that is not UTF-8 is spelt as the text format spells it."""
    return _NOT_TEXT.sub(lambda x: printable(x[0]) if "\udc80" <= x[0] <= "\udcff" else "", name)


def _tidy(caption: str) -> str:
    """Remove only the differences that come from how a file was saved."""
    if not caption.isprintable():
        caption = _NOT_TEXT.sub("", caption)
    return unicodedata.normalize("NFC", " ".join(caption.split()))


def as_text(value: object) -> str:
    """A cell or an id as text, so that 12, 12.0 and "12" agree."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value).strip()
