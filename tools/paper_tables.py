"""The papers' tables in Markdown, with our figures under theirs, and the list of those tables."""

import re
from collections import Counter
from collections.abc import Sequence

from papers import Column, Entry, PaperTable, published
from stored_results import BUDGETS, FLICKR8K, Store, StoredStudy

from veilcap.metrics.headings import HEADINGS
from veilcap.studies.layout import score_cell
from veilcap.studies.results import COMPARED

_DEPARTURES = {
    "paper": "the paper's recipe and encoder",
    "cpu": "shorter training and other encoder weights",
}


def markdown(headings: Sequence[str], lines: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(x)} |" for x in [headings, ["---"] * len(headings), *lines])


def runs_of(store: Store, table: PaperTable, entry: Entry) -> list[StoredStudy]:
    """The stored studies that have any figure of this entry, the paper's budget first."""
    labels = [entry.label + column.suffix for column in table.columns] or [entry.label]
    studies = store.studies(table.study, entry.data)
    return [study for study in studies if any(study.row(label) for label in labels)]


def contents(store: Store, paper: str, tables: Sequence[PaperTable]) -> str:
    lines = []
    for table in tables:
        anchor = re.sub(r"[^\w -]", "", _heading(paper, table).lower()).replace(" ", "-")
        link = f"[Table {table.number}](#{anchor}): {table.subject}"
        lines.append([link, _status(store, table), _why_not_run(store, table)])
    return markdown(["Table", "Status", "Not run"], lines)


def section(store: Store, paper: str, table: PaperTable) -> str:
    body = _scores(store, table) if table.columns else _captions(store, table)
    blocks = [f"### {_heading(paper, table)}", body]
    for data in dict.fromkeys(entry.data for entry in _missing(store, table)):
        folder = "paper" if data == FLICKR8K else f"paper-{data.lower()}"
        command = f"veilcap study {table.study} --data {data.lower()} --budget paper -o {folder}"
        blocks.append(f"To run the missing rows: `{command}`")
    return "\n\n".join(blocks)


def _heading(paper: str, table: PaperTable) -> str:
    return f"{paper} table {table.number}: {table.subject}"


def _missing(store: Store, table: PaperTable) -> list[Entry]:
    return [x for x in table.entries if not x.quoted and not runs_of(store, table, x)]


def _status(store: Store, table: PaperTable) -> str:
    own = [runs_of(store, table, entry) for entry in table.entries if not entry.quoted]
    best = Counter(studies[0].budget for studies in own if studies)
    if not best:
        return "**Not run**"
    parts = [f"{best[x]} of {len(own)} rows with {_DEPARTURES[x]}" for x in BUDGETS if best[x]]
    verdict = "Reproduced" if best.total() == len(own) else "Reproduced in part"
    if best["cpu"]:
        verdict += ", with departures"
    return f"**{verdict}:** {'; '.join(parts)}"


def _why_not_run(store: Store, table: PaperTable) -> str:
    reasons = [
        ": ".join(entry.obstacle or (" ".join(entry.names), "its turn has not come"))
        for entry in _missing(store, table)
    ]
    return "; ".join(dict.fromkeys(reasons))


def _scores(store: Store, table: PaperTable) -> str:
    # Only the DRPE paper leaves it open which form of CIDEr it reports.
    both_ciders = table.study.startswith("drpe")
    lines = []
    for entry in table.entries:
        studies = [] if entry.quoted else runs_of(store, table, entry)
        source = "Quoted" if entry.quoted else "Paper" if studies else "Paper; **not run**"
        lines.append([*entry.names, source, *(_theirs(table, entry, x) for x in table.columns)])
        blank = [""] * len(entry.names)
        for study in studies:
            cells = [_ours(study, entry, column) for column in table.columns]
            lines.append([*blank, f"**Ours**, `{study.budget}` budget", *cells])
            originals = [_original_cider(study, entry, column) for column in table.columns]
            if both_ciders and any(originals):
                lines.append([*blank, "↳ by the original CIDEr", *originals])
    headings = [x.heading or HEADINGS[x.metric].removesuffix("-D") for x in table.columns]
    return markdown([*table.headings, "Source", *headings], lines)


def _theirs(table: PaperTable, entry: Entry, column: Column) -> str:
    if entry.quoted:
        return f"{entry.quoted[column.metric]:g}" if column.metric in entry.quoted else ""
    return f"{published(table.study, entry.data)[entry.label + column.suffix][column.metric]:.2f}"


def _ours(study: StoredStudy, entry: Entry, column: Column) -> str:
    row = study.row(entry.label + column.suffix)
    if row is None:
        return "not run"
    cell = score_cell(row, column.metric)
    details = cell.details if column.metric in COMPARED else ()
    return " ".join([f"**{cell.value}**", *details]) if cell.value else ""


def _original_cider(study: StoredStudy, entry: Entry, column: Column) -> str:
    row = study.row(entry.label + column.suffix)
    value = study.original_cider(row) if row and column.metric == "CIDEr" else None
    return "" if value is None else f"**{100 * value:.1f}**"


def _captions(store: Store, table: PaperTable) -> str:
    samples = {}
    for entry in table.entries:
        for study in runs_of(store, table, entry)[:1]:
            first_seed = study.row(entry.label)["results"][0]
            samples[(*entry.names, f"`{study.budget}`")] = study.results[first_seed].samples
    if not samples:
        return "**Not run.**"
    photos = list(next(iter(samples.values())))
    lines = [[*names, *(found[photo] for photo in photos)] for names, found in samples.items()]
    return markdown([*table.headings, "Budget", *(f"`{photo}`" for photo in photos)], lines)
