"""Hashing a file on the way, while something else reads it, so that it is fetched only once."""

import hashlib

from veilcap.storage.sources import DecodedSource, Source

_MOST_SKIPPED = 2**23  # bytes. A reader that leaps further will come back, as from a file's index


class RunningDigest:
    """Read through `source`, mostly in order, and then call `finish`."""

    def __init__(self, source: Source) -> None:
        self._original, self._total, self._hashed = source, hashlib.sha256(), 0
        self.source: Source = DecodedSource(
            source.name, source.path, decoded_length=source.length(), decode_range=self._read
        )

    def finish(self) -> str:
        """SHA-256 of the whole file. What the reader has left out is read now."""
        self._hash_up_to(self.source.length())
        return self._total.hexdigest()

    def _read(self, start: int, count: int) -> bytes:
        if start - self._hashed <= min(_MOST_SKIPPED, self.source.length() // 8):
            self._hash_up_to(min(start, self.source.length()))
        data = self._original.read_range(start, count)
        if start <= self._hashed < start + len(data):
            self._total.update(memoryview(data)[self._hashed - start :])
            self._hashed = start + len(data)
        return data

    def _hash_up_to(self, end: int) -> None:
        step = self._original.piece_bytes
        for start in range(self._hashed, end, step):
            self._total.update(self._original.read_range(start, min(step, end - start)))
        self._hashed = max(self._hashed, end)
