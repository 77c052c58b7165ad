"""The command `study`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from veilcap.base.errors import VeilcapError
from veilcap.base.extras import require_torch
from veilcap.cli.data_options import Images, Read
from veilcap.cli.model_options import Assignments, Backend, Data, Device, Precision
from veilcap.cli.score import Meteor

if TYPE_CHECKING:
    from veilcap.models.backends.runtime import Runtime
    from veilcap.studies.plan import Plan


def study(
    name: Annotated[
        str,
        typer.Argument(
            metavar="NAME",
            help="drpe-encrypted, drpe-plain, drpe-robustness, drpe-untrained, ciphers, "
            "conv-depth, conv-augmentation, conv-length, or a TOML file.",
        ),
    ],
    data: Data,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="For runs, results and reports.")
    ],
    budget: Annotated[
        str, typer.Option(metavar="paper|cpu|smoke|none", help="How much each run may cost.")
    ] = "cpu",
    seeds: Annotated[int, typer.Option(metavar="N", help="Train each row this many times.")] = 1,
    assignments: Assignments = None,
    only: Annotated[
        str, typer.Option(metavar="TEXT", help="Run only the rows whose label holds TEXT.")
    ] = "",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the runs and estimate their time.")
    ] = False,
    images: Images = None,
    read: Read = None,
    encrypt_with: Annotated[
        Path | None,
        typer.Option(metavar="KEYFILE", help="The key for ciphertext rows; else a public one."),
    ] = None,
    meteor: Meteor = True,
    device: Device = "auto",
    backend: Backend = "auto",
    precision: Precision = "auto",
) -> None:
    """Run a grid of experiments and report it. The same command resumes it."""
    require_torch("`study`")

    from veilcap.datasets import ReadOptions, read_dataset
    from veilcap.models.backends.runtime import Runtime
    from veilcap.studies import runner
    from veilcap.studies.grid import load_study
    from veilcap.studies.plan import Plan
    from veilcap.studies.text_reports import to_markdown
    from veilcap.training.recipe import parse_assignments

    settings, options = parse_assignments(assignments), ReadOptions.parse(read)
    if dry_run:
        loaded, dataset = (
            load_study(name, budget, settings),
            read_dataset(data, images, options=options),
        )
        plan = Plan(loaded, dataset, encrypt_with, seeds, output)
        _list_runs(plan, only, Runtime.choose(device, backend, precision, training=True))
        return
    document = runner.study(
        name,
        data,
        output,
        budget=budget,
        seeds=seeds,
        settings=settings,
        only=only,
        images=images,
        read=options,
        encrypt_with=encrypt_with,
        meteor=meteor,
        device=device,
        backend=backend,
        precision=precision,
    )
    typer.echo(to_markdown(document))
    typer.echo(f"Wrote {output / document['study']}.json, .md, .tex and .html", err=True)
    rows = [row for table in document["tables"] for row in table["rows"]]
    if document["failures"] and not any(row["results"] for row in rows):
        raise VeilcapError("no row could be run")
    if document["failures"]:
        raise typer.Exit(1)


def _list_runs(plan: "Plan", only: str, runtime: "Runtime") -> None:
    from veilcap.studies.estimate import Estimator
    from veilcap.studies.known import KnownResults

    done, trials = KnownResults(plan).current, plan.trials(only)
    estimator, total = Estimator(plan.dataset, runtime), 0.0
    for trial in trials:
        seconds = 0 if trial.result in done else estimator.seconds(trial)
        total += seconds
        state = "done" if trial.result in done else _duration(seconds)
        typer.echo(f"{state:>9}  {trial.row.label}, seed {trial.row.recipe.training.seed}")
    pending = [trial for trial in trials if trial.result not in done]
    trainings = len({trial.run for trial in pending})
    typer.echo(
        f"{len(pending)} of {len(trials)} results to go, from {trainings} "
        f"trainings: roughly {_duration(total)} on {runtime.device}, if no features are cached."
    )


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
