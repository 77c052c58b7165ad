"""Changing which files and pictures an index holds. Each call is one transaction."""

import hashlib
import json
import logging
from collections.abc import Collection, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple, Self

import numpy as np

from veilcap.base.errors import VeilcapError
from veilcap.ciphers.contract import CipherKey
from veilcap.documents.document import Document, at_page
from veilcap.documents.videos import Scan
from veilcap.index.connections import Connection
from veilcap.index.corrections import erase
from veilcap.index.database import Database
from veilcap.index.entries import FILES, as_blob, from_blob
from veilcap.index.hashes import Kind, add_hash, content_hash
from veilcap.index.lineages import Successions, lineage_of, reattach
from veilcap.index.results import store_results
from veilcap.index.videos import store_outline, typical_time
from veilcap.index.words import drop_file_words, update_file_words
from veilcap.media.decoding import Within, as_pixels, encode_picture
from veilcap.media.signature import turns
from veilcap.storage.places import Locator, address, is_missing
from veilcap.storage.sources import Fingerprint, Source
from veilcap.vault.locating import VaultLocator

log = logging.getLogger(__name__)

_COPIES = 8  # of a picture, that are looked for when it turns up elsewhere
_HAS_NO_FILE = "id NOT IN (SELECT picture FROM files)"
_WITHOUT_FILES = (  # the corrected lineages that no file holds
    "SELECT lineage FROM corrections EXCEPT SELECT lineage FROM pictures JOIN files ON picture = id"
)


class File(NamedTuple):
    """An input, as it was before it was read."""

    place: str
    location: str
    name: str
    fingerprint: Fingerprint
    source: Source
    page: int = 1
    time: float | None = None  # seconds into a video
    scan: Scan | None = None  # of the video, once the index has it
    is_described: bool = True  # of a shot's frames, only one gets a caption and has its text read

    @classmethod
    def of(cls, name: str, source: Source) -> Self:
        where = address(source.path)
        place = hashlib.sha256(as_blob(where)).hexdigest()[:32]
        location = str(source.path) if source.remote else where
        return cls(place, location, name, source.fingerprint(), source)

    def at(self, page: int) -> Self:
        place, name = at_page(self.place, page), at_page(self.name, page)
        return self._replace(place=place, name=name, page=page)

    def later_parts(self, pages: int) -> list[Self]:
        """A document's pages after the first, or a video's frames."""
        parts = [self.at(page) for page in range(2, pages + 1)]
        if self.scan is None:
            return parts
        outline = self.scan.outline
        described = outline.described_pages()
        return [
            x._replace(time=outline.time_of(x.page), is_described=x.page in described)
            for x in parts
        ]


class Known(NamedTuple):
    """A file that the index has, or a later page of one."""

    name: str
    location: str
    size: int | None
    stamp: str | None
    page: int
    time: float | None
    picture: int
    lineage: int
    content: str
    pages: int
    was_corrected: bool
    steps: Mapping[str, str]  # the identity of each step whose result is stored

    def is_current(self, file: File) -> bool:
        now = file.fingerprint
        return bool(now.stamp) and (self.size, self.stamp) == (now.size, now.stamp)


class Finding(NamedTuple):
    """What some steps made of one file, or of one page."""

    file: File
    content: str
    pages: int
    results: Mapping[str, Any]
    scan: Scan | None = None  # if it begins a video


class Catalogue:
    def __init__(self, database: Database, key: CipherKey | None = None) -> None:
        self.database, self._key = database, key
        self.locator = VaultLocator(key)
        self._successions = Successions(database, ())

    def known(self) -> dict[str, Known]:
        """By place."""
        rows = self.database.rows(
            "SELECT place, name, location, steps, size, stamp, page, time, picture, lineage, "
            f"content, pages, corrections.lineage NOT NULL FROM {FILES}"
        )
        parse = cache(json.loads)  # most pictures have had the same steps
        return {
            place: Known._make([from_blob(name), from_blob(location), *rest, parse(steps)])
            for place, name, location, steps, *rest in rows
        }

    def picture_with(self, content: str) -> int | None:
        rows = self.database.rows("SELECT id FROM pictures WHERE content = ?", content)
        return rows[0][0] if rows else None

    def has_pictures_without_files(self) -> bool:
        return bool(self.database.rows(f"SELECT 1 FROM pictures WHERE {_HAS_NO_FILE} LIMIT 1"))

    def look_for(self, lineages: Collection[int]) -> None:
        """Their files have changed or gone, so they may be among the pictures that arrive."""
        self._successions = Successions(self.database, lineages)

    def link(self, found: Sequence[tuple[File, int]]) -> None:
        """Files whose pictures it has. They may have moved, or have swapped names."""
        with self.database.writing() as connection:
            self._successions.found([lineage_of(connection, picture) for _, picture in found])
            self._place(connection, found, are_new=False)

    def add(self, findings: Sequence[Finding], steps: Mapping[str, str]) -> None:
        """Files that are new or have changed. `steps` has the identities of those that ran."""
        with self.database.writing() as connection:
            for file, content, pages, results, scan in findings:
                known = self.picture_with(content)
                picture = known or _add_picture(connection, content, pages)
                if scan and file.page == 1 and not known:
                    store_outline(connection, picture, scan.outline)
                store_results(connection, picture, results, steps)
                self._place(connection, [(file, picture)], are_new=known is None)

    def update(self, findings: Sequence[Finding], steps: Mapping[str, str]) -> None:
        """Further results for pictures that it has."""
        with self.database.writing() as connection:
            for finding in findings:
                if picture := self.picture_with(finding.content):  # else another job dropped it
                    store_results(connection, picture, finding.results, steps)

    def drop_replaced(self) -> None:
        """The pictures that no file holds any more. The last of a corrected lineage stays."""
        with self.database.writing() as connection:
            _drop_pictures(connection, f"{_HAS_NO_FILE} AND lineage NOT IN ({_WITHOUT_FILES})")

    def drop(self, places: Collection[str], erased: Collection[int] = ()) -> None:
        """Those files, every picture that no file holds, and the corrections of `erased`."""
        with self.database.writing() as connection:
            connection.executemany("DELETE FROM files WHERE place = ?", ([x] for x in places))
            erase(connection, erased)
            _drop_pictures(connection, _HAS_NO_FILE)
            if erased:
                self.database.set_fact("has traces", "")

    def _place(
        self, connection: Connection, found: Sequence[tuple[File, int]], are_new: bool
    ) -> None:
        """Names are given out last, when those of the files that have moved are free."""
        for file, picture in found:
            query = "SELECT picture FROM files WHERE place = ?"
            [previous] = connection.execute(query, [file.place]).fetchone() or [None]
            if previous == picture:
                continue
            has_thumbnail = partial(self._has_thumbnail, file)
            if not are_new:  # two pictures that it knows apart stay apart, however alike they are
                self._successions.join_exact(connection, picture, previous)
            elif self._successions.carry_over(connection, picture, previous, has_thumbnail):
                log.info(f"{file.name}: matches a picture that was corrected, and keeps that text.")
            _drop_origins(connection, file, picture, self.locator)
        for file, picture in found:
            drop_file_words(connection, file.place)
            _add_file(connection, file, picture)
            update_file_words(connection, file.place)

    def _has_thumbnail(self, file: File, thumbnail: bytes) -> bool:
        """By making one as version 1 of the index did."""
        try:
            plain = Document(file.name, file.source, self._key).plain()
            pixels = as_pixels(plain, Within(256), file.page)
        except VeilcapError:
            return False
        turned = map(np.ascontiguousarray, turns(pixels))
        return any(encode_picture(x, "JPEG", quality=75) == thumbnail for x in turned)


def _add_picture(connection: Connection, content: str, pages: int) -> int:
    query = "INSERT INTO pictures (content, pages) VALUES (?, ?)"
    picture: int = connection.execute(query, [content, pages]).lastrowid
    connection.execute("UPDATE pictures SET lineage = id WHERE id = ?", [picture])
    add_hash(connection, picture, Kind.CONTENT, content_hash(content))
    return picture


def _drop_pictures(connection: Connection, which: str) -> None:
    if connection.execute(f"DELETE FROM pictures WHERE {which}").rowcount:
        connection.execute("INSERT OR IGNORE INTO facts VALUES ('has traces', '')")
    connection.execute(
        "DELETE FROM hashes WHERE lineage NOT IN "
        "(SELECT lineage FROM pictures UNION SELECT lineage FROM corrections)"
    )
    for (lineage,) in connection.execute(_WITHOUT_FILES).fetchall():
        reattach(connection, lineage)


def _drop_origins(connection: Connection, file: File, picture: int, locator: Locator) -> None:
    """Where a picture was before it moved to this file."""
    query = f"SELECT place, location FROM {FILES} WHERE lineage = ? AND place != ? LIMIT ?"
    values = lineage_of(connection, picture), file.place, _COPIES
    for place, location in connection.execute(query, values).fetchall():
        # One location at two places is a URL whose signature was renewed.
        is_renewed = from_blob(location) == file.location and place[:32] != file.place[:32]
        if is_renewed or is_missing(from_blob(location), locator):
            connection.execute("DELETE FROM files WHERE place = ?", [place])


def _add_file(connection: Connection, file: File, picture: int) -> None:
    """A place keeps its first name, so that old exports still mean the same files."""
    run = connection.execute
    time = typical_time(connection, picture) if file.page == 1 else file.time
    about = file.fingerprint.size, file.fingerprint.stamp, picture, time
    query = "UPDATE files SET size = ?, stamp = ?, picture = ?, time = ? WHERE place = ?"
    if run(query, [*about, file.place]).rowcount:
        pages = "(SELECT pages FROM pictures WHERE id = ?2)"  # it may have had more
        later = "place BETWEEN ?1 || '#' AND ?1 || '$'"
        run(f"DELETE FROM files WHERE {later} AND page > {pages}", [file.place, picture])
        # If it was only touched, its later pages are current too, and need no hashing to be shown.
        same = "(SELECT substr(content, 1, 64) FROM pictures WHERE id = {})"
        run(
            f"UPDATE files SET size = ?3, stamp = ?4 WHERE {later} "
            f"AND {same.format('files.picture')} = {same.format('?2')}",
            [file.place, picture, file.fingerprint.size, file.fingerprint.stamp],
        )
        return
    # The file's own date serves until its sidecars have been read.
    [(taken,)] = run("SELECT taken FROM pictures WHERE id = ?", [picture])
    query = (
        "INSERT OR IGNORE INTO files (place, location, name, size, stamp, picture, time, page, "
        "taken) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
    )
    paths = file.location, f"{file.location}#{file.place[:8]}"
    for name in (file.name, *(at_page(path, file.page) for path in paths)):  # the first free
        values = file.place, as_blob(file.location), as_blob(name), *about, file.page, taken
        if run(query, values).rowcount:
            return
