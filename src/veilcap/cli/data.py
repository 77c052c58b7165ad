"""`veilcap data`."""

import json
from typing import Annotated

import typer

from veilcap.cli.data_options import Images, Read
from veilcap.cli.model_options import DecryptKey


def data(
    path: Annotated[str, typer.Argument(help="A data set's folder, or its caption file.")],
    images: Images = None,
    read: Read = None,
    key: DecryptKey = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print JSON, which lists every problem.")
    ] = False,
) -> None:
    """Show what a data set holds, and what is wrong with it."""
    from veilcap.datasets import ReadOptions
    from veilcap.datasets.survey import survey_dataset

    result = survey_dataset(path, images=images, read=ReadOptions.parse(read), key=key)
    typer.echo(json.dumps(result.to_json(), indent=2) if as_json else result.to_text())
    raise typer.Exit(1 if result.has_failures else 0)
