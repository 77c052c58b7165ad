"""What the servers run, in a process that holds one request and then ends."""

import logging
import multiprocessing
import os
import resource
import shutil
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from veilcap.private.decoder import SharedDecoder
from veilcap.private.encoder import SharedEncoder
from veilcap.private.engine import Compiled, Engine
from veilcap.private.offer import Offer
from veilcap.private.shares import Share

Computation = Callable[[Engine, Share], Share]


class Program(NamedTuple):
    encoder: SharedEncoder
    decoder: SharedDecoder

    def __call__(self, engine: Engine, pixels: Share) -> Share:
        return self.decoder(engine, self.encoder(engine, pixels))


def prepare(model: str, encoder_data: Path | None = None) -> tuple[Program, Offer]:
    """Read in another process, since torch is needed for nothing else and keeps its memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_prepare_here, model, encoder_data).result()


def _prepare_here(model: str, encoder_data: Path | None) -> tuple[Program, Offer]:
    from veilcap.models.folder import StoredModel
    from veilcap.private.folding import fold

    logger = logging.getLogger("veilcap")  # a download is announced
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    return fold(StoredModel(model, encoder_data))


class Task(NamedTuple):
    computation: Computation
    pixels: Share
    rank: int
    sockets: Sequence[Path]  # one for each server, all in one folder
    compiled: Compiled


def work(pipe: Connection) -> None:
    """Answers one `Task` with the result's share and the compiled code, or with an error's kind.

    SPU can neither be interrupted nor recover from a lost peer, so the server kills this process.
    """
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for stream in (1, 2):  # whatever SPU prints stays out of the server's log
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    task: Task = pipe.recv()
    threading.Thread(target=_end_with_server, args=(pipe, task.sockets[0].parent)).start()
    try:
        engine = Engine(task.rank, task.sockets, task.compiled)
        pipe.send((task.computation(engine, task.pixels), task.compiled))
    except Exception as error:
        pipe.send(type(error).__name__)
    threading.Event().wait()  # the others may still need messages from this engine


def _end_with_server(pipe: Connection, folder: Path) -> None:
    with suppress(EOFError, OSError):
        pipe.recv()
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)
