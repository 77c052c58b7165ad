"""Copy finished studies into docs/results/, and write the tables and figure of docs/results.md.

python tools/results.py [STUDIES] [--data DATA]

The page's prose is edited by hand. Only what lies between <!-- begin NAME --> and <!-- end --> is
written here.
"""

import argparse
import re
from pathlib import Path

from claims import CLAIMS, LEAST_SEEDS, judge, seed_deviations
from paper_tables import contents, markdown, section
from papers import PAPERS
from plot_results import plot
from stored_results import STORE, Store

from veilcap.base.files import write_atomic
from veilcap.evaluation.evaluate import CONTROL_LABELS, OTHER_INPUTS
from veilcap.metrics.headings import HEADINGS
from veilcap.studies.grid import bundled_studies
from veilcap.studies.layout import Json, change_cell, lay_out_measures, score_cell
from veilcap.studies.results import COMPARED

PAGE, FIGURE = STORE.with_name("results.md"), STORE.with_name("images") / "results.png"
_BLOCK = re.compile(r"<!-- begin (.+?) -->.*?<!-- end -->", re.DOTALL)
_METRICS = "Bleu_4", "METEOR", "ROUGE_L", "CIDEr"


def render(page: str, store: Store) -> str:
    def fill(found: re.Match[str]) -> str:
        return f"<!-- begin {found[1]} -->\n\n{_block(found[1], store)}\n\n<!-- end -->"

    return _BLOCK.sub(fill, page)


def _block(name: str, store: Store) -> str:
    match name.split(": "):
        case ["contents", paper]:
            return contents(store, paper, PAPERS[paper])
        case ["tables", paper]:
            return "\n\n".join(section(store, paper, table) for table in PAPERS[paper])
        case ["claims"]:
            return _claims(store)
        case ["rows" | "rows and controls" as kind, study, title]:
            return _rows(store, study, title, with_controls=kind != "rows")
    raise SystemExit(f"{PAGE}: no block is called {name!r}")


def _claims(store: Store) -> str:
    # Each study keeps to its own results: another may hold a second training of the same run.
    studies = {
        name: {
            row["label"]: [study.results[key] for key in row["results"]]
            for table in study.tables
            for row in table["rows"]
            if row["results"]
        }
        for name in bundled_studies()
        for study in store.studies(name)
        if study.budget == "cpu"
    }
    rows = [row for study in studies.values() for row in study.values()]
    floors = {kind: seed_deviations(rows, kind) for kind in dict.fromkeys(x.input for x in CLAIMS)}
    lines = [[x.text, *judge(x, studies.get(x.study, {}), floors[x.input])] for x in CLAIMS]
    noise = "; ".join(f"on {kind}s, {_floor(floor)}" for kind, floor in floors.items())
    return (
        f"{markdown(['Claim', 'Verdict', 'Evidence'], lines)}\n\n"
        f"The noise floor, as the deviation between {LEAST_SEEDS} seeds of one row: {noise}."
    )


def _floor(deviations: dict[str, float] | None) -> str:
    figures = (f"{100 * x:.1f} {HEADINGS[metric]}" for metric, x in (deviations or {}).items())
    return " and ".join(figures) or "not run"


def _rows(store: Store, name: str, title: str, with_controls: bool) -> str:
    """One table of a study, at each budget where it holds a comparison."""
    blocks = []
    for study in store.studies(name):
        [table] = [table for table in study.tables if table["title"] == title]
        rows = [x for x in table["rows"] if with_controls or not x["label"].startswith("control")]
        done = [row for row in rows if "scores" in row]
        if not any("against" in row for row in done):
            continue
        lines = []
        for row in [row for row in done if row.get("damaged")] or done:
            lines.append(_line(row["label"], row))
            if OTHER_INPUTS in row:
                lines.append(_line(f"↳ {CONTROL_LABELS[OTHER_INPUTS]}", row[OTHER_INPUTS]))
        headings = [HEADINGS[metric] for metric in _METRICS]
        blocks.append(markdown([f"At the `{study.budget}` budget", *headings, "Change"], lines))
        # The papers' own rows are marked in the papers' tables.
        if waiting := [x["label"] for x in rows if "not_run" in x and "published" not in x]:
            command = f'veilcap study {name} --budget {study.budget} --only "ROW"'
            blocks.append(f"**Not run:** {'; '.join(waiting)}. To run one: `{command} …`")
        blocks += _measures(table)
    return "\n\n".join(blocks) or f"**Not run.** To run it: `veilcap study {name} …`"


def _measures(table: Json) -> list[str]:
    if not table.get("measures"):
        return []
    sheet = lay_out_measures(table)
    lines = [[x.label, *(" ".join([y.value, *y.details]) for y in x.cells)] for x in sheet.lines]
    return [markdown(["Measure", *sheet.headings], lines), *sheet.notes]


def _line(label: str, figures: Json) -> list[str]:
    cells = [(score_cell(figures, name), name in COMPARED) for name in _METRICS]
    cells.append((change_cell(figures, "CIDEr"), True))
    return [label, *(" ".join([x.value.rstrip("*"), *x.details * whole]) for x, whole in cells)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("studies", nargs="?", type=Path, help="the folder that `study -o` wrote")
    parser.add_argument("--data", type=Path, help="its data set, to score the original CIDEr")
    arguments, store = parser.parse_args(), Store()
    if arguments.studies:
        store.keep(arguments.studies, arguments.data)
    write_atomic(PAGE, render(PAGE.read_text(encoding="utf-8"), store), overwrite=True)
    plot(store, FIGURE)


if __name__ == "__main__":
    main()
