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
            help="The cipher that the key is for. The default, age, keeps files secret. drpe, "
            "blocks, pixelwise, chaos and plug-ins are for research, and are not secure. "
            "--transform and the options below it are for drpe, and select it.",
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
            help="Make a DRPE key from your own two masks, in a .npy, .npz or .mat file. If each "
            "mask has its own file, give this option twice, with the spatial mask first.",
        ),
    ] = None,
    variables: Annotated[
        str | None,
        typer.Option(
            metavar="SPATIAL,SPECTRAL",
            help="The names of the two masks in the file of --from-masks.",
        ),
    ] = None,
    phase_unit: Annotated[
        str | None,
        typer.Option(
            metavar="turns|radians|degrees",
            help="The unit of the masks, if they are saved as phase angles.",
        ),
    ] = None,
    centred: Annotated[
        bool,
        typer.Option(
            "--centred",
            help="Give this if the spectral mask has frequency zero in its centre, as after "
            "fftshift.",
        ),
    ] = False,
) -> None:
    """Make a new key.

    For an age key, this prints the recipient, which is the public key that others can encrypt to.
    For any other key, it prints an id that is no secret.
    """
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
