"""An open index: its transactions, and bringing an earlier version up to date.

It uses a rollback journal and no write-ahead log. Between transactions all is therefore in the one
file, which can be copied, and a reader needs no permission to write.
"""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlcipher3

from veilcap.base.errors import FormatError, VeilcapError, WrongKeyError, check_version
from veilcap.base.files import write_atomic
from veilcap.ciphers.contract import CipherKey
from veilcap.index import migrations
from veilcap.index.connections import (
    Connection,
    connect,
    explained,
    is_cut_within_a_page,
    key_of,
    may_write,
)
from veilcap.index.keys import IndexKey, keys_file
from veilcap.index.migrations import APPLICATION_ID, VERSION
from veilcap.storage.places import identity


class Database:
    """One connection, at which threads take turns. Other processes may read and write meanwhile."""

    def __init__(self, path: Path, key: CipherKey | None, *, create: bool = False) -> None:
        """With `create`, a missing index is an empty one in memory, until `put_on_disk`."""
        self.path, self._key, self._turn = path, key, threading.RLock()
        self._copied_at: tuple[int, int] | None = None
        self._file_key: IndexKey | None = None
        self._file_identity: object = None
        self.is_on_disk = not create or (path.exists() and path.stat().st_size > 0)
        self.is_encrypted, self.is_borrowed = key is not None, False
        with explained(path):
            if self.is_on_disk:
                self._connection = self._open_file()
            else:
                self._connection = _prepared(connect(None, None))
                migrations.create(self._connection)

    def put_on_disk(self) -> None:
        """Make the file, or join the job that has made it meanwhile. Nothing in memory is kept."""
        if self.is_on_disk:
            return
        with suppress(VeilcapError):  # it exists by now
            write_atomic(self.path, b"", overwrite=False, private=self.is_encrypted)
        if self.is_encrypted:
            self.path.chmod(0o600)  # SQLite gives the journal the same mode
        with self._turn, explained(self.path):
            self._replace_connection(self._open_file(create=True))
            self.is_on_disk = True

    def close(self) -> None:
        with self._turn:
            self._connection.close()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._turn, explained(self.path):
            if self._copied_at and self._copied_at != self._stamp():
                self._replace_connection(self._open_file())
            yield self._connection

    @contextmanager
    def reading_apart(self) -> Iterator[Connection]:
        """A further connection, for a long read beside other threads. It sees what is committed."""
        with self.reading():  # which opens a copied file again, if that has changed
            is_the_file = self.is_on_disk and not self._copied_at
            is_the_file = is_the_file and identity(self.path) == self._file_identity
        if not is_the_file:  # the index is in memory, or its file was moved or replaced
            with self.reading() as connection:
                yield connection
            return
        with explained(self.path), closing(connect(self.path, self._file_key, "mode=ro")) as apart:
            yield apart

    def rows(self, query: str, *values: object) -> list[Any]:
        with self.reading() as connection:
            return list(connection.execute(query, values))

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """All of the block's changes are stored, or none."""
        with self.reading() as connection:
            if connection.in_transaction:  # the outer block stores them
                yield connection
                return
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                yield connection

    def fact(self, name: str) -> str | None:
        rows = self.rows("SELECT value FROM facts WHERE name = ?", name)
        return rows[0][0] if rows else None

    def set_fact(self, name: str, value: str) -> None:
        if self.fact(name) != value:
            self.rows("INSERT OR REPLACE INTO facts VALUES (?, ?)", name, value)

    def scrub(self) -> None:
        """Write everything anew, so that no word list or free page holds what was deleted."""
        if self.fact("has traces") is None:
            return
        self.rows("INSERT INTO words (words) VALUES ('rebuild')")
        self.rows("VACUUM")
        self.rows("DELETE FROM facts WHERE name = 'has traces'")

    def _replace_connection(self, connection: Connection) -> None:
        self._connection.close()
        self._connection = connection

    def _stamp(self) -> tuple[int, int]:
        """What tells that a file which was copied into memory has changed."""
        status = self.path.stat()
        return status.st_mtime_ns, status.st_size

    def _open_file(self, create: bool = False) -> Connection:
        key = key_of(self.path, self._key)
        self._file_key, self._file_identity = key, identity(self.path)
        self.is_encrypted, self._copied_at = key is not None, None
        self.is_borrowed = key is not None and key.is_borrowed
        if not may_write(self.path):
            return self._open_read_only(key)
        connection = connect(self.path, key)
        try:
            if create:
                migrations.create(connection)
            if self._version(connection) < VERSION:
                migrations.upgrade(connection)
            return _prepared(connection)
        except BaseException:
            connection.close()
            raise

    def _open_read_only(self, key: IndexKey | None) -> Connection:
        """A file of an earlier version stays as it is, and a copy in memory is upgraded."""
        # Version 1 has a write-ahead log. If there is none, SQLite reads it without making one
        # only on our word that it does not change.
        has_log = Path(f"{self.path}-wal").exists()
        stamp = self._stamp()
        with closing(connect(self.path, key, "mode=ro" if has_log else "immutable=1")) as stored:
            stored.execute("PRAGMA writable_schema = ON")  # or a transaction under way is an error
            if self._version(stored) == VERSION:
                return _prepared(connect(self.path, key, "mode=ro"))
            copy = connect(None, None)
            migrations.copy_tables(stored, copy, lambda x: stored.execute(f"SELECT * FROM {x}"))
        migrations.upgrade(copy)
        copy.execute("PRAGMA query_only = ON")
        self._copied_at = stamp
        return copy

    def _version(self, connection: Connection) -> int:
        version = read_version(connection, self.path, self.is_encrypted)
        if is_cut_within_a_page(connection, self.path):
            raise sqlcipher3.DatabaseError("it is cut short")
        return version


def read_version(connection: Connection, path: Path, is_encrypted: bool) -> int:
    """Refuses a wrong key, another program's database, and a later release's index."""
    try:
        [(application,)] = connection.execute("PRAGMA application_id")
    except sqlcipher3.DatabaseError as error:
        if is_encrypted and "not a database" in str(error):
            raise WrongKeyError(
                f"{path}: wrong key, or it is not an index. A colleague's index of a shared vault "
                f"opens only with the current {keys_file(path).name} beside it."
            ) from None
        raise
    if application != APPLICATION_ID:
        raise FormatError(f"{path}: is not a veilcap index, and was left as it is")
    [(version,)] = connection.execute("PRAGMA user_version")
    check_version(path, version, VERSION)
    return int(version)


def _prepared(connection: Connection) -> Connection:
    connection.execute("PRAGMA foreign_keys = ON")
    # In KiB. A page that is not in the cache is decrypted again.
    connection.execute("PRAGMA cache_size = -131072")
    return connection
