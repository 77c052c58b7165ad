"""The commands `fetch` and `export`, which prepare a model for another machine or program."""

from pathlib import Path
from typing import Annotated

import typer

from veilcap.base.files import cache_folder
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
    names = models or ([] if meteor else ["default"])
    for name in names:
        from veilcap.models.names import open_model
        from veilcap.models.siglip.embedder import Embedder

        model = None if name == "search" else open_model(name, encoder_data)
        if model:
            model.keep_in_cache()
            model.load(device, backend, precision)  # prepares the graphs
        if not model or model.embedder:
            embedder = Embedder.bundled(encoder_data)
            embedder.keep_in_cache()
            embedder.load(device, backend, precision).prepare()
    if meteor:
        from veilcap.metrics.meteor import fill_cache

        fill_cache(meteor_data)
    typer.echo(cache_folder("meteor").parent if names else cache_folder("meteor"))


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
    from veilcap.models.encoder_decoder.folder import StoredModel
    from veilcap.models.encoder_decoder.onnx_files import FILES, add_graphs, write_onnx_files

    stored = StoredModel(model, encoder_data)
    if output is None:
        typer.echo(f"Wrote {add_graphs(stored, overwrite=overwrite)}")
    else:
        write_onnx_files(stored, output, precision, overwrite=overwrite)
        typer.echo(f"Wrote {', '.join(FILES)} into {output}")
