"""ONNX graphs in the cache: each is exported once, however many processes start together."""

import hashlib
import io
import json
import logging
import mmap
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar

import numpy as np
from numpy.typing import NDArray

from veilcap.base.errors import VeilcapError
from veilcap.base.files import atomic_writer, cache_folder, require_space, write_atomic
from veilcap.models.backends import hardware
from veilcap.models.contract import Floats

if TYPE_CHECKING:
    from veilcap.models.backends.builder import Builder
    from veilcap.models.hub import Snapshot

log = logging.getLogger(__name__)

# Raise this when a change to exporting, quantising or a model's code alters a graph.
GRAPH_VERSION = 1
_CHECKSUM_BYTES = 16
_MAPPED_BYTES = 2**25
_exporting = threading.RLock()  # torch's exporter keeps global state

Loaded = TypeVar("Loaded")
Build = Callable[["Builder", Path], bytes]  # writes a graph from a file of the hub


class NotExportableError(VeilcapError):
    """The exporter cannot trace a model, or ONNX Runtime cannot run it."""


def open_graph(label: str, identity: object, export: Callable[[], bytes]) -> Any:
    """A session for the graph that `identity` (anything that JSON holds) stands for."""
    return prepared(label, identity, lambda _: export(), lambda graph, _: open_session(graph))


def open_built_graph(
    label: str,
    identity: object,
    find_file: Callable[[], Path],
    build: Build,
    precision: str,
    threads: int,
    *,
    opens_quickly: bool = False,
) -> Any:
    """As `open_graph`, for a large model. Its file is looked for only if the cache lacks it."""
    limit = hardware.int8_weight_limit() if precision == "int8" else None
    return prepared(
        label,
        [identity, limit],
        lambda weights: build_graph(build, find_file(), weights, limit),
        lambda graph, weights: open_session(graph, weights, threads, opens_quickly=opens_quickly),
    )


def build_graph(build: Build, source: Path, weights: Path, limit: int | None) -> bytes:
    """The graph, whose large tensors are written to `weights`. `limit` is as `Builder`'s."""
    from veilcap.models.backends.builder import Builder

    needed = source.stat().st_size // (4 if limit else 1)
    require_space(weights.parent, needed, "the prepared model (VEILCAP_CACHE moves it)")
    with atomic_writer(weights, overwrite=True, private=True) as file:
        return build(Builder(limit, file, weights.name), source)


def cached_array(label: str, identity: object, compute: Callable[[], Floats]) -> Floats:
    def make(_: Path) -> bytes:
        buffer = io.BytesIO()
        np.save(buffer, compute())
        return buffer.getvalue()

    array: Floats = prepared(label, identity, make, lambda data, _: np.load(io.BytesIO(data)))
    return array


def read_tokenizer(snapshot: "Snapshot", name: str, data: Path | None) -> bytes:
    """Its file is kept beside the graphs, since the hub's client is slow to import."""
    return prepared(
        "tokenizer",
        snapshot.files[name],
        lambda _: snapshot.file(name, data).read_bytes(),
        lambda content, _: content,
    )


def prepared(
    label: str,
    identity: object,
    make: Callable[[Path], bytes],
    load: Callable[[bytes, Path], Loaded],
) -> Loaded:
    """What `load` makes of cached bytes. Both functions get a path for weights that lie apart."""
    from xxhash import xxh3_128  # every start reads all weights, and SHA-256 is ten times slower

    key = json.dumps([GRAPH_VERSION, "xxh3_128", label, identity]).encode()
    path = cache_folder("onnx") / f"{hashlib.sha256(key).hexdigest()[:32]}.onnx"
    weights = path.with_suffix(".data")

    def checksum(graph: bytes) -> bytes:
        total = xxh3_128(graph)
        with suppress(FileNotFoundError), weights.open("rb") as file:
            for window in _mapped(file):
                total.update(window)
        return total.digest()

    def stored() -> Loaded | None:
        # The checksum comes last. ONNX Runtime would run damaged weights without a word.
        with suppress(Exception):  # missing, or written for another version of ONNX Runtime
            data = path.read_bytes()
            if checksum(graph := data[:-_CHECKSUM_BYTES]) == data[-_CHECKSUM_BYTES:]:
                del data
                return load(graph, weights)
        return None

    if (loaded := stored()) is not None:
        return loaded
    from filelock import FileLock

    with _exporting, FileLock(path.with_suffix(".lock")):
        if (loaded := stored()) is not None:
            return loaded
        log.info("Preparing the %s; this is done once.", label)
        with explained(label):
            graph = make(weights)
            loaded = load(graph, weights)
        write_atomic(path, graph + checksum(graph), overwrite=True, private=True)
        return loaded


def _mapped(file: BinaryIO) -> Iterator[mmap.mmap]:
    """In large pieces, since after each one a thread may have to wait for Python's lock."""
    size = os.fstat(file.fileno()).st_size
    for start in range(0, size, _MAPPED_BYTES):
        length = min(_MAPPED_BYTES, size - start)
        with mmap.mmap(file.fileno(), length, access=mmap.ACCESS_READ, offset=start) as window:
            yield window


@contextmanager
def explained(label: str) -> Iterator[None]:
    try:
        yield
    except (VeilcapError, OSError):
        raise
    except Exception as error:  # the exporter's and the runtime's errors share no base
        cause = str(error).strip().partition("\n")[0]
        raise NotExportableError(
            f"ONNX Runtime cannot run this {label} ({cause}). Use --backend torch."
        ) from error


def open_session(
    graph: bytes, weights: Path | None = None, threads: int = 1, *, opens_quickly: bool = False
) -> Any:
    """For a small model, one thread for each caller beats dividing each operation among cores.

    One that `opens_quickly` neither rewrites its graph nor copies its weights into a better order,
    which takes as long as a few runs. Each run then takes a tenth longer.
    """
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.enable_mem_pattern = False  # it would keep a plan for every shape that search gives it
    options.log_severity_level = 3
    # Sessions take turns, and the idle threads of one would slow the next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if opens_quickly:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry("session.disable_prepacking", "1")
    # A graph may name files that hold its weights. One that should not is given nowhere to look.
    folder_option = "session.model_external_initializers_file_folder_path"
    options.add_session_config_entry(folder_option, str(weights.parent) if weights else os.devnull)
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    session._model_bytes = None  # kept only to change providers, and as large as the weights
    return session


def run_one_by_one(session: Any, *batches: NDArray[Any]) -> Floats:
    """The first output for each row of the inputs, so that no row depends on another."""
    names = [given.name for given in session.get_inputs()]
    outputs = []
    for row in range(len(batches[0])):
        inputs = {name: batch[row : row + 1] for name, batch in zip(names, batches, strict=True)}
        outputs.append(session.run(None, inputs)[0])
    return np.concatenate(outputs)
