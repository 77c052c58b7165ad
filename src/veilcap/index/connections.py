"""Opening an index's file: SQLite, or SQLCipher under a key that is derived from the user's."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import sqlcipher3

from veilcap.base.errors import FatalError, VeilcapError
from veilcap.ciphers.contract import CipherKey
from veilcap.index.keys import IndexKey, candidates, for_new_index
from veilcap.index.spelling import folder_key

Connection = Any

PLAIN_HEADER = b"SQLite format 3\0"
_LONGEST_WAIT = 60  # seconds, for another program's transaction
_IN_MEMORY = "file::memory:"


def key_of(path: Path, key: CipherKey | None) -> IndexKey | None:
    """What `key` opens it with, if the file is encrypted, or is empty and so will be."""
    if not path.is_file():
        raise VeilcapError(f"{path}: is not an index file. `veilcap index` makes one.")
    with path.open("rb") as file:
        head = file.read(len(PLAIN_HEADER))
    if head not in (b"", PLAIN_HEADER) and key is None:
        raise VeilcapError(f"{path}: is an encrypted index, or no index at all. Pass --key.")
    if head == PLAIN_HEADER or key is None:
        return None
    if not head:
        return for_new_index(key)
    # If none opens it, the caller meets the cause.
    return next((x for x in candidates(path, key, head) if _opens(path, x)), IndexKey.of(key))


def _opens(path: Path, key: IndexKey) -> bool:
    with suppress(sqlcipher3.Error), closing(connect(path, key, "immutable=1")) as connection:
        connection.execute("PRAGMA writable_schema = ON")  # or a file that was cut is refused
        connection.execute("PRAGMA application_id").fetchall()
        return True
    return False


def is_cut_within_a_page(connection: Connection, path: Path) -> bool:
    """SQLite does not notice that, and reads zeros for the rest of the page."""
    return path.stat().st_size % page_size(connection) != 0


def page_size(connection: Connection) -> int:
    return int(connection.execute("PRAGMA page_size").fetchone()[0])


def may_write(path: Path) -> bool:
    """A transaction writes the file, and makes a journal beside it."""
    return os.access(path, os.W_OK) and os.access(path.resolve().parent, os.W_OK)


def file_uri(path: str, mode: str) -> str:
    """Separators are escaped too, or SQLite would take the server of a UNC path for a host."""
    return f"file:{quote(os.fsencode(path), safe='')}?{mode}"


def connect(path: Path | None, key: IndexKey | None, mode: str = "mode=rw") -> Connection:
    """With no `path`, to a new database in memory."""
    address = _IN_MEMORY if path is None else file_uri(str(path.absolute()), mode)
    connection = sqlcipher3.connect(
        address, _LONGEST_WAIT, isolation_level=None, check_same_thread=False, uri=True
    )
    if key:
        connection.execute("PRAGMA cipher_log_level = NONE")
        connection.execute(f'PRAGMA key = "{key.literal}"')
        # Stated, so that a later default cannot lock us out.
        connection.execute("PRAGMA cipher_compatibility = 4")
    connection.execute("PRAGMA temp_store = MEMORY")  # temporary files would not be encrypted
    connection.execute("PRAGMA secure_delete = ON")
    connection.create_function("folder_key", 1, folder_key)
    return connection


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn SQLite's errors into messages for the user."""
    try:
        yield
    except sqlcipher3.Error as error:
        cause = str(error)
        if "readonly" in cause:
            advice = "You may not write it, or the folder that holds it."
        elif "locked" in cause:
            advice = "Another program holds it. Close that program, and try again."
        elif "full" in cause or "unable to open" in cause:
            advice = "Check that its disk is there, and has room."
        else:
            advice = (
                f"If it is damaged, `veilcap rescue {path} -o NEW` copies the corrections, and "
                "all else that can still be read, into a new index."
            )
        raise FatalError(f"{path}: the index cannot be used ({cause}). {advice}") from None
