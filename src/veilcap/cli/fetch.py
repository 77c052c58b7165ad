"""The commands `fetch` and `export`, which prepare a model for another machine or program."""

import json
from pathlib import Path
from typing import Annotated

import typer

from veilcap.base.errors import VeilcapError
from veilcap.base.files import cache_folder, refuse_existing, write_atomic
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
        if not model or model.uses_embedding:
            embedder = Embedder.bundled(encoder_data)
            embedder.keep_in_cache()
            embedder.load(device, backend, precision).prepare()
    if meteor:
        from veilcap.metrics.meteor import fill_cache

        fill_cache(meteor_data)
    typer.echo(cache_folder("meteor").parent if names else cache_folder("meteor"))


def export(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder.")],
    model: ModelName = "balanced",
    precision: Annotated[
        str, typer.Option(metavar="fp32|int8", help="int8 files run on ONNX Runtime alone.")
    ] = "fp32",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace its files.")] = False,
    encoder_data: EncoderData = None,
) -> None:
    """Write a model as ONNX files, for use without veilcap."""
    if precision not in ("fp32", "int8"):
        raise VeilcapError(f"--precision {precision}: choose fp32 or int8")
    names = "encoder.onnx", "start.onnx", "step.onnx", "captioner.json"
    for name in names:
        refuse_existing(output / name, overwrite=overwrite)

    from veilcap.models.backends.graphs import explained
    from veilcap.models.backends.runtime import Runtime
    from veilcap.models.encoder_decoder.folder import StoredModel
    from veilcap.models.encoder_decoder.frozen_decoder import PARTS, FrozenDecoder
    from veilcap.models.encoder_decoder.frozen_encoder import FrozenEncoder
    from veilcap.text.vocabulary import END, START

    stored = StoredModel(model, encoder_data)
    description, vocabulary = stored.description, stored.vocabulary
    runtime = Runtime.choose("cpu", "onnx", precision, int8=description.encoder.int8)
    typer.echo(f"Exporting {stored.name}; this may take a minute.", err=True)
    with explained("model"):
        encoder = FrozenEncoder(description.encoder_spec, lambda: stored.model.encoder, runtime)
        graphs = [encoder.export(), *map(FrozenDecoder(stored, runtime).export, PARTS)]
    about = {
        "format": "veilcap-onnx",
        "version": 1,
        "input": description.input.kind,
        "key_id": description.input.key_id,
        "size": description.encoder.size,
        "search": description.search.model_dump(),
        "unit": description.unit,
        "start": START,
        "end": END,
        "tokens": vocabulary.tokens(range(len(vocabulary))),
    }
    for name, content in zip(names, [*graphs, json.dumps(about).encode()], strict=True):
        write_atomic(output / name, content, overwrite=overwrite)
    typer.echo(f"Wrote {', '.join(names)} into {output}")
