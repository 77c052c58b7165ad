"""`connect`, and the Python twins of the commands under `private`."""

import logging
from importlib.util import find_spec
from pathlib import Path
from typing import NoReturn

from veilcap.base.arguments import Paths, as_list, as_model_name, as_path
from veilcap.base.errors import VeilcapError
from veilcap.base.extras import require_torch
from veilcap.base.files import StrPath
from veilcap.ciphers import as_key
from veilcap.jobs.captions import CaptionJob
from veilcap.jobs.contract import Report
from veilcap.private.client import Client
from veilcap.private.cluster import CLIENT_KEY, CLUSTER_FILE, LOOPBACK, Cluster, create_cluster
from veilcap.steps.pipeline import GivenKey

log = logging.getLogger(__name__)


def init_cluster(
    folder: StrPath = ".",
    *,
    servers: Paths | None = None,
    server_certificates: Paths | None = None,
    client_certificates: Paths | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Write a cluster file, and a key for each party that brings no certificate. Returns them.

    `servers` are three addresses, each HOST:PORT. If left out, all three are on this machine.
    """
    addresses = [str(address) for address in as_list(servers)] or LOOPBACK
    of_servers = [Path(file) for file in as_list(server_certificates)]
    of_clients = [Path(file) for file in as_list(client_certificates)]
    files = create_cluster(Path(folder), addresses, of_servers, of_clients, overwrite=overwrite)
    if not of_servers:
        log.warning(
            "Whoever holds two servers' keys can pose as them and see the photos. Move each key to "
            "its server and keep no copy, or let the operators bring their own certificates."
        )
    return files


def serve(
    identity: StrPath,
    *,
    cluster: StrPath = CLUSTER_FILE,
    model: StrPath = "private",
    listen: str | None = None,
    encoder_data: StrPath | None = None,
) -> NoReturn:
    """Run the server whose private key is the file `identity`, until it is interrupted.

    `listen` is HOST:PORT, where that differs from the server's address in the cluster file.
    """
    _require_spu("private serve")
    from veilcap.private.server import run_server

    run_server(Path(cluster), Path(identity), as_model_name(model), listen, as_path(encoder_data))


def connect(cluster: StrPath, identity: StrPath | None = None) -> Client:
    """A client of the servers in the file `cluster`. Call its `caption`.

    `identity` is the client's private key; if left out, `client.key` beside the cluster file.
    """
    return Client(Cluster.load(Path(cluster)), _client_key(cluster, identity))


def caption_files(
    inputs: Paths | None,
    output: StrPath | None = None,
    *,
    cluster: StrPath = CLUSTER_FILE,
    identity: StrPath | None = None,
    key: GivenKey = None,
    format: str = "text",
    videos: bool = True,
    files_from: StrPath | None = None,
    overwrite: bool = False,
    resume: bool = False,
) -> Report:
    """As `veilcap.caption_files`, but the three servers caption, and none of them sees a photo."""
    loaded = as_key(key)
    job = CaptionJob(
        inputs,
        output,
        format,
        key=loaded,
        files_from=files_from,
        overwrite=overwrite,
        resume=resume,
        videos=videos,
        in_use=[key, cluster, _client_key(cluster, identity)],
    )
    return job.run(connect(cluster, identity).config(loaded))


def demo(
    inputs: Paths | None,
    output: StrPath | None = None,
    *,
    model: StrPath = "private",
    key: GivenKey = None,
    format: str = "text",
    videos: bool = True,
    files_from: StrPath | None = None,
    overwrite: bool = False,
    encoder_data: StrPath | None = None,
) -> Report:
    """Start three servers on this machine, caption, and stop them. This gives no privacy."""
    _require_spu("private demo")
    from veilcap.private.local import demo_client

    loaded = as_key(key)
    job = CaptionJob(
        inputs,
        output,
        format,
        key=loaded,
        files_from=files_from,
        overwrite=overwrite,
        in_use=[key],
        videos=videos,
    )
    with demo_client(as_model_name(model), as_path(encoder_data)) as client:
        return job.run(client.config(loaded))


def _client_key(cluster: StrPath, identity: StrPath | None) -> Path:
    return Path(identity) if identity else Path(cluster).parent / CLIENT_KEY


def _require_spu(purpose: str) -> None:
    """A client needs no SPU, and so runs where SPU does not."""
    if find_spec("spu") is None:
        raise VeilcapError(
            f"{purpose} needs SPU, which exists only for Python 3.11 on Linux and Arm Macs. There, "
            "in veilcap's folder, run pip install '.[private]'"
        )
    require_torch(purpose)
