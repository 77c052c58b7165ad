"""JAX functions on shares, run by SecretFlow SPU's ABY3. No other module imports SPU.

SPU does not document how it stores a share, so its version is pinned, and the tests compare
this module's reading with SPU's own.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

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
    Compiled,
    to_fixed,
)

Public = Mapping[str, NDArray[np.float32]]
AnyShare = NDArray[Any]  # in either ring

_FIELDS: dict[Any, str] = {RING: "FM64", HALF_RING: "FM32"}
_SECRET, _PUBLIC = libspu.Visibility.VIS_SECRET, libspu.Visibility.VIS_PUBLIC
_TYPES: dict[type, Any] = {
    np.float32: libspu.DataType.DT_F32,
    np.int32: libspu.DataType.DT_I32,
    np.bool_: libspu.DataType.DT_I1,
}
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


class Bits(np.ndarray):
    """Marks a share whose parts join by exclusive or: words of 64 bits, or bytes that hold one."""


class _Kind(NamedTuple):
    in_jax: type  # to SPU an int32 is as wide as the ring
    storage: str


_KINDS: dict[tuple[type, Any], _Kind] = {
    (np.ndarray, RING): _Kind(np.float32, "aby3.AShr<FM64>"),
    (Whole, RING): _Kind(np.int32, "aby3.AShr<FM64>"),
    (np.ndarray, HALF_RING): _Kind(np.int32, "aby3.AShr<FM32>"),
    (Bits, RING): _Kind(np.int32, "aby3.BShr<PT_U64,64>"),
    (Bits, np.dtype(np.uint8)): _Kind(np.bool_, "aby3.BShr<PT_U8,1>"),
}


def _kind_of(share: AnyShare) -> _Kind:
    return _KINDS[type(share), share.dtype]


def _after_zero(shares: Sequence[AnyShare]) -> list[AnyShare]:
    """The zero is no scalar, since SPU misreads a scalar's shape."""
    zero = np.zeros((1, 2), shares[0].dtype)
    return [zero.view(Whole) if zero.dtype == RING else zero, *shares]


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
        # Receipts would double the messages, which TLS already delivers once each.
        link.disable_msg_seq_id = True
        link.throttle_window_size = 0
        self.rank, self.compiled = rank, compiled
        self._link = libspu.link.create_brpc(link, rank)
        self._runtimes = {ring: spu.Runtime(self._link, configuration(ring)) for ring in _FIELDS}
        self._public: Public = {}

    def publish(self, weights: Public) -> None:
        """The numbers that every server knows, for `run(..., public=True)`, until the next call."""
        for name, values in weights.items():
            self._runtimes[RING].set_var(f"public {name}", public_to_spu(values))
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
    secrets = [jax.ShapeDtypeStruct(x.shape[:-1], _kind_of(x).in_jax) for x in _after_zero(shares)]
    names = [f"secret {index}" for index in range(len(secrets))]
    names += [f"public {name}" for name in sorted(weights or ())]  # as JAX orders them

    def program(secrets: list[Any], *tables: Public) -> list[Any]:
        zero, *rest = secrets
        results = jax.tree.leaves(function(*tables, *rest, **fixed))
        if isinstance(shares[0], Bits):
            return results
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


def to_spu(share: AnyShare) -> Any:
    return _value(share, share.shape[:-1], _kind_of(share), _SECRET)


def public_to_spu(values: NDArray[np.float32]) -> Any:
    """SPU's own conversion is slower, since it makes a copy for each server."""
    return _value(to_fixed(values), values.shape, _Kind(np.float32, "Pub2k<FM64>"), _PUBLIC)


def _value(content: NDArray[Any], shape: Sequence[int], kind: _Kind, visibility: Any) -> Any:
    meta, chunk, value = libspu.ValueMeta(), libspu.ValueChunk(), libspu.Share()
    meta.data_type, meta.visibility = _TYPES[kind.in_jax], visibility
    meta.shape, meta.storage_type = list(shape), kind.storage
    chunk.total_bytes, chunk.content = content.nbytes, content.tobytes()
    value.meta, value.share_chunks = meta.SerializeToString(), [chunk.SerializeToString()]
    return value


def from_spu(value: Any) -> AnyShare:
    meta, chunk = libspu.ValueMeta(), libspu.ValueChunk()
    meta.ParseFromString(value.meta)
    [stored] = value.share_chunks
    chunk.ParseFromString(stored)
    for (marker, dtype), kind in _KINDS.items():
        if (_TYPES[kind.in_jax], kind.storage) == (meta.data_type, meta.storage_type):
            return np.frombuffer(chunk.content, dtype).reshape(*meta.shape.dims, 2).view(marker)
    raise RuntimeError(f"SPU returned an unknown kind of share, {meta.storage_type}")
