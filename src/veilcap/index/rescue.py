"""Copying all that can still be read of a damaged index into a new one."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import sqlcipher3

from veilcap.base.errors import FormatError, VeilcapError
from veilcap.base.files import make_folder, write_atomic
from veilcap.base.progress import progress
from veilcap.ciphers.contract import CipherKey
from veilcap.index import migrations
from veilcap.index.connections import (
    Connection,
    connect,
    explained,
    is_cut_within_a_page,
    key_of,
    page_size,
)
from veilcap.index.database import read_version
from veilcap.index.hashes import Kind, add_hash, content_hash
from veilcap.index.keys import IndexKey
from veilcap.index.words import update_words

_LAST_ROWID = 2**40
_GROWTH = 1.05  # of the steps by which it feels its way past a damaged stretch


class Rescued(NamedTuple):
    """What `rescue_index` could copy."""

    pictures: int
    corrections: int
    damaged: list[str]  #: the tables that could not be read whole

    @property
    def may_lack_corrections(self) -> bool:
        """Whether the damage may have lost some corrections."""
        # A correction is found by its picture's row or by its hashes. Version 1 kept it in the row.
        return not {"corrections", "earlier_corrections", "pictures"}.isdisjoint(self.damaged)


def rescue(path: Path, output: Path, key: CipherKey | None) -> Rescued:
    """The damaged file is only read. The next `index` makes again what a model had made."""
    index_key = key_of(path, key)
    if os.path.lexists(output):
        raise VeilcapError(f"{output}: already exists. Choose a new name for the rescued index.")
    make_folder(output.parent)
    with tempfile.TemporaryDirectory(prefix=".veilcap-", dir=output.parent) as scratch:
        return _rescue(path, output, index_key, Path(scratch))


def _rescue(path: Path, output: Path, key: IndexKey | None, scratch: Path) -> Rescued:
    try:
        reader = _Reader(path, key, scratch)
    except sqlcipher3.DatabaseError as error:
        raise FormatError(
            f"{path}: its first pages are damaged, so nothing can be rescued ({error}). Index the "
            "photos again, and give your last export to `veilcap correct`."
        ) from None
    with closing(reader), explained(path):
        write_atomic(output, b"", overwrite=False, private=key is not None)
        try:
            with closing(connect(output, key)) as target:
                migrations.copy_tables(reader.connection, target, reader.rows)
                migrations.upgrade(target)
                return Rescued(*_mend(target), sorted(reader.damaged))
        except BaseException:
            output.unlink()
            raise


class _Reader:
    """Reads row by row, and steps over those that lie in a damaged page."""

    def __init__(self, path: Path, key: IndexKey | None, scratch: Path) -> None:
        self._path, self._key = path, key
        self.damaged: set[str] = set()
        self.connection = self._connect()
        self._version = read_version(self.connection, path, key is not None)
        if is_cut_within_a_page(self.connection, path):
            self._read_whole_pages_only(scratch)
        self.connection.execute("SELECT * FROM sqlite_schema").fetchall()

    def close(self) -> None:
        self.connection.close()

    def _read_whole_pages_only(self, scratch: Path) -> None:
        """From a copy, so that a row in the last page fails and is not taken half written."""
        length = self._path.stat().st_size
        self._path = Path(shutil.copyfile(self._path, scratch / "whole-pages"))
        os.truncate(self._path, length - length % page_size(self.connection))
        self.connection.close()
        self.connection = self._connect()

    def rows(self, table: str) -> Iterator[tuple[Any, ...]]:
        with progress(f"Rescuing {table}", None, "row") as bar:
            has_no_rowid = self._version == 1 and table == '"files"'
            for row in self._files() if has_no_rowid else self._numbered(table):
                bar.update()
                yield row

    def _numbered(self, table: str) -> Iterator[tuple[Any, ...]]:
        select = f"SELECT rowid, * FROM {table} WHERE rowid"
        last, step = 0, 1.0
        while (start := last + int(step)) < _LAST_ROWID:
            found = self._attempt(table, f"{select} >= ? ORDER BY rowid LIMIT 1", start)
            if found is None:
                step = step * _GROWTH + 1
                continue
            # Go back over what the last step has leapt.
            before = start
            while before > last + 1 and (
                leapt := self._attempt(table, f"{select} < ? ORDER BY rowid DESC LIMIT 1", before)
            ):
                before = leapt[0][0]
                yield leapt[0][1:]
            if not found:
                return
            yield found[0][1:]
            last, step = found[0][0], 1.0

    def _files(self) -> Iterator[tuple[Any, ...]]:
        """From both ends up to the damage. The next `index` finds the others by their content."""
        for query, place in (("> ? ORDER BY place", ""), ("< ? ORDER BY place DESC", "~")):
            select = f"SELECT * FROM files WHERE place {query} LIMIT 1"
            while found := self._attempt("files", select, place):
                yield found[0]
                place = found[0][0]
            if found is not None:
                return

    def _attempt(self, table: str, query: str, value: object) -> list[Any] | None:
        try:
            return list(self.connection.execute(query, [value]))
        except (sqlcipher3.DatabaseError, MemoryError):
            self.damaged.add(table.strip('"'))
            self.connection.close()  # SQLCipher reads nothing more after a page that fails
            self.connection = self._connect()
            return None

    def _connect(self) -> Connection:
        connection = connect(self._path, self._key, "mode=ro")
        connection.execute("PRAGMA writable_schema = ON")  # or a file that was cut is refused
        return connection


def _mend(connection: Connection) -> tuple[int, int]:
    """Make the tables agree again. Returns how many pictures and corrections there are."""
    run = connection.execute
    with connection:
        run("BEGIN")
        for table in ("files", "embeddings", "thumbnails", "signatures", "results"):
            run(f"DELETE FROM {table} WHERE picture NOT IN (SELECT id FROM pictures)")
        for step in ("embedding", "thumbnail", "signature"):
            run(
                f"UPDATE pictures SET steps = json_remove(steps, '$.{step}') "
                f"WHERE id NOT IN (SELECT picture FROM {step}s)"
            )
        for step in ("metadata", "keywords"):
            run(
                f"UPDATE pictures SET steps = json_remove(steps, '$.{step}') "
                f"WHERE id NOT IN (SELECT picture FROM results WHERE step = '{step}')"
            )
        # No new picture may get the id of a lost one, and with it that one's correction.
        lineages = " UNION ".join(
            f"SELECT lineage FROM {table}"
            for table in (
                "pictures",
                "corrections",
                "earlier_corrections",
                "corrected_files",
                "hashes",
            )
        )
        run("DELETE FROM sqlite_sequence")
        run(
            "INSERT INTO sqlite_sequence SELECT 'pictures', coalesce(max(id), 0) "
            f"FROM (SELECT id FROM pictures UNION {lineages})"
        )
        run("INSERT OR IGNORE INTO corrections SELECT lineage, NULL FROM earlier_corrections")
        run("DELETE FROM corrected_files WHERE lineage NOT IN (SELECT lineage FROM corrections)")
        pictures = run("SELECT id, lineage, content FROM pictures").fetchall()
        for picture, lineage, content in pictures:
            add_hash(connection, lineage, Kind.CONTENT, content_hash(content))
            update_words(connection, picture)
        [(corrections,)] = run("SELECT count(correction) FROM corrections")
    return len(pictures), corrections
