"""The queue from which worker threads take requests, as they arrive, into batches."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from operator import call

from veilcap.base.errors import FatalError
from veilcap.steps.batching import run_batch
from veilcap.steps.caption import CaptionRunner
from veilcap.steps.outcomes import Outcome
from veilcap.steps.runner import ReadPart

Ticket = Future[Outcome | Exception]


class Batcher:
    """No request waits for company: a batch is whatever comes while its photos are being read."""

    def __init__(self, runner: CaptionRunner, on_batch: Callable[[int], object]) -> None:
        self._runner, self._on_batch = runner, on_batch
        self._waiting: dict[Ticket, Callable[[], ReadPart]] = {}  # oldest first
        self._changed = threading.Condition()
        self._closed = False
        self._workers = [
            threading.Thread(target=self._work, name="veilcap-batch", daemon=True)
            for _ in range(runner.workers)
        ]
        for worker in self._workers:
            worker.start()

    def submit(self, read: Callable[[], ReadPart]) -> Ticket:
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
        tickets: list[Ticket] = []
        try:
            outcomes = run_batch(self._arrivals(tickets), call, self._describe)
        except FatalError as error:  # it would end a job, but a model server may come back
            outcomes = [FatalError(str(error)) for _ in tickets]
        for ticket, outcome in zip(tickets, outcomes, strict=True):
            ticket.set_result(outcome)

    def _arrivals(self, batch: list[Ticket]) -> Iterator[Callable[[], ReadPart]]:
        """Taken one by one, waiting requests spread over the threads."""
        while len(batch) < self._runner.batch_size:
            with self._changed:
                if not self._waiting:
                    return
                read = self._waiting.pop(ticket := next(iter(self._waiting)))
            if ticket.set_running_or_notify_cancel():
                batch.append(ticket)
                yield read

    def _describe(self, inputs: Iterable[ReadPart]) -> list[Outcome]:
        outcomes = self._runner.finish(inputs)
        self._on_batch(len(outcomes))
        return outcomes
