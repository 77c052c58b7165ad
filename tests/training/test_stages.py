"""Going on from a trained model, the self-critical stage, and learning from text alone."""

import dataclasses
import random
import shutil
from collections import Counter
from functools import partial
from pathlib import Path

import pytest
import torch
from drawings import write_dataset

import veilcap
from veilcap import Features, Sizes, VeilcapError
from veilcap.datasets import Example
from veilcap.datasets.sentences import read_sentences
from veilcap.models.encoder_decoder.decoders.concepts import ConceptDecoder, ConceptSettings
from veilcap.models.encoder_decoder.decoders.transformer import ByteDropout
from veilcap.models.encoder_decoder.folder import StoredModel
from veilcap.storage.sources import Source
from veilcap.text.vocabulary import UNKNOWN, Vocabulary
from veilcap.training.batches import Batch, Batches
from veilcap.training.concept_bank import choose_concepts
from veilcap.training.objectives import SelfCritical, likelihood
from veilcap.training.recipe import load_recipe
from veilcap.training.reward import CiderReward
from veilcap.training.scenes import paired_names, plural, write_scenes

SMOKE_TRANSFORMER = {"encoder.int8": False, "encoder.revision": "", "data.augment": "none"}


def test_the_reward_is_the_scorers_cider():
    generator = random.Random(0)

    def sentence():
        return generator.choices(range(4, 12), k=generator.randint(1, 12))

    references = [[sentence() for _ in range(3)] for _ in range(12)]
    candidates, reward = [sentence() for _ in references], CiderReward(references)

    def text(tokens):
        return " ".join(f"w{token}" for token in tokens)

    scores = veilcap.score(
        dict(enumerate(map(text, candidates))),
        {index: list(map(text, group)) for index, group in enumerate(references)},
        meteor=False,
    )
    ours = [reward([x], group)[0] for x, group in zip(candidates, references, strict=True)]
    assert ours == pytest.approx([x["CIDEr"] for x in scores.per_image.values()], abs=1e-9)


@pytest.mark.parametrize("recipe", ["baseline-b", "fast"])
def test_the_self_critical_stage_raises_its_reward(recipe, drawings, tmp_path):
    settings = SMOKE_TRANSFORMER | {"training.epochs": 2, "data.photos": 0}
    first = veilcap.train(recipe, drawings, tmp_path / "a", budget="smoke", settings=settings)
    settings = {"training.epochs": 12, "training.batch": 20, "training.learning_rate": 1e-2}
    run = veilcap.train(
        "self-critical", drawings, tmp_path / "b", start=first.folder, settings=settings
    )
    rewards = [-entry["loss"] for entry in run.log]
    assert sum(rewards[-3:]) / 3 > 1.15 * rewards[0] > 0


def test_the_self_critical_loss_gains_nothing_from_unk(photo_run):
    """It is never sampled, so making it likelier would lower the loss without end."""
    model, recipe = StoredModel(photo_run).model, load_recipe("tiny")
    example = Example("a", Source("a", Path()), ("a red cross", "a blue circle"), "train")
    other = dataclasses.replace(example, source=Source("b", Path()), captions=("on a page",))
    batches = Batches([example, other], model.vocabulary, recipe)
    [batch] = batches.plan(0)
    torch.manual_seed(0)
    features = Features(torch.randn(2, model.decoder.sizes.pooled), torch.empty(2, 0, 1))
    SelfCritical(batches, 10)(model.decoder, features, batch).terms[0].value.backward()
    gradient = model.decoder.to_logits.bias.grad.abs()
    assert gradient[UNKNOWN] < 1e-9 < 1e-4 < gradient.max()


@pytest.mark.parametrize("per_row", [1, 2, 5])
def test_a_photos_reward_counts_once_for_each_reference(photo_run, per_row):
    """Each row draws the same samples, and has the same rewards, so only its weight differs."""
    model = StoredModel(photo_run).model
    recipe = load_recipe("tiny", None, {"training.captions_per_row": per_row})
    texts = {"one": ("a red cross",), "three": ("a red cross",) * 3, "other": ("on a page",)}
    examples = [Example(name, Source(name, Path()), x, "train") for name, x in texts.items()]
    batches = Batches(examples, model.vocabulary, recipe)
    objective, totals = SelfCritical(batches, 10), Counter()
    [batch] = batches.plan(0)
    for view, row in zip(batch.requests, batch.captions, strict=True):
        torch.manual_seed(0)
        features = Features(torch.randn(1, model.decoder.sizes.pooled), torch.empty(1, 0, 1))
        [term] = objective(model.decoder, features, Batch([view], [row])).terms
        totals[view.source.name] += term.value.item()
    assert totals["three"] == pytest.approx(3 * totals["one"], rel=1e-4)
    assert abs(totals["one"]) > 1e-4


def test_a_self_critical_stage_can_keep_some_likelihood(photo_run):
    model = StoredModel(photo_run).model
    recipe = load_recipe("tiny", None, {"training.likelihood_weight": 0.25})
    example = Example("a", Source("a", Path()), ("a red cross", "a blue circle"), "train")
    batches = Batches([example], model.vocabulary, recipe)
    [batch] = batches.plan(0)
    features = Features(torch.randn(1, model.decoder.sizes.pooled), torch.empty(1, 0, 1))
    for module in model.decoder.modules():
        module.p = 0.0  # no dropout, so that both passes agree
    _, kept = SelfCritical(batches, 10)(model.decoder, features, batch).terms
    whole = likelihood(partial(model.decoder, features), batch.captions, "cpu")
    assert (kept.value.item(), kept.over) == (pytest.approx(whole.shown / 4), 8)
    assert kept.value.requires_grad


def test_fine_tuning_keeps_old_words_and_learns_new_ones(photo_run, tmp_path):
    data = write_dataset(tmp_path / "data", train=60, dev=10, test=1)
    captions = data / "Flickr8k.token.txt"
    captions.write_text(captions.read_text().replace(" red ", " crimson "))
    settings = {"encoder.fine_tune": False, "training.learning_rate": 2e-2}
    run = veilcap.train("fine-tune", data, tmp_path / "run", start=photo_run, settings=settings)
    before, after = (StoredModel(folder).description.words for folder in (photo_run, run.folder))
    assert after == (*before, "crimson")
    truths = dict(line.split("#0\t") for line in captions.read_text().splitlines() if "#0" in line)
    for result in veilcap.load(run.folder).caption(sorted(data.glob("photos/dev-*"))):
        assert ("crimson" in result.caption) == ("crimson" in truths[result.file])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": {"decoder.hidden": 8}}, "changes the shape of the model"),
        ({"settings": {"data.unit": "character"}}, "cannot be changed"),
        ({"encrypt_with": veilcap.Key.generate()}, "reads photos, not ciphertexts"),
    ],
)
def test_a_start_that_does_not_fit_is_refused(photo_run, drawings, tmp_path, options, message):
    with pytest.raises(VeilcapError, match=message):
        veilcap.train("fine-tune", drawings, tmp_path, start=photo_run, **options)


def test_a_run_cannot_replace_its_own_start(photo_run, drawings, tmp_path):
    run = shutil.copytree(photo_run, tmp_path / "run")
    with pytest.raises(VeilcapError, match="holds the model to start from"):
        veilcap.train("fine-tune", drawings, run, start=run, overwrite=True)


def test_text_without_photos_is_learned(drawings, tmp_path):
    (text := tmp_path / "text.txt").write_text("Purple hexagons float by\n" * 3)
    settings = SMOKE_TRANSFORMER | {"data.text_min_count": 3, "training.epochs": 1}
    settings |= {"training.batch": 1, "data.photos": 0}
    run = veilcap.train(
        "fast", drawings, tmp_path / "a", text=text, budget="smoke", settings=settings
    )
    model = StoredModel(run.folder).model
    tokens = torch.tensor(model.vocabulary.encode("purple hexagons float by"))
    inputs = torch.cat([torch.tensor([1]), tokens[:-1]])[None, None]
    logits, _ = model.decoder.score_text(inputs, torch.ones_like(inputs, dtype=torch.bool))
    assert torch.equal(logits.argmax(1), tokens)
    with pytest.raises(VeilcapError, match="learn from text alone"):
        veilcap.train("conv", drawings, tmp_path / "b", text=text, budget="smoke")


def test_sentences_come_from_lines_or_from_any_caption_file(drawings, tmp_path):
    (tmp_path / "lines.txt").write_text("A café, closed\r\n\r\n Two dogs\r\n", "utf-16", newline="")
    assert read_sentences(tmp_path / "lines.txt") == ["A café, closed", "Two dogs"]
    sentences = read_sentences(drawings / "Flickr8k.token.txt")
    assert (len(sentences), sentences[0][:2]) == (120, "A ")


def test_scenes_are_whole_sentences_and_name_the_first_concepts():
    scenes = write_scenes(3000, seed=0)
    assert scenes == write_scenes(3000, seed=0)
    assert not set("{}|+") & set("".join(scenes))
    assert not [x for x in scenes if " a elephant" in f" {x}" or " a a " in f" {x}"]
    names = ["teddy bear", "pony", "bench", "sheep", "school bus"]
    assert list(map(plural, names)) == ["teddy bears", "ponies", "benches", "sheep", "school buses"]
    assert "teddy bears" in paired_names()
    vocabulary = Vocabulary(["a", "dog", "runs", "teddy", "bear", "teddy bear"])
    concepts = choose_concepts(vocabulary, ["a dog runs", "a dog"], [], ["a teddy bear"], most=2)
    assert concepts == {"teddy bear": 0, "dog": 2}


@torch.no_grad()
def test_an_unfamiliar_photo_is_seen_by_its_prompts_alone():
    torch.manual_seed(0)
    settings = ConceptSettings(layers=1, width=8, bank=10, prompts=3)
    decoder = ConceptDecoder(settings, Sizes(20, 200, 6)).eval()
    known = torch.randn(400, 200) * torch.where(torch.arange(200) < 30, 1, 0.05)
    decoder.fit_familiarity(known)
    pooled, tokens = torch.stack([known[1], known[0].flip(0)]), torch.ones(2, 1, dtype=torch.long)
    first, second = (
        decoder.step(decoder.start(Features(pooled, torch.randn(2, 4, 6)), 1), tokens).logits
        for _ in range(2)
    )
    assert [torch.equal(a, b) for a, b in zip(first, second, strict=True)] == [False, True]


def test_byte_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = ByteDropout(0.25)(torch.ones(301, 333))
    assert (dropped == 0).float().mean() == pytest.approx(0.25, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.01)
