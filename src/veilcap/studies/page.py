"""A study as one HTML page that needs nothing else: tables, learning curves and sample photos."""

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from veilcap.audit.measures import views_of
from veilcap.base.errors import VeilcapError
from veilcap.base.pages import data_url, render
from veilcap.datasets import Example
from veilcap.media.decoding import as_pixels, encode_picture
from veilcap.studies.ciphers import encrypted
from veilcap.studies.layout import READING_NOTE, Json, describe_run, sheets_of
from veilcap.studies.plan import Plan

SAMPLE_PHOTOS = 4
_THUMBNAIL = 160
_CURVES = {
    "loss": ("Training loss", 1),
    "Bleu_4": ("Dev BLEU-4", 100),
    "CIDEr": ("Dev CIDEr-D", 100),
}
# Okabe and Ito's colours, which stay apart for colour-blind readers, less the faint yellow.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#444444")
_DASHES = ("none", "6 3", "2 3")
_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 330, 12, 182  # a plot's frame within its 340 x 220 picture


def sample_pictures(test: Sequence[Example], plan: Plan) -> list[Json]:
    """The first test photos, with the ciphertexts of them that any row reads."""
    rows = [row for table in plan.study.tables for row in table.rows if row.input == "ciphertext"]
    sizes = {row.cipher: row.recipe.encoder.size for row in reversed(rows)}
    pictures = []
    for example in test[:SAMPLE_PHOTOS]:
        with suppress(VeilcapError):  # evaluation names the files that it cannot use
            images = {"photo": as_pixels(example.source, _THUMBNAIL)}
            for cipher, size in reversed(sizes.items()):
                for *_, picture in encrypted(plan.sealing(cipher), [example], size):
                    for view, pixels in views_of(picture).items():
                        images[f"{cipher.label}: {view}" if len(sizes) > 1 else view] = pixels
            urls = {name: data_url(encode_picture(x, "JPEG")) for name, x in images.items()}
            pictures.append({"id": example.id, "reference": example.captions[0], "images": urls})
    return pictures


def to_html(document: Json, pictures: list[Json]) -> bytes:
    sections = []
    for table in document["tables"]:
        ran = [row for row in table["rows"] if row["results"]]
        first_seed = {row["label"]: document["results"][row["results"][0]] for row in ran}
        trained = [row for row in ran if not (row["damaged"] or row.keys() & {"lens", "attacked"})]
        trained = [row for row in trained if first_seed[row["label"]]["best_epoch"]]
        legend = [
            {
                "label": row["label"],
                "colour": _COLOURS[index % len(_COLOURS)],
                "dash": _DASHES[index // len(_COLOURS) % len(_DASHES)],
                "runs": [document["results"][name] for name in row["results"]],
            }
            for index, row in enumerate(trained)
        ]
        sections.append(
            {
                "sheets": sheets_of(table),
                "legend": legend,
                "plots": [_plot(name, legend) for name in _CURVES if legend],
                "captions": {label: result["samples"] for label, result in first_seed.items()},
            }
        )
    return render(
        Path(__file__).with_suffix(".html"),
        title=document["title"],
        about=describe_run(document),
        reading_note=READING_NOTE,
        sections=sections,
        pictures=pictures,
        frame=(_LEFT, _RIGHT, _TOP, _BOTTOM),
    )


def _plot(curve: str, legend: list[Json]) -> Json:
    title, scale = _CURVES[curve]
    series = [
        (entry, [scale * value for value in run["curves"][curve]], run["best_epoch"])
        for entry in legend
        for run in entry["runs"]
    ]
    everything = [value for _, values, _ in series for value in values]
    epochs = max(len(values) for _, values, _ in series)
    levels = _ticks(min(everything), max(everything))

    def x(epoch: float) -> float:
        return round(float(np.interp(epoch, (0.5, epochs + 0.5), (_LEFT, _RIGHT))), 1)

    def y(value: float) -> float:
        return round(float(np.interp(value, (levels[0], levels[-1]), (_BOTTOM, _TOP))), 1)

    return {
        "title": title,
        "levels": [(f"{level:g}", y(level)) for level in levels],
        "epochs": [(epoch, x(epoch)) for epoch in range(1, epochs + 1, math.ceil(epochs / 10))],
        "lines": [
            entry
            | {
                "points": " ".join(f"{x(n)},{y(value)}" for n, value in enumerate(values, 1)),
                "kept": (x(kept), y(values[kept - 1])),
            }
            for entry, values, kept in series
        ],
    }


def _ticks(low: float, high: float) -> list[float]:
    """A few round numbers that span the range."""
    rough = max(high - low, 0.1) / 5
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    first = math.floor(low / step)
    return [round(n * step, 6) for n in range(first, max(math.ceil(high / step), first + 1) + 1)]
