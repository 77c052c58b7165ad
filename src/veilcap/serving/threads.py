"""Waiting, on the event loop, for work that a thread does."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from operator import call

from veilcap.base.errors import VeilcapError
from veilcap.base.threads import Value
from veilcap.steps.batching import attempt


async def run_on(pool: ThreadPoolExecutor, work: Callable[[], Value]) -> Value:
    # A pool keeps cancelled work in its queue, so it gets only a box, which can be emptied.
    box = [work]
    try:
        return await outcome_of(pool.submit(lambda: attempt(call, box.pop())))
    finally:
        box.clear()


async def outcome_of(future: Future[Value | Exception]) -> Value:
    value = await asyncio.wrap_future(future)
    if isinstance(value, VeilcapError):
        raise type(value)(*value.args)  # a new one, which the future does not hold
    if isinstance(value, Exception):
        raise value
    return value
