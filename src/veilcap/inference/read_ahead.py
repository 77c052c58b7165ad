"""Fetching remote inputs while the model works on earlier ones."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from veilcap.features.reader import Content
from veilcap.sources import MAX_FETCH_BYTES, Source
from veilcap.storage import UnreachableError
from veilcap.storage.url import CONNECTIONS

_ROOM = 2**28
_SMALLEST, _UNKNOWN = 2**20, 2**23  # what a small file, and one of unknown length, count for


class ReadAhead:
    """Keeps the next files in memory, up to `_ROOM` bytes. Threads take each one once."""

    def __init__(self, contents: Sequence[Content]) -> None:
        self._contents = contents
        self._pool = ThreadPoolExecutor(CONNECTIONS)
        self._lock = threading.Lock()
        self._started: dict[int, Future[Source]] = {}
        self._overtaken: set[int] = set()  # taken before their turn came
        self._next = self._held = 0
        self._outage: str | None = None

    def take(self, index: int) -> Content:
        content = self._contents[index]
        if not (isinstance(content, Source) and content.remote):
            return content
        with self._lock:
            if future := self._started.pop(index, None):
                self._held -= _cost(content)
            else:
                self._overtaken.add(index)
            self._fill()
        return future.result() if future else self._fetch(content)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _fill(self) -> None:
        while self._held < _ROOM and self._next < len(self._contents):
            content = self._contents[self._next]
            if self._next in self._overtaken:
                self._overtaken.remove(self._next)
            elif isinstance(content, Source) and content.remote:
                self._started[self._next] = self._pool.submit(self._fetch, content)
                self._held += _cost(content)
            self._next += 1

    def _fetch(self, source: Source) -> Source:
        if self._outage:  # or every file in line would wait out its own retries
            raise UnreachableError(self._outage)
        try:
            return source.fetched()
        except UnreachableError as error:
            self._outage = str(error)
            raise


def _cost(source: Source) -> int:
    return min(max(source.known_length() or _UNKNOWN, _SMALLEST), MAX_FETCH_BYTES)
