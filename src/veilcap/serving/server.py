"""The listening socket, and uvicorn on it."""

import asyncio
import logging
import signal
import socket
import sys

import uvicorn
from starlette.types import ASGIApp

from veilcap.base.errors import VeilcapError
from veilcap.serving.access import MAKE_TOKEN, TOKEN_VARIABLE
from veilcap.serving.connections import AcceptFailures, ImpatientProtocol
from veilcap.storage.web import is_loopback

log = logging.getLogger(__name__)

_KEEP_ALIVE = 75  # seconds; proxies, which often wait 60, must be the first to close
_LONGEST_GOODBYE = 300  # seconds; only a client that never reads its answer takes so long


def listen(host: str, port: int, *, has_token: bool) -> socket.socket:
    """The address is judged by what it resolves to, and before anything listens on it."""
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise VeilcapError(f"--host {host}: not an address, or a name that resolves") from None
    family, *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    if not (has_token or is_loopback(str(address[0]))):
        raise VeilcapError(
            f"--host {host}: other machines can reach this address, so it needs a token. Set "
            f"{TOKEN_VARIABLE} or pass --token-file. Make one with: {MAKE_TOKEN}"
        )
    try:
        listener = socket.create_server(address, family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise VeilcapError(
            f"cannot listen on {host}, port {port}: {cause}. Choose another --port or --host."
        ) from None
    # asyncio sets this only on sockets of its own. Without it, each answer waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """From Python 3.12 on, uvicorn's own waits for every connection even when it is forced."""

        async def when_forced() -> None:
            while not self.force_exit:
                await asyncio.sleep(0.1)
            for task in self.server_state.tasks:
                task.cancel()

        watcher = asyncio.create_task(when_forced())
        await super().shutdown(sockets)
        watcher.cancel()


def create_server(app: ASGIApp) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        loop="asyncio",
        http=ImpatientProtocol,
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",  # it warns of bad requests, with which anyone could fill a log
        access_log=False,  # a client may put a file's name in the address
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE,
        timeout_graceful_shutdown=_LONGEST_GOODBYE,
    )
    return _Server(config)


def run(app: ASGIApp, listener: socket.socket, new_token: str | None = None) -> None:
    """Serve until SIGTERM or Ctrl-C. Then take no new request, and answer those under way."""
    server = create_server(app)
    logging.getLogger("asyncio").addFilter(AcceptFailures())

    def stop(*_: object) -> None:
        server.should_exit = True

    # uvicorn takes these signals over, and raises them again when it is done. With handlers of
    # our own beneath it, an orderly stop is a success.
    earlier = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    if not is_loopback(listener.getsockname()[0]):
        log.warning("warning: HTTP shows the token and the photos to the network. Add a TLS proxy.")
    if new_token:
        # Not logged: a program's log may be switched off, or be kept where others can read it.
        sys.stderr.write(
            "Open this link. Keep it to yourself, since its token lets anyone use the server:\n"
            f"  {url_of(listener)}/?token={new_token}\n"
        )
    log.info("Serving on %s", url_of(listener))
    try:
        server.run([listener])
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
