"""JAX functions on shares, run by SecretFlow SPU's ABY3. No other module touches SPU.

SPU does not document how it stores a share, so its version is pinned, and the tests compare
this module's reading with SPU's own.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import spu
from numpy.typing import NDArray
from spu import libspu
from spu.utils import frontend

from veilcap.private.shares import (
    FRACTION_BITS,
    HALF_RING,
    LARGEST_MESSAGE,
    RING,
    SERVERS,
    Compiled,
)

Public = Mapping[str, NDArray[np.float32]]
AnyShare = NDArray[Any]  # in either ring

RECEIPTS = False  # they would double the messages, which TLS already delivers once each

_FIELDS: dict[Any, str] = {RING: "FM64", HALF_RING: "FM32"}
_RINGS = {f"aby3.AShr<{field}>": ring for ring, field in _FIELDS.items()}
_SECRET, _PUBLIC = libspu.Visibility.VIS_SECRET, libspu.Visibility.VIS_PUBLIC
_TYPES: dict[type, Any] = {np.float32: libspu.DataType.DT_F32, np.int32: libspu.DataType.DT_I32}
_NEVER_MS = 2**30  # the server watches for stalls, and ends this whole process


def configuration(ring: np.dtype[Any] = RING) -> Any:
    field = getattr(libspu.FieldType, _FIELDS[ring])
    config = libspu.RuntimeConfig(
        libspu.ProtocolKind.ABY3, field, FRACTION_BITS * ring.itemsize // 8
    )
    config.share_max_chunk_size = 2**30
    return config


class Whole(np.ndarray):
    """Marks a share of integers, which have no fraction bits: `share.view(Whole)`."""


def _after_zero(shares: Sequence[AnyShare]) -> list[AnyShare]:
    """The zero is no scalar, since SPU misreads a scalar's shape."""
    return [np.zeros((1, 2), shares[0].dtype).view(Whole), *shares]


class Engine:
    """One server's part in a computation. The three must make the same calls in the same order."""

    def __init__(self, rank: int, sockets: Sequence[Path], compiled: Compiled) -> None:
        """Listens at its own Unix socket, and waits for the other two. Adds to `compiled`."""
        options = libspu.logging.LogOptions()
        options.enable_console_logger, options.log_level = False, libspu.logging.LogLevel.ERROR
        options.system_log_path = str(sockets[rank].with_name("spu.log"))  # it insists on a file
        libspu.logging.setup_logging(options)
        link = libspu.link.Desc()
        for index, path in enumerate(sockets):
            link.add_party(str(index), f"unix:{path}")
        link.recv_timeout_ms = link.http_timeout_ms = _NEVER_MS
        link.http_max_payload_size = LARGEST_MESSAGE
        link.disable_msg_seq_id, link.throttle_window_size = not RECEIPTS, 0
        self.rank, self.compiled = rank, compiled
        self._link = libspu.link.create_brpc(link, rank)
        self._runtimes = {ring: spu.Runtime(self._link, configuration(ring)) for ring in _FIELDS}
        self._public: Public = {}

    def publish(self, weights: Public) -> None:
        """The numbers that every server knows, for `run(..., public=True)`, until the next call."""
        io = spu.Io(SERVERS, configuration())
        for name, values in weights.items():
            share = io.make_shares(values, _PUBLIC)[self.rank]
            self._runtimes[RING].set_var(f"public {name}", share)
        self._public = weights

    def run(
        self, function: Callable[..., Any], *shares: AnyShare, public: bool = False, **fixed: Any
    ) -> list[AnyShare]:
        """Shares of the results of `function([weights,] *secrets, **fixed)`, in their ring."""
        weights, runtime = self._public if public else None, self._runtimes[shares[0].dtype]
        executable = compile_for(self.compiled, function, shares, weights, **fixed)
        for name, share in zip(executable.input_names, _after_zero(shares), strict=False):
            runtime.set_var(name, to_spu(share))
        runtime.run(executable)
        return [from_spu(runtime.get_var(name)) for name in executable.output_names]


def compile_for(
    compiled: Compiled,
    function: Callable[..., Any],
    shares: Sequence[AnyShare],
    weights: Public | None,
    **fixed: Any,
) -> Any:
    """SPU's executable for shares of these shapes, from `compiled` or added to it."""
    secrets = [jax.ShapeDtypeStruct(x.shape[:-1], _type_of(x)) for x in _after_zero(shares)]
    names = [f"secret {index}" for index in range(len(secrets))]
    names += [f"public {name}" for name in sorted(weights or ())]  # as JAX orders them

    def program(secrets: list[Any], *tables: Public) -> list[Any]:
        zero, *rest = secrets
        results = jax.tree.leaves(function(*tables, *rest, **fixed))
        # Adding a secret zero turns any of SPU's kinds of share into the additive kind.
        return [x + zero.astype(x.dtype) for x in results]

    if (key := repr((function.__name__, fixed, secrets))) not in compiled:
        visibility = [_SECRET] * len(secrets) + [_PUBLIC] * len(weights or ())
        arguments = [secrets, dict(weights)] if weights else [secrets]
        executable, results = frontend.compile(
            frontend.Kind.JAX, program, arguments, {}, names, visibility, lambda _: []
        )
        compiled[key] = executable.code, len(results)
    code, count = compiled[key]
    return libspu.Executable(function.__name__, names, [f"result {i}" for i in range(count)], code)


def _type_of(share: AnyShare) -> type:
    return np.int32 if isinstance(share, Whole) or share.dtype == HALF_RING else np.float32


def to_spu(share: AnyShare) -> Any:
    meta, chunk, value = libspu.ValueMeta(), libspu.ValueChunk(), libspu.Share()
    meta.data_type, meta.visibility = _TYPES[_type_of(share)], _SECRET
    meta.shape, meta.storage_type = list(share.shape[:-1]), f"aby3.AShr<{_FIELDS[share.dtype]}>"
    chunk.total_bytes, chunk.content = share.nbytes, share.tobytes()
    value.meta, value.share_chunks = meta.SerializeToString(), [chunk.SerializeToString()]
    return value


def from_spu(value: Any) -> AnyShare:
    meta, chunk = libspu.ValueMeta(), libspu.ValueChunk()
    meta.ParseFromString(value.meta)
    if meta.storage_type not in _RINGS:
        raise RuntimeError(f"SPU returned {meta.storage_type} in place of an additive share")
    [stored] = value.share_chunks
    chunk.ParseFromString(stored)
    share = np.frombuffer(chunk.content, _RINGS[meta.storage_type]).reshape(*meta.shape.dims, 2)
    return share.view(Whole) if meta.data_type == _TYPES[np.int32] else share
