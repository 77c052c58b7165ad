"""What an index says of a file, and the filters that pick files."""

import os
import re
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

from veilcap.base.errors import VeilcapError
from veilcap.storage.url import is_url

WITH_CORRECTIONS = "LEFT JOIN corrections USING (lineage)"
FILES = f"files JOIN pictures ON pictures.id = files.picture {WITH_CORRECTIONS}"
COLUMNS = "name, id, caption, correction, confidence, uncertain, model, text, taken, content"


@dataclass(frozen=True)
class Hit:
    file: str
    caption: str | None  # a person's if there is one, else the model's; None until it is written
    score: float | None  # higher fits better; None where nothing was asked
    id: int  # of the picture, which copies of a file share
    edited: bool  # a person wrote the caption
    uncertain: bool
    model_caption: str | None
    confidence: float | None  # of the model in its caption
    model: str | None
    text: str | None  # what OCR read
    taken: str | None  # as in 2024-05-17T14:03:00
    content: str  # the SHA-256 of its plain file, with the page's number after the first

    @classmethod
    def of(cls, row: tuple[Any, ...], score: float | None = None) -> "Hit":
        name, id, caption, correction, confidence, uncertain, model, text, taken, content = row
        edited = correction is not None
        return cls(
            file=from_blob(name),
            caption=correction or caption,
            score=score,
            id=id,
            edited=edited,
            uncertain=bool(uncertain) and not edited,
            model_caption=caption,
            confidence=confidence,
            model=model,
            text=text,
            taken=taken,
            content=content,
        )


class Filter(NamedTuple):
    """Both dates count in whole, and may be a year, a month or a day."""

    after: str | date | None = None
    before: str | date | None = None
    folder: str | os.PathLike[str] | None = None  # as names begin, or as a path or URL
    uncertain: bool = False

    def as_sql(self) -> tuple[str, list[object]]:
        conditions, values = ["1"], list[object]()
        if self.after:
            conditions.append("taken >= ?")
            values.append(_period("--after", self.after))
        if self.before:
            conditions.append("taken < ?")
            values.append(_period("--before", self.before) + "~")  # which sorts after all of it
        if self.folder:
            conditions.append("(substr(name, 1, ?) = ? OR substr(location, 1, ?) = ?)")
            for prefix in folder_prefixes(self.folder):
                values += [len(prefix), prefix]
        if self.uncertain:
            conditions.append("uncertain AND correction IS NULL")
        return " AND ".join(conditions), values


def folder_prefixes(folder: str | os.PathLike[str]) -> tuple[bytes, bytes]:
    """How the names of a folder's files begin, and how their locations do."""
    if is_url(text := os.fspath(folder)):
        return (prefix := as_blob(text.rstrip("/") + "/")), prefix
    location = os.path.join(os.path.abspath(text), "")  # noqa: PTH100, PTH118
    return as_blob(Path(text).as_posix().rstrip("/") + "/"), as_blob(location)


def _period(option: str, given: str | date) -> str:
    text = given.isoformat()[:10] if isinstance(given, date) else given.strip()
    try:
        if re.fullmatch(r"\d{4}(-\d\d){0,2}", text) and date.fromisoformat(f"{text}-01-01"[:10]):
            return text
    except ValueError:
        pass
    raise VeilcapError(f"{option}: expected a date such as 2024, 2024-05 or 2024-05-17")


def one_line(caption: str) -> str:
    return " ".join(caption.encode(errors="replace").decode().replace("\0", "").split())


def as_blob(name: str) -> bytes:
    return name.encode("utf-8", "surrogateescape")


def from_blob(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")
