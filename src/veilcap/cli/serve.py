"""The command `serve`."""

from pathlib import Path
from typing import Annotated

import typer

from veilcap.cli.model_options import (
    ApiKeyFile,
    Backend,
    DecryptKey,
    Device,
    EncoderData,
    LensFile,
    ModelName,
    Ocr,
    Precision,
    Prompt,
    Server,
    TrustServer,
)
from veilcap.serving.limits import MIB, Limits


def serve(
    model: ModelName = "default",
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Any but a loopback address needs a token.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", help="0 picks a free one.")] = 8000,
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
    server: Server = None,
    trust_server: TrustServer = False,
    api_key_file: ApiKeyFile = None,
    ocr: Ocr = False,
    vocabulary: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="When a request asks for keywords, take them from this list of one term a line.",
        ),
    ] = None,
    queue: Annotated[
        int, typer.Option(metavar="N", help="Uploads held at once; the next gets a 503.")
    ] = Limits.queue,
    max_upload: Annotated[
        int, typer.Option(metavar="MIB", help="The largest upload, in MiB.")
    ] = Limits.upload_bytes // MIB,
    device: Device = "auto",
    backend: Backend = "auto",
    precision: Precision = "auto",
    encoder_data: EncoderData = None,
) -> None:
    """Caption over HTTP, and serve the web page."""
    from veilcap.serving.commands import serve

    serve(
        model,
        host=host,
        port=port,
        token_file=token_file,
        index=index,
        key=key,
        lens=lens,
        prompt=prompt,
        server=server,
        trust_server=trust_server,
        api_key_file=api_key_file,
        ocr=ocr,
        vocabulary=vocabulary,
        queue=queue,
        max_upload=max_upload,
        device=device,
        backend=backend,
        precision=precision,
        encoder_data=encoder_data,
    )
