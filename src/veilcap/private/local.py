"""Three servers on this machine's loopback, for the demo and the benchmark."""

import logging
import os
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path

from veilcap.base.errors import VeilcapError
from veilcap.models.backends.hardware import cores
from veilcap.private.client import Client
from veilcap.private.cluster import CLIENT_KEY, Cluster, create_cluster, server_key
from veilcap.private.links import Member
from veilcap.private.offer import Prepared
from veilcap.private.processes import FRESH, helper, prepare, warm_up
from veilcap.private.server import Server
from veilcap.private.shares import SERVERS

log = logging.getLogger(__name__)

_TIMEOUT = 120  # longer than usual, since the servers share one processor
_SECONDS_TO_START, _SECONDS_TO_STOP = 600, 10


@contextmanager
def demo_client(model: str, encoder_data: Path | None) -> Iterator[Client]:
    log.warning(
        "This demo runs all three servers on one machine, which gives no privacy: whoever controls "
        "it can put the shares together."
    )
    with local_cluster(prepare(model, encoder_data)) as client:
        yield client


@contextmanager
def local_cluster(
    prepared: Prepared, address_of: Callable[[int], str] = "127.0.0.1:{}".format
) -> Iterator[Client]:
    """A client of three new processes. `address_of` tells how to reach the port of one."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="veilcap-")))
        listeners = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(SERVERS)
        ]
        file, *_ = create_cluster(folder, [address_of(x.getsockname()[1]) for x in listeners])
        cluster, pipes = Cluster.load(file).model_copy(update={"timeout": _TIMEOUT}), []
        for rank, listener in enumerate(listeners):
            with listener:
                arguments = listener, cluster, folder / server_key(rank)
                process = helper(FRESH, _serve, *arguments, grace=_SECONDS_TO_STOP)
                pipes.append(stack.enter_context(process))
        started = False
        with suppress(EOFError, OSError):
            for pipe in pipes:
                pipe.send(prepared)
            started = all(pipe.poll(_SECONDS_TO_START) and pipe.recv() for pipe in pipes)
        if not started:
            raise VeilcapError("the servers did not start. Is there enough free memory?")
        yield Client(cluster, folder / CLIENT_KEY)


def threads_each() -> int:
    """With more, one server's idle threads would spin while another needs the core."""
    return max(1, cores() // SERVERS)


def _serve(pipe: Connection, listener: socket.socket, cluster: Cluster, key_file: Path) -> None:
    logging.disable()  # the client reports every failure
    os.environ["OMP_NUM_THREADS"] = str(threads_each())  # for the workers
    with suppress(EOFError, ConnectionError):  # the parent has finished, or has been killed
        server = Server(Member(cluster, key_file), pipe.recv())
        warm_up()
        threading.Thread(target=server.serve, args=(listener,), daemon=True).start()
        pipe.send(True)
        pipe.recv()
