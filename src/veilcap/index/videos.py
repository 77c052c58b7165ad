"""Videos in an index. Each frame is a picture, and the first one holds the video's outline."""

from dataclasses import replace

from veilcap.index.connections import Connection
from veilcap.index.database import Database
from veilcap.index.entries import COLUMNS, FILES, Hit
from veilcap.media.video.outline import Outline

_OF_PICTURE = "FROM results WHERE step = 'outline' AND picture"


def store_outline(connection: Connection, picture: int, outline: Outline) -> None:
    connection.execute(
        "REPLACE INTO results VALUES (?, 'outline', ?)", [picture, outline.to_json()]
    )


def typical_time(connection: Connection, picture: int) -> float | None:
    """Of the frame that stands for a video. None for any other picture."""
    row = connection.execute(f"SELECT value {_OF_PICTURE} = ?", [picture]).fetchone()
    return Outline.from_json(row[0]).time_of(1) if row else None


def outlines(database: Database) -> dict[int, Outline]:
    """Of every video, by the id of its first picture."""
    videos = "SELECT picture FROM files WHERE page = 1 AND time NOT NULL"
    rows = database.rows(f"SELECT picture, value {_OF_PICTURE} IN ({videos})")
    return {picture: Outline.from_json(value) for picture, value in rows}


def outline_of(database: Database, sha256: str) -> Outline | None:
    """Of the video with that content."""
    query = f"SELECT value {_OF_PICTURE} = (SELECT id FROM pictures WHERE content = ?)"
    rows = database.rows(query, sha256)
    return Outline.from_json(rows[0][0]) if rows else None


def named_by_time(name: str, page: int, time: float | None) -> str:
    """As people are shown a later frame: a.mp4#t=6.2, which is a link that plays from there."""
    if time is None or page == 1:
        return name
    seconds = f"{time:.3f}".rstrip("0").removesuffix(".")
    return f"{name.rpartition('#page=')[0]}#t={seconds}"


def for_its_video(database: Database, hit: Hit) -> Hit:
    """A later frame's hit under its video's name, and with its shot's caption if it has none."""
    if hit.time is None or hit.is_first:
        return hit
    hit = replace(hit, file=hit.file.rpartition("#page=")[0])
    sha256, _, page = hit.content.partition("#page=")
    if hit.caption is not None or not (outline := outline_of(database, sha256)):
        return hit
    query = f"SELECT {COLUMNS} FROM {FILES} WHERE content BETWEEN ?1 AND ?1 || '$' AND page = ?2"
    rows = database.rows(query, sha256, outline.describing_page(int(page)))
    shot = Hit.of(rows[0]) if rows else hit
    return replace(hit, caption=shot.caption, uncertain=shot.uncertain)
