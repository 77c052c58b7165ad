"""The commands `train` and `recipes`."""

from pathlib import Path
from typing import Annotated

import typer

from veilcap.base.extras import require_torch
from veilcap.base.progress import is_follower
from veilcap.base.wording import counted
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
    str | None,
    typer.Option(
        "--from",
        metavar="M",
        help="Start from this trained model, given by its name or its folder.",
    ),
]


def train(
    recipe: Annotated[
        str,
        typer.Argument(
            metavar="RECIPE",
            help="The recipe: a name that `veilcap recipes` lists, or a TOML file.",
        ),
    ],
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="RUN", help="The folder for the model and its training log."
        ),
    ],
    more_photos: Annotated[list[str] | None, typer.Argument(metavar="", hidden=True)] = None,
    data: Annotated[str | None, DATA] = None,
    teacher: Annotated[
        str | None,
        typer.Option(
            metavar="M", help="The model that captions --photos, for the new model to learn from."
        ),
    ] = None,
    photos: Annotated[
        list[str] | None,
        typer.Option(metavar="DIR...", help="Photos without captions, for --teacher to caption."),
    ] = None,
    labels: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="Captions that already exist for --photos, as JSON Lines. May be repeated.",
        ),
    ] = None,
    prompt: Prompt = None,
    server: Server = None,
    trust_server: TrustServer = False,
    api_key_file: ApiKeyFile = None,
    start: Start = None,
    text: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Also learn from the sentences in this file, which have no photos."
        ),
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
    """Train a caption model on photos or ciphertexts.

    If a run is interrupted, run the same command again to resume it.
    """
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
        photos_held_out = counted(agreement.held_out, "held-out photo")
        typer.echo(
            f"Agreement with {agreement.teacher} on {photos_held_out}: BLEU-4 "
            f"{scores['Bleu_4']}, ROUGE-L {scores['ROUGE_L']} and CIDEr {scores['CIDEr']} (x100)"
        )
    if run.skipped:
        typer.echo(f"Skipped {counted(len(run.skipped), 'file')}. See run.json.", err=True)
        raise typer.Exit(1)


def recipes(
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="[NAME]",
            help="A recipe's name, or a TOML file. Leave it out to list the recipes.",
        ),
    ] = None,
    start: Start = None,
    budget: Budget = None,
    assignments: Assignments = None,
) -> None:
    """List the training recipes, or print one with every setting."""
    from veilcap.training.recipe import bundled_recipes, parse_assignments, recipe_toml

    if name is None:
        for recipe, summary in bundled_recipes().items():
            typer.echo(f"{recipe:<16}{summary}")
    else:
        settings = parse_assignments(assignments)
        typer.echo(recipe_toml(name, start=start, budget=budget, settings=settings), nl=False)
