"""Batches through a model, in which only the input at fault fails."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Generic, Protocol, TypeVar

from veilcap.base.errors import FatalError, VeilcapError
from veilcap.base.threads import Task, Value, chunks, prefetch

Read = TypeVar("Read")

# Decoding is quicker with its tables still in the cache, but a whole batch costs fresh memory.
_READ_TOGETHER = 8


class Batched(Protocol):
    @property
    def workers(self) -> int: ...

    @property
    def batch_size(self) -> int: ...


@dataclass(frozen=True)
class Ready(Generic[Value]):
    """What `read` gives for a task that does not need the model."""

    value: Value


def attempt(work: Callable[[Task], Value], task: Task) -> Value | Exception:
    """The value, or the error unless it is fatal."""
    try:
        return work(task)
    except FatalError:
        raise
    except VeilcapError as error:
        return type(error)(*error.args)  # its traceback would keep a file's bytes alive
    except MemoryError:
        return VeilcapError("not enough memory")
    except Exception as error:
        return error


def run_batch(
    tasks: Iterable[Task],
    read: Callable[[Task], Read | Ready[Value]],
    run: Callable[[Iterable[Read]], list[Value]],
    read_together: int = 1,
) -> list[Value | Exception]:
    """A value or an error for each of `tasks`, which may still be arriving as `run` begins."""
    slots: list[Read | Ready[Value] | Exception] = []

    def readable() -> Iterator[Read]:
        for task in tasks:
            slots.append(found := attempt(read, task))
            if not isinstance(found, Ready | Exception):
                yield found

    def alone(found: Read) -> Value | Exception:
        return attempt(lambda one: run([one])[0], found)

    def filled(value_of: Callable[[Read], Value | Exception]) -> list[Value | Exception]:
        values: list[Value | Exception] = []
        for slot in slots:
            if isinstance(slot, Ready):
                values.append(slot.value)
            else:
                values.append(slot if isinstance(slot, Exception) else value_of(slot))
        return values

    inputs = chain.from_iterable(chunks(readable(), read_together))
    first = next(inputs, None)
    values = [] if first is None else attempt(run, chain([first], inputs))
    if isinstance(values, Exception):
        list(inputs)  # those that `run` did not come to
        was_alone = sum(not isinstance(slot, Ready | Exception) for slot in slots) == 1
        return filled(lambda found: values if was_alone else alone(found))
    remaining = iter(values)
    return filled(lambda _: next(remaining))


def batch_sizes(count: int, most: int, workers: int) -> Iterator[int]:
    """Full batches, and then ever smaller ones, so that the workers end at nearly the same time.

    This is guided self-scheduling: a batch takes one worker's share of what is left.
    """
    least = min(math.ceil(most / 4), math.ceil(count / workers))  # a tiny batch is wasteful
    while count:
        share = max(math.ceil(count / workers), least)
        size = min(share, most, count)
        yield size
        count -= size


def in_batches(
    tasks: Iterable[Task],
    count: int,
    read: Callable[[Task], Read | Ready[Value]],
    run: Callable[[Iterable[Read]], list[Value]],
    model: Batched,
) -> Iterator[Value | VeilcapError]:
    """For `count` tasks, in order. While one thread decodes files, another runs the model."""
    workers = model.workers
    remaining = iter(tasks)
    sizes = batch_sizes(count, model.batch_size, workers)
    batches = (list(islice(remaining, size)) for size in sizes)

    def work(batch: list[Task]) -> list[Value | Exception]:
        taken = (batch.pop(0) for _ in range(len(batch)))  # a fetched file goes once it is read
        return run_batch(taken, read, run, _READ_TOGETHER)

    for _, values in prefetch(work, batches, workers, queued=3):
        for value in values():
            if isinstance(value, Exception) and not isinstance(value, VeilcapError):
                raise value
            yield value
