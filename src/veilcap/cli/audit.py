"""The commands `lens` and `audit`."""

from pathlib import Path
from typing import Annotated

import typer

from veilcap.base.wording import counted
from veilcap.cli.job_options import FilesFrom, Inputs, Overwrite
from veilcap.cli.model_options import Backend, Device, ModelName, Precision
from veilcap.cli.transform_options import Parameters, parse_parameters
from veilcap.text.printing import printable

ArraysTransform = Annotated[
    str,
    typer.Option(
        "--transform",
        metavar="NAME",
        help="The transform that .npy, .npz and .mat arrays were encrypted with. veilcap's "
        "own ciphertexts record theirs.",
    ),
]
Plain = Annotated[
    str | None,
    typer.Option(
        metavar="DIR",
        help="A folder with the original photos of some of the ciphertexts, under the same "
        "names. For a/b.jpg.drpe, that is DIR/a/b.jpg.",
    ),
]


def lens(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Write the lens to this file.")
    ],
    inputs: Inputs = None,
    plain: Plain = None,
    transform: ArraysTransform = "fourier",
    parameters: Parameters = None,
    files_from: FilesFrom = None,
    overwrite: Overwrite = False,
) -> None:
    """Learn to open DRPE ciphertexts without their key.

    The result is a lens: a file that opens all ciphertexts of that key and size. Pass it to other
    commands with --lens.
    """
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
        f"from {counted(count, 'ciphertext')} (misfit {report.misfit:.1g}). "
        "It opens them as the key does, so keep it as secret."
    )
    if report.from_arrays:
        typer.echo(
            "--lens opens only .drpe files. To see the photos in arrays, run `veilcap audit`."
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
        int,
        typer.Option(
            metavar="N",
            help="Let the attack learn from this many of the photos in --plain. The others test "
            "it.",
        ),
    ] = 16,
    key: Annotated[
        Path | None,
        typer.Option(
            metavar="KEYFILE",
            help="Also measure how much a ciphertext changes with one bit of this key, or one "
            "pixel of the photo. No attack uses the key.",
        ),
    ] = None,
    limit: Annotated[
        int, typer.Option(metavar="N", help="Show and save at most this many photos.")
    ] = 32,
    groups: Annotated[
        int,
        typer.Option(
            metavar="N",
            help="Attack at most this many groups, the largest first. A group is the ciphertexts "
            "of one key and one size.",
        ),
    ] = 32,
    model: ModelName = "default",
    captions: Annotated[
        bool,
        typer.Option(
            help="Caption the ciphertexts and the recovered photos. --no-captions needs no model."
        ),
    ] = True,
    transform: ArraysTransform = "fourier",
    parameters: Parameters = None,
    files_from: FilesFrom = None,
    overwrite: Overwrite = False,
    device: Device = "auto",
    backend: Backend = "auto",
    precision: Precision = "auto",
) -> None:
    """Report what ciphertexts give away to someone with no key.

    The inputs may be veilcap's own ciphertexts, or pictures and arrays that any cipher wrote.
    """
    from veilcap.audit.page import heading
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
        typer.echo(f"{counted(sealed['files'], 'age file')}: {sealed['verdict']}")
    for number, group in enumerate(document["groups"][:groups], 1):
        reason = f": {printable(group['reason'])}" if group["reason"] else ""
        typer.echo(f"{printable(heading(number, group))}: {group['status']}{reason}")
        if visible := group["visible"]:
            about = "" if visible["exact"] else "about "
            tried = "; ".join(group["tried"])
            typer.echo(f"  Visible with no attack: {about}{visible['share']:.0%}. Tried: {tried}.")
    if (left := len(document["groups"]) - groups) > 0:
        typer.echo(
            f"{counted(left, 'group was', 'groups were')} not tried. Raise --groups to try more."
        )
    typer.echo(f"Wrote {output / 'report.html'}")
    if document["errors"]:
        raise typer.Exit(1)
