"""The one data-set type that every layout is read into."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, NamedTuple

from veilcap.storage.sources import Source
from veilcap.storage.url import Place

Split = Literal["train", "dev", "test"]
SPLITS: tuple[Split, ...] = ("train", "dev", "test")


class ExportedRow(NamedTuple):
    """A caption from one of veilcap's own exports, with the cells beside it as they were saved."""

    caption: str
    check: str
    edited: str
    confidence: str | None  # None if the file has no such column


@dataclass(frozen=True, slots=True)
class Example:
    """One photo with its captions, as they were written."""

    id: str  # what a results file calls the photo: COCO's id, or else its name
    source: Source  # the photo or its ciphertext
    captions: tuple[str, ...]
    split: Split
    exported: tuple[ExportedRow, ...] = ()  # only where photos were not looked for


class Kind(StrEnum):
    UNREADABLE_FILE = "unreadable caption file"
    BAD_ENTRY = "bad entry"
    MISSING_PHOTO = "missing photo"
    UNREADABLE_PHOTO = "unreadable photo"
    NO_CAPTION = "no caption"
    NO_SPLIT = "in no split"
    DUPLICATE = "duplicate across splits"


@dataclass(frozen=True, slots=True)
class Problem:
    """Something that was left out, or that would spoil a score."""

    kind: Kind
    file: str  # the photo's name, or else the caption file's
    message: str  # complete in itself: it names the place and the cause


@dataclass(frozen=True)
class Dataset:
    path: Place
    layout: str
    examples: tuple[Example, ...]
    problems: tuple[Problem, ...] = ()
    notices: tuple[str, ...] = ()  # choices that were made for the user
    seeded: tuple[Split, ...] = ()  # the splits that veilcap drew, since the set had none
    files: tuple[str, ...] = ()  # where the captions came from
    listed: tuple[int, int] = (0, 0)  # photos and captions in those files, usable or not
    read_from: tuple[Place, ...] = ()  # every file of captions or splits

    def split(self, name: str) -> list[Example]:
        return [example for example in self.examples if example.split == name]


def summarise(problems: Iterable[Problem], each: int) -> Iterator[str]:
    """Lines for people: a count for every kind of problem, and its first `each` messages."""
    by_kind: dict[Kind, list[str]] = {}
    for problem in problems:
        by_kind.setdefault(problem.kind, []).append(problem.message)
    for kind, messages in by_kind.items():
        yield f"{kind}: {len(messages):,}"
        yield from (f"  {message}" for message in messages[:each])
        if len(messages) > each:
            yield f"  and {len(messages) - each:,} more, which `veilcap data --json` lists"
