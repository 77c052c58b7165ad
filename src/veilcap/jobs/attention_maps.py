"""Pictures of where an attention model looked for each word."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from veilcap.base.errors import VeilcapError
from veilcap.base.files import atomic_writer, refuse_existing
from veilcap.documents.finding import Item
from veilcap.jobs.contract import Policy
from veilcap.media.decoding import as_planes
from veilcap.steps.caption import CaptionRunner
from veilcap.steps.outcomes import Outcome
from veilcap.storage.places import inside

_TILE, _LABEL, _GAP, _COLUMNS = 192, 30, 6, 6


def with_attention(
    runner: CaptionRunner, items: list[Item], folder: Path, policy: Policy
) -> Iterator[Outcome]:
    """Also writes DIR/a/b.jpg.attention.png, owner-only since it shows the photo."""
    targets: dict[Path, Item] = {}
    replaces = policy.overwrite or policy.resume  # only what is captioned again is drawn again
    for item in items:
        target = Path(str(inside(folder, f"{item.name}.attention.png")))
        if targets.setdefault(target, item) is not item:
            raise VeilcapError(f"two inputs would both be drawn to {target}")
        refuse_existing(target, overwrite=replaces)
    if not runner.engine.has_attention:
        raise VeilcapError(
            "--attention needs a model with attention, such as balanced, and this one has none"
        )

    def draw(target: Path, outcome: Outcome) -> Outcome:
        if outcome.error is None and (trace := outcome.results["caption"].attention):
            if (maps := trace()) is None:
                raise VeilcapError(
                    "--attention: this model's decoder does not report its attention"
                )
            name, content, *_ = targets[target]
            picture = runner.config.reader().read(runner.open(name, content).plain_content(), name)
            sheet = draw_attention(as_planes(picture)[:3], *maps)
            with atomic_writer(target, overwrite=replaces, private=True) as file:
                sheet.save(file, "PNG")
        return outcome

    return map(draw, targets, runner.run(items, reuse=False))  # each needs its own trace


def draw_attention(
    planes: NDArray[np.float32], words: list[str], maps: NDArray[np.float32]
) -> Image.Image:
    """The input, (3, size, size) in 0-1, then a tile for each word, lit where its map is high."""
    pixels = (planes.clip(0, 1).transpose(1, 2, 0) * 255).round().astype(np.uint8)
    photo = Image.fromarray(pixels).resize((_TILE, _TILE), Image.Resampling.BILINEAR)
    tiles = [("", photo)]
    for word, weights in zip(words, maps, strict=True):
        light = (weights / max(weights.max(), 1e-30)).reshape(math.isqrt(len(weights)), -1)
        mask = Image.fromarray((40 + 215 * light).astype(np.uint8))
        mask = mask.resize(photo.size, Image.Resampling.BICUBIC)
        tiles.append((word, Image.composite(photo, Image.new("RGB", photo.size), mask)))

    width, height = _TILE + _GAP, _TILE + _LABEL + _GAP
    columns, rows = min(len(tiles), _COLUMNS), math.ceil(len(tiles) / _COLUMNS)
    sheet = Image.new("RGB", (columns * width + _GAP, rows * height + _GAP), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(20)
    for index, (word, tile) in enumerate(tiles):
        left, top = _GAP + index % _COLUMNS * width, _GAP + index // _COLUMNS * height
        sheet.paste(tile, (left, top))
        pen.text((left + _TILE / 2, top + _TILE + _LABEL / 2), word, "black", font, anchor="mm")
    return sheet
