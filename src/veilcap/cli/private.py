"""The commands under `private`."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from veilcap.cli.inputs import FilesFrom, Inputs, gather_inputs
from veilcap.cli.model_options import DecryptKey, EncoderData
from veilcap.errors import VeilcapError
from veilcap.inference.formats import FORMATS
from veilcap.sources import INPUT_SUFFIXES
from veilcap.storage import locate

if TYPE_CHECKING:
    from veilcap.private.client import Client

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
Format = Annotated[
    str, typer.Option("--format", metavar="|".join(FORMATS), help="How to write the captions.")
]
Output = Annotated[
    str | None, typer.Option("--output", "-o", metavar="OUT", help="Write to this file or URL.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace existing output.")]
Resume = Annotated[bool, typer.Option("--resume", help="Keep finished captions, and do the rest.")]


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
    from veilcap.private import require_extra

    require_extra("private init")
    from veilcap.private.cluster import LOOPBACK, create_cluster

    certificates = server_certificate or (), client_certificate or ()
    for file in create_cluster(folder, server or LOOPBACK, *certificates, overwrite=overwrite):
        typer.echo(file)
    if not server_certificate:
        typer.echo(
            "Whoever holds two servers' keys can pose as them and see the photos. Move each key to "
            "its server and keep no copy, or let the operators bring their own certificates.",
            err=True,
        )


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
    from veilcap.private import require_extra

    require_extra("private serve", server=True)
    from veilcap.private.server import run_server

    with _exit_when_terminated(0):
        run_server(cluster, identity, model, listen, encoder_data)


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
    files_from: FilesFrom = None,
    overwrite: Overwrite = False,
    resume: Resume = False,
) -> None:
    """Send each server a share of each photo, and put the captions together."""
    from veilcap.private import connect, require_extra

    require_extra("private caption")
    batch = _Batch(inputs, files_from, key, output_format, output, overwrite, resume)
    batch.run(lambda: nullcontext(connect(cluster, identity)), [cluster, identity])


@app.command()
def demo(
    inputs: Inputs = None,
    model: Model = "private",
    key: DecryptKey = None,
    output_format: Format = "text",
    output: Output = None,
    files_from: FilesFrom = None,
    overwrite: Overwrite = False,
    encoder_data: EncoderData = None,
) -> None:
    """Start three servers on this machine, caption, and stop them. This gives no privacy."""
    from veilcap.private import require_extra

    require_extra("private demo", server=True)
    from veilcap.private.local import demo_client

    batch = _Batch(inputs, files_from, key, output_format, output, overwrite, resume=False)
    with _exit_when_terminated(128 + signal.SIGTERM):
        batch.run(lambda: demo_client(model, encoder_data), [])


@contextmanager
def _exit_when_terminated(code: int) -> Iterator[None]:
    """By an exception, so that processes and temporary files are cleared away."""
    before = signal.signal(signal.SIGTERM, lambda *_: sys.exit(code))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


class _Batch(NamedTuple):
    inputs: list[str] | None
    files_from: Path | None
    key: Path | None
    output_format: str
    output: str | None
    overwrite: bool
    resume: bool

    def run(
        self, reach: Callable[[], AbstractContextManager["Client"]], others: list[Path | None]
    ) -> None:
        """`reach` is called once the options are known to be sound. `others` are files in use."""
        from veilcap.cipher.batch import check_modes
        from veilcap.features.reader import as_key
        from veilcap.inference.outputs import CaptionFile, to_stream

        if self.output_format not in FORMATS:
            raise VeilcapError(f"--format {self.output_format}: choose one of {', '.join(FORMATS)}")
        check_modes(overwrite=self.overwrite, resume=self.resume)
        if self.resume and self.output is None:
            raise VeilcapError("--resume needs -o, since standard output cannot be read back")
        sources = gather_inputs(self.inputs, self.files_from, INPUT_SUFFIXES)
        used = [*filter(None, [self.key, self.files_from, *others]), *(x.path for x in sources)]
        writer = None
        if self.output is not None:
            place = locate(self.output)
            writer = CaptionFile(place, used, overwrite=self.overwrite, resume=self.resume)
        key = as_key(self.key)
        with reach() as client:
            run, offer = client.runner(key), client.offer
            if writer is None:
                report = to_stream(sources, run, sys.stdout, self.output_format, offer.model)
            else:
                settings = {"model": offer.model, "weights": offer.digest, "key": key and key.id}
                report = writer.write(sources, run, settings | {"format": self.output_format})
        if not (report.written or report.skipped):
            raise VeilcapError("nothing was captioned")
        if report.errors:
            raise typer.Exit(1)
