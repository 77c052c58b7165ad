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
from veilcap.cli.group import Group
from veilcap.cli.job_options import FilesFrom, Inputs, Overwrite, Resume
from veilcap.cli.model_options import DecryptKey, EncoderData

app = typer.Typer(
    cls=Group,
    help="Caption on three servers, none of which sees the photo.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

ClusterFile = Annotated[
    Path,
    typer.Option(
        "--cluster", metavar="FILE", help="The cluster file, which `veilcap private init` wrote."
    ),
]
Model = Annotated[
    str,
    typer.Option(
        "--model",
        "-m",
        metavar="M",
        help="The bundled model private, or the folder of your own model of the same shape.",
    ),
]


@app.command()
def init(
    folder: Annotated[
        Path, typer.Argument(metavar="[DIR]", help="The folder to write the files into.")
    ] = Path(),
    server: Annotated[
        list[str] | None,
        typer.Option(
            metavar="HOST:PORT",
            help="A server's address. Give this three times, or leave it out to put all three "
            "servers on this machine.",
        ),
    ] = None,
    server_certificate: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="A server's certificate, from its operator. Give this three times, in the order "
            "of --server, or leave it out to have keys made.",
        ),
    ] = None,
    client_certificate: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="A client's certificate. Give this once for each client, or leave it out to "
            "have client.key made.",
        ),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a cluster file, which names the servers and the clients.

    This also makes a key for each server or client whose certificate you do not give.
    """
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
        typer.Option(
            metavar="HOST:PORT",
            help="Listen on this address, instead of the server's address in the cluster file.",
        ),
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
        typer.Option(
            metavar="FILE",
            help="Your private key. The default is client.key, beside the cluster file.",
        ),
    ] = None,
    key: DecryptKey = None,
    output_format: Format = "text",
    output: Output = None,
    no_videos: NoVideos = False,
    files_from: FilesFrom = None,
    overwrite: Overwrite = False,
    resume: Resume = False,
) -> None:
    """Caption photos on the three servers.

    Each photo is split into random shares, so that no server alone can see it or its caption.
    """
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
    """Try the private mode on this machine, which gives no privacy.

    This starts three servers, captions the inputs, and stops the servers again.
    """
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
