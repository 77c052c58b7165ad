"""The commands `lens` and `audit`."""

from pathlib import Path
from typing import Annotated

import typer

from veilcap.cli.job_options import FilesFrom, Inputs, Overwrite
from veilcap.cli.model_options import Backend, Device, ModelName, Precision
from veilcap.cli.transform_options import Parameters, parse_parameters
from veilcap.text.printing import printable

ArraysTransform = Annotated[
    str,
    typer.Option(
        "--transform",
        metavar="NAME",
        help="The transform that .npy and .mat arrays were made with. Ciphertexts name their own.",
    ),
]
Plain = Annotated[
    str | None,
    typer.Option(metavar="DIR", help="The photos of some of the ciphertexts, by their names."),
]


def lens(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The lens file.")],
    inputs: Inputs = None,
    plain: Plain = None,
    transform: ArraysTransform = "fourier",
    parameters: Parameters = None,
    files_from: FilesFrom = None,
    overwrite: Overwrite = False,
) -> None:
    """Learn a lens, which opens ciphertexts as their key does, from the ciphertexts alone."""
    from veilcap.audit.lens_file import write_lens

    report = write_lens(
        inputs,
        output,
        plain=plain,
        transform=transform,
        parameters=parse_parameters(parameters),
        files_from=files_from,
        overwrite=overwrite,
    )
    count, (height, width) = report.ciphertexts, report.lens.shape
    typer.echo(
        f"Wrote a lens for key {report.lens.key_id} at {height} x {width} to {output}, "
        f"from {count} ciphertext{'s' * (count > 1)} (misfit {report.misfit:.1g}). "
        "Guard it like the key."
    )
    if report.from_arrays:
        typer.echo(
            "--lens opens only ciphertext files. For arrays, use its `mask`, or run `audit`."
        )
    if report.errors:
        raise typer.Exit(1)


def audit(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="A new folder for the report.")
    ],
    inputs: Inputs = None,
    plain: Plain = None,
    pairs: Annotated[
        int, typer.Option(metavar="N", help="Let the attack know this many of those photos.")
    ] = 16,
    key: Annotated[
        Path | None,
        typer.Option(metavar="KEYFILE", help="Also measure sensitivity. No attack uses the key."),
    ] = None,
    limit: Annotated[int, typer.Option(metavar="N", help="Show at most this many photos.")] = 32,
    groups: Annotated[
        int, typer.Option(metavar="N", help="Try at most this many keys and sizes.")
    ] = 32,
    model: ModelName = "default",
    captions: Annotated[bool, typer.Option(help="Caption what is seen and recovered.")] = True,
    transform: ArraysTransform = "fourier",
    parameters: Parameters = None,
    files_from: FilesFrom = None,
    overwrite: Overwrite = False,
    device: Device = "auto",
    backend: Backend = "auto",
    precision: Precision = "auto",
) -> None:
    """Report what any cipher's files, arrays or pictures give away to someone with no key."""
    from veilcap.audit.report import audit_archive

    document = audit_archive(
        inputs,
        output,
        model=model if captions else None,
        plain=plain,
        key=key,
        pairs=pairs,
        limit=limit,
        groups=groups,
        transform=transform,
        parameters=parse_parameters(parameters),
        files_from=files_from,
        overwrite=overwrite,
        device=device,
        backend=backend,
        precision=precision,
    )
    if sealed := document["sealed"]:
        typer.echo(f"age files ({sealed['files']:,} seen): {sealed['verdict']}")
    for group in document["groups"][:groups]:
        reason = f": {printable(group['reason'])}" if group["reason"] else ""
        typer.echo(f"{group['name']} ({group['ciphertexts']:,} seen): {group['status']}{reason}")
        if visible := group["visible"]:
            about = "" if visible["exact"] else "about "
            tried = "; ".join(group["tried"])
            typer.echo(f"  In the clear: {about}{visible['share']:.0%}. Tried: {tried}.")
    if (left := len(document["groups"]) - groups) > 0:
        typer.echo(f"Groups not tried: {left:,}. --groups raises the limit.")
    typer.echo(f"Wrote {output / 'report.html'}")
    if document["errors"]:
        raise typer.Exit(1)
