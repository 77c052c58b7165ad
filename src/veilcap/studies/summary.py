"""From results to the tables that every report shows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import PurePath
from typing import Any

import numpy as np

from veilcap import __version__
from veilcap.base.errors import VeilcapError
from veilcap.datasets.selection import take_split
from veilcap.evaluation.evaluate import BEST_SENTENCE, CONTROL_LABELS, OTHER_INPUTS
from veilcap.storage.places import address
from veilcap.studies.ciphers import measured
from veilcap.studies.grid import Published, Row, Table
from veilcap.studies.plan import Plan
from veilcap.studies.results import COMPARED, FORMAT, Measured, Result

Json = dict[str, Any]
_NOT_IN_GRID = "not in this grid; see --budget paper"


def summarise(plan: Plan, results: Mapping[str, Result], failures: Mapping[str, str]) -> Json:
    dataset, tables = plan.dataset, []
    for table in plan.study.tables:
        published = sorted(table.published, key=lambda x: abs(x.photos - len(dataset.examples)))
        nearest = published[0] if published else None
        tables.append(_with_published(table.title, _rows(table, plan, results, failures), nearest))
        if table.ciphers:
            tables[-1]["measures"] = _measures(table, plan)
        for figures in published[1:]:
            reason = f"needs --data with {figures.data}"
            tables.append(_with_published(f"{table.title}: {figures.data}", [], figures, reason))
    return {
        "format": FORMAT,
        "version": plan.version,
        "veilcap": __version__,
        "study": plan.study.name,
        "title": plan.study.title,
        "budget": plan.study.budget,
        "seeds": plan.seeds,
        "data": {
            "name": PurePath(address(dataset.path)).name,
            "splits": dict(Counter(example.split for example in dataset.examples)),
        },
        "failures": dict(failures),
        "tables": tables,
    }


def _measures(table: Table, plan: Plan) -> Json:
    test, size = take_split(plan.dataset, "test"), table.rows[0].recipe.encoder.size
    found = {}
    for cipher in table.ciphers:
        with suppress(VeilcapError):  # its rows say why
            found[cipher.label] = measured(plan.sealing(cipher), test, size)
    return found


def _rows(
    table: Table, plan: Plan, results: Mapping[str, Result], failures: Mapping[str, str]
) -> list[Json]:
    names = {
        r.label: [plan.trial(r, seed).result for seed in range(plan.seeds)] for r in table.rows
    }
    done = {label: [x for x in dict.fromkeys(names[label]) if x in results] for label in names}
    tests = {label: [results[name].test for name in done[label]] for label in names}

    def compared(row: Row) -> tuple[list[Measured], list[Measured]]:
        """The row's results, and those that it is compared with."""
        ours, theirs = (
            [results[x] for x in done.get(y or "", ())] for y in (row.label, row.against)
        )
        if row.lens or row.damage or row.attacked:  # on the same trainings, or not at all
            shared = {result.run for result in ours} & {result.run for result in theirs}
            ours, theirs = ([x for x in side if x.run in shared] for side in (ours, theirs))
        return [result.test for result in ours], [result.test for result in theirs]

    rows = []
    for row in table.rows:
        entry: Json = {"label": row.label, "results": done[row.label]}
        if not done[row.label]:
            reasons = [failures[name] for name in names[row.label] if name in failures]
            rows.append(entry | {"not_run": reasons[0] if reasons else "its turn has not come"})
            continue
        entry |= {"damaged": bool(row.damage)} | ({"lens": True} if row.lens else {})
        entry |= {"attacked": True} if row.attacked else {}
        entry |= _scores(tests[row.label]) | _change(*compared(row), row.against)
        controls = [results[name].controls for name in done[row.label]]
        if all(controls):
            wrong = [control[OTHER_INPUTS] for control in controls]
            entry[OTHER_INPUTS] = _scores(wrong) | _change(wrong, tests[row.label], row.label)
        rows.append(entry)
    for row in table.rows:  # the sentence is the same for every model, so one row serves
        for result in (results[name] for name in done[row.label] if results[name].controls):
            reference = row.against or row.label
            entry = {"label": f"control: {CONTROL_LABELS[BEST_SENTENCE]}", "results": []}
            sentence = [result.controls[BEST_SENTENCE]]
            entry |= _scores(sentence) | _change(sentence, tests[reference], reference)
            return [*rows, entry | {"sentence": result.best_sentence}]
    return rows


def _scores(seeds: Sequence[Measured]) -> Json:
    """Means over seeds. Intervals resample the test photos; `deviation` is between seeds."""
    metrics = [name for name in seeds[0].corpus if all(name in seed.corpus for seed in seeds)]
    values = {name: [seed.corpus[name] for seed in seeds] for name in metrics}
    figures: Json = {
        "scores": {name: float(np.mean(values[name])) for name in metrics},
        "intervals": {
            name: np.mean([seed.intervals[name] for seed in seeds], axis=0).round(5).tolist()
            for name in metrics
        },
    }
    if len(seeds) > 1:
        figures["deviation"] = {name: float(np.std(values[name], ddof=1)) for name in metrics}
    return figures


def _change(ours: Sequence[Measured], theirs: Sequence[Measured], against: str | None) -> Json:
    # The signature's last field is a digest of the references: pairs need the same photos.
    references = {measured.signature.rpartition("|")[2] for measured in (*ours, *theirs)}
    if not theirs or len(references) > 1:
        return {}
    differences = {name: difference(ours, theirs, name) for name in COMPARED}
    return {"against": against, "difference": differences}


def difference(ours: Sequence[Measured], theirs: Sequence[Measured], metric: str) -> Json:
    """A paired bootstrap over the test photos."""
    values = [np.mean([seed.corpus[metric] for seed in side]) for side in (ours, theirs)]
    draws = [np.mean([seed.resampled(metric) for seed in side], axis=0) for side in (ours, theirs)]
    interval = np.percentile(draws[0] - draws[1], [2.5, 97.5])
    return {"value": float(values[0] - values[1]), "interval": interval.round(5).tolist()}


def _with_published(
    title: str, rows: list[Json], figures: Published | None, reason: str = _NOT_IN_GRID
) -> Json:
    """Published figures go beside our rows; those with no row of ours get one marked not run."""
    if figures is None:
        return {"title": title, "rows": rows}
    by_label = {row["label"]: row for row in rows}
    for label, values in figures.rows.items():
        row = by_label.setdefault(label, {"label": label, "results": [], "not_run": reason})
        scaled = [round(value / 100, 6) for value in values]
        row["published"] = dict(zip(figures.columns, scaled, strict=True))
    source = f"{figures.source}, on {figures.data}"
    return {"title": title, "published_in": source, "rows": list(by_label.values())}
