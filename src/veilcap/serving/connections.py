"""What keeps idle clients from using up the server's open files, or filling its log."""

import asyncio
import logging
import math
import time

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

HEADER_SECONDS = 10.0
_BETWEEN_WARNINGS = 60


class ImpatientProtocol(H11Protocol):
    """Closes a connection that does not finish a request's header in time."""

    _due: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._watch(is_waiting=True)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._watch(self.conn.their_state is h11.IDLE)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._watch(is_waiting=False)

    def shutdown(self) -> None:
        """A paused video leaves its range unread without end, which must not hold up a stop."""
        if any(name == b"range" for name, _ in self.headers or ()):
            self.transport.abort()
        else:
            super().shutdown()

    def _watch(self, is_waiting: bool) -> None:
        if is_waiting:
            self._due = self._due or self.loop.call_later(HEADER_SECONDS, self.transport.close)
        elif self._due:
            self._due.cancel()
            self._due = None


class AcceptFailures(logging.Filter):
    """asyncio logs a traceback for each client that it has no open file left for."""

    _last = -math.inf

    def filter(self, record: logging.LogRecord) -> bool:
        if "out of system resource" not in str(record.msg):
            return True
        if time.monotonic() > self._last + _BETWEEN_WARNINGS:
            self._last = time.monotonic()
            logging.getLogger(__name__).warning(
                "warning: new clients must wait, since no more files can be opened. See ulimit -n."
            )
        return False
