"""The command `study`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from veilcap.base.errors import VeilcapError
from veilcap.base.extras import require_torch
from veilcap.base.wording import counted
from veilcap.cli.data_options import Images, Read
from veilcap.cli.model_options import Assignments, Backend, Data, Device, Precision
from veilcap.cli.score import Meteor

if TYPE_CHECKING:
    from veilcap.studies.dry_run import StudyEstimate


def study(
    name: Annotated[
        str,
        typer.Argument(
            metavar="NAME",
            help="The study to run: drpe-encrypted, drpe-plain, drpe-robustness, drpe-untrained, "
            "ciphers, conv-depth, conv-augmentation, conv-length, or your own TOML file.",
        ),
    ],
    data: Data,
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            metavar="DIR",
            help="The folder for the trained models, the results and the reports.",
        ),
    ],
    budget: Annotated[
        str,
        typer.Option(
            metavar="paper|cpu|smoke|none",
            help="How much to train. paper follows the paper, cpu is shorter, smoke only checks "
            "that everything runs, and none leaves each recipe as it is.",
        ),
    ] = "cpu",
    seeds: Annotated[
        int,
        typer.Option(
            metavar="N", help="Train each row this many times, each with another random seed."
        ),
    ] = 1,
    assignments: Assignments = None,
    only: Annotated[
        str, typer.Option(metavar="TEXT", help="Run only the table rows whose label contains TEXT.")
    ] = "",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only list the runs, and estimate how long they take.")
    ] = False,
    images: Images = None,
    read: Read = None,
    encrypt_with: Annotated[
        Path | None,
        typer.Option(
            metavar="KEYFILE",
            help="The key for the rows that use ciphertexts. The default is a fixed, public key.",
        ),
    ] = None,
    meteor: Meteor = True,
    device: Device = "auto",
    backend: Backend = "auto",
    precision: Precision = "auto",
) -> None:
    """Train and score several models, and report them in tables.

    If a study is interrupted, run the same command again to resume it.
    """
    require_torch("`study`")

    from veilcap.datasets import ReadOptions
    from veilcap.studies import runner
    from veilcap.studies.dry_run import estimate_study
    from veilcap.studies.text_reports import to_markdown
    from veilcap.training.recipe import parse_assignments

    options: dict[str, Any] = {
        "budget": budget,
        "seeds": seeds,
        "settings": parse_assignments(assignments),
        "only": only,
        "images": images,
        "read": ReadOptions.parse(read),
        "encrypt_with": encrypt_with,
        "device": device,
        "backend": backend,
        "precision": precision,
    }
    if dry_run:
        _print_estimate(estimate_study(name, data, output, **options))
        return
    document = runner.study(name, data, output, meteor=meteor, **options)
    typer.echo(to_markdown(document))
    typer.echo(f"Wrote {output / document['study']}.json, .md, .tex and .html", err=True)
    rows = [row for table in document["tables"] for row in table["rows"]]
    if document["failures"] and not any(row["results"] for row in rows):
        raise VeilcapError("no row could be run")
    if document["failures"]:
        raise typer.Exit(1)


def _print_estimate(estimate: "StudyEstimate") -> None:
    for row in estimate.rows:
        state = "done" if row.seconds is None else _duration(row.seconds)
        typer.echo(f"{state:>9}  {row.label}, seed {row.seed}")
    pending = sum(row.seconds is not None for row in estimate.rows)
    typer.echo(
        f"{pending} of {counted(len(estimate.rows), 'result')} to go, from "
        f"{counted(estimate.trainings, 'training')}. That takes roughly "
        f"{_duration(estimate.seconds)} on {estimate.device}, or less if features are cached."
    )


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
