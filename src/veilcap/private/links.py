"""Links between parties: TLS 1.3, with both ends pinned to the cluster file's certificates.

A note is four bytes of length and a JSON object. A share is raw bytes, of a size agreed before.
"""

import json
import math
import selectors
import socket
import ssl
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import numpy as np

from veilcap.base.errors import VeilcapError
from veilcap.private.cluster import Cluster, host_and_port
from veilcap.private.shares import RING, SERVERS, Share

PROTOCOL = 3  # raise it with any change to the notes, or to what the servers compute
HEARTBEAT_SECONDS = 0.5
_LONGEST_NOTE = 2**23  # room for a vocabulary
_PIECE = 2**20


class LinkError(VeilcapError):
    """The other end is gone, silent or unknown."""


class Link:
    """Every wait on it ends within the socket's timeout. One thread uses it at a time."""

    def __init__(self, connection: socket.socket, name: str) -> None:
        self.socket, self.name, self._timeout = connection, name, connection.gettimeout()
        self.last_active = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.socket.close()

    def interrupt(self) -> None:
        """From any thread: ends the waits on this link, at both ends."""
        with suppress(OSError):
            socket.socket.shutdown(self.socket, socket.SHUT_RDWR)  # beneath TLS, which is not ours

    def write(self, data: bytes | bytearray) -> None:
        with _explained(self.name, self._timeout):
            for start in range(0, len(data), _PIECE):
                self.socket.sendall(memoryview(data)[start : start + _PIECE])
                self.last_active = time.monotonic()

    def read(self, size: int, within: float = math.inf) -> bytearray:
        data, done, deadline = bytearray(size), 0, time.monotonic() + within
        with _explained(self.name, self._timeout):
            while done < size:
                if not (count := self.socket.recv_into(memoryview(data)[done:])):
                    raise ConnectionResetError
                done, self.last_active = done + count, time.monotonic()
                if self.last_active > deadline:
                    raise LinkError(f"{self.name} took over {within:g} s to send its share")
        return data

    def send(self, **note: Any) -> None:
        text = json.dumps(note).encode()
        self.write(len(text).to_bytes(4) + text)

    def receive(self) -> dict[str, Any]:
        """The next note that is not a heartbeat, which is an empty one. An error is raised."""
        while True:
            size = int.from_bytes(self.read(4))
            try:
                note = json.loads(self.read(size)) if size <= _LONGEST_NOTE else None
            except (ValueError, RecursionError):
                note = None
            if not isinstance(note, dict):
                raise VeilcapError(f"{self.name} sent a malformed message")
            if "error" in note:
                words = "".join(filter(str.isprintable, str(note["error"])[:500]))
                raise VeilcapError(f"{self.name} reports: {words}")
            if note:
                return note

    def read_share(self, shape: tuple[int, ...], within: float = math.inf) -> Share:
        return np.frombuffer(self.read(share_bytes(shape), within), RING).reshape(shape)

    def has_buffered(self) -> bool:
        """TLS may hold bytes that the system no longer reports."""
        return isinstance(self.socket, ssl.SSLSocket) and self.socket.pending() > 0

    def is_readable(self, within: float = 0) -> bool:
        with selectors.DefaultSelector() as selector:
            selector.register(self.socket, selectors.EVENT_READ)
            return self.has_buffered() or bool(selector.select(within))


def share_bytes(shape: tuple[int, ...]) -> int:
    return math.prod(shape) * RING.itemsize


class Member:
    """The party of a cluster that holds a private key."""

    def __init__(self, cluster: Cluster, key_file: Path) -> None:
        self.cluster, self.index = cluster, cluster.owner_of(key_file)
        cluster.require_usable(self.index, *range(SERVERS))
        self.key_file = key_file
        self._known = [ssl.PEM_cert_to_DER_cert(party.certificate) for party in cluster.parties]
        self._calling = [self._context(ssl.PROTOCOL_TLS_CLIENT, [x]) for x in self._known[:SERVERS]]
        self._answering = self._context(ssl.PROTOCOL_TLS_SERVER, self._known)
        self._answering.num_tickets = 0  # every link shows its certificate afresh

    def _context(self, side: Any, trusted: list[bytes]) -> ssl.SSLContext:
        context = ssl.SSLContext(side)
        context.minimum_version = ssl.TLSVersion.TLSv1_3
        context.check_hostname, context.verify_mode = False, ssl.CERT_REQUIRED
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # its issuer need not be known
        with tempfile.TemporaryDirectory() as folder:  # `ssl` reads one's own only from a file
            own = Path(folder, "certificate.pem")
            own.write_text(self.cluster.parties[self.index].certificate)
            try:
                context.load_verify_locations(cadata=b"".join(trusted))
                context.load_cert_chain(own, self.key_file)
            except ssl.SSLError as error:
                raise VeilcapError(f"{self.key_file}: TLS refuses it ({error.reason})") from None
        return context

    def connect(self, rank: int) -> Link:
        name, timeout = self.cluster.name(rank), self.cluster.timeout
        with _explained(name, timeout):
            plain = socket.create_connection(
                host_and_port(self.cluster.servers[rank].address), timeout
            )
            secure, party = self._shake_hands(self._calling[rank], plain)
            if party != rank:
                secure.close()
                raise ssl.SSLCertVerificationError
        return Link(secure, name)

    def accept(self, plain: socket.socket, origin: str) -> tuple[Link, int]:
        """The link, and the party at its other end."""
        plain.settimeout(self.cluster.timeout)
        with _explained(origin, self.cluster.timeout):
            secure, party = self._shake_hands(self._answering, plain)
        return Link(secure, self.cluster.name(party)), party

    def _shake_hands(
        self, context: ssl.SSLContext, plain: socket.socket
    ) -> tuple[ssl.SSLSocket, int]:
        with plain:  # TLS takes it over, unless it fails
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            secure = context.wrap_socket(plain, server_side=context is self._answering)
        # TLS alone would also accept a certificate that a known party had signed.
        if (shown := secure.getpeercert(binary_form=True)) not in self._known:
            secure.close()
            raise ssl.SSLCertVerificationError
        return secure, self._known.index(shown)


@contextmanager
def _explained(name: str, timeout: float | None) -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        raise LinkError(f"{name} was silent for {timeout:g} s") from None
    except ssl.SSLCertVerificationError:
        raise LinkError(
            f"{name} showed a certificate that has expired, or that the cluster file does not "
            "list for it"
        ) from None
    except (ConnectionResetError, BrokenPipeError, ssl.SSLEOFError, ssl.SSLZeroReturnError):
        raise LinkError(f"{name} closed the connection") from None
    except ssl.SSLError as error:
        if "_ALERT_" in (reason := str(error.reason)):
            raise LinkError(
                f"{name} refused our certificate. Does it have the same cluster file?"
            ) from None
        raise LinkError(f"{name} does not speak TLS 1.3 with a certificate ({reason})") from None
    except OSError as error:
        raise LinkError(f"{name} cannot be reached ({error.strerror or error})") from None
