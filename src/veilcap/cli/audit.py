"""The commands `lens` and `audit`."""

from pathlib import Path
from typing import Annotated

import typer

from veilcap.cli.inputs import FilesFrom, Inputs, gather_inputs
from veilcap.cli.model_options import Backend, Device, ModelName, Precision, check_output
from veilcap.cli.transform_options import Parameters, parse_transform
from veilcap.errors import VeilcapError
from veilcap.sources import Source

ArraysTransform = Annotated[
    str,
    typer.Option(
        "--transform",
        metavar="NAME",
        help="The transform that .npy and .mat arrays were made with. Ciphertexts name their own.",
    ),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace existing output.")]


def lens(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The lens file.")],
    inputs: Inputs = None,
    plain: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="The photos of some of the ciphertexts, by their names."),
    ] = None,
    transform: ArraysTransform = "fourier",
    parameters: Parameters = None,
    files_from: FilesFrom = None,
    overwrite: Overwrite = False,
) -> None:
    """Learn a lens, which opens ciphertexts as their key does, from the ciphertexts alone."""
    from veilcap.audit.learning import learn_from_sources
    from veilcap.audit.specimens import SUFFIXES
    from veilcap.cipher.lens import is_lens_file

    domain = parse_transform(transform, parameters)
    sources = gather_inputs(inputs, files_from, SUFFIXES)
    check_output(output, overwrite, [files_from, *(source.path for source in sources)])
    if (
        output.is_file()
        and output.stat().st_size
        and not is_lens_file(Source("", output).read(4096))
    ):
        raise VeilcapError(f"{output}: is not a lens, and --overwrite replaces nothing else")
    found, attempt, sample = learn_from_sources(sources, plain, domain)
    found.save(output, overwrite=overwrite)
    count, (height, width) = len(attempt.used), found.shape
    typer.echo(
        f"Wrote a lens for key {found.key_id} at {height} x {width} to {output}, from {count} "
        f"ciphertext{'s' * (count > 1)} (misfit {attempt.misfit:.1g}). Guard it like the key."
    )
    if sample.groups[0].from_arrays:
        typer.echo("--lens opens only .drpe files. For arrays, use its `mask`, or run `audit`.")
    if sample.errors:
        raise typer.Exit(1)


def audit(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="A new folder for the report.")
    ],
    inputs: Inputs = None,
    limit: Annotated[int, typer.Option(metavar="N", help="Show at most this many photos.")] = 32,
    groups: Annotated[
        int, typer.Option(metavar="N", help="Try at most this many keys and sizes.")
    ] = 32,
    model: ModelName = "default",
    captions: Annotated[bool, typer.Option(help="Caption the recovered photos.")] = True,
    transform: ArraysTransform = "fourier",
    parameters: Parameters = None,
    files_from: FilesFrom = None,
    overwrite: Overwrite = False,
    device: Device = "auto",
    backend: Backend = "auto",
    precision: Precision = "auto",
) -> None:
    """Report what ciphertexts, or complex arrays, give away to someone with no key."""
    from veilcap.audit.report import Captioning, audit_sources
    from veilcap.audit.specimens import SUFFIXES

    document = audit_sources(
        gather_inputs(inputs, files_from, SUFFIXES),
        output,
        parse_transform(transform, parameters),
        Captioning(
            model if captions else None, device=device, backend=backend, precision=precision
        ),
        limit=limit,
        groups=groups,
        overwrite=overwrite,
    )
    for group in document["groups"][:groups]:
        reason = f": {group['reason']}" if group["reason"] else ""
        typer.echo(f"{group['name']} ({group['ciphertexts']:,} seen): {group['status']}{reason}")
    if (left := len(document["groups"]) - groups) > 0:
        typer.echo(f"Groups not tried: {left:,}. --groups raises the limit.")
    typer.echo(f"Wrote {output / 'report.html'}")
    if document["errors"]:
        raise typer.Exit(1)
