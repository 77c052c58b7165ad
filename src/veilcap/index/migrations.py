"""Making the index's tables, and bringing those of an earlier version up to date."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlcipher3

from veilcap.index.connections import Connection
from veilcap.index.hashes import Kind, add_hash, content_hash
from veilcap.index.words import update_words

VERSION = 2
APPLICATION_ID = int.from_bytes(b"vcap")


def create(connection: Connection) -> None:
    """Unless the database has tables already."""
    with _transaction(connection):
        if not connection.execute("SELECT 1 FROM sqlite_schema").fetchall():
            for statement in _schema():
                connection.execute(statement)
            connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            connection.execute(f"PRAGMA user_version = {VERSION}")


def upgrade(connection: Connection) -> None:
    """In one transaction, so that a kill leaves the earlier version whole."""
    connection.execute("PRAGMA journal_mode = DELETE")
    with _transaction(connection):
        [(version,)] = connection.execute("PRAGMA user_version")
        if version == 1:
            _upgrade_version_1(connection)
        connection.execute(f"PRAGMA user_version = {VERSION}")


def copy_tables(
    source: Connection, target: Connection, read_rows: Callable[[str], Iterable[Any]]
) -> None:
    """Of any version. The word lists are left empty, since they are made from the other tables."""
    schema = source.execute(
        "SELECT type, name, sql FROM sqlite_schema "
        "WHERE sql NOT NULL AND name NOT GLOB 'words_*' AND name NOT GLOB 'sqlite_*'"
    ).fetchall()
    settings = {
        name: source.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("application_id", "user_version")
    }
    with _transaction(target):
        for _, _, statement in schema:
            target.execute(statement)
        for name, value in settings.items():
            target.execute(f"PRAGMA {name} = {int(value)}")
        for table in (name for kind, name, _ in schema if kind == "table" and name != "words"):
            columns = target.execute("SELECT count(*) FROM pragma_table_info(?)", [table])
            places = ", ".join("?" * columns.fetchone()[0])
            quoted = '"' + table.replace('"', '""') + '"'
            insert = f"INSERT OR IGNORE INTO {quoted} VALUES ({places})"
            target.executemany(insert, read_rows(quoted))


def _upgrade_version_1(connection: Connection) -> None:
    """Corrections leave `pictures`, whose columns `former` and `weights` are unpacked."""
    run = connection.execute
    run("CREATE TEMP TABLE earlier_files AS SELECT * FROM files")
    run("CREATE TEMP TABLE earlier AS SELECT id, weights, former, correction, away FROM pictures")
    _replace_schema_of_version_1(connection)
    run(
        """INSERT INTO files (place, location, name, size, stamp, picture, page, taken)
        SELECT place, location, name, size, stamp, picture, page, taken
        FROM earlier_files JOIN pictures ON id = picture"""
    )

    # It knew its model by the name that was typed, which meant the second of each kind.
    run(
        """UPDATE facts SET value = value || '-2'
        WHERE name = 'model' AND value IN ('default', 'balanced', 'fast', 'private')"""
    )
    # A null in a patch leaves its key out.
    run(
        """UPDATE pictures SET lineage = pictures.id, steps = json_patch('{}', json_object(
            'embedding', (SELECT value FROM facts WHERE name = 'space'),
            'thumbnail', '1', 'caption', weights,
            'text', iif(text IS NULL, NULL, 'rapidocr-1')))
        FROM earlier WHERE earlier.id = pictures.id"""
    )
    run("INSERT INTO corrections SELECT id, correction FROM earlier WHERE correction NOT NULL")
    run("INSERT OR IGNORE INTO corrections SELECT id, NULL FROM earlier WHERE former GLOB '*!*'")
    run(
        """INSERT INTO corrected_files SELECT lineage, name, location
        FROM corrections JOIN files ON picture = lineage"""
    )
    # `away` was the place of a corrected picture on a disk that might be unmounted.
    run(
        "INSERT OR IGNORE INTO corrected_files "
        "SELECT id, away, away FROM earlier WHERE away NOT NULL AND correction NOT NULL"
    )
    query = "SELECT id, content, former FROM earlier JOIN pictures USING (id)"
    for id, content, former in run(query).fetchall():
        add_hash(connection, id, Kind.CONTENT, content_hash(content))
        for separator, hash in re.findall(r"([ !])(\w+)", former):
            add_hash(connection, id, Kind.CAPTION if separator == " " else Kind.CORRECTION, hash)
        update_words(connection, id)
    run("DROP TABLE earlier")
    run("DROP TABLE earlier_files")


def _replace_schema_of_version_1(connection: Connection) -> None:
    """The old one shrinks before the new one grows, so that it never outgrows the first page."""
    run = connection.execute
    run("DROP TABLE words")
    run("DROP TABLE files")
    run("DROP TRIGGER IF EXISTS traces_remain")
    run("DROP INDEX IF EXISTS newest_first")
    for column in ("weights", "former", "correction", "away"):
        run(f"ALTER TABLE pictures DROP {column}")
    run("ALTER TABLE pictures ADD lineage INTEGER NOT NULL DEFAULT 0")
    run("ALTER TABLE pictures ADD steps TEXT NOT NULL DEFAULT '{}'")

    # The tables that stay now have today's columns, but their statements still hold comments.
    kept = {name for (name,) in run("SELECT name FROM sqlite_schema")}
    statements = {re.split("[ (]", statement)[2]: statement for statement in _schema()}
    run("PRAGMA writable_schema = ON")
    for name in kept & statements.keys():
        run("UPDATE sqlite_schema SET sql = ? WHERE name = ?", [statements.pop(name)[:-1], name])
    run("PRAGMA writable_schema = RESET")
    for statement in statements.values():
        run(statement)


def _schema() -> Iterator[str]:
    """Statement by statement, since `executescript` would end the transaction."""
    statement = ""
    for line in Path(__file__).with_name("schema.sql").read_text("utf-8").splitlines():
        # Without comments, which SQLite would store, and trips over when a column is dropped.
        statement += line.partition("--")[0].rstrip() + "\n"
        if sqlcipher3.complete_statement(statement):
            # Without needless spaces either, so that the schema fits into the first page.
            yield re.sub(r" ?([(),]) ?", r"\1", " ".join(statement.split()))
            statement = ""


@contextmanager
def _transaction(connection: Connection) -> Iterator[None]:
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        yield
