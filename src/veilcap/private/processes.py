"""The helper processes, which keep torch and SPU out of the server itself.

A computation travels pickled, and only through pipes between one server's own processes.
"""

import logging
import multiprocessing
import os
import pickle
import shutil
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from veilcap.base.core_dumps import forbid_core_dumps
from veilcap.base.errors import VeilcapError
from veilcap.private.offer import Prepared
from veilcap.private.shares import Compiled, Share

FRESH = multiprocessing.get_context("spawn")
# Workers are forked from a process that has imported SPU, and has never held a share.
FORKED = multiprocessing.get_context("forkserver")


class Task(NamedTuple):
    pixels: Share
    rank: int
    sockets: Sequence[Path]  # one for each server, all in one folder
    compiled: Compiled


@contextmanager
def helper(
    context: Any, target: Callable[..., None], *arguments: Any, grace: float = 0
) -> Iterator[Connection]:
    """A pipe to `target(pipe, *arguments)`. Ctrl-C is for us alone, and we then end the process.

    With `grace`, it has that many seconds to end by itself once the pipe has closed.
    """
    pipe, far_end = context.Pipe()
    process = context.Process(target=_run, args=(target, far_end, *arguments))
    resource_tracker.ensure_running()  # now, because its start would unblock the signal
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        with far_end:
            process.start()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    try:
        yield pipe
    finally:
        if grace:
            pipe.close()
            process.join(grace)
        process.kill()
        process.join()


def _run(target: Callable[..., None], *arguments: Any) -> None:
    forbid_core_dumps()
    target(*arguments)


def warm_up() -> None:
    """So that no request waits for the import of SPU, or of this package."""
    FORKED.set_forkserver_preload(["veilcap.private.decoder", "veilcap.private.local"])
    with helper(FORKED, Connection.close) as pipe:
        pipe.poll(None)


def prepare(model: str, encoder_data: Path | None = None) -> Prepared:
    with helper(FRESH, _prepare, model, encoder_data) as pipe:
        try:
            reply: Prepared | Exception = pipe.recv()
        except EOFError:
            raise VeilcapError(f"{model}: the process that was reading it has stopped") from None
    if isinstance(reply, Exception):
        raise reply
    return reply


def _prepare(pipe: Connection, model: str, encoder_data: Path | None) -> None:
    from veilcap.models.encoder_decoder.folder import StoredModel

    logger = logging.getLogger("veilcap")  # a download is announced
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    with suppress(BrokenPipeError):
        try:
            stored = StoredModel(model, encoder_data)
            from veilcap.private.folding import fold

            pipe.send(fold(stored))
        except (VeilcapError, OSError) as error:
            pipe.send(error)


def work(pipe: Connection) -> None:
    """Answers one `Task` with the result's share and the compiled code, or with an error's kind.

    SPU can neither be interrupted nor recover from a lost peer, so the server kills this process.
    """
    from veilcap.private.engine import Engine

    for stream in (1, 2):  # whatever SPU prints stays out of the server's log
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    with open(pipe.fileno(), "rb", closefd=False) as pickled:
        task, computation = pipe.recv(), pickle.load(pickled)
    threading.Thread(target=_end_with_server, args=(pipe, task.sockets[0].parent)).start()
    try:
        engine = Engine(task.rank, task.sockets, task.compiled)
        pipe.send((computation(engine, task.pixels), task.compiled))
    except Exception as error:
        pipe.send(type(error).__name__)
    threading.Event().wait()  # the others may still need messages from this engine


def _end_with_server(pipe: Connection, folder: Path) -> None:
    with suppress(EOFError, OSError):
        pipe.recv()
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)
