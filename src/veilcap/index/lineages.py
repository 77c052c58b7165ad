"""Finding which known picture a file's new content is, so that a correction stays with it."""

from collections.abc import Callable, Collection
from functools import cached_property

import numpy as np

from veilcap.index.connections import Connection
from veilcap.index.corrections import update_lineage_words, was_corrected
from veilcap.index.database import Database
from veilcap.index.hashes import lineages_with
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
    ) -> None:
        """Join `picture` to its lineage. `previous` is the picture that its file held before.

        Version 1 kept no signatures. There, `has_thumbnail` tells whether the file still gives
        the very thumbnail of `previous`, in any orientation.
        """
        signature = _signature_of(connection, picture)
        if previous is not None:
            lineage, before = lineage_of(connection, previous), _signature_of(connection, previous)
            if before and signature:
                is_same = before.matches(signature)
            else:
                query = "SELECT jpeg FROM thumbnails WHERE picture = ?"
                thumbnails = connection.execute(query, [previous]).fetchall()
                is_same = any(has_thumbnail(jpeg) for (jpeg,) in thumbnails)
            if is_same:
                _merge(connection, lineage, lineage_of(connection, picture))
                return
        own = lineage_of(connection, picture)
        if len(earlier := self._earlier(connection, own, signature)) == 1:
            _merge(connection, earlier[0], own)

    def _earlier(self, connection: Connection, own: int, signature: Signature | None) -> list[int]:
        """The lineages that this picture could belong to. If there are several, none is chosen."""
        query = "SELECT hash FROM hashes WHERE lineage = ? AND kind IN ('content', 'pixels')"
        exact = set()
        for (hash,) in connection.execute(query, [own]).fetchall():
            if len(sharing := lineages_with(connection, hash, _MOST_ALIKE + 1)) <= _MOST_ALIKE:
                exact |= {x for x in sharing if x != own and self._is_displaced(connection, x)}
        if corrected := [lineage for lineage in exact if was_corrected(connection, lineage)]:
            return corrected
        if exact or signature is None or signature.sides not in self._corrected:
            return list(exact)
        pictures, summaries = self._corrected[signature.sides]
        distances = np.abs(summaries - signature.summary()).max(axis=1)
        alike = set()
        for nearest in np.argsort(distances, kind="stable")[:_NEAREST]:
            other = _signature_of(connection, pictures[nearest])
            if other and other.matches(signature):
                alike.add(lineage_of(connection, pictures[nearest]))
        return list(alike)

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


def lineage_of(connection: Connection, picture: int) -> int:
    [(lineage,)] = connection.execute("SELECT lineage FROM pictures WHERE id = ?", [picture])
    return int(lineage)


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
