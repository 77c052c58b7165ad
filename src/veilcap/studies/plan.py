"""The runs that a study needs, each named by everything that decides its result."""

import dataclasses
import functools
import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from veilcap.audit.learning import learn_lens
from veilcap.base.errors import VeilcapError
from veilcap.base.files import StrPath
from veilcap.ciphers.drpe import Ciphertext, Key, Lens, encrypt
from veilcap.ciphers.regions import Centre
from veilcap.ciphers.research.keys import ResearchKey
from veilcap.ciphers.transforms import Transform
from veilcap.datasets import Dataset
from veilcap.datasets.regions import RegionFile
from veilcap.datasets.selection import digest_examples, take_split
from veilcap.models.encoder_decoder.folder import StoredModel
from veilcap.steps.pipeline import InputPipeline
from veilcap.studies.ciphers import broken
from veilcap.studies.grid import CipherSettings, LensSettings, Row, Study
from veilcap.studies.results import version_in
from veilcap.training.inputs import mostly_ciphertexts

# A study has the plain photos at hand and hides nothing. With a key that everyone has, anyone
# gets the same figures, and cached features serve every study.
_PUBLIC_SECRET = hashlib.sha256(b"veilcap studies").digest()
PUBLIC_KEY = Key(_PUBLIC_SECRET, Transform("fourier"))


@dataclass(frozen=True)
class Trial:
    """One row at one seed."""

    row: Row
    run: str  # rows that differ only in their lens or damage share a run
    result: str
    pipeline: InputPipeline  # for training; `Plan.test_pipeline` adds the lens and the damage


class Plan:
    def __init__(
        self, study: Study, dataset: Dataset, key: Key | StrPath | None, seeds: int, folder: Path
    ) -> None:
        if seeds < 1:
            raise VeilcapError(f"--seeds {seeds}: a study needs at least one")
        self.study, self.dataset, self.seeds = study, dataset, seeds
        self.key = key if isinstance(key, Key) else Key.load(key) if key else PUBLIC_KEY
        self.file, self.version = folder / f"{study.name}.json", version_in(folder)
        if mostly_ciphertexts(dataset.examples):
            raise VeilcapError(
                f"{dataset.path}: holds ciphertexts, and a study needs the photos. It encrypts "
                "them itself, with --encrypt-with if you give that."
            )
        self._data = digest_examples(dataset.examples, self.version)
        self._lenses: dict[LensSettings, Lens] = {}
        self._region_file = functools.cache(RegionFile)

    def sealing(self, cipher: CipherSettings) -> InputPipeline:
        key = self.key if cipher.name == "drpe" else ResearchKey(cipher.name, _PUBLIC_SECRET)
        if isinstance(given := cipher.regions, str):
            return InputPipeline(key, regions=self._region_file(given))
        return InputPipeline(key, regions=Centre(given) if given else None)

    def trial(self, row: Row, seed: int) -> Trial:
        row = row.with_seed(seed)
        pipeline = sealing = self.sealing(row.cipher)
        if row.input == "photo":  # whose regions are masked, unless they are to be attacked
            pipeline = InputPipeline(regions=None if row.attacked else sealing.regions)
        # Defaults are left out, so that a setting added by a later release renames no run.
        recipe = row.recipe.model_dump(mode="json", exclude_defaults=True)
        if row.recipe.start:
            recipe["start"] = StoredModel(row.recipe.start).identity
        content = json.dumps(
            [recipe, _name(pipeline), self._data] + ["as is"] * row.trained, sort_keys=True
        )
        run = hashlib.sha256(content.encode()).hexdigest()[:16]
        harm = "".join(f"-{name}-{x}" for name, x in dataclasses.asdict(row.damage).items() if x)
        lens = f"-lens-{row.lens.ciphertexts}-{row.lens.size}-{self.key.id[:8]}" if row.lens else ""
        attack = hashlib.sha256(str(_name(sealing)).encode()).hexdigest()[:8]
        after = "-repaired" * row.repair + f"-attacked-{attack}" * row.attacked
        return Trial(row, run, run + lens + harm + after, pipeline)

    def test_pipeline(self, trial: Trial) -> InputPipeline:
        row, settings = trial.row, trial.row.lens
        if row.attacked:
            training = take_split(self.dataset, "train")
            return broken(self.sealing(row.cipher), training, row.recipe.encoder.size)
        pipeline = dataclasses.replace(trial.pipeline, damage=row.damage)
        if settings is None:
            return pipeline
        if settings not in self._lenses:  # kept in memory alone, since it is as good as the key
            size = self.key.shape[0] if self.key.shape else settings.size
            ciphertexts: list[Ciphertext] = []
            for example in take_split(self.dataset, "train"):
                with suppress(VeilcapError):  # training names the files that it cannot use
                    ciphertexts.append(encrypt(example.source.read(), self.key, size=size))
                if len(ciphertexts) == settings.ciphertexts:
                    break
            self._lenses[settings] = learn_lens(ciphertexts)
        lens = self._lenses[settings]
        return dataclasses.replace(pipeline, encrypt_with=self.key, key=lens, repair=row.repair)

    def trials(self, only: str = "") -> list[Trial]:
        """Every row once before any second seed. `only` keeps the rows whose label holds it."""
        rows = [row for table in self.study.tables for row in table.rows]
        if not any(only in row.label for row in rows):
            labels = "; ".join(dict.fromkeys(row.label for row in rows))
            raise VeilcapError(
                f"--only {only}: no row's label contains this. The rows are: {labels}"
            )
        trials: dict[str, Trial] = {}
        for seed in range(self.seeds):
            for trial in (self.trial(row, seed) for row in rows if only in row.label):
                trials.setdefault(trial.result, trial)
        return list(trials.values())


def _name(pipeline: InputPipeline) -> str | None:
    key = pipeline.encrypt_with.identity if pipeline.encrypt_with else None
    return f"{key}, {pipeline.regions.id}" if pipeline.regions else key
