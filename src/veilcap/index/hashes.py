"""Short hashes of pictures and captions, by which an index knows them again."""

import hashlib
from enum import StrEnum

from veilcap.index.connections import Connection
from veilcap.index.entries import one_line
from veilcap.text.printing import printable


class Kind(StrEnum):
    CONTENT = "content"  # of a file that held the picture
    PIXELS = "pixels"
    CAPTION = "caption"  # that a model wrote
    CORRECTION = "correction"  # that was replaced in an index of version 1
    EDIT = "edit"  # of an export's caption, followed by that of the correction made from it


def caption_hash(caption: str | None) -> str:
    """Equal for all the ways in which an export spells the caption."""
    return hashlib.sha256(printable(one_line(caption or "")).encode()).hexdigest()[:12]


def content_hash(content: str) -> str:
    return hashlib.sha256(content.encode()).hexdigest()[:16]


def add_hash(connection: Connection, lineage: int, kind: Kind, hash: str) -> None:
    connection.execute("INSERT OR IGNORE INTO hashes VALUES (?, ?, ?)", [lineage, str(kind), hash])


def lineages_with(connection: Connection, hash: str, most: int = -1) -> list[int]:
    """Those that a picture with this hash of its content or its pixels has belonged to."""
    query = "SELECT lineage FROM hashes WHERE hash = ? LIMIT ?"
    return [lineage for (lineage,) in connection.execute(query, [hash, most])]
