"""`veilcap-client`: the command `private caption` alone, for an install that has no model."""

import sys

import typer

from veilcap.cli import private
from veilcap.cli.app import run

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command(no_args_is_help=True)(private.caption)


def main(args: list[str] | None = None) -> None:
    try:
        run(app, args, "veilcap-client")
    except ModuleNotFoundError as error:  # as for a DRPE key
        typer.echo(f"error: this needs {error.name}. Install it with pip.", err=True)
        sys.exit(2)
