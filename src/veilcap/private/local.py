"""Three servers on this machine's loopback, for the demo, the tests and the benchmark."""

import logging
import multiprocessing
import signal
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Self

from veilcap.errors import VeilcapError
from veilcap.private.client import Client
from veilcap.private.cluster import CLIENT_KEY, Cluster, create_cluster, server_key
from veilcap.private.links import Member
from veilcap.private.offer import Offer
from veilcap.private.program import Computation, prepare
from veilcap.private.server import Server
from veilcap.private.shares import SERVERS

log = logging.getLogger(__name__)

_SECONDS_TO_START, _SECONDS_TO_STOP = 300, 5


class LocalCluster:
    """Its `with` block runs three processes, with keys that last no longer than the block."""

    def __init__(
        self,
        computation: Computation,
        offer: Offer,
        *,
        timeout: float = 120,  # they share the processor, and have no network to lose
        address_of: Callable[[int], str] = "127.0.0.1:{}".format,  # for a port that one listens on
    ) -> None:
        self._work, self._timeout, self._address_of = (computation, offer), timeout, address_of
        self.processes: list[BaseProcess] = []

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="veilcap-")))
            listeners = [
                stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(SERVERS)
            ]
            addresses = [self._address_of(x.getsockname()[1]) for x in listeners]
            self.file = create_cluster(self.folder, addresses)[0]
            self.cluster = Cluster.load(self.file).model_copy(update={"timeout": self._timeout})
            stack.callback(self._stop)
            pipes = [stack.enter_context(self._start(*pair)) for pair in enumerate(listeners)]
            try:
                for pipe in pipes:
                    pipe.send(self._work)
                started = all(pipe.poll(_SECONDS_TO_START) and pipe.recv() for pipe in pipes)
            except (EOFError, OSError):
                started = False
            if not started:
                raise VeilcapError("the servers did not start. Is there enough free memory?")
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def client(self) -> Client:
        return Client(self.cluster, self.folder / CLIENT_KEY)

    def _start(self, rank: int, listener: socket.socket) -> Connection:
        pipe, far_end = multiprocessing.Pipe()
        arguments = far_end, listener, self.cluster, self.folder / server_key(rank)
        process = multiprocessing.get_context("spawn").Process(target=_serve, args=arguments)
        with far_end, listener:
            process.start()
        self.processes.append(process)
        return pipe

    def _stop(self) -> None:
        """Their pipes are closed by now, which tells them to end."""
        for process in self.processes:
            process.join(_SECONDS_TO_STOP)
            process.kill()
            process.join()


@contextmanager
def demo_client(model: str, encoder_data: Path | None) -> Iterator[Client]:
    log.warning(
        "This demo runs all three servers on one machine, which gives no privacy: whoever controls "
        "it can put the shares together."
    )
    with LocalCluster(*prepare(model, encoder_data)) as servers:
        yield servers.client()


def _serve(pipe: Connection, listener: socket.socket, cluster: Cluster, key_file: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent
    logging.disable()  # the client reports every failure
    with suppress(EOFError, BrokenPipeError):  # the parent has gone, however it ended
        server = Server(Member(cluster, key_file), *pipe.recv())
        threading.Thread(target=server.serve, args=(listener,), daemon=True).start()
        pipe.send(True)
        pipe.recv()
