"""The runs that a study needs, each named by everything that decides its result."""

import dataclasses
import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass

from veilcap.audit.learning import learn_lens
from veilcap.cipher import Ciphertext, Key, Lens, Transform, encrypt
from veilcap.data import Dataset
from veilcap.errors import VeilcapError
from veilcap.features.reader import Route
from veilcap.inference.splits import take_split
from veilcap.models.folder import StoredModel
from veilcap.studies.grid import LensSettings, Row, Study
from veilcap.training.train import digest_examples, headers_if_mostly_ciphertexts

# A study has the plain photos at hand and hides nothing. With a key that everyone has, anyone
# gets the same figures, and cached features serve every study.
PUBLIC_KEY = Key(hashlib.sha256(b"veilcap studies").digest(), Transform("fourier"))


@dataclass(frozen=True)
class Job:
    """One row at one seed."""

    row: Row
    run: str  # rows that differ only in their lens or damage share a run
    result: str
    route: Route  # for training; `Plan.test_route` adds the lens and the damage


class Plan:
    def __init__(self, study: Study, dataset: Dataset, key: Key | None, seeds: int) -> None:
        if seeds < 1:
            raise VeilcapError(f"--seeds {seeds}: a study needs at least one")
        self.study, self.dataset, self.key, self.seeds = study, dataset, key or PUBLIC_KEY, seeds
        if headers_if_mostly_ciphertexts(dataset.examples):
            raise VeilcapError(
                f"{dataset.path}: holds ciphertexts, and a study needs the photos. It encrypts "
                "them itself, with --encrypt-with if you give that."
            )
        self._data = digest_examples(dataset.examples)
        self._lenses: dict[LensSettings, Lens] = {}

    def job(self, row: Row, seed: int) -> Job:
        row = row.with_seed(seed)
        route = Route(encrypt_with=self.key if row.input == "ciphertext" else None)
        # Defaults are left out, so that a setting added by a later release renames no run.
        recipe = row.recipe.model_dump(mode="json", exclude_defaults=True)
        if row.recipe.start:
            recipe["start"] = StoredModel(row.recipe.start).identity
        key_id = route.encrypt_with and route.encrypt_with.id
        content = json.dumps([recipe, key_id, self._data] + ["as is"] * row.trained, sort_keys=True)
        run = hashlib.sha256(content.encode()).hexdigest()[:16]
        harm = "".join(f"-{name}-{x}" for name, x in dataclasses.asdict(row.damage).items() if x)
        lens = f"-lens-{row.lens.ciphertexts}-{row.lens.size}-{self.key.id[:8]}" if row.lens else ""
        return Job(row, run, run + lens + harm, route)

    def test_route(self, job: Job) -> Route:
        route, settings = dataclasses.replace(job.route, damage=job.row.damage), job.row.lens
        if settings is None:
            return route
        if settings not in self._lenses:  # kept in memory alone, since it is as good as the key
            size = self.key.shape[0] if self.key.shape else settings.size
            ciphertexts: list[Ciphertext] = []
            for example in take_split(self.dataset, "train"):
                with suppress(VeilcapError):  # training names the files that it cannot use
                    ciphertexts.append(encrypt(example.source.read(), self.key, size=size))
                if len(ciphertexts) == settings.ciphertexts:
                    break
            self._lenses[settings] = learn_lens(ciphertexts)
        return dataclasses.replace(route, encrypt_with=self.key, key=self._lenses[settings])

    def jobs(self, only: str = "") -> list[Job]:
        """Every row once before any second seed. `only` keeps the rows whose label holds it."""
        rows = [row for table in self.study.tables for row in table.rows]
        if not any(only in row.label for row in rows):
            labels = "; ".join(dict.fromkeys(row.label for row in rows))
            raise VeilcapError(f"--only {only}: is in no row's label. The rows are: {labels}")
        jobs: dict[str, Job] = {}
        for seed in range(self.seeds):
            for job in (self.job(row, seed) for row in rows if only in row.label):
                jobs.setdefault(job.result, job)
        return list(jobs.values())
