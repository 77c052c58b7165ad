"""One of the three servers. It runs one request at a time, and queues the others.

A client takes its turn at the servers in order, and uploads only once it has all three. So they
never start different requests, and two clients never wait for each other in a circle.
"""

import logging
import socket
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from pydantic import Field

from veilcap.base.errors import VeilcapError
from veilcap.base.settings import Settings
from veilcap.base.wording import counted
from veilcap.private.cluster import Cluster, host_and_port
from veilcap.private.links import HEARTBEAT_SECONDS, PROTOCOL, Link, LinkError, Member, share_bytes
from veilcap.private.offer import MOST_PHOTOS, Prepared
from veilcap.private.processes import prepare, warm_up
from veilcap.private.session import Session
from veilcap.private.shares import SERVERS, Compiled

log = logging.getLogger(__name__)

_MOST_CONNECTIONS, _LONGEST_QUEUE = 128, 32


class Request(Settings):
    request: str = Field(pattern="^[0-9a-f]{32}$")
    photos: int = Field(ge=1, le=MOST_PHOTOS)
    bytes: int


def listen(address: str) -> socket.socket:
    try:
        family, *_, place = socket.getaddrinfo(*host_and_port(address), type=socket.SOCK_STREAM)[0]
        return socket.create_server(place, family=family)
    except ValueError as error:
        raise VeilcapError(f"--listen: {error}") from None
    except OSError as error:
        raise VeilcapError(
            f"{address}: cannot be listened on: {error.strerror}. --listen sets another address."
        ) from None


def run_server(
    cluster_file: Path, key_file: Path, model: str, address: str | None, encoder_data: Path | None
) -> NoReturn:
    cluster = Cluster.load(cluster_file)
    member = Member(cluster, key_file)
    if member.index >= SERVERS:
        raise VeilcapError(f"{key_file}: is a client's key, not a server's")
    address = address or cluster.servers[member.index].address
    listen(address).close()  # a mistake shows now, and callers are refused until we can answer
    prepared = prepare(model, encoder_data)
    server, label = Server(member, prepared), prepared.offer.label
    warm_up()
    with listen(address) as listener:
        log.info("Server %d is ready on %s, with %s.", member.index + 1, address, label)
        server.serve(listener)


class Server:
    def __init__(self, member: Member, prepared: Prepared) -> None:
        self._member, (self._computation, self._offer) = member, prepared
        self._compiled: Compiled = {}
        self._queue: deque[Link] = deque()
        self._queue_moved = threading.Condition()
        self._room = threading.Semaphore(_MOST_CONNECTIONS)
        self._session: Session | None = None

    def serve(self, listener: socket.socket) -> NoReturn:
        while True:
            self._room.acquire()
            try:
                connection, (origin, *_) = listener.accept()
            except ConnectionError:  # it gave up while it waited
                self._room.release()
                continue
            threading.Thread(target=self._attend, args=(connection, origin), daemon=True).start()

    def _attend(self, connection: socket.socket, origin: str) -> None:
        try:
            link, party = self._member.accept(connection, origin)
            with link:
                if party >= SERVERS:
                    self._attend_client(link)
                else:
                    self._attend_peer(link, party)
        except VeilcapError as error:
            log.warning("refused: %s", error)
        finally:
            self._room.release()

    def _attend_peer(self, link: Link, peer: int) -> None:
        hello, session = link.receive(), self._session
        if not (session and hello.get("request") == session.request and peer in session.inboxes):
            raise VeilcapError(f"{link.name} called about a request that is not running here")
        session.answer(peer, link, hello)

    def _attend_client(self, link: Link) -> None:
        try:
            link.send(protocol=PROTOCOL, offer=self._offer.model_dump())
            try:
                request = Request.parse(link.receive(), "the request")
            except LinkError:  # it only wanted the offer
                return
            shape = self._offer.pixel_shape(request.photos)
            if request.bytes != share_bytes(shape):
                raise VeilcapError(
                    f"a share of {counted(request.photos, 'photo')} has {share_bytes(shape):,} "
                    f"bytes, and not {request.bytes:,}"
                )
            with (
                self._turn(link),
                Session(self._member, request.request, self._offer.digest) as session,
            ):
                self._session = session
                try:
                    self._run(link, session, shape)
                except VeilcapError as error:
                    self._fail(link, error)  # before the session's end tells the other servers
                finally:
                    self._session = None
        except (VeilcapError, OSError) as error:
            self._fail(link, error)

    def _run(self, link: Link, session: Session, shape: tuple[int, ...]) -> None:
        cluster, began = self._member.cluster, time.monotonic()
        link.send(ready=True)
        pixels = link.read_share(shape, within=cluster.patience)
        answer = session.run(self._computation, pixels, self._compiled, lambda: _beat(link))
        link.send(received=[[inbox.messages, inbox.bytes] for inbox in session.inboxes.values()])
        link.write(answer.tobytes())
        log.info(
            "%s: %s in %.1f s", link.name, counted(shape[0], "photo"), time.monotonic() - began
        )
        # The client hangs up once it has all three answers. Until then, a peer may need us.
        link.is_readable(within=cluster.timeout)

    def _fail(self, link: Link, error: Exception) -> None:
        log.warning("%s: failed: %s", link.name, error)
        with suppress(LinkError):
            link.send(error=str(error))

    @contextmanager
    def _turn(self, link: Link) -> Iterator[None]:
        patience, began = self._member.cluster.patience, time.monotonic()
        with self._queue_moved:
            if len(self._queue) > _LONGEST_QUEUE:
                raise VeilcapError(
                    f"busy, with {_LONGEST_QUEUE} requests waiting. Try again later."
                )
            self._queue.append(link)
        try:
            while True:
                with self._queue_moved:
                    if self._queue_moved.wait_for(
                        lambda: self._queue[0] is link, HEARTBEAT_SECONDS
                    ):
                        break
                if time.monotonic() - began > patience:
                    raise VeilcapError(f"busy with others for {patience:g} s. Try again later.")
                _beat(link)
            yield
        finally:
            with self._queue_moved:
                self._queue.remove(link)
                self._queue_moved.notify_all()


def _beat(client: Link) -> None:
    """Tell a waiting client that we are alive, and notice if it has gone."""
    if client.is_readable():
        client.read(1)
        raise VeilcapError(f"{client.name} sent more bytes than it had announced")
    client.send()
