"""`--transform` and `--parameter`."""

from typing import Annotated

import typer

from veilcap.base.errors import VeilcapError

TRANSFORM = typer.Option(
    "--transform",
    metavar="NAME",
    help="The transform that DRPE applies between its two masks: fourier, fresnel, "
    "fractional-fourier, linear-canonical or gyrator.",
)
Parameters = Annotated[
    list[str] | None,
    typer.Option(
        "--parameter",
        metavar="NAME=X",
        help="Set a parameter of the transform, as in order=0.5. May be repeated.",
    ),
]


def parse_parameters(assignments: list[str] | None) -> dict[str, float]:
    parameters = {}
    for assignment in assignments or ():
        name, _, text = assignment.partition("=")
        try:
            parameters[name.strip()] = float(text)
        except ValueError:
            raise VeilcapError(
                f"--parameter {assignment}: expected a name and a number, as in order=0.5"
            ) from None
    return parameters
