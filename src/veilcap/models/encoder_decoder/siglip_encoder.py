"""SigLIP as the encoder of an encoder-decoder model, on the graph that search runs too."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from veilcap.models.contract import Floats
from veilcap.models.description import EncoderSpec, Normalisation
from veilcap.models.siglip.onnx_towers import open_image_tower
from veilcap.models.siglip.spec import ENCODERS, SIGLIP_2

_AS_PUBLISHED = Normalisation(mean=(0.5,) * 3, std=(0.5,) * 3)


def is_published_siglip(spec: EncoderSpec) -> bool:
    """Whether it is used just as its makers published it. Any other form is exported by torch."""
    settings = spec.settings
    return (
        settings.name in ENCODERS
        and bool(settings.sha256)
        and not settings.stored_with_model
        and (settings.size, settings.pooling) == (SIGLIP_2.size, "own")
        and spec.normalisation == _AS_PUBLISHED
    )


def open_encoder(
    spec: EncoderSpec, find_file: Callable[[], Path], precision: str
) -> Callable[[Floats], list[Floats]]:
    """From one photo, (1, 3, size, size) in 0-1, to its `pooled` and `grid`."""
    settings = spec.settings
    session = open_image_tower(settings.sha256, find_file, SIGLIP_2.heads, precision, threads=1)

    def encode(inputs: Floats) -> list[Floats]:
        pooled, patches = session.run(None, {"pixels": inputs * 2 - 1})
        return [pooled, shrink_grid(patches[0], settings.grid)[None]]

    return encode


def export_encoder(spec: EncoderSpec, file: Path, limit: int | None) -> bytes:
    """The same as one graph that holds its weights, for other programs."""
    from veilcap.models.backends.builder import Builder
    from veilcap.models.siglip.graphs import image_features

    graph, size = Builder(limit), spec.settings.size
    inputs = graph.input("inputs", np.float32, [1, 3, size, size])
    pixels = graph.add("Sub", graph.add("Mul", inputs, np.float32(2)), np.float32(1))
    pooled, patches = image_features(graph, file, SIGLIP_2.heads, pixels)
    # Shrinking is linear, so shrinking the identity gives its matrix.
    shrinking = shrink_grid(np.eye(patches.side**2, dtype=np.float32), spec.settings.grid)
    return graph.finish({"pooled": pooled, "grid": graph.add("MatMul", shrinking, patches.value)})


def shrink_grid(cells: Floats, side: int) -> Floats:
    """A square grid, (cells, channels), by adaptive average pooling. A side of 0 leaves it."""
    before = math.isqrt(len(cells))
    if not 0 < side < before:
        return cells
    spans = [slice(i * before // side, math.ceil((i + 1) * before / side)) for i in range(side)]
    square = cells.reshape(before, before, -1)
    rows = np.stack([square[span].mean(0) for span in spans])
    shrunk = np.stack([rows[:, span].mean(1) for span in spans], axis=1)
    return shrunk.reshape(side * side, -1)
