"""The command `serve`."""

import secrets
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from veilcap.cli.model_options import (
    Backend,
    DecryptKey,
    Device,
    EncoderData,
    LensFile,
    ModelName,
    Ocr,
    Precision,
    Prompt,
)
from veilcap.serving.limits import MIB, Limits


def serve(
    model: ModelName = "default",
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Any but a loopback address needs a token.")
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="0 picks a free one.")
    ] = 8000,
    token_file: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Holds the bearer token. Without it, $VEILCAP_TOKEN does."
        ),
    ] = None,
    index: Annotated[
        Path | None,
        typer.Option("--index", metavar="INDEX", help="Search and correct this index in the page."),
    ] = None,
    key: DecryptKey = None,
    lens: LensFile = None,
    prompt: Prompt = None,
    ocr: Ocr = False,
    queue: Annotated[
        int, typer.Option(metavar="N", min=1, help="Uploads held at once; the next gets a 503.")
    ] = Limits.queue,
    max_upload: Annotated[
        int, typer.Option(metavar="MIB", min=1, help="The largest upload, in MiB.")
    ] = Limits.upload_bytes // MIB,
    device: Device = "auto",
    backend: Backend = "auto",
    precision: Precision = "auto",
    encoder_data: EncoderData = None,
) -> None:
    """Caption over HTTP, and serve the web page."""
    from veilcap.index.library import Index
    from veilcap.models.names import open_model
    from veilcap.serving.access import read_token
    from veilcap.serving.app import create_app
    from veilcap.serving.library.service import LibraryService
    from veilcap.serving.server import listen, run
    from veilcap.serving.service import Service
    from veilcap.steps.caption import CaptionRunner
    from veilcap.steps.config import CaptionConfig
    from veilcap.steps.pipeline import InputPipeline

    token = read_token(token_file)
    pipeline = InputPipeline.load(key, lens)
    new_token = secrets.token_urlsafe() if (pipeline.key or index) and token is None else None
    token = token or new_token
    limits = Limits(queue=queue, upload_bytes=max_upload * MIB)
    with ExitStack() as stack:
        # The address and the index come first, since a model can take a minute to prepare.
        listener = stack.enter_context(listen(host, port, has_token=token is not None))
        library = None
        if index:
            opened_index = Index.open(index, pipeline.key, encoder_data=encoder_data)
            library = stack.enter_context(LibraryService(stack.enter_context(opened_index)))
        opened = open_model(model, encoder_data)
        config = CaptionConfig(opened, pipeline, device, backend, precision, prompt=prompt, ocr=ocr)
        service = stack.enter_context(Service(CaptionRunner(config), limits))
        app = create_app(service, token, library, is_token_new=new_token is not None)
        run(app, listener, new_token)
