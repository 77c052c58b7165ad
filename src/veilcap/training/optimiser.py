"""The optimiser, its learning rate, and its state as plain tensors."""

import math

import torch
from torch import Tensor

from veilcap.models.encoder_decoder.network import Model
from veilcap.training.recipe import TrainingSettings

_WARM_UP = 0.1  # share of a one-cycle run


class Optimiser:
    def __init__(self, model: Model, settings: TrainingSettings) -> None:
        self.settings = settings
        groups = [
            {"params": learning, "lr": rate, "peak": rate}
            for part, rate in (
                (model.decoder, settings.learning_rate),
                (model.encoder, settings.encoder_learning_rate),
            )
            if (learning := [weight for weight in part.parameters() if weight.requires_grad])
        ]
        self.weights = [weight for weight in model.parameters() if weight.requires_grad]
        self.inner: torch.optim.Optimizer
        if settings.optimiser == "rmsprop":
            self.inner = torch.optim.RMSprop(groups, weight_decay=settings.weight_decay)
        else:
            kind = torch.optim.AdamW if settings.optimiser == "adamw" else torch.optim.Adam
            self.inner = kind(groups, weight_decay=settings.weight_decay, fused=True)

    def step(self, loss: Tensor, rate_factor: float) -> None:
        for group in self.inner.param_groups:
            group["lr"] = group["peak"] * rate_factor
        self.inner.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.weights, self.settings.clip_norm)
        self.inner.step()

    def tensors(self) -> dict[str, Tensor]:
        state = self.inner.state_dict()["state"]
        return {f"{index}.{name}": x for index, part in state.items() for name, x in part.items()}

    def load_tensors(self, tensors: dict[str, Tensor]) -> None:
        weights = [weight for group in self.inner.param_groups for weight in group["params"]]
        state: dict[int, dict[str, Tensor]] = {}
        for key, tensor in tensors.items():
            index, name = key.split(".")
            if tensor.ndim:  # fused kernels need each moment laid out in memory like its weight
                tensor = torch.empty_like(weights[int(index)]).copy_(tensor)
            state.setdefault(int(index), {})[name] = tensor
        self.inner.load_state_dict(self.inner.state_dict() | {"state": state})


def rate_factor(settings: TrainingSettings, done: float, dev_scores: list[float]) -> float:
    """The share of the learning rate to use, `done` (0-1) of the way through the run."""
    if settings.schedule == "one-cycle":
        if done < _WARM_UP:
            return 0.04 + 0.96 * done / _WARM_UP
        return (1 + math.cos(math.pi * (done - _WARM_UP) / (1 - _WARM_UP))) / 2
    if settings.schedule == "plateau":
        stale = (epochs_since_best(dev_scores[: end + 1]) for end in range(len(dev_scores)))
        cuts = sum(count > 0 and count % settings.plateau_epochs == 0 for count in stale)
        return float(settings.plateau_factor**cuts)
    return 1.0


def rank_of(dev: dict[str, float], choose_by: str) -> float:
    """What epochs are compared by. ROUGE-L settles ties, as when CIDEr or BLEU-4 stays 0."""
    score = dev[choose_by]
    # Without one matching 4-gram, BLEU-4 is only its smoothing: a precision of 1e-15 over the
    # count, or 1e-6 if the captions are too short to have any.
    if choose_by == "Bleu_4" and score**4 <= 2e-6 * dev["Bleu_3"] ** 3:
        score = 0.0
    return score + 1e-9 * dev["ROUGE_L"]


def epochs_since_best(dev_scores: list[float]) -> int:
    return len(dev_scores) - 1 - dev_scores.index(max(dev_scores))
