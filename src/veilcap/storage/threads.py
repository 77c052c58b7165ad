"""Overlapping the waits of many small requests."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from veilcap.storage.url import CONNECTIONS

Task = TypeVar("Task")
Result = TypeVar("Result")


def in_order(
    work: Callable[[Task], Result], tasks: Iterable[Task], *, remote: bool, most: int = CONNECTIONS
) -> Iterator[tuple[Task, Callable[[], Result]]]:
    """Each task, with a call that returns its result or raises its error.

    Remote tasks run ahead on threads, `most` at once. Local ones run in that call.
    """
    if not remote:
        yield from ((task, partial(work, task)) for task in tasks)
        return
    started: deque[tuple[Task, Future[Result]]] = deque()
    pool = ThreadPoolExecutor(most)
    try:
        for task in tasks:
            started.append((task, pool.submit(work, task)))
            if len(started) >= most:
                oldest, future = started.popleft()
                yield oldest, future.result
        yield from ((task, future.result) for task, future in started)
    finally:
        pool.shutdown(cancel_futures=True)
