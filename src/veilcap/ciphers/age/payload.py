"""An age file's payload: a nonce, then chunks that are each sealed with their place in line."""

import secrets
from collections.abc import Iterable, Iterator

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from veilcap.base.errors import FormatError
from veilcap.ciphers.age.header import TAG_BYTES, altered, derive, truncated
from veilcap.storage.sources import Source

CHUNK_BYTES, _NONCE_BYTES = 2**16, 16
_SEALED_BYTES = CHUNK_BYTES + TAG_BYTES


def sealed_length(length: int) -> int:
    return _NONCE_BYTES + length + TAG_BYTES * max(-(-length // CHUNK_BYTES), 1)


def plain_length(sealed: int) -> int:
    chunks_length = sealed - _NONCE_BYTES
    return chunks_length - TAG_BYTES * max(-(-chunks_length // _SEALED_BYTES), 1)


def seal(pieces: Iterable[bytes], file_key: bytes) -> Iterator[bytes]:
    """All `pieces` but the last are whole multiples of `CHUNK_BYTES` long."""
    nonce = secrets.token_bytes(_NONCE_BYTES)
    yield nonce
    cipher = ChaCha20Poly1305(derive(file_key, nonce, b"payload"))
    for index, chunk, is_last in _chunks(pieces, CHUNK_BYTES):
        yield cipher.encrypt(_nonce(index, is_last), chunk, None)


class Payload:
    """Random access to the plain bytes. No chunk is given before it has been authenticated."""

    def __init__(self, source: Source, start: int, file_key: bytes, known_whole: bool) -> None:
        """It begins at `start`. `known_whole`: the header vouches for the file's length."""
        self._source = source
        self._known_whole = known_whole
        self._first_chunk_at = start + _NONCE_BYTES
        self._end = source.length()
        if self._end < self._first_chunk_at + TAG_BYTES:
            raise truncated(source.name)
        nonce = source.read_range(start, _NONCE_BYTES)
        self._cipher = ChaCha20Poly1305(derive(file_key, nonce, b"payload"))
        self._chunk_count = -(-(self._end - self._first_chunk_at) // _SEALED_BYTES)
        self.length = plain_length(self._end - start)
        # Only the last chunk proves that nothing was cut off, and an empty file has no other.
        if not known_whole or not self.length:
            next(self.chunks(self._chunk_count - 1))

    def read_range(self, start: int, count: int) -> bytes:
        if count <= 0:
            return b""
        first, skipped = divmod(start, CHUNK_BYTES)
        stop = -(-(start + count) // CHUNK_BYTES)
        return b"".join(self.chunks(first, stop))[skipped : skipped + count]

    def chunks(self, first: int = 0, stop: int | None = None) -> Iterator[bytes]:
        """The plain chunks from the index `first` on, up to `stop` or to the end."""
        stop = self._chunk_count if stop is None else min(stop, self._chunk_count)
        per_read = self._source.piece_bytes // CHUNK_BYTES
        for batch_start in range(first, stop, per_read):
            indices = range(batch_start, min(batch_start + per_read, stop))
            position = self._first_chunk_at + batch_start * _SEALED_BYTES
            count = min(len(indices) * _SEALED_BYTES, self._end - position)
            batch = memoryview(self._source.read_range(position, count))
            for index in indices:
                yield self._decrypt(index, batch[:_SEALED_BYTES])
                batch = batch[_SEALED_BYTES:]

    def _decrypt(self, index: int, chunk: memoryview) -> bytes:
        name = self._source.name
        is_last = index == self._chunk_count - 1
        plain = self._attempt(index, chunk, is_last)
        if plain is not None:
            if index and not plain:  # the format allows an empty chunk only in an empty file
                raise altered(name)
            return plain
        if self._known_whole or not is_last:
            raise altered(name)
        if len(chunk) < TAG_BYTES or self._attempt(index, chunk, is_last=False) is not None:
            raise truncated(name)
        # Nothing in such a file tells the two apart.
        raise FormatError(f"{truncated(name)}, or has been altered")

    def _attempt(self, index: int, chunk: memoryview, is_last: bool) -> bytes | None:
        try:
            return self._cipher.decrypt(_nonce(index, is_last), chunk, None)
        except InvalidTag:
            return None


def _nonce(index: int, is_last: bool) -> bytes:
    return (index << 8 | is_last).to_bytes(12)


def _chunks(pieces: Iterable[bytes], size: int) -> Iterator[tuple[int, memoryview, bool]]:
    """Each with its index, and whether it is the last. An empty file has one."""
    chunks = (
        memoryview(piece)[start : start + size]
        for piece in pieces
        for start in range(0, len(piece), size)
    )
    index, chunk = 0, next(chunks, memoryview(b""))
    for following in chunks:
        yield index, chunk, False
        index, chunk = index + 1, following
    yield index, chunk, True
