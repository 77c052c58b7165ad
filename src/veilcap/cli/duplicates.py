"""The command `duplicates`."""

import json

import typer

from veilcap.cli.library import IndexFile, Key, TextOrJsonl, require_text_or_jsonl
from veilcap.text.printing import printable


def duplicates(index: IndexFile, key: Key = None, printed_as: TextOrJsonl = "text") -> None:
    """List identical files, and resized or recompressed copies. Nothing is deleted."""
    from veilcap.index.duplicates import find_duplicates

    require_text_or_jsonl(printed_as)
    groups = find_duplicates(index, key)
    for group in groups:
        if printed_as == "jsonl":
            typer.echo(json.dumps({"files": group.files, "identical": group.identical}))
            continue
        typer.echo("Identical:" if group.identical else "Resized or recompressed, largest first:")
        for name in group.files:
            typer.echo(f"  {printable(name)}")
    if not groups:
        typer.echo("No duplicates were found.", err=True)
