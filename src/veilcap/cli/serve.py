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
        str,
        typer.Option(
            metavar="ADDRESS",
            help="The address to listen on. One that other machines can reach needs a token.",
        ),
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(metavar="N", help="The port to listen on. 0 picks a free one.")
    ] = 8000,
    token_file: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="A file that holds the token, the server's password. The default is to read "
            "$VEILCAP_TOKEN. With --key, --lens or --index and no token, the server makes one.",
        ),
    ] = None,
    index: Annotated[
        Path | None,
        typer.Option(
            "--index",
            metavar="INDEX",
            help="Browse, search and correct this index in the web page.",
        ),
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
            help="When a request asks for keywords, choose them from this list, which has one term "
            "on each line.",
        ),
    ] = None,
    queue: Annotated[
        int,
        typer.Option(
            metavar="N",
            help="Hold at most this many uploads at once, and refuse more with status 503.",
        ),
    ] = Limits.queue,
    max_upload: Annotated[
        int, typer.Option(metavar="MIB", help="The largest upload, in MiB.")
    ] = Limits.upload_bytes // MIB,
    device: Device = "auto",
    backend: Backend = "auto",
    precision: Precision = "auto",
    encoder_data: EncoderData = None,
) -> None:
    """Run the web page, and an HTTP API that captions uploads."""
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
