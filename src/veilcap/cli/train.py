"""The commands `train` and `recipes`."""

from pathlib import Path
from typing import Annotated

import typer

from veilcap.base.extras import require_torch
from veilcap.base.progress import is_follower
from veilcap.cli.data_options import Images, Read
from veilcap.cli.model_options import (
    DATA,
    ApiKeyFile,
    Assignments,
    Backend,
    Budget,
    DecryptKey,
    Device,
    EncryptWith,
    LensFile,
    Precision,
    Prompt,
    RegionsFile,
    Server,
    TrustServer,
)

Start = Annotated[
    str | None, typer.Option("--from", metavar="M", help="Go on from this trained model.")
]


def train(
    recipe: Annotated[str, typer.Argument(metavar="RECIPE", help="A name, or a TOML file.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="RUN", help="The run folder.")],
    more_photos: Annotated[list[str] | None, typer.Argument(metavar="", hidden=True)] = None,
    data: Annotated[str | None, DATA] = None,
    teacher: Annotated[
        str | None, typer.Option(metavar="M", help="The model that labels --photos.")
    ] = None,
    photos: Annotated[
        list[str] | None, typer.Option(metavar="DIR...", help="Photos that have no captions.")
    ] = None,
    labels: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Labels that exist, as JSON Lines. May be repeated."),
    ] = None,
    prompt: Prompt = None,
    server: Server = None,
    trust_server: TrustServer = False,
    api_key_file: ApiKeyFile = None,
    start: Start = None,
    text: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also learn from these sentences, which have no photos."),
    ] = None,
    budget: Budget = None,
    assignments: Assignments = None,
    images: Images = None,
    read: Read = None,
    encrypt_with: EncryptWith = None,
    regions: RegionsFile = None,
    key: DecryptKey = None,
    lens: LensFile = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Discard the run in RUN, and start again.")
    ] = False,
    device: Device = "auto",
    backend: Backend = "auto",
    precision: Precision = "auto",
) -> None:
    """Train a captioner on photos or ciphertexts. The same command resumes it."""
    require_torch("`train`")

    from veilcap.datasets import ReadOptions
    from veilcap.training.recipe import parse_assignments
    from veilcap.training.train import train

    if more_photos and not photos:
        raise typer.BadParameter(f"{more_photos[0]} is one argument too many")
    run = train(
        recipe,
        data,
        output,
        teacher=teacher,
        photos=[*(photos or ()), *(more_photos or ())],
        labels=labels or (),
        prompt=prompt,
        server=server,
        trust_server=trust_server,
        api_key_file=api_key_file,
        start=start,
        text=text,
        budget=budget,
        settings=parse_assignments(assignments),
        images=images,
        read=ReadOptions.parse(read),
        encrypt_with=encrypt_with,
        regions=regions,
        key=key,
        lens=lens,
        overwrite=overwrite,
        distributed=True,
        device=device,
        backend=backend,
        precision=precision,
    )
    if is_follower():
        return
    typer.echo(
        f"{run.folder}: kept epoch {run.best_epoch} of {len(run.log)}, with dev BLEU-4 "
        f"{100 * run.dev['Bleu_4']:.1f} and CIDEr {100 * run.dev['CIDEr']:.1f} (x100)"
    )
    if agreement := run.agreement:
        scores = {name: f"{100 * value:.1f}" for name, value in agreement.scores.items()}
        typer.echo(
            f"Agreement with {agreement.teacher} on {agreement.held_out:,} held-out photos: BLEU-4 "
            f"{scores['Bleu_4']}, ROUGE-L {scores['ROUGE_L']} and CIDEr {scores['CIDEr']} (x100)"
        )
    if run.skipped:
        typer.echo(f"Files skipped: {len(run.skipped):,}; run.json names them.", err=True)
        raise typer.Exit(1)


def recipes(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="A name or a file.")] = None,
    start: Start = None,
    budget: Budget = None,
    assignments: Assignments = None,
) -> None:
    """List the recipes, or print one with every setting."""
    from veilcap.training.recipe import bundled_recipes, parse_assignments, recipe_toml

    if name is None:
        for recipe, summary in bundled_recipes().items():
            typer.echo(f"{recipe:<16}{summary}")
    else:
        settings = parse_assignments(assignments)
        typer.echo(recipe_toml(name, start=start, budget=budget, settings=settings), nl=False)
