import random
from collections import Counter
from pathlib import Path

import pytest

from veilcap.datasets import Example
from veilcap.storage.sources import Source
from veilcap.text.vocabulary import END, PAD, START, Vocabulary
from veilcap.training.batches import Batches, as_tensors, within_limit
from veilcap.training.optimiser import rate_factor
from veilcap.training.recipe import TrainingSettings, load_recipe


def batches(photos, captions=("a", "a b", "a b c"), **settings):
    examples = [Example(str(n), Source(str(n), Path()), captions, "train") for n in range(photos)]
    settings = {name.replace("__", "."): value for name, value in settings.items()}
    return Batches(examples, Vocabulary("abc"), load_recipe("baseline-b", None, settings))


@pytest.mark.parametrize("per_row", [1, 2, 5])
def test_an_epoch_has_every_caption_once(per_row):
    source = batches(30, training__batch=8, training__captions_per_row=per_row)
    seen = Counter(
        (request.source.name, len(caption))
        for batch in source.plan(0)
        for request, captions in zip(batch.requests, batch.captions, strict=True)
        for caption in captions
    )
    assert seen == {(str(n), length): 1 for n in range(30) for length in (1, 2, 3)}
    assert source.plan(0) == source.plan(0) != source.plan(1)


@pytest.mark.parametrize(
    ("augment", "probs"),
    [
        ("horizontal", {"original": 0.5, "horizontal": 0.5}),
        ("vertical", {"original": 0.5, "vertical": 0.5}),
        ("flip", {"original": 0.5, "horizontal": 0.25, "vertical": 0.25}),
        ("rotate", {"original": 0.4, "rotate-90": 0.2, "rotate-180": 0.2, "rotate-270": 0.2}),
        ("perspective", {"original": 0.5, "perspective-0": 0.25, "perspective-1": 0.25}),
    ],
)
def test_augmentations_have_the_papers_probabilities(augment, probs):
    plan = batches(4000, data__augment=augment).plan(0)
    views = Counter(request.view for batch in plan for request in batch.requests)
    assert {view: n / 12000 for view, n in views.items()} == pytest.approx(probs, abs=0.015)


def test_a_long_caption_is_replaced_by_another_of_its_photo():
    short, long = [4, 5], [6] * 9
    assert within_limit([long, short, long], 3, random.Random(0)) == [short] * 3
    assert within_limit([long, [7] * 5], 3, random.Random(0)) == [[7] * 3] * 2
    assert within_limit([long, short], 0, random.Random(0)) == [long, short]


def test_the_length_limit_is_reported(caplog):
    with caplog.at_level("INFO", "veilcap"):
        batches(7, ("a b c", "a b c a"), data__max_words=2)
    assert "14 captions are over the limit of 2" in caplog.text
    assert "7 photos have no caption within the limit" in caplog.text


def test_targets_are_the_inputs_shifted():
    inputs, targets = as_tensors([[[4, 5], [6]], [[7]]])
    assert inputs[0].tolist() == [[START, 4, 5], [START, 6, END]]
    assert targets.tolist() == [[[4, 5, END], [6, END, PAD]], [[7, END, PAD], [PAD] * 3]]


def test_the_rate_falls_after_each_run_of_stale_epochs():
    settings = TrainingSettings(plateau_epochs=2, plateau_factor=0.5)
    scores = [1, 2, 1, 1, 3, 2, 2, 2, 2]
    factors = [rate_factor(settings, 0, scores[:n]) for n in range(10)]
    assert factors == [1, 1, 1, 1, 0.5, 0.5, 0.5, 0.25, 0.25, 0.125]
