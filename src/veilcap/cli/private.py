"""The commands under `private`."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from veilcap import private
from veilcap.cli.caption import Format, NoVideos, Output, finish_captioning
from veilcap.cli.job_options import FilesFrom, Inputs, Overwrite, Resume
from veilcap.cli.model_options import DecryptKey, EncoderData

app = typer.Typer(
    help="Caption on three servers, none of which sees the photo.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

ClusterFile = Annotated[
    Path, typer.Option("--cluster", metavar="FILE", help="The file that `private init` wrote.")
]
Model = Annotated[
    str,
    typer.Option("--model", "-m", metavar="M", help="private, or your own model of its shape."),
]


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to write.")] = Path(),
    server: Annotated[
        list[str] | None,
        typer.Option(metavar="HOST:PORT", help="Three times; if left out, this machine."),
    ] = None,
    server_certificate: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Three times: the operators' own, in the same order."),
    ] = None,
    client_certificate: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A client's own; once for each.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a cluster file, and a key for each party that brings no certificate."""
    files = private.init_cluster(
        folder,
        servers=server,
        server_certificates=server_certificate,
        client_certificates=client_certificate,
        overwrite=overwrite,
    )
    for file in files:
        typer.echo(file)


@app.command()
def serve(
    identity: Annotated[
        Path, typer.Option(metavar="FILE", help="This server's private key, such as server-1.key.")
    ],
    cluster: ClusterFile = Path("cluster.toml"),
    model: Model = "private",
    listen: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="If not its address in the cluster file."),
    ] = None,
    encoder_data: EncoderData = None,
) -> None:
    """Run one of the three servers."""
    with _exit_when_terminated(0):
        private.serve(
            identity, cluster=cluster, model=model, listen=listen, encoder_data=encoder_data
        )


@app.command()
def caption(
    inputs: Inputs = None,
    cluster: ClusterFile = Path("cluster.toml"),
    identity: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Your private key; else client.key by the cluster file."),
    ] = None,
    key: DecryptKey = None,
    output_format: Format = "text",
    output: Output = None,
    no_videos: NoVideos = False,
    files_from: FilesFrom = None,
    overwrite: Overwrite = False,
    resume: Resume = False,
) -> None:
    """Send each server a share of each photo, and put the captions together."""
    report = private.caption_files(
        inputs,
        output,
        cluster=cluster,
        identity=identity,
        key=key,
        format=output_format,
        videos=not no_videos,
        files_from=files_from,
        overwrite=overwrite,
        resume=resume,
    )
    finish_captioning(report, output_format, output)


@app.command()
def demo(
    inputs: Inputs = None,
    model: Model = "private",
    key: DecryptKey = None,
    output_format: Format = "text",
    output: Output = None,
    no_videos: NoVideos = False,
    files_from: FilesFrom = None,
    overwrite: Overwrite = False,
    encoder_data: EncoderData = None,
) -> None:
    """Start three servers on this machine, caption, and stop them. This gives no privacy."""
    with _exit_when_terminated(128 + signal.SIGTERM):
        report = private.demo(
            inputs,
            output,
            model=model,
            key=key,
            format=output_format,
            videos=not no_videos,
            files_from=files_from,
            overwrite=overwrite,
            encoder_data=encoder_data,
        )
    finish_captioning(report, output_format, output)


@contextmanager
def _exit_when_terminated(code: int) -> Iterator[None]:
    """By an exception, so that processes and temporary files are cleared away."""
    before = signal.signal(signal.SIGTERM, lambda *_: sys.exit(code))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
