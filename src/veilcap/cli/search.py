"""The command `search`."""

import json
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from veilcap.base.garbage import collector_paused
from veilcap.cli.library import (
    After,
    Before,
    Folder,
    IndexFile,
    Key,
    TextOrJsonl,
    require_text_or_jsonl,
)
from veilcap.cli.model_options import EncoderData
from veilcap.text.printing import printable

if TYPE_CHECKING:
    from veilcap.index.entries import Hit
    from veilcap.index.library import Index

_WHERE_THEY_APPLY = (
    *("edited", "uncertain", "matched", "snippet", "path", "page", "time"),
    *("taken", "place", "description", "title", "people", "rating", "keywords"),
)


def search(
    index: IndexFile,
    query: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="QUERY",
            help="What to look for, in any language. To find an exact phrase, put it in both kinds "
            "of quotation marks, as in '\"next of kin\"'.",
        ),
    ] = None,
    like: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Find pictures that look like this one, instead of searching for words.",
        ),
    ] = None,
    key: Key = None,
    limit: Annotated[
        int, typer.Option(metavar="N", min=1, help="List at most this many files.")
    ] = 20,
    after: After = None,
    before: Before = None,
    folder: Folder = None,
    sort: Annotated[
        str,
        typer.Option(metavar="best|date", help="List the best match first, or the latest date."),
    ] = "best",
    export: Annotated[
        str | None,
        typer.Option(
            metavar="DIR",
            help="Also copy the listed files and their sidecars into this folder. The copies "
            "are not encrypted.",
        ),
    ] = None,
    output_format: TextOrJsonl = "text",
    encoder_data: EncoderData = None,
) -> None:
    """Find files by what they show, by their text or metadata, or by date and folder."""
    with collector_paused():  # importing is half of a search's time
        from veilcap.index.library import Index, note_undated

    require_text_or_jsonl(output_format)
    words = " ".join(query or ())
    asked: dict[str, Any] = {"like": like, "after": after, "before": before, "folder": folder}
    with Index.open(index, key, encoder_data=encoder_data) as opened:
        found = opened.search(words, limit + 1, sort=sort, **asked)
        hits = found[:limit]
        for hit in hits:
            typer.echo(_as_text(hit) if output_format == "text" else _as_json(hit))
        if not hits:
            typer.echo("Nothing fits.", err=True)
        if len(found) > limit:
            typer.echo(f"More files fit than these {limit:,}. --limit lists more.", err=True)
        note_undated(opened.undated(words, **asked))
        if export is not None and hits:
            _export(opened, hits, export)


def _export(index: "Index", hits: list["Hit"], folder: str) -> None:
    """Standard output has the hits, so the summary goes to standard error."""
    from veilcap.jobs.exporting import export_hits

    report = export_hits(index, hits, folder)
    typer.echo(printable(report.summary("Exported", "file", Path(folder))), err=True)
    if report.errors:
        raise typer.Exit(1)


def _as_text(hit: "Hit") -> str:
    """The file, its caption, and why it is listed; or its date, if only filters were given."""
    if hit.matched is None:
        reason = hit.taken or "undated"
    else:
        reason = f"words: {hit.snippet}" if hit.snippet else hit.matched
    if hit.matched and hit.time is not None:
        reason = f"at {timedelta(seconds=int(hit.time))}, {reason}"
    return "\t".join(map(printable, (hit.file, hit.caption or "", reason)))


def _as_json(hit: "Hit") -> str:
    fields: dict[str, object] = {"file": hit.file, "caption": hit.caption, "score": hit.score}
    for name in _WHERE_THEY_APPLY:
        value = getattr(hit, name)
        if value is not None and value is not False and value != ():
            fields[name] = value
    return json.dumps(fields)
