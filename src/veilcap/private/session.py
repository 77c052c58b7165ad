"""One request on one server: its worker process, its tunnels, and the watch over both."""

import hashlib
import shutil
import socket
import tempfile
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, Self

from veilcap.base.errors import VeilcapError
from veilcap.private.links import HEARTBEAT_SECONDS, PROTOCOL, Link, Member
from veilcap.private.processes import FORKED, Task, helper, work
from veilcap.private.shares import SERVERS, Compiled, Share
from veilcap.private.tunnel import Inbox, relay

_POLL_SECONDS = 0.01
_WORKER = "its worker process"


class Session:
    """Use it in a `with` block, which ends everything that it started."""

    def __init__(self, member: Member, request: str, digest: str) -> None:
        self.request, self._digest, self._member, self._rank = request, digest, member, member.index
        self.inboxes = {peer: Inbox(peer) for peer in range(SERVERS) if peer != self._rank}
        self._parts: dict[int, str] = {}  # a digest of what we hold in common with each peer
        self._links: list[Link] = []
        self._outcomes: SimpleQueue[Share | VeilcapError] = SimpleQueue()
        self._ended, self._cleanup = threading.Event(), ExitStack()

    def __enter__(self) -> Self:
        folder = tempfile.mkdtemp(prefix="veilcap-")
        remove = partial(shutil.rmtree, folder, ignore_errors=True)
        # The server's exit can stop this thread midway, so the exit hook stays until the folder is
        # gone. `TemporaryDirectory` drops its hook first.
        self._cleanup.callback(weakref.finalize(self, remove).detach)
        self._cleanup.callback(remove)
        self._sockets = [Path(folder, str(rank)) for rank in range(SERVERS)]
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        for link in self._links:
            link.interrupt()
        self._cleanup.close()

    def run(
        self, computation: bytes, pixels: Share, compiled: Compiled, beat: Callable[[], None]
    ) -> Share:
        """Our share of the result. `beat` is called while it waits, and may raise."""
        for peer in self.inboxes:
            common = pixels[..., int(peer == (self._rank + 1) % SERVERS)]
            self._parts[peer] = hashlib.sha256(common.tobytes()).hexdigest()
            listener = self._cleanup.enter_context(socket.socket(socket.AF_UNIX))
            listener.bind(str(self._sockets[peer]))
            listener.listen()
            self._in_thread(self._call, peer, listener)
        pipe = self._cleanup.enter_context(helper(FORKED, work))
        task = Task(pixels, self._rank, self._sockets, compiled.copy())
        self._in_thread(self._supervise, pipe, computation, task, compiled)

        began = time.monotonic()
        while True:
            quiet = time.monotonic() - max([began, *(link.last_active for link in self._links)])
            if quiet > (timeout := self._member.cluster.timeout):
                raise VeilcapError(f"no message passed between the servers for {timeout:g} s")
            beat()
            try:
                outcome = self._outcomes.get(timeout=HEARTBEAT_SECONDS)
            except Empty:
                continue
            if isinstance(outcome, VeilcapError):
                raise outcome
            return outcome

    def answer(self, peer: int, link: Link, hello: dict[str, Any]) -> None:
        """Carry the messages of the server `peer` to our worker, until the session ends."""
        self._reporting(self._answer, peer, link, hello)

    def _answer(self, peer: int, link: Link, hello: dict[str, Any]) -> None:
        self._track(link)
        with self._track(self._reach_worker()) as worker:
            if (hello.get("protocol"), hello.get("digest")) != (PROTOCOL, self._digest):
                raise VeilcapError(f"{link.name} runs another model, or another release")
            # Shares that do not fit together would give a fluent caption of nothing.
            if hello.get("part") != self._parts[peer]:
                raise VeilcapError(f"its share does not fit that of {link.name}")
            relay(link, worker, self.inboxes[peer])

    def _call(self, peer: int, listener: socket.socket) -> None:
        listener.settimeout(HEARTBEAT_SECONDS)
        while True:
            try:
                connection, _ = listener.accept()
                break
            except TimeoutError:
                self._pause()
        connection.settimeout(self._member.cluster.timeout)
        with (
            self._track(Link(connection, _WORKER)) as worker,
            self._track(self._member.connect(peer)) as link,
        ):
            link.send(
                protocol=PROTOCOL, request=self.request, digest=self._digest, part=self._parts[peer]
            )
            relay(worker, link)

    def _reach_worker(self) -> Link:
        while True:
            connection = socket.socket(socket.AF_UNIX)
            connection.settimeout(self._member.cluster.timeout)
            if connection.connect_ex(str(self._sockets[self._rank])) == 0:
                return Link(connection, _WORKER)
            connection.close()
            self._pause()

    def _supervise(
        self, pipe: Connection, computation: bytes, task: Task, compiled: Compiled
    ) -> None:
        with pipe:
            pipe.send(task)
            # As a stream, since a message of this size would be copied several times.
            with open(pipe.fileno(), "wb", closefd=False) as stream:
                stream.write(computation)
            if isinstance(reply := pipe.recv(), str):
                raise VeilcapError(f"{_WORKER} failed ({reply})")
            compiled.update(reply[1])
            self._outcomes.put(reply[0])
            self._ended.wait()  # closing the pipe would end the worker

    def _pause(self) -> None:
        if self._ended.wait(_POLL_SECONDS):
            raise VeilcapError("the request has ended")

    def _track(self, link: Link) -> Link:
        self._links.append(link)
        if self._ended.is_set():
            link.interrupt()
        return link

    def _in_thread(self, step: Callable[..., None], *arguments: Any) -> None:
        threading.Thread(target=self._reporting, args=(step, *arguments), daemon=True).start()

    def _reporting(self, step: Callable[..., None], *arguments: Any) -> None:
        try:
            step(*arguments)
        except VeilcapError as error:
            self._outcomes.put(VeilcapError(str(error)))  # no traceback keeps a share alive
        except (EOFError, OSError):
            self._outcomes.put(VeilcapError(f"{_WORKER} has stopped"))
