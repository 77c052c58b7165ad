"""How long a study's runs would take, from a few steps timed on this machine."""

import time
from collections.abc import Callable, Iterable, Sequence

import torch

from veilcap.base.errors import VeilcapError
from veilcap.captioning.features import PhotoView
from veilcap.datasets import Dataset
from veilcap.datasets.selection import take_split
from veilcap.media.views import ORIGINAL, PERSPECTIVE
from veilcap.models.backends.runtime import Runtime
from veilcap.models.description import InputSettings
from veilcap.models.encoder_decoder.encoder import Encoder, Features
from veilcap.storage.sources import Source
from veilcap.studies.plan import Trial
from veilcap.training.batches import AUGMENTATIONS, Batches
from veilcap.training.building import Builder
from veilcap.training.loop import Trainer

_TIMED_STEPS = 3


class _BlankInputs:
    """Features of the right shape and cost, with no file read."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        with torch.no_grad():
            self.one = self.encode(1)

    def encode(self, photos: int) -> Features:
        features: Features = self.encoder(
            self.encoder.mean.new_ones(photos, *self.encoder.input_shape)
        )
        return features

    def prepare(self, requests: Iterable[PhotoView]) -> dict[Source, VeilcapError]:
        return {}

    def get(self, requests: Sequence[PhotoView], with_grid: bool) -> Features:
        if self.encoder.settings.fine_tune:
            pooled, grid = self.encode(len(requests))
        else:
            pooled, grid = (part.repeat_interleave(len(requests), 0) for part in self.one)
        return Features(pooled, grid if with_grid else grid[:, :0])


class Estimator:
    """Ask it about each trial in turn: work that an earlier one shares is counted once.

    It takes the feature cache to be empty, and the encoder to run on torch.
    """

    def __init__(self, dataset: Dataset, runtime: Runtime) -> None:
        self.dataset, self.runtime = dataset, runtime
        self._counted: set[object] = set()
        self._photo_seconds: dict[object, float] = {}
        self._training_seconds: dict[object, float] = {}

    def seconds(self, trial: Trial) -> float:
        recipe, row = trial.row.recipe, trial.row
        train, dev, test = (
            len(take_split(self.dataset, name, recipe.data.photos))
            for name in ("train", "dev", "test")
        )
        encoder = (recipe.encoder, row.input)
        # Seeds and augmentations cost the same for each step, so one timing serves them all.
        alike = (
            *encoder,
            recipe.model_dump_json(exclude={"training": {"seed"}, "data": {"augment"}}),
        )
        if alike not in self._training_seconds:
            self._photo_seconds[encoder], self._training_seconds[alike] = self._time(trial)
        per_photo = self._photo_seconds[encoder]

        features = trial.run if recipe.encoder.fine_tune else (*encoder, recipe.data.key_per_photo)
        work: dict[object, float] = {
            trial.run: self._training_seconds[alike],
            (features, "test", row.lens, row.damage): test * per_photo,
        }
        if recipe.encoder.fine_tune and not row.trained:
            work[trial.run] += recipe.training.epochs * dev * per_photo
        elif not row.trained:
            for view in AUGMENTATIONS[recipe.data.augment]:
                copies = recipe.data.warps if view == PERSPECTIVE else 1
                work[features, view] = (train * copies + dev * (view == ORIGINAL)) * per_photo
        total = sum(seconds for name, seconds in work.items() if name not in self._counted)
        self._counted.update(work)
        return total

    def _time(self, trial: Trial) -> tuple[float, float]:
        """Seconds to encode one photo, and to train for every epoch."""
        recipe, device = trial.row.recipe, self.runtime.device
        training = take_split(self.dataset, "train", recipe.data.photos)
        encoder = Encoder(recipe.encoder, trial.row.input, fetch=False).to(device)
        inputs = _BlankInputs(encoder)
        with torch.no_grad(), self.runtime.autocast():
            per_photo = _timed(lambda _: inputs.encode(4).pooled.cpu(), 1) / 4
        if trial.row.trained:
            return per_photo, 0.0
        builder = Builder(recipe, training)
        model = builder.build(InputSettings(kind=trial.row.input), encoder).to(device)
        batches = Batches(training, model.vocabulary, recipe, builder.texts)
        plan, trainer = batches.plan(0), Trainer(model.train(), inputs, batches, self.runtime)
        steps = 1 if recipe.encoder.fine_tune else _TIMED_STEPS
        per_step = _timed(lambda index: trainer.step(plan[index % len(plan)], 0.0), steps)
        return per_photo, per_step * len(plan) * recipe.training.epochs


def _timed(work: Callable[[int], object], repeats: int) -> float:
    work(repeats)  # the first call allocates
    began = time.perf_counter()
    for index in range(repeats):
        work(index)
    return (time.perf_counter() - began) / repeats
