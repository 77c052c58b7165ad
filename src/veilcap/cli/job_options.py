"""The options of every command that takes a batch of files, and how such a command ends."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from veilcap.base.errors import VeilcapError
from veilcap.text.printing import printable

if TYPE_CHECKING:
    from veilcap.jobs.contract import Report

Inputs = Annotated[
    list[str] | None,  # `Path` would turn s3://a into s3:/a
    typer.Argument(
        metavar="INPUT",
        help="Files or folders, as paths or as URLs such as s3://bucket/photos.",
        show_default=False,
    ),
]
FilesFrom = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="Also take the inputs that this file lists, one on each line. Write - to read the "
        "list from standard input.",
    ),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace output that already exists.")]
Resume = Annotated[
    bool, typer.Option("--resume", help="Keep what an earlier run has finished, and do the rest.")
]


def finish(report: "Report", verb: str, summary: str | None) -> None:
    if report.is_empty:
        raise VeilcapError(f"nothing was {verb}")
    if summary:
        typer.echo(printable(summary))
    if report.errors:
        raise typer.Exit(1)
