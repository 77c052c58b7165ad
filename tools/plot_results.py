"""The figure of docs/results.md: our scores against the published ones."""

from collections import defaultdict
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from paper_tables import runs_of
from papers import PAPERS, PaperTable, published
from stored_results import Store

# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLOURS = {
    "DRPE: ciphertexts (tables 2-5)": "#d55e00",
    "DRPE: plain photos (table 6)": "#0072b2",
    "DRPE: pixel loss, noise (tables 7, 8)": "#cc79a7",
    "Convolution paper": "#009e73",
}
_MARKERS = {
    "cpu": ("Our cpu budget", {"marker": "o", "markersize": 4.5, "alpha": 0.6}),
    "paper": ("The paper's recipe", {"marker": "D", "markersize": 6, "markeredgecolor": "black"}),
    "original": (
        "The same, by the original CIDEr",
        {"marker": "D", "markersize": 6, "markerfacecolor": "none", "markeredgewidth": 1.4},
    ),
}
_PANELS = {"Bleu_4": ("BLEU-4", (5, 25)), "CIDEr": ("CIDEr", (5, 80))}


def _group(table: PaperTable) -> str:
    studies = ["drpe-encrypted", "drpe-plain", "drpe-robustness"]
    return list(_COLOURS)[studies.index(table.study) if table.study in studies else -1]


def _points(store: Store, metric: str) -> dict[tuple[str, str], set[tuple[float, float]]]:
    """(published, ours), by marker and group. A model that is in two tables is one point."""
    points = defaultdict(set)
    for table in (table for tables in PAPERS.values() for table in tables):
        columns = [column for column in table.columns if column.metric == metric]
        for entry in (entry for entry in table.entries if not entry.quoted):
            for study in runs_of(store, table, entry):
                for label in (entry.label + column.suffix for column in columns):
                    if (row := study.row(label)) is None:
                        continue
                    theirs = published(table.study, entry.data)[label][metric]
                    points[study.budget, _group(table)].add((theirs, 100 * row["scores"][metric]))
                    original = study.original_cider(row)
                    if original and metric == "CIDEr" and study.budget == "paper":
                        points["original", _group(table)].add((theirs, 100 * original))
    return points


def plot(store: Store, file: Path) -> None:
    figure = Figure((9, 5.4), layout="constrained")
    for axes, (metric, (title, limits)) in zip(figure.subplots(1, 2), _PANELS.items(), strict=True):
        axes.axline((0, 0), slope=1, color="#999999", linewidth=0.8)
        points = _points(store, metric)
        for kind, (_, style) in _MARKERS.items():
            for group, colour in reversed(_COLOURS.items()):
                if found := sorted(points[kind, group]):
                    axes.plot(*zip(*found, strict=True), linestyle="", color=colour, **style)
        axes.set(title=title, xlabel="Published", ylabel="Ours")
        axes.set(xlim=limits, ylim=limits)
        axes.locator_params(steps=[1, 5, 10])
        axes.spines[["top", "right"]].set_visible(False)
    groups = [
        Line2D([], [], linestyle="", marker="s", color=colour, label=group)
        for group, colour in _COLOURS.items()
    ]
    kinds = [
        Line2D([], [], linestyle="", color="#666666", label=label, **style)
        for label, style in _MARKERS.values()
    ]
    diagonal = Line2D([], [], color="#999999", linewidth=0.8, label="Equal to the paper")
    handles = [*groups, *kinds, diagonal]
    figure.legend(handles=handles, loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(file, dpi=110)
