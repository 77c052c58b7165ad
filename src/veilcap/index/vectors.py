"""The embeddings, in memory. They never change, so only new ones are ever read again.

They stay in float16, as they are stored. Widening them all would take longer than reading them.
"""

import json
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from veilcap.base.threads import prefetch
from veilcap.index.connections import Connection
from veilcap.index.database import Database
from veilcap.models.backends import hardware
from veilcap.models.backends.graphs import open_graph

Floats = NDArray[np.float32]
_STORED = np.dtype("<f2")
_BLOCK = 8192  # pictures that one thread reads, or multiplies
_READ_AT_ONCE = 1024
_WIDENED_AT_ONCE = 1024  # so that they are still in the processor's cache when they are multiplied

# NumPy widens float16 one number at a time, and ONNX Runtime does it with vector instructions.
_PRODUCT_GRAPH = """
<ir_version: 8, opset_import: ["": 17]>
product (float16[rows, width] vectors, float[1, width] query) => (float[1, rows] products) {
    widened = Cast <to = 1> (vectors)
    products = Gemm <transB = 1> (query, widened)
}
"""
# One row holds many pictures, so that SQLite works for long without needing Python's lock.
_JOINED = """
SELECT json_group_array(picture), CAST(group_concat(vector, '') AS BLOB)
FROM embeddings WHERE picture BETWEEN ? AND ?
"""


class Cosines(NamedTuple):
    pictures: NDArray[np.int64]  # rising
    values: Floats


class _Block(NamedTuple):
    pictures: NDArray[np.int64]
    vectors: NDArray[np.float16]  # (pictures, width)


def pack(embedding: Floats) -> bytes:
    return embedding.astype(_STORED).tobytes()


def unpack(data: bytes) -> Floats:
    return np.frombuffer(data, _STORED).astype(np.float32)


class Vectors:
    def __init__(self, database: Database) -> None:
        self._database, self._turn = database, threading.Lock()
        self._pictures = np.zeros(0, np.int64)
        self._blocks: list[NDArray[np.float16]] = []

    def cosines(self, embedding: Floats) -> Cosines:
        """With every picture, and with some that were dropped since they were read."""
        with self.reading_new():
            multiply = partial(_products, product_session(), embedding.astype(np.float32))
        with self._turn:
            pictures, blocks = self._pictures, list(self._blocks)
        threads = hardware.cores() if len(blocks) > 1 else 0
        tasks = prefetch(multiply, blocks, threads, queued=len(blocks))
        products = [product() for _, product in tasks]
        return Cosines(pictures, np.concatenate([np.zeros(0, np.float32), *products]))

    @contextmanager
    def reading_new(self) -> Iterator[None]:
        """Other threads read the embeddings that are new, while the caller does something else."""
        with self._turn:
            spans = list(self._new_spans())
            pool = ThreadPoolExecutor(hardware.cores())  # it starts no thread until it is used
            try:
                blocks = pool.map(self._read, spans)
                yield
                self._add([block for block in blocks if block])
            finally:
                pool.shutdown(cancel_futures=True)

    def _new_spans(self) -> Iterator[range]:
        """Ranges of ids, which cover all that is stored by now and was not read."""
        [(last,)] = self._database.rows("SELECT coalesce(max(picture), 0) FROM embeddings")
        start = int(self._pictures[-1]) + 1 if len(self._pictures) else 0
        query = "SELECT picture FROM embeddings WHERE picture BETWEEN ? AND ? ORDER BY 1 LIMIT 1"
        while start <= last and (rows := self._database.rows(query, start, last)):
            [(first,)] = rows
            start = min(first + _BLOCK, last + 1)
            yield range(first, start)

    def _read(self, span: range) -> _Block | None:
        """Decrypting takes most of the time, so each thread has a connection of its own."""
        with self._database.reading_apart() as connection:
            return _read_block(connection, span)

    def _add(self, blocks: list[_Block]) -> None:
        if not blocks:
            return
        for _, vectors in blocks:
            if self._blocks and len(self._blocks[-1]) + len(vectors) <= _BLOCK:
                self._blocks[-1] = np.concatenate([self._blocks[-1], vectors])
            else:
                self._blocks.append(vectors)
        self._pictures = np.concatenate([self._pictures, *(block.pictures for block in blocks)])


def _read_block(connection: Connection, span: range) -> _Block | None:
    """None if a job has dropped all of its pictures meanwhile."""
    pictures: list[int] = []
    vectors = None
    for first in span[::_READ_AT_ONCE]:
        last = min(first + _READ_AT_ONCE, span.stop) - 1
        [(listed, joined)] = connection.execute(_JOINED, [first, last])
        if not (ids := json.loads(listed)):
            continue
        rows = np.frombuffer(joined, _STORED).reshape(len(ids), -1)
        if vectors is None:  # rows that are never written take no memory
            vectors = np.empty((len(span), rows.shape[1]), _STORED)
        vectors[len(pictures) : len(pictures) + len(ids)] = rows
        pictures += ids
    if vectors is None:
        return None
    return _Block(np.array(pictures, np.int64), vectors[: len(pictures)])


def _products(session: Any, embedding: Floats, vectors: NDArray[np.float16]) -> Floats:
    products = []
    for start in range(0, len(vectors), _WIDENED_AT_ONCE):
        inputs = {"vectors": vectors[start : start + _WIDENED_AT_ONCE], "query": embedding[None]}
        products.append(session.run(None, inputs)[0][0])
    return np.concatenate(products)


@cache
def product_session() -> Any:
    """Its graph is kept in the cache, so `fetch` prepares it too."""

    def export() -> bytes:
        import onnx.parser  # slow to import, and needed only once

        return bytes(onnx.parser.parse_model(_PRODUCT_GRAPH).SerializeToString())

    return open_graph("comparison of embeddings", _PRODUCT_GRAPH, export)
