"""What an index gives to an export, and what it knows of a row that comes back."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from veilcap.index.corrections import Corrections
from veilcap.index.database import Database
from veilcap.index.entries import COLUMNS, FILES, NO_LATER_FRAME, Hit, from_blob
from veilcap.index.hashes import Kind, caption_hash, content_hash, lineages_with
from veilcap.index.videos import named_by_time


class Exported(NamedTuple):
    hit: Hit
    location: str
    page: int
    lineage: int
    picture_hash: str  # of its pixels, or of its file if version 1 indexed it


class Captions(NamedTuple):
    """All that has ever been said of one lineage."""

    correction: str | None
    earlier: list[str]  # corrections
    earlier_hashes: set[str]  # of those, and of any whose text version 1 did not keep
    by_models: list[str]  # its present captions
    model_hashes: set[str]  # of those and of all earlier ones
    confidences: set[str]  # of the model's present captions, to four places
    edits: set[str]  # see `Kind.EDIT`


def exported(database: Database) -> Iterator[Exported]:
    """Every file, by name. A video is followed by its later frames that have captions, by time."""
    # The hash lies in bytes 9 to 16 of a signature, whose rest is large.
    pixels = "(SELECT substr(signature, 9, 8) FROM signatures WHERE picture = id)"
    query = f"SELECT location, page, lineage, {pixels}, {COLUMNS} FROM {FILES}"
    query += f" WHERE {NO_LATER_FRAME} OR coalesce(correction, caption) NOT NULL"
    # A video's later frames are numbered by time, but "#page=10" would sort before "#page=2".
    video = "CAST(substr(name, 1, length(name) - length('#page=' || page)) AS BLOB)"
    query += f" ORDER BY CASE WHEN {NO_LATER_FRAME} THEN name ELSE {video} END, page"
    for location, page, lineage, digest, *row in database.rows(query):
        hit = Hit.of(tuple(row))
        hit = replace(hit, file=named_by_time(hit.file, page, hit.time))
        picture_hash = digest.hex() if digest else content_hash(hit.content)
        yield Exported(hit, from_blob(location), page, lineage, picture_hash)


def lineages_of(database: Database, picture_hash: str) -> list[int]:
    with database.reading() as connection:
        return lineages_with(connection, picture_hash)


def caption_hashes(database: Database) -> set[str]:
    """Of every caption that a model has written, and of every present correction."""
    hashes = database.rows("SELECT hash FROM hashes WHERE kind = ?", str(Kind.CAPTION))
    corrections = database.rows("SELECT correction FROM corrections WHERE correction NOT NULL")
    return {hash for (hash,) in hashes} | {caption_hash(text) for (text,) in corrections}


def captions_of(database: Database, lineage: int) -> Captions:
    corrections = Corrections(database)
    earlier = [version.caption for version in corrections.history(lineage)]
    hashes = database.rows("SELECT kind, hash FROM hashes WHERE lineage = ?", lineage)
    query = "SELECT caption, confidence FROM pictures WHERE lineage = ? AND caption NOT NULL"
    present = database.rows(query, lineage)
    return Captions(
        corrections.current(lineage),
        earlier,
        {*map(caption_hash, earlier), *(hash for kind, hash in hashes if kind == Kind.CORRECTION)},
        [caption for caption, _ in present],
        {hash for kind, hash in hashes if kind == Kind.CAPTION},
        {f"{confidence:.4f}" for _, confidence in present},
        {hash for kind, hash in hashes if kind == Kind.EDIT},
    )
