"""The studies kept in docs/results/, and how a finished one gets there.

Those of Flickr8k at the `cpu` budget lie in that folder. Others lie in a folder within it that
is named for the budget and the data, such as paper/ or cpu-flickr30k/.
"""

import functools
import json
import math
from dataclasses import dataclass
from pathlib import Path

from original_cider import both_ciders

from veilcap.base.files import write_atomic
from veilcap.datasets import read_dataset
from veilcap.studies.grid import bundled_studies, load_study
from veilcap.studies.layout import Json
from veilcap.studies.results import Result, captions_file, full_name, read_results
from veilcap.training.recipe import flatten

STORE = Path(__file__).parents[1] / "docs" / "results"
BUDGETS = "paper", "cpu"
FLICKR8K, FLICKR30K = "Flickr8k", "Flickr30k"
_BY_TRAINING_PHOTOS = {6000: FLICKR8K, 29000: FLICKR30K}
_ORIGINAL_CIDERS = "original-cider.json"  # by the full name of a result
_SET_BY_THE_RUN = {"training.seed", "encoder.revision", "encoder.sha256"}


@dataclass(frozen=True)
class StoredStudy:
    budget: str
    tables: list[Json]
    results: dict[str, Result]
    original_ciders: dict[str, float]

    def row(self, label: str) -> Json | None:
        """The first row with that label that was run."""
        rows = (row for table in self.tables for row in table["rows"])
        return next((row for row in rows if row["label"] == label and "scores" in row), None)

    def original_cider(self, row: Json) -> float | None:
        """The mean over the row's seeds, if all of them have one."""
        names = [full_name(name, self.results[name]) for name in row["results"]]
        if not all(name in self.original_ciders for name in names):
            return None
        return sum(self.original_ciders[name] for name in names) / len(names)


class Store:
    def __init__(self, root: Path = STORE) -> None:
        self.root = root
        self._read = functools.cache(_read_study)

    def folder(self, budget: str, data: str) -> Path:
        if data != FLICKR8K:
            return self.root / f"{budget}-{data.lower()}"
        return self.root if budget == "cpu" else self.root / budget

    def studies(self, name: str, data: str = FLICKR8K) -> list[StoredStudy]:
        """One for each budget that it was run at, the paper's first."""
        files = [self.folder(budget, data) / f"{name}.json" for budget in BUDGETS]
        return [self._read(file) for file in files if file.exists()]

    def keep(self, folder: Path, references: Path | None) -> None:
        """Copy the studies of `folder`. With `references`, also score their captions."""
        for name in bundled_studies():
            source = folder / f"{name}.json"
            if not source.exists():
                continue
            document, results = json.loads(source.read_bytes()), read_results(source)
            data = _data_of(source, document)
            _check_recipes(source, document, results)
            stored = self.folder(document["budget"], data) / source.name
            if stored.exists() and not _full_names(read_results(stored)) <= _full_names(results):
                raise SystemExit(
                    f"{source}: lacks results that {stored} holds. Resume from a copy."
                )
            write_atomic(stored, json.dumps(document, separators=(",", ":")) + "\n", overwrite=True)
            if references and (ciders := _score_captions(folder, results, references)):
                text = json.dumps(_read_ciders(stored.parent) | ciders, indent=1, sort_keys=True)
                write_atomic(stored.with_name(_ORIGINAL_CIDERS), text + "\n", overwrite=True)
            self._read.cache_clear()


def _read_study(file: Path) -> StoredStudy:
    document = json.loads(file.read_bytes())
    results, ciders = read_results(file), _read_ciders(file.parent)
    return StoredStudy(document["budget"], document["tables"], results, ciders)


def _read_ciders(folder: Path) -> dict[str, float]:
    file = folder / _ORIGINAL_CIDERS
    return json.loads(file.read_bytes()) if file.exists() else {}


def _full_names(results: dict[str, Result]) -> set[str]:
    return {full_name(name.partition("@")[0], result) for name, result in results.items()}


def _data_of(source: Path, document: Json) -> str:
    photos = document["data"]["splits"].get("train", 0)
    if photos not in _BY_TRAINING_PHOTOS:
        raise SystemExit(f"{source}: has {photos:,} training photos, unlike either paper's data")
    return _BY_TRAINING_PHOTOS[photos]


def _check_recipes(source: Path, document: Json, results: dict[str, Result]) -> None:
    """A run that `--set` has changed must not pass for its budget's."""
    if document["budget"] not in BUDGETS:
        raise SystemExit(f"{source}: its budget is {document['budget']}, not paper or cpu")
    tables = load_study(source.stem, document["budget"]).tables
    planned = {row.label: row for table in tables for row in table.rows if not row.trained}
    for row in (row for table in document["tables"] for row in table["rows"]):
        if row["label"] not in planned:
            continue
        expected = flatten(planned[row["label"]].recipe.model_dump(mode="json"))
        for name in row["results"]:
            for setting, value in flatten(results[name].recipe).items():
                if setting not in _SET_BY_THE_RUN and value != expected.get(setting):
                    raise SystemExit(
                        f"{source}: {row['label']} has {setting}={value}, and its budget has "
                        f"{expected.get(setting)}"
                    )


def _score_captions(folder: Path, results: dict[str, Result], data: Path) -> dict[str, float]:
    """The original CIDEr of each result whose captions are in the folder."""
    references = {x.id: x.captions for x in read_dataset(data, need_photos=False).examples}
    ciders = {}
    for name, result in results.items():
        file = captions_file(folder, name, result)
        if not file.exists():
            continue
        captions = {x["image_id"]: x["caption"] for x in json.loads(file.read_bytes())}
        cider_d, original = both_ciders(captions, references)
        if not math.isclose(cider_d, result.test.corpus["CIDEr"], abs_tol=1e-6):
            raise SystemExit(f"{file}: with {data}, does not give the study's CIDEr-D")
        ciders[full_name(name, result)] = round(original, 6)
    return ciders
