"""`veilcap.estimate_study`, the Python twin of `study --dry-run`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from veilcap.base.files import StrPath
from veilcap.ciphers.drpe import Key
from veilcap.datasets import ReadOptions, read_dataset
from veilcap.models.backends.runtime import Runtime
from veilcap.studies.estimate import Estimator
from veilcap.studies.grid import load_study
from veilcap.studies.known import KnownResults
from veilcap.studies.plan import Plan


@dataclass(frozen=True)
class RowEstimate:
    """One row of a study, with one seed."""

    label: str
    seed: int
    seconds: float | None  #: None if its result is there already


@dataclass(frozen=True)
class StudyEstimate:
    """What is left of a study, and roughly how long it takes if no features are cached."""

    rows: list[RowEstimate]
    trainings: int  #: still to do; several rows may score the same trained model
    device: str

    @property
    def seconds(self) -> float:
        """The estimated time of all the rows that are still to run."""
        return sum(row.seconds or 0 for row in self.rows)


def estimate_study(
    name: StrPath,
    data: StrPath,
    output: StrPath,
    *,
    budget: str = "cpu",
    seeds: int = 1,
    settings: Mapping[str, Any] | None = None,
    only: str = "",
    images: StrPath | None = None,
    read: ReadOptions | None = None,
    encrypt_with: Key | StrPath | None = None,
    device: str = "auto",
    backend: str = "auto",
    precision: str = "auto",
) -> StudyEstimate:
    """List what `study` would run with the same arguments, and time a few steps of each row."""
    loaded = load_study(name, budget, settings)
    dataset = read_dataset(data, images, options=read or ReadOptions())
    plan = Plan(loaded, dataset, encrypt_with, seeds, Path(output))
    runtime = Runtime.choose(device, backend, precision, training=True)
    done, estimator = KnownResults(plan).current, Estimator(plan.dataset, runtime)
    rows, trainings = [], set()
    for trial in plan.trials(only):
        seconds = None
        if trial.result not in done:
            seconds = estimator.seconds(trial)
            trainings.add(trial.run)
        rows.append(RowEstimate(trial.row.label, trial.row.recipe.training.seed, seconds))
    return StudyEstimate(rows, len(trainings), str(runtime.device))
