"""How long a study's runs would take, from a few steps timed on this machine."""

import dataclasses
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

from veilcap.base.errors import VeilcapError
from veilcap.datasets import Dataset
from veilcap.datasets.selection import take_split
from veilcap.media.views import ORIGINAL, PERSPECTIVE
from veilcap.models.backends.runtime import Runtime
from veilcap.models.description import EncoderSettings, InputKind, InputSettings
from veilcap.models.encoder_decoder.encoder import Encoder, Features
from veilcap.storage.sources import Source
from veilcap.studies.plan import Trial
from veilcap.training.batches import AUGMENTATIONS, Batch, Batches
from veilcap.training.building import Builder
from veilcap.training.features import PhotoView
from veilcap.training.loop import Trainer

_FIRST_PHOTOS, _GROWTH, _LONG_STEP_SECONDS = 4, 4, 0.5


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
            pooled, grid = (part.float().repeat_interleave(len(requests), 0) for part in self.one)
        return Features(pooled, grid if with_grid else grid[:, :0])


class Estimator:
    """Ask it about each trial in turn: work that an earlier one shares is counted once.

    It takes the feature cache to be empty, and the encoder to run on torch.
    """

    def __init__(self, dataset: Dataset, runtime: Runtime) -> None:
        self.dataset, self.runtime = dataset, runtime
        self._counted: set[object] = set()
        self._encoders: dict[object, tuple[_BlankInputs, float]] = {}
        self._epoch_seconds: dict[object, float] = {}

    def seconds(self, trial: Trial) -> float:
        recipe, row = trial.row.recipe, trial.row
        train, dev, test = (
            len(take_split(self.dataset, name, recipe.data.photos))
            for name in ("train", "dev", "test")
        )
        encoder = (recipe.encoder, row.input)
        inputs, per_photo = self._encoder(*encoder)
        per_epoch = 0.0 if row.trained else self._epoch(trial, inputs)

        features = trial.run if recipe.encoder.fine_tune else (*encoder, recipe.data.key_per_photo)
        work: dict[object, float] = {
            trial.run: per_epoch * recipe.training.epochs,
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

    def _encoder(self, settings: EncoderSettings, kind: InputKind) -> tuple[_BlankInputs, float]:
        """Its features, and the seconds that it takes for one photo."""
        if (settings, kind) not in self._encoders:
            encoder = Encoder(settings, kind, fetch=False).to(self.runtime.device)
            with torch.no_grad(), self.runtime.autocast():
                inputs = _BlankInputs(encoder)
                seconds = _timed(lambda: inputs.encode(2).pooled.cpu()) / 2
            self._encoders[settings, kind] = inputs, seconds
        return self._encoders[settings, kind]

    def _epoch(self, trial: Trial, inputs: _BlankInputs) -> float:
        """Seconds for one epoch. Recipes whose steps cost the same share one timing."""
        recipe = trial.row.recipe
        ignored: dict[str, Any] = {"training": {"seed", "epochs"}, "data": {"augment"}}
        if not recipe.encoder.fine_tune:  # then only the features' shape matters
            ignored["encoder"] = True
        shapes = tuple(part.shape for part in inputs.one)
        alike = recipe.model_dump_json(exclude=ignored), recipe.encoder.grid, shapes
        if alike not in self._epoch_seconds:
            training = take_split(self.dataset, "train", recipe.data.photos)
            builder = Builder(recipe, training)
            model = builder.build(InputSettings(kind=trial.row.input), inputs.encoder)
            batches = Batches(training, model.vocabulary, recipe, builder.texts)
            trainer = Trainer(model.to(self.runtime.device).train(), inputs, batches, self.runtime)
            steps = batches.plan(0)
            self._epoch_seconds[alike] = _step_seconds(trainer, steps[0]) * len(steps)
        return self._epoch_seconds[alike]


def _step_seconds(trainer: Trainer, batch: Batch) -> float:
    """A whole step can take a minute, so a long one is timed on a part of its batch."""

    def time_part(photos: int) -> float:
        part = dataclasses.replace(
            batch, requests=batch.requests[:photos], captions=batch.captions[:photos]
        )
        seconds = _timed(lambda: trainer.step(part, 0.0))
        if seconds > _LONG_STEP_SECONDS:
            return seconds
        # A new size first has its kernels compiled, which is much of a short step.
        return _timed(lambda: trainer.step(part, 0.0))

    whole = len(batch.requests)
    photos = min(_FIRST_PHOTOS, whole)
    time_part(photos)  # the first step allocates the optimiser's state
    seconds = time_part(photos)
    if photos == whole:
        return seconds
    while True:
        fewer, shorter = photos, seconds
        photos = min(photos * _GROWTH, whole)
        seconds = time_part(photos)
        if photos == whole or seconds > _LONG_STEP_SECONDS:
            # The optimiser's share is the same at any size, so only the growth is extrapolated.
            per_photo = max(seconds - shorter, 0.0) / (photos - fewer)
            return seconds + per_photo * (whole - photos)


def _timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began
