"""The command `keygen`."""

from pathlib import Path
from typing import Annotated

import typer

from veilcap.cli.transform_options import TRANSFORM, Parameters, parse_parameters


def keygen(
    keyfile: Annotated[Path, typer.Argument(metavar="KEYFILE", help="The file to create.")],
    cipher: Annotated[
        str | None,
        typer.Option(
            metavar="age|drpe|NAME",
            help="age keeps files secret. drpe, blocks, pixelwise, chaos and plug-ins are for "
            "research, and not secure. The flags after --post-quantum imply drpe.",
        ),
    ] = None,
    passphrase: Annotated[
        bool, typer.Option("--passphrase", help="Ask for a passphrase that protects the key.")
    ] = False,
    post_quantum: Annotated[
        bool,
        typer.Option(
            "--post-quantum",
            help="Make an age key that is meant to withstand quantum computers. The age program "
            "takes it from version 1.3 on.",
        ),
    ] = False,
    transform: Annotated[str | None, TRANSFORM] = None,
    parameters: Parameters = None,
    from_masks: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="Use your own masks: a .npy, .npz or .mat file with both. For a file each, give "
            "this twice, the spatial mask first.",
        ),
    ] = None,
    variables: Annotated[
        str | None, typer.Option(metavar="SPATIAL,SPECTRAL", help="The masks' names in the file.")
    ] = None,
    phase_unit: Annotated[
        str | None,
        typer.Option(metavar="turns|radians|degrees", help="The unit of masks saved as phases."),
    ] = None,
    centred: Annotated[
        bool, typer.Option("--centred", help="The spectral mask is for an fftshift-ed spectrum.")
    ] = False,
) -> None:
    """Make a key, and print its recipient or its public id."""
    from veilcap.ciphers import DEFAULT, OPTICAL, cipher_named

    options = {
        "transform": transform,
        "parameters": parse_parameters(parameters),
        "from_masks": from_masks,
        "variables": variables and [name.strip() for name in variables.split(",")],
        "phase_unit": phase_unit,
        "centred": centred,
    }
    given = {name: value for name, value in options.items() if value}
    implied = OPTICAL if given else DEFAULT
    chosen = implied if cipher is None else cipher_named(cipher)
    if passphrase:
        given["passphrase"] = True
    if post_quantum:
        given["post_quantum"] = True
    typer.echo(chosen.make_key_file(keyfile, **given))
