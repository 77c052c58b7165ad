"""People's captions, and their earlier versions. Only `erase` ever destroys one."""

import json
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from veilcap.base.errors import VeilcapError
from veilcap.index.connections import Connection
from veilcap.index.database import Database
from veilcap.index.entries import FILES, from_blob, one_line
from veilcap.index.videos import named_by_time
from veilcap.index.words import update_words

_HAS_FILES = "EXISTS (SELECT 1 FROM pictures JOIN files ON picture = id WHERE lineage = c.lineage)"


class ConflictError(VeilcapError):
    """A caption was corrected by someone else since the caller last saw it."""


class Version(NamedTuple):
    """An earlier correction."""

    caption: str
    replaced: str  #: when it was replaced or cleared, as in 2024-05-17T14:03:00Z


class Corrected(NamedTuple):
    """All that people have written for one picture."""

    file: str
    caption: str | None  #: None if the model's caption was given back
    earlier: list[Version]  #: newest first
    gone: bool  #: no file in the index holds the picture


class Kept(NamedTuple):
    """A corrected picture that no file in the index holds. It waits for one to come back."""

    lineage: int
    name: str  # what `--forget` takes
    files: list[tuple[str, str]]  # the name and the location of each that last held it


class Corrections:
    def __init__(self, database: Database) -> None:
        self._database = database

    def current(self, lineage: int) -> str | None:
        rows = self._database.rows("SELECT correction FROM corrections WHERE lineage = ?", lineage)
        return rows[0][0] if rows else None

    def history(self, lineage: int) -> list[Version]:
        """Newest first."""
        query = "SELECT correction, replaced FROM earlier_corrections WHERE lineage = ?"
        rows = self._database.rows(f"{query} ORDER BY rowid DESC", lineage)
        return [Version(*row) for row in rows]

    def store(self, captions: Mapping[int, str | None], expected: Mapping[int, str | None]) -> None:
        """By lineage: all of them or none. `expected` has the corrections that the caller saw."""
        from veilcap.metrics.checks import MAX_CAPTION_CHARACTERS  # which imports every metric

        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        with self._database.writing() as connection:
            for lineage, caption in captions.items():
                text, before = one_line(caption or "") or None, self.current(lineage)
                if text and len(text) > MAX_CAPTION_CHARACTERS:
                    raise VeilcapError(
                        f"a caption has at most {MAX_CAPTION_CHARACTERS:,} characters"
                    )
                if text == before:
                    continue
                if lineage in expected and (one_line(expected[lineage] or "") or None) != before:
                    raise ConflictError(
                        "someone else has changed this caption meanwhile, so nothing was stored"
                    )
                if before is not None:
                    query = "INSERT INTO earlier_corrections VALUES (?, ?, ?)"
                    connection.execute(query, [lineage, before, now])
                query = "INSERT OR REPLACE INTO corrections VALUES (?, ?)"
                connection.execute(query, [lineage, text])
                _note_files(connection, lineage)
                update_lineage_words(connection, lineage)

    def note_files(self) -> None:
        """Bring up to date which files hold the corrected pictures, as long as any does."""
        with self._database.writing() as connection:
            query = f"SELECT lineage FROM corrections c WHERE {_HAS_FILES}"
            for (lineage,) in connection.execute(query).fetchall():
                _note_files(connection, lineage)

    def lineages(self) -> set[int]:
        """Those that were ever corrected."""
        return {lineage for (lineage,) in self._database.rows("SELECT lineage FROM corrections")}

    def all(self) -> list[Corrected]:
        query = f"SELECT name, page, time, lineage FROM {FILES} WHERE corrections.lineage NOT NULL"
        named = [
            (named_by_time(from_blob(name), page, time), lineage, False)
            for name, page, time, lineage in self._database.rows(query)
        ]
        named += [(kept.name, kept.lineage, True) for kept in self.kept()]
        return [
            Corrected(name, self.current(lineage), self.history(lineage), is_gone)
            for name, lineage, is_gone in sorted(named)
        ]

    def kept(self) -> list[Kept]:
        """Each goes by its last name, with `#earlier=N` added if that could mean anything else."""
        files: dict[int, list[tuple[str, str]]] = {}
        bearers: dict[str, set[int]] = {}
        for lineage, name, location, is_taken in self._database.rows(
            f"""SELECT lineage, f.name, f.location, EXISTS (SELECT 1 FROM files WHERE name = f.name)
            FROM corrections c LEFT JOIN corrected_files f USING (lineage)
            WHERE NOT {_HAS_FILES} ORDER BY lineage, f.rowid"""
        ):
            files.setdefault(lineage, [])
            if name is not None:
                files[lineage].append((from_blob(name), from_blob(location)))
                bearers.setdefault(from_blob(name), set()).update([lineage], [0] * is_taken)
        found = []
        for lineage, held_by in files.items():
            name = held_by[0][0] if held_by else ""
            is_clear = bearers.get(name) == {lineage}
            found.append(Kept(lineage, name if is_clear else f"{name}#earlier={lineage}", held_by))
        return found


def erase(connection: Connection, lineages: Collection[int]) -> None:
    """Destroy these lineages' corrections, with their earlier versions."""
    for table in ("corrections", "earlier_corrections", "corrected_files"):
        connection.execute(
            f"DELETE FROM {table} WHERE lineage IN (SELECT value FROM json_each(?))",
            [json.dumps(list(lineages))],
        )


def was_corrected(connection: Connection, lineage: int) -> bool:
    query = "SELECT 1 FROM corrections WHERE lineage = ?"
    return bool(connection.execute(query, [lineage]).fetchall())


def update_lineage_words(connection: Connection, lineage: int) -> None:
    query = "SELECT id FROM pictures WHERE lineage = ?"
    for (picture,) in connection.execute(query, [lineage]).fetchall():
        update_words(connection, picture)


def _note_files(connection: Connection, lineage: int) -> None:
    run = connection.execute
    now = set(run(f"SELECT lineage, name, location FROM {FILES} WHERE lineage = ?", [lineage]))
    before = set(run("SELECT * FROM corrected_files WHERE lineage = ?", [lineage]))
    if now and now != before:
        run("DELETE FROM corrected_files WHERE lineage = ?", [lineage])
        connection.executemany("INSERT INTO corrected_files VALUES (?, ?, ?)", sorted(now))
