"""Captioning requests together, as they arrive, on the threads that the back end can use."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from veilcap.backends.encoding import Encoded
from veilcap.backends.graphs import WORTH_EXPORTING
from veilcap.errors import VeilcapError
from veilcap.inference.job import Engine
from veilcap.models.search import Hypothesis

Planes = NDArray[np.float32]
Value = TypeVar("Value")


class Result(NamedTuple):
    best: Hypothesis
    encoded: Encoded  # a batch of this one photo


Ticket = Future[Result | VeilcapError]


def value_or_refusal(work: Callable[[], Value]) -> Value | VeilcapError:
    """A raised error would keep the upload alive, in a cycle of its traceback and its future."""
    try:
        return work()
    except VeilcapError as error:
        return type(error)(*error.args)


class Batcher:
    """No request waits for company: a batch is whatever comes while its photos are being read."""

    def __init__(self, engine: Engine, on_batch: Callable[[int], object]) -> None:
        engine.encoder.prepare(WORTH_EXPORTING)  # a service is a large job
        self._engine, self._on_batch = engine, on_batch
        self._waiting: dict[Ticket, Callable[[], Planes]] = {}  # oldest first
        self._changed = threading.Condition()
        self._closed = False
        self._workers = [
            threading.Thread(target=self._work, name="veilcap-batch", daemon=True)
            for _ in range(engine.encoder.workers)
        ]
        for worker in self._workers:
            worker.start()

    def submit(self, read: Callable[[], Planes]) -> Ticket:
        """Cancelling the ticket before its turn frees `read`, and the upload with it, at once."""
        ticket: Ticket = Future()
        with self._changed:
            self._waiting[ticket] = read
            self._changed.notify()
        ticket.add_done_callback(self._forget)
        return ticket

    def close(self) -> None:
        """Finish what is waiting, and stop."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for worker in self._workers:
            worker.join()

    def _forget(self, ticket: Ticket) -> None:
        with self._changed:
            self._waiting.pop(ticket, None)

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closed)
                if not self._waiting:
                    return
            self._run_batch()

    def _run_batch(self) -> None:
        batch: dict[Ticket, Planes] = {}
        arrivals = self._arrivals(batch)
        if (first := next(arrivals, None)) is None:
            return
        try:
            results = self._caption(chain([first], arrivals))
        except Exception:  # tried one by one, only the input at fault fails
            for ticket, planes in batch.items():
                try:
                    ticket.set_result(*self._caption([planes]))
                except Exception as error:
                    ticket.set_exception(error)
        else:
            for ticket, result in zip(batch, results, strict=True):
                ticket.set_result(result)

    def _arrivals(self, batch: dict[Ticket, Planes]) -> Iterator[Planes]:
        """Read waiting requests into `batch`. Taken one by one, they spread over the threads."""
        while len(batch) < self._engine.encoder.batch_size:
            with self._changed:
                if not self._waiting:
                    return
                ticket = next(iter(self._waiting))
                read = self._waiting.pop(ticket)
            if not ticket.set_running_or_notify_cancel():
                continue
            try:
                planes = value_or_refusal(read)
            except Exception as error:
                ticket.set_exception(error)
                continue
            if isinstance(planes, VeilcapError):
                ticket.set_result(planes)
            else:
                batch[ticket] = planes
                yield planes

    def _caption(self, inputs: Iterable[Planes]) -> list[Result]:
        engine = self._engine
        encoded = engine.encoder(inputs)
        captions = engine.decoder(encoded, engine.stored.description.search)
        self._on_batch(len(captions))
        return [
            Result(best, Encoded(*(part[index : index + 1] for part in encoded)))
            for index, best in enumerate(captions)
        ]
