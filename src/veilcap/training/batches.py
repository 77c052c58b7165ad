"""An epoch's batches. They follow from the seed and the epoch alone, so a run can resume."""

import logging
import random
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from veilcap.base.wording import counted
from veilcap.datasets import Example
from veilcap.media.views import ORIGINAL, PERSPECTIVE
from veilcap.text.vocabulary import END, PAD, START, Vocabulary
from veilcap.training.features import PhotoView
from veilcap.training.recipe import Augmentation, Recipe

log = logging.getLogger(__name__)

# The convolution paper's section 4.3: each view's probability.
AUGMENTATIONS: dict[Augmentation, dict[str, float]] = {
    "none": {ORIGINAL: 1.0},
    "horizontal": {ORIGINAL: 0.5, "horizontal": 0.5},
    "vertical": {ORIGINAL: 0.5, "vertical": 0.5},
    "flip": {ORIGINAL: 0.5, "horizontal": 0.25, "vertical": 0.25},
    "rotate": {ORIGINAL: 0.4, "rotate-90": 0.2, "rotate-180": 0.2, "rotate-270": 0.2},
    "perspective": {ORIGINAL: 0.5, PERSPECTIVE: 0.5},
}
Tokens = list[int]


@dataclass(frozen=True)
class Batch:
    requests: list[PhotoView]
    captions: list[list[Tokens]]  # for each request
    sentences: list[Tokens] = field(default_factory=list)  # that have no photo


def as_tensors(captions: list[list[Tokens]]) -> tuple[Tensor, Tensor]:
    """Inputs and targets, (photos, rows, time). A target is PAD where there is no token."""
    rows = max(map(len, captions))
    longest = max(len(caption) for group in captions for caption in group)
    whole = torch.tensor(
        [
            [[START, *caption, END] + [PAD] * (longest - len(caption)) for caption in group]
            + [[PAD] * (longest + 2)] * (rows - len(group))
            for group in captions
        ]
    )
    return whole[..., :-1], whole[..., 1:]


class Batches:
    def __init__(
        self,
        examples: Sequence[Example],
        vocabulary: Vocabulary,
        recipe: Recipe,
        texts: Sequence[Sequence[str]] = (),
    ) -> None:
        self.recipe = recipe
        self.texts = [[vocabulary.encode(text) for text in source] for source in texts]
        self.sources = [example.source for example in examples]
        self.captions = [[vocabulary.encode(text) for text in e.captions] for e in examples]
        if limit := recipe.data.max_words:
            over = [sum(len(caption) > limit for caption in group) for group in self.captions]
            cut = sum(n == len(group) for n, group in zip(over, self.captions, strict=True))
            log.info(
                f"{counted(sum(over), 'caption is', 'captions are')} over the limit of {limit}, "
                "and will be replaced by another of the same photo. "
                f"{counted(cut, 'photo has', 'photos have')} no caption within the limit, so the "
                "shortest will be cut."
            )

    def plan(self, epoch: int) -> list[Batch]:
        settings = self.recipe.training
        # Two streams, so that runs that differ in augmentation see captions in the same order.
        order, views = (random.Random(f"{name} {settings.seed} {epoch}") for name in "ov")
        rows = []
        for source, captions in zip(self.sources, self.captions, strict=True):
            captions = within_limit(captions, self.recipe.data.max_words, order)
            order.shuffle(captions)
            captions = captions[: self.recipe.data.captions_per_photo or None]
            for first in range(0, len(captions), settings.captions_per_row):
                request = PhotoView(source, self._draw_view(views))
                rows.append((request, captions[first : first + settings.captions_per_row]))
        order.shuffle(rows)
        batches, filled = [], settings.batch
        for request, captions in rows:
            if filled >= settings.batch:
                batches.append(Batch([], []))
                filled = 0
            batches[-1].requests.append(request)
            batches[-1].captions.append(captions)
            filled += len(captions)
        if len(batches) > 1 and len(batches[-1].requests) == 1 < len(batches[-2].requests):
            lone = batches.pop()  # batch norm cannot learn from one photo
            batches[-1].requests.extend(lone.requests)
            batches[-1].captions.extend(lone.captions)
        if self.texts:
            text = random.Random(f"t {settings.seed} {epoch}")
            for batch in batches:
                sources = text.choices(self.texts, k=settings.text_batch)
                batch.sentences.extend(map(text.choice, sources))
        return batches

    def _draw_view(self, generator: random.Random) -> str:
        probs = AUGMENTATIONS[self.recipe.data.augment]
        [view] = generator.choices(list(probs), list(probs.values()))
        if view != PERSPECTIVE:
            return view
        warps = 2**32 if self.recipe.encoder.fine_tune else self.recipe.data.warps
        return f"{PERSPECTIVE}-{generator.randrange(warps)}"


def within_limit(captions: list[Tokens], limit: int, generator: random.Random) -> list[Tokens]:
    """Replace each caption over the limit by another of the same photo, as the paper does."""
    if not limit:
        return list(captions)
    fitting = [c for c in captions if len(c) <= limit] or [min(captions, key=len)[:limit]]
    return [c if len(c) <= limit else generator.choice(fitting) for c in captions]
