"""The tuned model's four networks, on ONNX Runtime."""

import io
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from veilcap.base.files import atomic_writer, cache_folder, require_space
from veilcap.models.backends import hardware
from veilcap.models.backends.graphs import open_session, prepared
from veilcap.models.hub import ENCODER_FILE, Snapshot
from veilcap.models.search import Indices
from veilcap.models.smolvlm.spec import Spec

Floats = NDArray[np.float32]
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


class Towers(Protocol):
    """The matcher's two networks. Pixels are (photos, 3, size, size), in -1 to 1."""

    def embed_pictures(self, pixels: Floats) -> Floats: ...

    def embed_texts(self, tokens: Indices) -> Floats: ...


class Networks(Towers, Protocol):
    """With the writer's two."""

    def see(self, pixels: Floats) -> Floats:
        """The tokens that stand for each picture, (photos, patches, width)."""

    def start(self) -> Cache:
        """Of one photo, after the part of the prompt that comes before the picture."""

    def select(self, cache: Cache, photos: Indices) -> Cache: ...

    def extend(self, cache: Cache, tokens: Tokens, last: int) -> tuple[Floats, Cache]:
        """The logits of the `last` new tokens, (photos, last, vocabulary). It uses `cache` up."""


class OnnxTowers:
    """Each operation uses every core, so memory does not grow with their number."""

    def __init__(self, spec: Spec, precision: str, data: Path | None) -> None:
        self._spec, self._data = spec, data
        self._limit = hardware.int8_weight_limit() if precision == "int8" else None
        self._files: dict[str, Path] = {}
        self._towers: dict[str, Any] = {}

    def _tower(self, part: str) -> Any:
        """Opened when it is first used, since a search needs only one."""
        if part not in self._towers:
            self._towers[part] = self._open(part, self._spec.matcher)
        return self._towers[part]

    def embed_pictures(self, pixels: Floats) -> Floats:
        return _one_by_one(self._tower("picture_embedding"), "pixels", pixels)[:, 0]

    def embed_texts(self, tokens: Indices) -> Floats:
        return _one_by_one(self._tower("text_embedding"), "tokens", tokens)[:, 0]

    def _open(self, part: str, snapshot: Snapshot) -> Any:
        return prepared(
            f"{part.replace('_', ' ')} model",
            [snapshot.files, self._limit],
            lambda weights: self._build(part, snapshot, weights, self._limit),
            lambda graph, weights: open_session(graph, weights, hardware.cores()),
        )

    def _build(self, part: str, snapshot: Snapshot, weights: Path, limit: int | None) -> bytes:
        from veilcap.models.backends.builder import Builder
        from veilcap.models.smolvlm import graphs

        if snapshot.repository not in self._files:  # checked once
            self._files[snapshot.repository] = snapshot.file(ENCODER_FILE, self._data)
        source = self._files[snapshot.repository]
        needed = source.stat().st_size // (4 if limit else 1)
        require_space(weights.parent, needed, "the prepared model (VEILCAP_CACHE moves it)")
        with atomic_writer(weights, overwrite=True, private=True) as file:
            return graphs.PARTS[part](Builder(file, weights.name, limit), source, self._spec)


class OnnxNetworks(OnnxTowers):
    def __init__(self, spec: Spec, prefix: list[int], precision: str, data: Path | None) -> None:
        super().__init__(spec, precision, data)
        self._prefix = cached_array(
            "start of the prompt", [spec.writer.files, prefix], lambda: self._work_out(prefix)
        )
        self._vision = self._open("vision", spec.writer)
        self._language = self._open("language", spec.writer)
        for part in ("picture_embedding", "text_embedding"):
            self._tower(part)

    def see(self, pixels: Floats) -> Floats:
        return _one_by_one(self._vision, "pixels", pixels)

    def start(self) -> Cache:
        return list(self._prefix)

    def select(self, cache: Cache, photos: Indices) -> Cache:
        return [part[photos] for part in cache]

    def extend(self, cache: Cache, tokens: Tokens, last: int) -> tuple[Floats, Cache]:
        return self._run(self._language, cache, tokens, last)

    def _run(self, session: Any, cache: Cache, tokens: Tokens, last: int) -> tuple[Floats, Cache]:
        groups = self._spec.text_heads // cache[0].shape[1]
        mask = np.where(tokens.visible, np.float32(0), np.float32(-1e9)).repeat(groups, axis=1)
        values = tokens.patches, tokens.ids, tokens.positions, mask[:, None], np.array([last])
        names = (given.name for given in session.get_inputs())
        logits, *cache = session.run(None, dict(zip(names, (*values, *cache), strict=True)))
        return logits, cache

    def _work_out(self, prefix: list[int]) -> Floats:
        """In fp32: every later token attends to these, so in int8 they would double the error."""
        with tempfile.TemporaryDirectory(dir=cache_folder("onnx")) as folder:
            weights = Path(folder, "weights")
            graph = self._build("language", self._spec.writer, weights, None)
            session = open_session(graph, weights, threads=1)  # more would alter its last bits
            patches, *others = session.get_inputs()
            shapes = (x.shape for x in others if x.name.startswith("past."))
            empty = [np.zeros((1, heads, 0, head), np.float32) for _, heads, _, head in shapes]
            _, cache = self._run(session, empty, Tokens.opening(prefix, patches.shape[2]), 1)
            del session  # or Windows would not let its file go
        return np.stack(cache)


def cached_array(label: str, identity: object, work_out: Callable[[], Floats]) -> Floats:
    def make(_: Path) -> bytes:
        np.save(buffer := io.BytesIO(), work_out())
        return buffer.getvalue()

    array: Floats = prepared(label, identity, make, lambda data, _: np.load(io.BytesIO(data)))
    return array


def _one_by_one(session: Any, name: str, batch: NDArray[Any]) -> Floats:
    """So that no result depends on the rest of the batch."""
    return np.concatenate([session.run(None, {name: one[None]})[0] for one in batch])
