"""Scoring a model on a split, beside the controls that show what the score is worth."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from veilcap.base.files import StrPath
from veilcap.datasets import Dataset
from veilcap.datasets.selection import references_of, take_split, usable
from veilcap.documents.finding import Item
from veilcap.metrics import Scores, best_constant
from veilcap.steps.caption import CaptionRunner
from veilcap.steps.reporting import timed

BEST_SENTENCE, OTHER_INPUTS = "best_sentence", "other_inputs"
CONTROL_LABELS = {BEST_SENTENCE: "best single sentence", OTHER_INPUTS: "other photos' inputs"}


@dataclass(frozen=True)
class Evaluation:
    """A model's scores on one split, with the captions that earned them."""

    scores: Scores
    captions: dict[str, str]  #: by example id
    confidences: dict[str, float]
    skipped: dict[str, str]  #: photos that could not be used, with the reasons
    controls: dict[str, Scores]  #: if they were asked for
    best_sentence: str | None  #: the caption of the control that gives all photos the same one

    def to_json(self, intervals: bool = False) -> dict[str, Any]:
        """Return the scores, and those of any controls, as values that JSON can hold."""
        result = self.scores.to_json(intervals) | {"skipped": self.skipped}
        if self.controls:
            controls = {name: scores.to_json(intervals) for name, scores in self.controls.items()}
            controls[BEST_SENTENCE]["sentence"] = self.best_sentence
            result["controls"] = controls
        return result


def evaluate_split(
    runner: CaptionRunner,
    dataset: Dataset,
    *,
    split: str = "test",
    most: int = 0,
    controls: bool = False,
    meteor: bool = True,
    meteor_data: StrPath | None = None,
) -> Evaluation:
    """Each photo is captioned and scored once, against all of its references."""
    examples, model = take_split(dataset, split, most), runner.config.model
    for_scoring = model.for_scoring
    sentence = choose_best_sentence(dataset, for_scoring, most) if controls else None
    found, failures = {}, {}
    outcomes = runner.run([Item(example.source.name, example.source) for example in examples])
    shown = timed(outcomes, len(examples), model.is_slow)
    for example, outcome in zip(examples, shown, strict=True):
        if outcome.error:
            failures[example.source] = outcome.error
        else:
            found[example.id] = outcome.caption
    examples, skipped = usable(examples, failures)
    captions = {id: answer.caption or "" for id, answer in found.items()}
    references = references_of(examples, for_scoring)

    def score(candidates: dict[str, str]) -> Scores:
        texts = {id: for_scoring(text) for id, text in candidates.items()}
        return references.score(texts, meteor=meteor, meteor_data=meteor_data)

    scores = score(captions)
    meteor = meteor and not scores.unavailable  # one warning is enough
    control_scores = {}
    if sentence is not None:
        control_scores[BEST_SENTENCE] = score(dict.fromkeys(captions, sentence))
        control_scores[OTHER_INPUTS] = score(from_other_photos(captions))
    confidences = {id: answer.confidence or 0 for id, answer in found.items()}
    return Evaluation(scores, captions, confidences, skipped, control_scores, sentence)


def choose_best_sentence(dataset: Dataset, for_scoring: Callable[[str], str], most: int = 0) -> str:
    """Of the training captions, the one with the best CIDEr when every dev photo is given it."""
    training, dev = (take_split(dataset, name, most) for name in ("train", "dev"))
    written = {for_scoring(text): text for e in training for text in e.captions}
    return written[best_constant(references_of(dev, for_scoring), list(written))]


def from_other_photos(captions: dict[str, str]) -> dict[str, str]:
    """Each photo gets another's caption: the model's output for another photo's input."""
    ids = sorted(captions)
    random.Random(0).shuffle(ids)
    return {id: captions[ids[index - 1]] for index, id in enumerate(ids)}
