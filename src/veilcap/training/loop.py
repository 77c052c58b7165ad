"""The training loop.

Each step's randomness is seeded by its place in the run, and the learning rate follows from the
log. So weights, optimiser moments and `Position` are all that a resumed run needs.
"""

import logging
import math
import random
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import reduce
from typing import Any

import torch

from veilcap import __version__
from veilcap.base.errors import VeilcapError
from veilcap.base.progress import progress
from veilcap.base.wording import counted
from veilcap.models.backends.runtime import Runtime
from veilcap.models.encoder_decoder.folder import save_model
from veilcap.models.encoder_decoder.network import Model
from veilcap.models.encoder_decoder.tensor_files import load_tensors, save_tensors
from veilcap.training.batch_loss import BatchLoss
from veilcap.training.batches import Batch, Batches
from veilcap.training.distributed import ALONE, World
from veilcap.training.features import FeatureStore
from veilcap.training.optimiser import Optimiser, epochs_since_best, rank_of, rate_factor
from veilcap.training.run import RunFolder

log = logging.getLogger(__name__)

SECONDS_BETWEEN_SAVES = 120.0


@dataclass
class Position:
    log: list[dict[str, Any]] = field(default_factory=list)  # the finished epochs
    # Within the current epoch:
    steps: int = 0
    tokens: int = 0
    total_loss: float = 0.0
    seconds: float = 0.0


class Trainer:
    def __init__(
        self,
        model: Model,
        store: FeatureStore,
        batches: Batches,
        runtime: Runtime,
        world: World = ALONE,
    ) -> None:
        self.model, self.store, self.batches, self.world = model, store, batches, world
        self.settings = batches.recipe.training
        self.optimiser = Optimiser(model, self.settings)
        self.position = Position()
        self._loss_of = BatchLoss(model, store, batches, runtime, world).wrapped()

    def step(self, batch: Batch, factor: float = 1.0) -> tuple[float, int]:
        """Learn from one batch. Returns the photos' `Loss.shown` and `Loss.size`."""
        terms, shown, size = self._loss_of(batch)
        total = reduce(torch.add, (term.value for term in terms))
        if not math.isfinite(self.world.total([total.item()])[0]):  # so that all stop together
            raise VeilcapError("The loss is no longer finite. Lower training.learning_rate.")
        self.optimiser.step(total, factor)
        return shown, size

    def run(
        self, folder: RunFolder, validate: Callable[[], dict[str, float]], data_digest: str
    ) -> dict[str, Any]:
        """Train to the end, from the saved state if there is one. Returns the best log entry."""
        stamp = {"veilcap": __version__, "data": data_digest}
        if self.world.on_rank_zero(folder.state.exists):
            self._restore(folder, stamp)
        while not self._should_stop():
            factor = self._train_epoch(lambda: self._save(folder, stamp))
            self._end_epoch(folder, validate, factor)
            # Saved last: a run killed before this repeats the work above, with the same outcome.
            self._save(folder, stamp)
        return self.position.log[-1 - epochs_since_best(self._dev_scores())]

    def _dev_scores(self) -> list[float]:
        return [rank_of(entry["dev"], self.settings.choose_by) for entry in self.position.log]

    def _should_stop(self) -> bool:
        scores, patience = self._dev_scores(), self.settings.patience
        if scores and patience and epochs_since_best(scores) >= patience:
            log.info("Stopping early: no better model in %s.", counted(patience, "epoch"))
            return True
        return len(scores) >= self.settings.epochs

    def _train_epoch(self, save: Callable[[], None]) -> float:
        """Returns the last step's learning-rate factor."""
        position, settings, epoch = self.position, self.settings, len(self.position.log)
        plan = self.batches.plan(epoch)
        requests = (request for batch in plan[position.steps :] for request in batch.requests)
        for failure in self.store.prepare(requests).values():
            raise failure  # it could be read when the run began
        scores = self._dev_scores()

        def factor_at(step: int) -> float:
            return rate_factor(settings, (epoch + step / len(plan)) / settings.epochs, scores)

        self.model.train()
        saved = time.monotonic()
        label = f"epoch {epoch + 1}/{settings.epochs}"
        with progress(label, len(plan), "step", position.steps) as bar:
            for step in range(position.steps, len(plan)):
                began = time.monotonic()
                seed = random.Random(f"{settings.seed} {epoch} {step}").getrandbits(32)
                torch.manual_seed(seed + self.world.rank)
                loss, tokens = self.step(plan[step], factor_at(step))
                position.steps += 1
                position.tokens += tokens
                position.total_loss += loss * tokens
                position.seconds += time.monotonic() - began
                bar.set_postfix_str(f"loss {position.total_loss / position.tokens:.3f}", False)
                bar.update()
                if time.monotonic() - saved >= SECONDS_BETWEEN_SAVES:
                    save()
                    saved = time.monotonic()
        return factor_at(len(plan) - 1)

    def _end_epoch(
        self, folder: RunFolder, validate: Callable[[], dict[str, float]], factor: float
    ) -> None:
        position, began = self.position, time.monotonic()
        self.model.eval()
        dev = validate()
        entry: dict[str, Any] = {
            "epoch": len(position.log) + 1,
            "loss": position.total_loss / position.tokens,
            "learning_rate": self.settings.learning_rate * factor,
            "dev": dev,
            "seconds": round(position.seconds + time.monotonic() - began, 2),
            "peak_memory_mb": _peak_memory_mb(),
        }
        self.position = Position([*position.log, entry])
        if not self.world.is_rank_zero:
            return
        if best := epochs_since_best(self._dev_scores()) == 0:
            save_model(self.model, folder.model)
        folder.write_log(self.position.log)
        log.info(
            f"epoch {entry['epoch']}: loss {entry['loss']:.3f}; dev BLEU-4 "
            f"{100 * dev['Bleu_4']:.1f}, CIDEr {100 * dev['CIDEr']:.1f} (x100)"
            + (", the best so far" if best else "")
        )

    def _save(self, folder: RunFolder, stamp: dict[str, str]) -> None:
        if not self.world.is_rank_zero:
            return
        parts = {"model": self.model.own_weights(), "optimiser": self.optimiser.tensors()}
        tensors = {f"{part}/{name}": x for part in parts for name, x in parts[part].items()}
        save_tensors(folder.state, tensors, {"stamp": stamp, "position": asdict(self.position)})

    def _restore(self, folder: RunFolder, stamp: dict[str, str]) -> None:
        tensors, notes = self.world.on_rank_zero(lambda: load_tensors(folder.state))
        if notes["stamp"] != stamp:
            cause = (
                f"was saved by veilcap {notes['stamp']['veilcap']}, which alone can resume it"
                if notes["stamp"]["data"] == stamp["data"]
                else "was saved when other photos of the data set could be read"
            )
            raise VeilcapError(f"{folder.state}: {cause}. Pass --overwrite to start again.")
        parts: dict[str, dict[str, torch.Tensor]] = {"model": {}, "optimiser": {}}
        for key, tensor in tensors.items():
            part, _, name = key.partition("/")
            parts[part][name] = tensor
        self.model.load_own_weights(parts["model"])
        self.optimiser.load_tensors(parts["optimiser"])
        self.position = position = Position(**notes["position"])
        epochs, steps = counted(len(position.log), "epoch"), counted(position.steps, "step")
        log.info("Resuming after %s and %s.", epochs, steps)


def _peak_memory_mb() -> int | None:
    if sys.platform == "win32":
        return None
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return round(peak * (1 if sys.platform == "darwin" else 1024) / 1e6)
