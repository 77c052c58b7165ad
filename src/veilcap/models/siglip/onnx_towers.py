"""SigLIP's towers on ONNX Runtime. Search, `default` and `balanced` all run these graphs."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from veilcap.models.backends import hardware
from veilcap.models.backends.graphs import open_built_graph, run_one_by_one
from veilcap.models.contract import Floats
from veilcap.models.hub import ENCODER_FILE
from veilcap.models.search import Indices
from veilcap.models.siglip.spec import SiglipSpec


def open_image_tower(
    checksum: str, find_file: Callable[[], Path], heads: int, precision: str, threads: int
) -> Any:
    """A session of `graphs.image_tower`, for the weights whose SHA-256 is `checksum`."""
    build = partial(_build, "image_tower", heads)
    return open_built_graph("image embedding model", checksum, find_file, build, precision, threads)


class OnnxTowers:
    """Each operation is divided among cores, so memory does not grow with their number."""

    def __init__(
        self, spec: SiglipSpec, precision: str, data: Path | None, two_batches: bool
    ) -> None:
        self._spec, self._precision, self._two_batches = spec, precision, two_batches
        self._threads = hardware.half_of_cores() if two_batches else hardware.cores()
        self._find_file = cache(partial(spec.snapshot.file, ENCODER_FILE, data))  # hashed once

    def load_image_tower(self) -> Callable[[Floats], Floats]:
        checksum = self._spec.snapshot.files[ENCODER_FILE]
        session = open_image_tower(
            checksum, self._find_file, self._spec.heads, self._precision, self._threads
        )
        return lambda pixels: run_one_by_one(session, pixels)

    def load_text_tower(self) -> Callable[[Indices], Floats]:
        session = open_built_graph(
            "text embedding model",
            self._spec.snapshot.files,
            self._find_file,
            partial(_build, "text_tower", self._spec.heads),
            self._precision,
            self._threads,
            opens_quickly=not self._two_batches,  # a search has one text, and waits for it
        )
        return lambda tokens: run_one_by_one(session, tokens)[:, 0]


def _build(tower: str, heads: int, graph: Any, file: Path) -> bytes:
    from veilcap.models.siglip import graphs  # slow to import, and needed only once

    return graphs.TOWERS[tower](graph, file, heads)
