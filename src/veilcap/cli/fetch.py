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
            metavar="[M]...",
            help="The models to download. The name search stands for what an index needs. With "
            "no name and no --meteor, this is the model default.",
        ),
    ] = None,
    meteor: Annotated[
        bool, typer.Option("--meteor", help="Download the word lists that the metric METEOR needs.")
    ] = False,
    meteor_data: MeteorData = None,
    encoder_data: EncoderData = None,
    device: Device = "auto",
    backend: Backend = "auto",
    precision: Precision = "auto",
) -> None:
    """Download models into the cache, for use offline.

    This prints the cache's folder, which you can copy to a machine that has no network.
    """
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
        typer.Option(
            "--output", "-o", metavar="DIR", help="Write the ONNX files into this folder."
        ),
    ] = None,
    model: ModelName = "balanced",
    precision: Annotated[
        str,
        typer.Option(
            metavar="fp32|int8",
            help="The precision of the weights. Only ONNX Runtime can run the int8 files.",
        ),
    ] = "fp32",
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the files of an earlier export.")
    ] = False,
    encoder_data: EncoderData = None,
) -> None:
    """Write a model as ONNX files, for use without veilcap.

    Without -o, this adds ONNX graphs to the folder of your own model instead, so that veilcap can
    run it without PyTorch.
    """
    from veilcap.models.encoder_decoder.onnx_files import export_model

    files = export_model(
        model, output, precision=precision, overwrite=overwrite, encoder_data=encoder_data
    )
    if output is None:
        typer.echo(f"Wrote {files[0]}")
    else:
        typer.echo(f"Wrote {', '.join(file.name for file in files)} into {output}")
