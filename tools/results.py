"""Copy finished studies into docs/results/, and write the tables of docs/results.md from them.

python tools/results.py [STUDIES]
"""

import argparse
import json
from pathlib import Path

from claims import CLAIMS, LEAST_SEEDS, judge, seed_deviations

from veilcap.base.files import write_atomic
from veilcap.evaluation.evaluate import CONTROL_LABELS, OTHER_INPUTS
from veilcap.metrics.headings import HEADINGS
from veilcap.studies.grid import bundled_studies
from veilcap.studies.layout import Json, change_cell, lay_out_measures, score_cell
from veilcap.studies.results import COMPARED, Result, read_results

DOCS = Path(__file__).parents[1] / "docs"
STORE, PAGE = DOCS / "results", DOCS / "results.md"
MARK = "<!-- tools/results.py writes the rest of this page. -->"
_METRICS = "Bleu_4", "METEOR", "ROUGE_L", "CIDEr"


def keep(folder: Path) -> None:
    for name in bundled_studies():
        source, stored = folder / f"{name}.json", STORE / f"{name}.json"
        if not source.exists():
            continue
        document = json.loads(source.read_text())
        if document["budget"] != "cpu":
            raise SystemExit(f"{source}: its budget is {document['budget']}, and the page's is cpu")
        if stored.exists() and not read_results(stored).keys() <= document["results"].keys():
            raise SystemExit(f"{source}: lacks results that {stored} holds. Resume from a copy.")
        write_atomic(stored, json.dumps(document, separators=(",", ":")) + "\n", overwrite=True)


def render() -> str:
    """All that follows the mark."""
    names = sorted(bundled_studies(), key=lambda name: not name.startswith("drpe"))
    files = {name: file for name in names if (file := STORE / f"{name}.json").exists()}
    documents = {name: json.loads(file.read_text()) for name, file in files.items()}
    # A later study may have trained a row again, and the claims are about the first.
    results = {key: x for file in reversed(files.values()) for key, x in read_results(file).items()}
    blocks = ["## Claims", *_claims(documents, results)]
    for name in names:
        blocks.append(f"## `{name}`")
        tables = documents[name]["tables"] if name in documents else []
        seen: set[str] = set()
        blocks += [x for table in tables for x in _table(table, seen) + _measures(table)] or [
            "Not run."
        ]
    return "\n\n".join(blocks) + "\n"


def _claims(documents: dict[str, Json], results: dict[str, Result]) -> list[str]:
    studies = {
        name: {
            row["label"]: [results[key] for key in row["results"]]
            for table in document["tables"]
            for row in table["rows"]
            if row["results"]
        }
        for name, document in documents.items()
    }
    rows = [row for study in studies.values() for row in study.values()]
    floors = {kind: seed_deviations(rows, kind) for kind in dict.fromkeys(x.input for x in CLAIMS)}
    lines = [[x.text, *judge(x, studies.get(x.study, {}), floors[x.input])] for x in CLAIMS]
    noise = "; ".join(f"on {kind}s, {_floor(floor)}" for kind, floor in floors.items())
    return [
        _markdown(["Claim", "Verdict", "Evidence"], lines),
        f"The noise floor, as the deviation between {LEAST_SEEDS} seeds of one row: {noise}.",
    ]


def _floor(deviations: dict[str, float] | None) -> str:
    figures = (f"{100 * x:.1f} {HEADINGS[metric]}" for metric, x in (deviations or {}).items())
    return " and ".join(figures) or "not run"


def _table(table: Json, seen: set[str]) -> list[str]:
    """Leaves out undamaged rows beside damage, and all repeats but the row to compare with."""
    rows, lines = [row for row in table["rows"] if "scores" in row], []
    for row in [row for row in rows if row.get("damaged")] or rows:
        if (name := str(row["results"] or row["label"])) in seen and "against" in row:
            continue
        seen.add(name)
        lines.append(_line(row["label"], row))
        if OTHER_INPUTS in row:
            lines.append(_line(f"↳ {CONTROL_LABELS[OTHER_INPUTS]}", row[OTHER_INPUTS]))
    if not lines:
        return [f"**{table['title']}:** not run."]
    headings = ["Row", *(HEADINGS[name] for name in _METRICS), "CIDEr-D change", "Published"]
    notes = [f"Published: {table['published_in']}."] if "published_in" in table else []
    waiting = [x["label"] for x in table["rows"] if "not_run" in x and not _needs_more(x)]
    if waiting:
        shown = "; ".join(waiting) if len(waiting) <= 6 else f"{len(waiting)} more rows"
        notes.append(f"Not run: {shown}.")
    return [f"**{table['title']}**", _markdown(headings, lines), *[" ".join(notes)] * bool(notes)]


def _measures(table: Json) -> list[str]:
    if not table.get("measures"):
        return []
    sheet = lay_out_measures(table)
    lines = [[x.label, *(" ".join([y.value, *y.details]) for y in x.cells)] for x in sheet.lines]
    return [_markdown(["Measure", *sheet.headings], lines), *sheet.notes]


def _needs_more(row: Json) -> bool:
    """Other encoders or data, which the page names once."""
    return "--budget" in row["not_run"] or "--data" in row["not_run"]


def _line(label: str, figures: Json) -> list[str]:
    cells = [(score_cell(figures, name), name in COMPARED) for name in _METRICS]
    cells.append((change_cell(figures, "CIDEr"), True))
    texts = [" ".join([x.value.rstrip("*"), *x.details * whole]) for x, whole in cells]
    published = figures.get("published", {})
    theirs = ", ".join(f"{100 * published[x]:.1f}" for x in COMPARED if x in published)
    return [label, *texts, theirs]


def _markdown(headings: list[str], lines: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(x)} |" for x in [headings, ["---"] * len(headings), *lines])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("studies", nargs="?", type=Path, help="the folder that `study -o` wrote")
    if folder := parser.parse_args().studies:
        keep(folder)
    opening = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    write_atomic(PAGE, f"{opening}{MARK}\n\n{render()}", overwrite=True)


if __name__ == "__main__":
    main()
