"""SmolVLM's image encoder and language model, and how they run on ONNX Runtime."""

import tempfile
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from veilcap.base.files import cache_folder
from veilcap.base.threads import prefetch
from veilcap.models.backends import hardware
from veilcap.models.backends.graphs import (
    build_graph,
    cached_array,
    open_built_graph,
    open_session,
    run_one_by_one,
)
from veilcap.models.contract import Floats
from veilcap.models.hub import ENCODER_FILE
from veilcap.models.search import Indices
from veilcap.models.smolvlm.spec import Spec

Cache = Any  # the keys and values of a batch, in the back end's own form


class Tokens(NamedTuple):
    """What the language model reads next: `patches`, and then `ids`. Either may be empty."""

    patches: Floats  # (photos, patches, width)
    ids: Indices  # (photos, tokens)
    positions: Indices  # (photos, new)
    visible: NDArray[np.bool_]  # (photos, new, cached + new): what each may attend to

    @classmethod
    def opening(cls, ids: Sequence[int], width: int) -> "Tokens":
        count = len(ids)
        visible = np.tri(count, dtype=bool)[None]
        return cls(
            np.zeros((1, 0, width), np.float32), np.array([ids]), np.arange(count)[None], visible
        )


class Networks(Protocol):
    def encode_image(self, pixels: Floats, thresholds: Floats | None = None) -> Floats:
        """(photos, 3, size, size) in -1 to 1 → each picture's tokens, (photos, patches, width).

        A model that merges tokens is given each photo's `thresholds`, (photos, layers).
        """

    def start(self) -> Cache:
        """Of one photo, after the part of the prompt that comes before the picture."""

    def select(self, cache: Cache, photos: Indices) -> Cache: ...

    def extend(self, cache: Cache, tokens: Tokens, last: int) -> tuple[Floats, Cache]:
        """The logits of the `last` new tokens, (photos, last, vocabulary). It uses `cache` up."""


class OnnxNetworks:
    """Two batches may run at once. Memory does not grow with the number of cores."""

    def __init__(self, spec: Spec, prefix: list[int], precision: str, data: Path | None) -> None:
        self._spec = spec
        self._find_file = cache(partial(spec.generator.file, ENCODER_FILE, data))  # hashed once
        self._prefix = cached_array(
            "start of the prompt", [spec.generator.files, prefix], partial(self._prefill, prefix)
        )
        opening = prefetch(partial(self._open, precision), ("vision", "language"), threads=2)
        self._vision, self._language = (session() for _, session in opening)

    def encode_image(self, pixels: Floats, thresholds: Floats | None = None) -> Floats:
        inputs = [pixels] if thresholds is None else [pixels, thresholds]
        return run_one_by_one(self._vision, *inputs)

    def start(self) -> Cache:
        return list(self._prefix)

    def select(self, cache: Cache, photos: Indices) -> Cache:
        return [part[photos] for part in cache]

    def extend(self, cache: Cache, tokens: Tokens, last: int) -> tuple[Floats, Cache]:
        return self._run(self._language, cache, tokens, last)

    def _run(self, session: Any, cache: Cache, tokens: Tokens, last: int) -> tuple[Floats, Cache]:
        groups = self._spec.text_heads // cache[0].shape[1]
        mask = np.where(tokens.visible, np.float32(0), np.float32(-1e9))
        mask = mask.repeat(groups, axis=1)[:, None]
        values = [tokens.patches, tokens.ids, tokens.positions, mask, np.array([last]), *cache]
        names = [given.name for given in session.get_inputs()]
        logits, *cache = session.run(None, dict(zip(names, values, strict=True)))
        return logits, cache

    def _open(self, precision: str, part: str) -> Any:
        is_quick = part == "vision" and self._spec.merging is not None
        label = "quick vision model" if is_quick else f"{part} model"
        files, build = self._spec.generator.files, partial(self._build, part)
        threads = hardware.half_of_cores()
        return open_built_graph(label, files, self._find_file, build, precision, threads)

    def _build(self, part: str, graph: Any, file: Path) -> bytes:
        from veilcap.models.smolvlm import graphs  # slow to import, and needed only once

        return graphs.PARTS[part](graph, file, self._spec)

    def _prefill(self, prefix: list[int]) -> Floats:
        """In fp32: every later token attends to these, so in int8 they would double the error."""
        with tempfile.TemporaryDirectory(dir=cache_folder("onnx")) as folder:
            weights = Path(folder, "weights")
            build = partial(self._build, "language")
            graph = build_graph(build, self._find_file(), weights, limit=None)
            session = open_session(graph, weights, threads=1)  # more would alter its last bits
            patches, *others = session.get_inputs()
            shapes = [given.shape for given in others if given.name.startswith("past.")]
            empty = [np.zeros((1, heads, 0, head), np.float32) for _, heads, _, head in shapes]
            _, cache = self._run(session, empty, Tokens.opening(prefix, patches.shape[2]), 1)
            del session  # or Windows would not let its file go
        return np.stack(cache)
