"""Finding which known picture a file's new content is, so that a correction stays with it."""

import io
from collections.abc import Callable, Collection
from functools import cached_property

import numpy as np

from veilcap.index.connections import Connection
from veilcap.index.corrections import update_lineage_words, was_corrected
from veilcap.index.database import Database
from veilcap.index.hashes import lineages_with
from veilcap.media.decoding import open_file
from veilcap.media.signature import Signature

_MOST_ALIKE = 32  # pixels that more pictures share, as blank pages do, identify none of them
_NEAREST = 16  # of the displaced pictures, by their colours, are compared cell by cell


class Successions:
    """For one run of `index`.

    `displaced` has the lineages of the files that have changed or gone. Only those can turn up
    under another name: two look-alikes that are both in their places are two pictures.
    """

    def __init__(self, database: Database, displaced: Collection[int]) -> None:
        self._database, self._displaced = database, set(displaced)

    def found(self, lineages: Collection[int]) -> None:
        """These have turned up unchanged, and need not be looked for."""
        self._displaced -= set(lineages)

    def carry_over(
        self,
        connection: Connection,
        picture: int,
        previous: int | None,
        has_thumbnail: Callable[[bytes], bool],
    ) -> bool:
        """Join a new `picture` to its lineage. `previous` is the one that its file held before.

        Returns whether it has got a correction by likeness, and not by its very pixels.
        `has_thumbnail` tells whether the file still gives a thumbnail that version 1 made.
        """
        if self.join_exact(connection, picture, previous):
            return False
        if previous is not None and self._is_saved_again(
            connection, picture, previous, has_thumbnail
        ):
            alike = {lineage_of(connection, previous)}
        else:
            alike = self._corrected_alike(connection, picture)
        if len(alike) != 1:
            return False
        [lineage] = alike
        _merge(connection, lineage, lineage_of(connection, picture))
        return was_corrected(connection, lineage)

    def join_exact(self, connection: Connection, picture: int, previous: int | None) -> bool:
        """By content or pixels alone. Returns whether any earlier picture had the same."""
        own = lineage_of(connection, picture)
        same = _same_pixels(connection, own)
        if previous is not None and lineage_of(connection, previous) in same | {own}:
            earlier = {lineage_of(connection, previous)}
        else:
            earlier = {lineage for lineage in same if self._is_displaced(connection, lineage)}
        candidates = {x for x in earlier if was_corrected(connection, x)} or earlier
        if len(candidates) == 1:
            _merge(connection, min(candidates), own)
        return bool(earlier)

    def _is_saved_again(
        self,
        connection: Connection,
        picture: int,
        previous: int,
        has_thumbnail: Callable[[bytes], bool],
    ) -> bool:
        if not self._is_displaced(connection, lineage_of(connection, previous)):
            return False  # it has turned up under another name
        if _signature_of(connection, previous):
            return _match(connection, picture, previous)
        # Version 1 kept only a thumbnail, which tells pages apart only if it is exactly the same.
        query = "SELECT jpeg FROM thumbnails WHERE picture IN (?, ?) ORDER BY picture"
        thumbnails = [jpeg for (jpeg,) in connection.execute(query, [previous, picture])]
        signature = _signature_of(connection, picture)
        if len(thumbnails) != 2 or signature is None:
            return False
        if has_thumbnail(thumbnails[0]):
            return True
        if (
            signature.is_paper
            or not signature.is_jpeg
            or _dates_differ(connection, picture, previous)
        ):
            return False
        before, now = map(_signature_of_thumbnail, thumbnails)
        return before.matches(now)

    def _corrected_alike(self, connection: Connection, picture: int) -> set[int]:
        """The lineages of the corrected, displaced pictures that it matches."""
        signature = _signature_of(connection, picture)
        if signature is None or signature.sides not in self._corrected:
            return set()
        others, summaries = self._corrected[signature.sides]
        distances = np.abs(summaries - signature.summary()).max(axis=1)
        nearest = (others[place] for place in np.argsort(distances, kind="stable")[:_NEAREST])
        return {lineage_of(connection, x) for x in nearest if _match(connection, picture, x)}

    def _is_displaced(self, connection: Connection, lineage: int) -> bool:
        query = "SELECT 1 FROM pictures JOIN files ON picture = id WHERE lineage = ? LIMIT 1"
        return lineage in self._displaced or not connection.execute(query, [lineage]).fetchall()

    @cached_property
    def _corrected(self) -> dict[tuple[int, int], tuple[list[int], np.ndarray]]:
        """By their sides: the corrected pictures that are displaced, and their summaries."""
        found: dict[tuple[int, int], dict[int, np.ndarray]] = {}
        with self._database.reading() as connection:
            query = "SELECT lineage, id FROM corrections JOIN pictures USING (lineage)"
            for lineage, picture in connection.execute(query).fetchall():
                if not self._is_displaced(connection, lineage):
                    continue
                if signature := _signature_of(connection, picture):
                    found.setdefault(signature.sides, {})[picture] = signature.summary()
        return {sides: (list(x), np.stack(list(x.values()))) for sides, x in found.items()}


def reattach(connection: Connection, lineage: int) -> None:
    """Give a correction that has lost its last file to the one other picture with its pixels."""
    if len(same := _same_pixels(connection, lineage)) == 1:
        _merge(connection, lineage, min(same))


def lineage_of(connection: Connection, picture: int) -> int:
    [(lineage,)] = connection.execute("SELECT lineage FROM pictures WHERE id = ?", [picture])
    return int(lineage)


def _same_pixels(connection: Connection, own: int) -> set[int]:
    query = "SELECT hash FROM hashes WHERE lineage = ? AND kind IN ('content', 'pixels')"
    same: set[int] = set()
    for (hash,) in connection.execute(query, [own]).fetchall():
        if len(sharing := lineages_with(connection, hash, _MOST_ALIKE + 1)) <= _MOST_ALIKE:
            same.update(sharing)
    return same - {own}


def _match(connection: Connection, picture: int, other: int) -> bool:
    ours, theirs = _signature_of(connection, picture), _signature_of(connection, other)
    if ours is None or theirs is None or not ours.matches(theirs):
        return False
    return ours.pixel_hash == theirs.pixel_hash or not _dates_differ(connection, picture, other)


def _dates_differ(connection: Connection, picture: int, other: int) -> bool:
    """As those of two frames from a tripod do."""
    query = "SELECT count(DISTINCT taken) FROM pictures WHERE id IN (?, ?)"
    return bool(connection.execute(query, [picture, other]).fetchone()[0] > 1)


def _signature_of_thumbnail(jpeg: bytes) -> Signature:
    opened = open_file(io.BytesIO(jpeg), "a thumbnail")
    return Signature.of(opened, opened.decode(opened.size))


def _signature_of(connection: Connection, picture: int) -> Signature | None:
    query = "SELECT signature FROM signatures WHERE picture = ?"
    rows = connection.execute(query, [picture]).fetchall()
    return Signature.from_bytes(rows[0][0]) if rows else None


def _merge(connection: Connection, earlier: int, later: int) -> None:
    """Make two lineages one, unless each has corrections of its own."""
    if was_corrected(connection, later):
        earlier, later = later, earlier
    if earlier == later or was_corrected(connection, later):
        return
    run = connection.execute
    run("UPDATE pictures SET lineage = ? WHERE lineage = ?", [earlier, later])
    run("UPDATE OR REPLACE hashes SET lineage = ? WHERE lineage = ?", [earlier, later])
    update_lineage_words(connection, earlier)
