"""The run folder.

run.json            what the run is trained on, and its result once it has finished
recipe.toml         the resolved recipe
log.jsonl           one line for each epoch
model/              the best model so far
teacher.jsonl       a teacher's labels, one line for each photo, if it is distilled
state.safetensors   what is needed to resume; removed at the end
"""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from veilcap.base.errors import FormatError, VeilcapError
from veilcap.base.files import PARTIAL_FILES, exclusive, read_versioned, write_atomic
from veilcap.base.settings import Settings
from veilcap.models.encoder_decoder.folder import RUN_MODEL_FOLDER
from veilcap.storage.finding import is_litter
from veilcap.training.recipe import Recipe, flatten, read_toml

FORMAT, VERSION = "veilcap-run", 2


class Agreement(Settings):
    """How far a student says what its teacher said."""

    teacher: str
    labels: int  # that were kept
    doubted: int
    held_out: int
    scores: dict[str, float]  # of the student's captions, against the held-out labels
    skipped: dict[str, str]  # photos that the teacher could not label


@dataclass(frozen=True)
class Run:
    """A finished training run. Pass its `folder` to `veilcap.load`."""

    folder: Path
    best_epoch: int
    dev: dict[str, float]  #: the best epoch's scores
    log: list[dict[str, Any]]  #: one entry for each epoch
    skipped: dict[str, str]  #: photos that could not be used, with the reasons
    agreement: Agreement | None = None  #: with the teacher, if there was one


class RunSummary(Settings):
    best_epoch: int
    dev: dict[str, float]
    skipped: dict[str, str]


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.model = path, path / RUN_MODEL_FOLDER
        self.state = path / "state.safetensors"
        self.labels = path / "teacher.jsonl"
        self._record, self._recipe = path / "run.json", path / "recipe.toml"
        self._log = path / "log.jsonl"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Take the folder, which must be new, empty or a run."""
        taken = self.path.exists() and not self._record.exists()
        if taken and not (self.path.is_dir() and all(map(is_litter, os.listdir(self.path)))):  # noqa: PTH208
            raise VeilcapError(f"{self.path}: exists, and is not a run. Choose a new folder.")
        if self._record.exists():
            self._read_record()  # another program's run.json is refused here
        with exclusive(self.path / ".lock", f"{self.path}: another process is training this run"):
            for folder in (self.path, self.model):  # what a killed process was writing
                for partial in folder.glob(PARTIAL_FILES):
                    partial.unlink()
            yield

    def claim(self, overwrite: bool) -> None:
        """Mark the folder as a run before labels go into it, so that it can be resumed."""
        if self.has_progress() and not (overwrite or self.labels.exists()):
            raise VeilcapError(
                f"{self.path}: holds a run that had no teacher. Choose a new folder, or pass "
                "--overwrite to start again."
            )
        if not self._record.exists():
            self._write_record({"format": FORMAT, "version": VERSION})

    def version(self) -> int:
        """A run keeps the format that it began with, since that decides its digest of the data."""
        return int(self._read_record()["version"]) if self._record.exists() else VERSION

    def has_progress(self) -> bool:
        finished = self._record.exists() and "result" in self._read_record()
        return finished or self.state.exists() or self.model.exists()

    def recipe(self) -> Recipe:
        self._read_record()  # refuses a newer format first
        return Recipe.parse(read_toml(self._recipe), self._recipe)

    def require_same(self, recipe: Recipe, data: dict[str, Any]) -> None:
        before, now = (flatten(x.model_dump(exclude={"start"})) for x in (self.recipe(), recipe))
        changes = [
            f"{name} was {before.get(name)!r}, now {value!r}"
            for name, value in now.items()
            if before.get(name) != value
        ]
        if self._read_record().get("data") != data:
            changes.append("the photos, captions, text, key or starting model differ")
        if changes:
            raise VeilcapError(
                f"{self.path}: holds another run ({'; '.join(changes)}). Choose a new folder, or "
                "pass --overwrite to start again."
            )

    def start(self, recipe: Recipe, data: dict[str, Any], version: int) -> None:
        """Begin afresh. Only a run's own files are removed."""
        self.state.unlink(missing_ok=True)
        if self.model.exists():
            shutil.rmtree(self.model)
        self._log.unlink(missing_ok=True)
        self._write_record({"format": FORMAT, "version": version, "data": data})
        write_atomic(self._recipe, recipe.to_toml(), overwrite=True)

    def write_log(self, entries: list[dict[str, Any]]) -> None:
        write_atomic(self._log, "".join(json.dumps(e) + "\n" for e in entries), overwrite=True)

    def finish(self, result: RunSummary) -> None:
        self._write_record(self._read_record() | {"result": result.model_dump()})
        self.state.unlink(missing_ok=True)

    def add_agreement(self, agreement: Agreement) -> None:
        self._write_record(self._read_record() | {"agreement": agreement.model_dump()})

    def finished(self) -> Run | None:
        if "result" not in (record := self._read_record()):
            return None
        result = RunSummary.parse(record["result"], self._record)
        try:
            entries = [json.loads(line) for line in self._log.read_bytes().splitlines()]
        except ValueError as error:
            raise FormatError(f"{self._log}: is damaged ({error})") from error
        agreement = record.get("agreement") and Agreement.parse(record["agreement"], self._record)
        skipped = result.skipped | (agreement.skipped if agreement else {})
        return Run(self.path, result.best_epoch, result.dev, entries, skipped, agreement)

    def _read_record(self) -> dict[str, Any]:
        return read_versioned(self._record, FORMAT, VERSION)

    def _write_record(self, record: dict[str, Any]) -> None:
        write_atomic(self._record, json.dumps(record, indent=1) + "\n", overwrite=True)
