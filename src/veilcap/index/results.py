"""Where each step's result lies in an index. A step that is not named here gets a JSON value."""

import json
from collections.abc import Collection, Mapping
from typing import Any

from veilcap.index.connections import Connection
from veilcap.index.database import Database
from veilcap.index.hashes import Kind, add_hash, caption_hash
from veilcap.index.lineages import lineage_of
from veilcap.index.vectors import pack, unpack
from veilcap.index.words import update_words
from veilcap.media.metadata import Metadata
from veilcap.media.ocr import Line, PageText


def store_results(
    connection: Connection, picture: int, results: Mapping[str, Any], steps: Mapping[str, str]
) -> None:
    """`steps` has the identity of each result's step."""
    for step, result in results.items():
        _store(connection, picture, step, result)
    query = "UPDATE pictures SET steps = json_patch(steps, ?) WHERE id = ?"
    connection.execute(query, [json.dumps(steps), picture])
    update_words(connection, picture)


def read_results(database: Database, picture: int, steps: Collection[str]) -> dict[str, Any]:
    """What another step may use: the embedding, the metadata, the text, or a JSON value."""
    found: dict[str, Any] = {}
    for step in steps:
        if step == "embedding":
            rows = database.rows("SELECT vector FROM embeddings WHERE picture = ?", picture)
            found[step] = unpack(rows[0][0]) if rows else None
        elif step == "text":
            query = "SELECT value FROM results WHERE picture = ? AND step = 'text'"
            rows = database.rows(query, picture)
            lines = json.loads(rows[0][0]) if rows else ()
            found[step] = PageText(tuple(Line(*line) for line in lines))
        elif step == "metadata":
            query = "SELECT value FROM results WHERE picture = ? AND step = 'metadata'"
            rows = database.rows(query, picture)
            found[step] = Metadata.from_json(json.loads(rows[0][0])) if rows else None
        else:
            query = "SELECT value FROM results WHERE picture = ? AND step = ?"
            rows = database.rows(query, picture, step)
            found[step] = json.loads(rows[0][0]) if rows else None
    return found


def _store(connection: Connection, picture: int, step: str, result: Any) -> None:
    run = connection.execute
    match step:
        case "embedding":
            if result is not None:  # a blank picture has none
                run("REPLACE INTO embeddings VALUES (?, ?)", [picture, pack(result)])
        case "thumbnail":
            run("REPLACE INTO thumbnails VALUES (?, ?)", [picture, result])
        case "signature":
            run("REPLACE INTO signatures VALUES (?, ?)", [picture, result.to_bytes()])
            add_hash(connection, lineage_of(connection, picture), Kind.PIXELS, result.pixel_hash)
        case "metadata":
            # It tells look-alikes apart, so a date that changes with each saving will not do.
            taken = result.taken if result.date_kind == "taken" else None
            run("UPDATE pictures SET taken = ? WHERE id = ?", [taken, picture])
            run("UPDATE files SET metadata_stamp = NULL WHERE picture = ?", [picture])
            value = json.dumps(result.to_json())
            run("REPLACE INTO results VALUES (?, ?, ?)", [picture, step, value])
        case "text":
            run("UPDATE pictures SET text = ? WHERE id = ?", [result.text, picture])
            run("REPLACE INTO results VALUES (?, ?, ?)", [picture, step, json.dumps(result.lines)])
        case "caption":
            run(
                "UPDATE pictures SET caption = ?, confidence = ?, uncertain = ?, model = ? "
                "WHERE id = ?",
                [result.caption, result.confidence, result.uncertain, result.model, picture],
            )
            lineage = lineage_of(connection, picture)
            add_hash(connection, lineage, Kind.CAPTION, caption_hash(result.caption))
        case _:
            run("REPLACE INTO results VALUES (?, ?, ?)", [picture, step, json.dumps(result)])
