"""Working ahead on threads, with the results in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from itertools import islice
from threading import current_thread
from typing import TypeVar

Task = TypeVar("Task")
Value = TypeVar("Value")


def prefetch(
    work: Callable[[Task], Value], tasks: Iterable[Task], threads: int, queued: int = 0
) -> Iterator[tuple[Task, Callable[[], Value]]]:
    """Each task, with a call that returns its value or raises its error.

    `threads` tasks run ahead, and `queued` more wait. With no threads, each runs in that call.
    """
    if not threads:
        yield from ((task, partial(work, task)) for task in tasks)
        return
    started: deque[tuple[Task, Callable[[], Value]]] = deque()
    pool, caller = ThreadPoolExecutor(threads), current_thread()
    try:
        for task in tasks:
            # A copy of the context, so that secret work stays marked.
            started.append((task, pool.submit(copy_context().run, work, task).result))
            if len(started) >= threads + queued:
                yield started.popleft()
        while started:
            yield started.popleft()
    except BaseException:
        # The garbage collector may close this on a thread that the work needs, such as fsspec's.
        pool.shutdown(wait=current_thread() is caller, cancel_futures=True)
        raise
    pool.shutdown(wait=False)  # the last calls may be yet to come


def side_by_side(longest: Callable[[], object], *others: Callable[[], object]) -> None:
    """Make the calls at once, and wait for all. Of several errors, the first call's is raised.

    Ctrl-C stops only `longest`, which runs on this thread. So none of the others may take minutes.
    """
    with ThreadPoolExecutor(len(others)) as pool:
        started = [pool.submit(copy_context().run, call) for call in others]
        longest()
        for future in started:
            future.result()


def chunks(tasks: Iterable[Task], size: int) -> Iterator[list[Task]]:
    remaining = iter(tasks)
    while chunk := list(islice(remaining, size)):
        yield chunk
