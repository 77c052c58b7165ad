"""A study's tables as lines of plain cells, which each report format then escapes."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from veilcap.audit.measures import LABELS, figure
from veilcap.evaluation.evaluate import CONTROL_LABELS, OTHER_INPUTS
from veilcap.metrics.headings import HEADINGS
from veilcap.studies.results import COMPARED

Json = dict[str, Any]
READING_NOTE = (
    "Scores are x100, on the test split. In brackets: a 95% bootstrap interval over the test "
    "photos. A change is starred when its paired interval leaves out zero. Intervals do not "
    "cover the luck of training: with several seeds, a score and its interval are means over "
    "them, and sd is the standard deviation between them."
)


class Cell(NamedTuple):
    value: str = ""
    details: tuple[str, ...] = ()


class Line(NamedTuple):
    label: str
    kind: str  # "ours", "published", "control" or "missing"
    cells: list[Cell]


@dataclass(frozen=True)
class Sheet:
    title: str
    headings: list[str]
    lines: list[Line]
    notes: list[str]


def describe_run(document: Json) -> str:
    splits = ", ".join(f"{count:,} {name}" for name, count in document["data"]["splits"].items())
    smoke = " That budget only checks that the study runs: its scores mean nothing."
    return (
        f"Data: {document['data']['name']} ({splits}). Seeds: {document['seeds']}. "
        f"Budget: {document['budget']}.{smoke if document['budget'] == 'smoke' else ''}"
    )


def sheets_of(table: Json) -> list[Sheet]:
    return [lay_out(table), *([lay_out_measures(table)] if table.get("measures") else [])]


def lay_out_measures(table: Json) -> Sheet:
    found: Json = table["measures"]
    lines = [
        Line(label, "ours", [_measure_cell(measures.get(name)) for measures in found.values()])
        for name, label in LABELS.items()
        if any(name in measures for measures in found.values())
    ]
    note = (
        "Means over 16 test photos. In round brackets: the same for true noise. Of a field, the "
        "amplitude is measured. Passing these is no sign of safety."
    )
    return Sheet(f"{table['title']}: the usual measures", list(found), lines, [note])


def _measure_cell(found: Json | None) -> Cell:
    return Cell(figure(found["value"]), (f"({figure(found['noise'])})",)) if found else Cell()


def lay_out(table: Json) -> Sheet:
    rows = table["rows"]
    present = {
        name for row in rows for part in ("scores", "published") for name in row.get(part, ())
    }
    metrics = [name for name in HEADINGS if name in present]
    compared = COMPARED if any("difference" in row for row in rows) else ()

    def cells(figures: Json) -> list[Cell]:
        return [score_cell(figures, name) for name in metrics] + [
            change_cell(figures, n) for n in compared
        ]

    lines = []
    for row in rows:
        label, published = row["label"], cells({"scores": row.get("published", {})})
        if "not_run" in row:
            suffix = "not run; published" if "published" in row else "not run"
            lines.append(Line(f"{label} ({suffix})", "missing", published))
            continue
        lines.append(Line(label, "ours", cells(row)))
        if OTHER_INPUTS in row:
            lines.append(Line(CONTROL_LABELS[OTHER_INPUTS], "control", cells(row[OTHER_INPUTS])))
        if "published" in row:
            lines.append(Line("published", "published", published))
    headings = [HEADINGS[name] for name in metrics] + [f"{HEADINGS[n]} change" for n in compared]
    return Sheet(table["title"], headings, lines, _notes(table))


def score_cell(figures: Json, metric: str) -> Cell:
    if metric not in figures["scores"]:
        return Cell()
    details = []
    if "intervals" in figures:
        details.append("[{:.1f}, {:.1f}]".format(*(100 * x for x in figures["intervals"][metric])))
    if "deviation" in figures:
        details.append(f"sd {100 * figures['deviation'][metric]:.1f}")
    return Cell(f"{100 * figures['scores'][metric]:.1f}", tuple(details))


def change_cell(figures: Json, metric: str) -> Cell:
    if "difference" not in figures:
        return Cell()
    change = figures["difference"][metric]
    value, low, high = (100 * x for x in (change["value"], *change["interval"]))
    # BLEU's smoothing keeps two scores of zero a hair apart, in every resample.
    star = "*" if (low > 0 or high < 0) and round(value, 1) else ""
    return Cell(f"{value:+z.1f}{star}", (f"[{low:+z.1f}, {high:+z.1f}]",))


def _notes(table: Json) -> list[str]:
    rows, notes = table["rows"], []
    damaged = [row for row in rows if "against" in row and row.get("damaged")]
    whole = [row for row in rows if "against" in row and row not in damaged]
    if any(row.get("lens") for row in whole):
        notes.append(
            "Lens: the test photos are encrypted, and read through a lens that was learned from "
            "training ciphertexts with no key. Its change is from the same model on plain photos."
        )
    elif whole:
        notes.append(f"Changes are from the row {whole[0]['against']}.")
    if any(row.get("attacked") for row in whole):
        notes.append(
            "Attacked: the model of plain photos, on test ciphertexts that were opened with no "
            "key: by a lens from 16 training ciphertexts for DRPE, and otherwise by 16 known pairs."
        )
    if damaged:
        notes.append("A damaged row's change is from the same model without damage.")
    if any(OTHER_INPUTS in row for row in rows):
        notes.append(
            f"{CONTROL_LABELS[OTHER_INPUTS].capitalize()}: the model above, with each photo's "
            "input swapped for another's; its change is from that model."
        )
    notes += [
        f'The best single sentence: "{row["sentence"]}".' for row in rows if "sentence" in row
    ]
    if "published_in" in table:
        notes.append(f"Published: {table['published_in']}.")
    reasons = dict.fromkeys(row["not_run"] for row in rows if "not_run" in row)
    return notes + [f"Not run: {reason}." for reason in reasons]
