"""What an index says of a file, and the filters that pick files."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

from veilcap.base.errors import VeilcapError
from veilcap.index.connections import Connection
from veilcap.index.spelling import folder_key
from veilcap.storage.url import is_url

WITH_CORRECTIONS = "LEFT JOIN corrections USING (lineage)"
FILES = f"files JOIN pictures ON pictures.id = files.picture {WITH_CORRECTIONS}"
COLUMNS = (
    "name, id, caption, correction, confidence, uncertain, model, text, content, "
    "location, page, pages, time, files.taken, metadata, "
    "(SELECT value FROM results WHERE results.picture = id AND step = 'keywords')"
)
NO_LATER_FRAME = "(page = 1 OR time IS NULL)"  # a video's first row stands for the whole of it
_IN_FOLDER = "(substr(name, 1, ?) = ? OR substr(location, 1, ?) = ?)"
_IN_LIKE_FOLDER = "(instr(folder_key(name), ?) OR instr(folder_key(location), ?) = 1)"


@dataclass(frozen=True)
class Hit:
    """One picture that a search found, with all that the index knows of it."""

    file: str
    caption: str | None  #: a person's if there is one, else the model's; None until it is written
    score: float | None  #: higher fits better; None where nothing was asked
    id: int  #: of the picture, which copies of a file share
    edited: bool  #: a person wrote the caption
    uncertain: bool
    model_caption: str | None
    confidence: float | None  #: of the model in its caption
    model: str | None
    text: str | None  #: the visible text
    taken: str | None  #: 2024, 2024-05, 2024-05-17 or 2024-05-17T14:03:00
    content: str  #: the SHA-256 of its plain file, with the page's number after the first
    path: str = ""  #: of the whole file, as `decrypt` and `caption` take it from any folder
    matched: str | None = None  #: "words" or "meaning"; None where nothing was asked
    snippet: str | None = None  #: the line that holds the words
    page: int | None = None  #: in a document of several
    time: float | None = None  #: seconds into a video
    description: str | None = None  #: this and the next four are from its metadata
    title: str | None = None
    people: tuple[str, ...] = ()
    rating: int | None = None
    place: str | None = None
    keywords: tuple[str, ...] = ()  #: people's own, and then `model_keywords`
    model_keywords: tuple[str, ...] = ()
    is_first: bool = True  #: False for a later page or frame

    @classmethod
    def of(
        cls, row: Sequence[Any], score: float | None = None, matched: str | None = None
    ) -> "Hit":
        """`row` has the `COLUMNS`."""
        name, id, caption, correction, confidence, uncertain, model, text, content = row[:9]
        location, page, pages, time, taken, stored_metadata, stored_keywords = row[9:]
        edited = correction is not None
        metadata = json.loads(stored_metadata) if stored_metadata else {}
        own_keywords = tuple(metadata.get("keywords", ()))
        said = {keyword.casefold() for keyword in own_keywords}
        by_model = (json.loads(stored_keywords) if stored_keywords else None) or ()
        model_keywords = tuple(x for x in by_model if x.casefold() not in said)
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
            path=from_blob(location),
            matched=matched,
            page=page if time is None and max(page, pages) > 1 else None,
            time=time,
            description=metadata.get("description"),
            title=metadata.get("title"),
            people=tuple(metadata.get("people", ())),
            rating=metadata.get("rating"),
            place=metadata.get("place"),
            keywords=own_keywords + model_keywords,
            model_keywords=model_keywords,
            is_first=page == 1,
        )


class Filter(NamedTuple):
    """Both dates count in whole, and may be a year, a month or a day."""

    after: str | date | None = None
    before: str | date | None = None
    folder: str | os.PathLike[str] | None = None  # as results show it, or as a path or URL
    uncertain: bool = False

    def as_sql(self, connection: Connection | None = None) -> tuple[str, list[object]]:
        """A condition on `FILES`. A `connection` lets it tell whether the folder is there."""
        conditions, values = ["1"], list[object]()
        # "~" sorts after every date that begins alike. So a file of which only the year is known
        # passes if any day of that year would.
        if self.after:
            conditions.append("files.taken || '~' >= ?")
            values.append(_period("--after", self.after))
        if self.before:
            conditions.append("files.taken < ?")
            values.append(_period("--before", self.before) + "~")
        if self.folder:
            condition, folder_values = _folder_condition(self.folder, connection)
            conditions.append(condition)
            values += folder_values
        if self.uncertain:
            conditions.append("uncertain AND correction IS NULL")
        return " AND ".join(conditions), values


def _folder_condition(
    folder: str | os.PathLike[str], connection: Connection | None
) -> tuple[str, list[object]]:
    """That very folder if the index has it. Else any that is called so, in any case or depth."""
    name, location = folder_prefixes(folder)
    values: list[object] = [len(name), name, len(location), location]
    query = f"SELECT 1 FROM files WHERE {_IN_FOLDER} LIMIT 1"
    if connection is None or connection.execute(query, values).fetchall():
        return _IN_FOLDER, values
    return _IN_LIKE_FOLDER, [folder_key(name), folder_key(location)]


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
