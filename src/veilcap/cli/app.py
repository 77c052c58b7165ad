"""The table of commands, and the one place where errors become messages and exit codes."""

import atexit
import gc
import io
import logging
import os
import sys
import warnings
from typing import Annotated, TextIO

import typer

from veilcap import __version__
from veilcap.base.core_dumps import forbid_core_dumps
from veilcap.base.errors import VeilcapError
from veilcap.cli import (
    audit,
    caption,
    cipher,
    data,
    duplicates,
    evaluate,
    fetch,
    keygen,
    library,
    private,
    score,
    search,
    serve,
    study,
    train,
    vault,
)
from veilcap.cli.group import Group
from veilcap.text.printing import printable_lines

app = typer.Typer(
    cls=Group,
    help="Caption images, plain or encrypted.",
    no_args_is_help=True,
    add_completion=False,
    # Rich tracebacks can print local variables, and so keys.
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

# Each command imports its work when it runs, so that start-up stays quick and free of torch.
app.command(cls=caption.Command)(caption.caption)
app.command(cls=caption.Command)(library.index)
app.command()(search.search)
app.command()(duplicates.duplicates)
app.command()(library.correct)
app.command()(library.corrections)
app.command()(library.publish)
app.command()(library.rescue)
app.command()(train.train)
app.command()(evaluate.evaluate)
app.command()(study.study)
app.command()(train.recipes)
app.command()(keygen.keygen)
app.command()(cipher.encrypt)
app.command()(cipher.decrypt)
app.add_typer(vault.app, name="vault")
app.command()(cipher.arrays)
app.command()(audit.lens)
app.command()(audit.audit)
app.command()(data.data)
app.command()(score.score)
app.command()(fetch.fetch)
app.command()(fetch.export)
app.command()(serve.serve)
app.add_typer(private.app, name="private")


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"veilcap {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


class _Messages(logging.StreamHandler[TextIO]):
    """Messages hold files' names, which may hold anything."""

    def format(self, record: logging.LogRecord) -> str:
        message = record.getMessage()  # a line break before it ends a progress bar's line
        return "\n" * message.startswith("\n") + printable_lines(message.removeprefix("\n"))


def main(args: list[str] | None = None) -> None:
    run(app, args, "veilcap")


def run(program: typer.Typer, args: list[str] | None, name: str) -> None:
    """Exit 0: all done. 1: some inputs failed, and the rest are done. 2: nothing could be done."""
    forbid_core_dumps()
    atexit.register(gc.freeze)  # or Python would walk every module's objects as it ends
    # Looking for plugins reads every installed package's metadata, and they would see our data.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Windows would give a file or a pipe its ANSI code page, which lacks most letters.
        encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    warnings.filterwarnings("ignore", module="PIL")  # of metadata, and with no file's name
    logger = logging.getLogger("veilcap")
    logger.handlers = [_Messages(sys.stderr)]
    logger.setLevel(logging.INFO)
    try:
        program(args, prog_name=name)
    except VeilcapError as error:
        logger.error("error: %s", error)
        sys.exit(2)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        logger.error("error: %s%s", place, error.strerror or error)
        sys.exit(2)
