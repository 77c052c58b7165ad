"""What is kept of a finished run, and the results file that holds it."""

import base64
import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilcap.base.errors import FormatError
from veilcap.base.files import read_versioned
from veilcap.base.settings import Settings
from veilcap.metrics import Scores
from veilcap.metrics.scores import bootstrap_draws

FORMAT, VERSION = "veilcap-study", 2
COMPARED = ("Bleu_4", "CIDEr")


class Measured(Settings):
    """One system's test scores, on the reference scorer's scale."""

    corpus: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    signature: str
    # Bootstrap draws as base64 float16. All systems resample the same photos, so that any two
    # can be compared in pairs long after their captions are gone.
    draws: dict[str, str]

    @classmethod
    def of(cls, scores: Scores) -> "Measured":
        draws = bootstrap_draws(scores)
        return cls(
            corpus=scores.corpus,
            intervals={
                name: (round(low, 5), round(high, 5))
                for name, (low, high) in scores.intervals().items()
            },
            signature=scores.signature,
            draws={
                name: base64.b64encode(draws[name].astype("<f2").tobytes()).decode()
                for name in COMPARED
            },
        )

    def resampled(self, metric: str) -> NDArray[np.float64]:
        return np.frombuffer(base64.b64decode(self.draws[metric]), "<f2").astype(np.float64)


class Result(Settings):
    run: str  # the run folder's name
    recipe: dict[str, Any]
    input: str
    damage: dict[str, float]
    test: Measured
    controls: dict[str, Measured]
    best_sentence: str | None
    best_epoch: int
    curves: dict[str, list[float]]  # by epoch: the training loss and the dev scores
    training_seconds: float
    samples: dict[str, str]  # the captions of a few test photos, by id
    skipped: int  # files that could not be read

    @property
    def training(self) -> str:
        """Tells apart two trainings of one run, which can end several points apart.

        It is made from the training's log, since results of every format hold that.
        """
        record = json.dumps([self.curves, self.best_epoch, self.training_seconds], sort_keys=True)
        return hashlib.sha256(record.encode()).hexdigest()[:12]


def full_name(name: str, result: Result) -> str:
    """Names a result together with the training that gave it."""
    return f"{name}@{result.training}"


def captions_file(folder: Path, name: str, result: Result) -> Path:
    return folder / "captions" / f"{full_name(name, result)}.json"


def read_results(file: Path) -> dict[str, Result]:
    stored = read_versioned(file, FORMAT, VERSION).get("results")
    if not isinstance(stored, dict):
        raise FormatError(f"{file}: is damaged: it has no table of results")
    return {name: Result.parse(result, file, name) for name, result in stored.items()}


def version_in(folder: Path) -> int:
    """A folder's studies keep their first format, since the digest of the data names results."""
    versions = [VERSION]
    for file in folder.glob("*.json"):
        with suppress(FormatError, OSError):
            versions.append(read_versioned(file, FORMAT, VERSION)["version"])
    return min(versions)


def results_beside(file: Path) -> list[tuple[str, Result]]:
    """The results of the other studies in the same folder, which often share rows."""
    found: list[tuple[str, Result]] = []
    for other in sorted(set(file.parent.glob("*.json")) - {file}):
        with suppress(FormatError, OSError):  # any other JSON file is none of our business
            found += read_results(other).items()
    return found
