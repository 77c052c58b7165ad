"""The two papers' tables: how each is laid out, and which row of which study reruns each entry.

The papers' own figures are in the studies' grids, under the same labels.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from stored_results import FLICKR8K, FLICKR30K

from veilcap.studies.grid import load_study

_BLEUS = "Bleu_1", "Bleu_2", "Bleu_3", "Bleu_4"
DRPE_METRICS = (*_BLEUS, "METEOR", "ROUGE_L", "CIDEr")
CONV_METRICS = (*_BLEUS, "METEOR", "CIDEr", "ROUGE_L")
NO_WEIGHTS, NO_PHOTOS = "their weights could not be downloaded", "we lack its photos"


class Column(NamedTuple):
    metric: str
    heading: str = ""  # if it is not the metric's own
    suffix: str = ""  # of the study's label, where each column is another row of the study


class Entry(NamedTuple):
    """A row of a paper's table."""

    names: Sequence[str]  # its first cells
    label: str = ""
    data: str = FLICKR8K
    obstacle: tuple[str, str] | None = None  # what it needs that we lack, and why we do
    quoted: Mapping[str, float] | None = None  # figures that the paper takes from other work


class PaperTable(NamedTuple):
    number: int
    subject: str
    study: str
    headings: Sequence[str]  # of the first cells
    entries: Sequence[Entry]
    columns: Sequence[Column] = ()  # none in a table of example captions


@cache
def published(study: str, data: str) -> dict[str, dict[str, float]]:
    """The paper's figures (x100), by label and metric."""
    return {
        label: dict(zip(figures.columns, values, strict=True))
        for table in load_study(study, "cpu").tables
        for figures in table.published
        if figures.data == data
        for label, values in figures.rows.items()
    }


def _columns(metrics: Sequence[str]) -> list[Column]:
    return [Column(metric) for metric in metrics]


_DECODERS = {
    "Baseline-A": "baseline-a",
    "Baseline-B": "baseline-b",
    "Attention": "attention",
    "RDNpos": "rdn-pos",
}
_ENCODERS = {"ResNet50": "resnet50", "ResNet101": "resnet101", "ResNeXt101": "resnext101_32x8d"}


def _by_encoder(recipe: str, *names: str) -> list[Entry]:
    lacking = "ResNet101 and ResNeXt101", NO_WEIGHTS
    return [
        Entry(
            [*names, name], f"{recipe}, {label}", obstacle=None if label == "resnet50" else lacking
        )
        for name, label in _ENCODERS.items()
    ]


def _by_decoder(number: int, subject: str, study: str, columns: list[Column]) -> PaperTable:
    entries = [entry for name, recipe in _DECODERS.items() for entry in _by_encoder(recipe, name)]
    return PaperTable(number, subject, study, ["Decoder", "CNN"], entries, columns)


DRPE_TABLES = [
    *(
        PaperTable(
            number,
            f"{name} on ciphertexts",
            "drpe-encrypted",
            ["CNN"],
            _by_encoder(recipe),
            _columns(DRPE_METRICS),
        )
        for number, (name, recipe) in enumerate(_DECODERS.items(), 2)
    ),
    _by_decoder(6, "plain photos", "drpe-plain", _columns(DRPE_METRICS[3:])),
    _by_decoder(
        7,
        "CIDEr under pixel loss",
        "drpe-robustness",
        [Column("CIDEr", f"{x:.0%} excluded", f", pixel_loss={x}") for x in (0.2, 0.4, 0.6)],
    ),
    _by_decoder(
        8,
        "CIDEr under noise",
        "drpe-robustness",
        [Column("CIDEr", f"Weight of {x}", f", noise={x}") for x in (0.25, 0.5, 1.0)],
    ),
]

_CONVOLUTIONAL = {"CNN+CNN": "conv", "CNN+CNN+Att": "conv-attention"}
_TRANSFORMS = {
    "None": "none",
    "Random horizontal": "horizontal",
    "Random vertical": "vertical",
    "Random flip": "flip",
    "Random rotate": "rotate",
    "Random perspective": "perspective",
}
# The rows of table 1 that are other authors' work: BLEU-1 to BLEU-4, then METEOR.
_QUOTED = {
    FLICKR8K: {
        "Karpathy et al.": (57.9, 38.3, 24.5, 16.0),
        "Vinyals et al.": (63, 41, 27),
        "Xu et al.": (67, 44.8, 29.9, 19.5, 18.93),
    },
    FLICKR30K: {
        "Mao et al.": (60, 41, 2.8, 19),
        "Donahue et al.": (58.72, 39.06, 25.12, 16.46),
        "Karpathy et al.": (57.3, 36.9, 24.0, 15.7),
        "Vinyals et al.": (66.3, 42.3, 27.7, 18.3),
        "Xu et al.": (66.7, 43.4, 28.8, 19.1, 18.49),
    },
}
_OBSTACLES = {FLICKR8K: None, FLICKR30K: (FLICKR30K, NO_PHOTOS)}


def _against_others(data: str) -> list[Entry]:
    quoted = [
        Entry([data, name], quoted=dict(zip(CONV_METRICS, values, strict=False)))
        for name, values in _QUOTED[data].items()
    ]
    best = {"CNN+CNN": "conv, blocks=1", "CNN+CNN+Att": "conv-attention, blocks=2"}
    return quoted + [Entry([data, name], best[name], data, _OBSTACLES[data]) for name in best]


def _by_depth(data: str) -> list[Entry]:
    return [
        Entry([name, str(blocks)], f"{recipe}, blocks={blocks}", data, _OBSTACLES[data])
        for name, recipe in _CONVOLUTIONAL.items()
        for blocks in (1, 2, 3, 4)
    ]


def _by_length(name: str, recipe: str) -> list[Entry]:
    return [Entry([name, str(n)], f"{recipe}, max_words={n}") for n in range(10, 45, 5)]


_BY_TRANSFORM = [
    Entry([name, transform], f"{recipe}, augment={augment}")
    for name, recipe in _CONVOLUTIONAL.items()
    for transform, augment in _TRANSFORMS.items()
]
_SCORES = _columns(CONV_METRICS)
_DEPTH, _TRANSFORM, _LENGTH = (["Model", x] for x in ("Layers", "Transform", "Most words"))

CONV_TABLES = [
    PaperTable(
        1,
        "against other methods",
        "conv-depth",
        ["Data", "Method"],
        _against_others(FLICKR8K) + _against_others(FLICKR30K),
        _SCORES,
    ),
    PaperTable(2, "depth, on Flickr8k", "conv-depth", _DEPTH, _by_depth(FLICKR8K), _SCORES),
    PaperTable(3, "depth, on Flickr30k", "conv-depth", _DEPTH, _by_depth(FLICKR30K), _SCORES),
    PaperTable(4, "captions by depth, on Flickr8k", "conv-depth", _DEPTH, _by_depth(FLICKR8K)),
    PaperTable(5, "captions by depth, on Flickr30k", "conv-depth", _DEPTH, _by_depth(FLICKR30K)),
    PaperTable(6, "image transforms", "conv-augmentation", _TRANSFORM, _BY_TRANSFORM, _SCORES),
    PaperTable(
        7,
        "captions by transform",
        "conv-augmentation",
        _TRANSFORM,
        [entry for entry in _BY_TRANSFORM if not entry.label.endswith("=none")],
    ),
    PaperTable(
        8,
        "sentence length",
        "conv-length",
        _LENGTH,
        _by_length("CNN+CNN", "conv") + _by_length("CNN+LSTM", "lstm"),
        _SCORES,
    ),
    PaperTable(
        9, "captions by sentence length", "conv-length", _LENGTH, _by_length("CNN+CNN", "conv")
    ),
]

PAPERS = {"DRPE": DRPE_TABLES, "Convolution": CONV_TABLES}
