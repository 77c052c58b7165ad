"""Making an index look for its files in a new vault."""

import logging
import os
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from veilcap.documents.document import at_page
from veilcap.index.catalogue import Catalogue, File, Known
from veilcap.index.connections import Connection
from veilcap.index.corrections import Corrections
from veilcap.index.entries import as_blob
from veilcap.index.matching import Match, Matcher, Row
from veilcap.index.pruning import some_names
from veilcap.index.words import update_file_words
from veilcap.storage.sources import Source
from veilcap.vault.contents import Contents
from veilcap.vault.paths import VaultPath

log = logging.getLogger(__name__)

_CARRIED = "picture, page, time, taken, metadata"  # the columns that a row keeps


class _Move(NamedTuple):
    row: Row
    file: File  # in the new vault
    is_held: bool


def follow(catalogue: Catalogue, old: Matcher, new: Contents, paths: Mapping[str, str]) -> None:
    """Carry all rows of the old vault over. `paths` are its files' new ones, by their old names."""
    database, top = catalogue.database, VaultPath.of(new)
    new.describe(copies[0] for copies in new.files.values())
    matches = list(old.matches())
    moves = [
        _move(match, top, paths.get(match.name, match.name))
        for match in matches
        if match.name is not None
    ]
    with database.writing() as connection:
        Corrections(database).note_files()
        query = f"SELECT place, {_CARRIED} FROM files"
        carried = {place: rest for place, *rest in connection.execute(query)}
        # All go first, so that files which have swapped names find them free.
        connection.executemany("DELETE FROM files WHERE place = ?", ([x.row.place] for x in moves))
        for move in sorted(moves, key=lambda move: not move.is_held):
            _move_correction(connection, move)
            if move.row.place is not None:
                _add_row(connection, move, old.known[move.row.place], carried[move.row.place])
        catalogue.drop_replaced()
        Corrections(database).note_files()
    _name_what_stays(catalogue, top, (x for x in matches if x.name is None))


def _move(match: Match, top: VaultPath, path: str) -> _Move:
    """The row keeps its name as far as that still fits, so that old exports mean the same files."""
    name, mark, page = match.row.name.partition("#page=")
    location = match.row.location.replace(os.sep, "/")
    if name == match.row.location or not location.endswith(f"/{match.name}"):
        name = path
    elif path != match.name:  # it was a.jpg.age
        name = name.rpartition(".")[0]
    target = top / path
    source = Source(name, target.described() if target.is_file() else target)
    return _Move(match.row, File.of(name + mark + page, source), match.is_held)


def _move_correction(connection: Connection, move: _Move) -> None:
    row, file = move.row, move.file
    connection.execute(
        "UPDATE OR REPLACE corrected_files SET name = ?, location = ? "
        "WHERE name = ? AND location = ? AND lineage = ?",
        [*map(as_blob, (file.name, file.location, row.name, row.location)), row.lineage],
    )


def _add_row(connection: Connection, move: _Move, known: Known, carried: list[object]) -> None:
    """Unless another row has its place. Without a stamp, the next `index` reads the file."""
    file, place = move.file, at_page(move.file.place, known.page)
    stamp = file.fingerprint.stamp if move.is_held else None
    size = file.fingerprint.size if move.is_held else known.size
    query = (
        f"INSERT OR IGNORE INTO files (place, location, name, size, stamp, {_CARRIED}) "
        "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
    )
    for name in (file.name, at_page(file.location, known.page)):  # the first free
        values = place, as_blob(file.location), as_blob(name), size, stamp
        if connection.execute(query, [*values, *carried]).rowcount:
            update_file_words(connection, place)
            return


def _name_what_stays(catalogue: Catalogue, top: VaultPath, others: Iterable[Match]) -> None:
    index = catalogue.database.path
    copies = {x.row.location for x in others if x.same and top.path_at(x.row.location) is None}
    if copies:
        log.warning(
            f"warning: {index}: also has the vault's content in other places, and goes on looking "
            f"for it there: {some_names(sorted(copies))}."
        )
    if all(top.path_at(file.location) is None for file in catalogue.known().values()):
        log.warning(f"warning: {index}: holds no file of {top}. `veilcap index` adds them.")
