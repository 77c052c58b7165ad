"""The commands `fetch` and `export`, which prepare a model for another machine or program."""

from pathlib import Path
from typing import Annotated

import typer

from veilcap.cli.model_options import Backend, Device, EncoderData, ModelName, Precision
from veilcap.cli.score import MeteorData


def fetch(
    models: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[M]...", help="Models, or search; with none and no --meteor, default."
        ),
    ] = None,
    meteor: Annotated[
        bool, typer.Option("--meteor", help="METEOR's word lists and paraphrases.")
    ] = False,
    meteor_data: MeteorData = None,
    encoder_data: EncoderData = None,
    device: Device = "auto",
    backend: Backend = "auto",
    precision: Precision = "auto",
) -> None:
    """Fill the cache, and print its folder, for an offline machine."""
    from veilcap.jobs.fetching import fetch

    folder = fetch(
        models,
        meteor=meteor,
        meteor_data=meteor_data,
        encoder_data=encoder_data,
        device=device,
        backend=backend,
        precision=precision,
    )
    typer.echo(folder)


def export(
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIR", help="Write whole ONNX files into DIR."),
    ] = None,
    model: ModelName = "balanced",
    precision: Annotated[
        str, typer.Option(metavar="fp32|int8", help="int8 files run on ONNX Runtime alone.")
    ] = "fp32",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace its files.")] = False,
    encoder_data: EncoderData = None,
) -> None:
    """Write a model as ONNX files, for use without veilcap.

    Without -o, add graphs to your own model's folder, so that veilcap runs it without PyTorch.
    """
    from veilcap.models.encoder_decoder.onnx_files import export_model

    files = export_model(
        model, output, precision=precision, overwrite=overwrite, encoder_data=encoder_data
    )
    if output is None:
        typer.echo(f"Wrote {files[0]}")
    else:
        typer.echo(f"Wrote {', '.join(file.name for file in files)} into {output}")
