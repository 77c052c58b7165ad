"""Identical files go through the steps once."""

import shutil
import threading
from pathlib import Path

import pytest
from PIL import Image

import veilcap
from veilcap.base.errors import VeilcapError
from veilcap.ciphers import load_key
from veilcap.documents.finding import as_items
from veilcap.models.names import open_model
from veilcap.models.siglip.embedder import LoadedEmbedder
from veilcap.steps import identical
from veilcap.steps.caption import CaptionRunner, CaptionStep
from veilcap.steps.config import CaptionConfig
from veilcap.steps.contract import Step
from veilcap.steps.pipeline import InputPipeline
from veilcap.steps.runner import Runner

CAT = Path(__file__).parents[2] / "examples" / "photos" / "cat.jpg"


class LevelStep(Step):
    name, identity, batching = "level", "1", (4, 3)

    def __init__(self):
        self.seen = []

    def prepare(self, part):
        self.seen.append(level := int(part.pixels(8)[0, 0, 0]))
        return [level]


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def flat_files(levels):
    """All of one size on the disk."""
    paths = [f"{number}.bmp" for number in range(len(levels))]
    for path, level in zip(paths, levels, strict=True):
        Image.new("L", (8, 8), level).save(path)
    return paths


def run(step, inputs, key=None, **options):
    return list(Runner([step], InputPipeline.load(key)).run(as_items(inputs), **options))


def test_copies_get_the_outcomes_that_they_would_have_had():
    paths = flat_files([number * 7 % 3 for number in range(193)])
    outcomes = run(step := LevelStep(), paths)
    assert sorted(step.seen) == [0, 1, 2]
    assert outcomes == run(LevelStep(), paths, reuse=False)
    assert len({id(outcome.results["level"]) for outcome in outcomes}) == 193


def test_a_copy_waits_for_an_original_in_a_later_batch():
    later_one_is_read = threading.Event()

    class Overtaken(LevelStep):
        batching = 2, 2

        def prepare(self, part):
            if part.document.name == "0.bmp":
                assert later_one_is_read.wait(30)
            if part.document.name == "3.bmp":
                later_one_is_read.set()
            return super().prepare(part)

    outcomes = run(step := Overtaken(), flat_files([1, 9, 2, 9]))
    assert [outcome.results["level"] for outcome in outcomes] == [[1], [9], [2], [9]]
    assert sorted(step.seen) == [1, 2, 9]


def test_a_sealed_copy_and_bytes_share_results_but_not_secrecy(age_key):
    for name in ("a.jpg.age", "b.jpg.age"):
        Path(name).write_bytes(veilcap.encrypt(CAT, load_key(age_key)))
    outcomes = run(step := LevelStep(), [CAT, "a.jpg.age", "b.jpg.age", CAT.read_bytes()], age_key)
    assert len(step.seen) == 1
    assert [outcome.is_secret for outcome in outcomes] == [False, True, True, False]
    assert len({outcome.digest for outcome in outcomes}) == 4


def test_the_pages_of_a_document_are_not_copies_of_each_other():
    first, second = (Image.new("L", (8, 8), level) for level in (5, 6))
    first.save("a.tif", save_all=True, append_images=[second])
    shutil.copy("a.tif", "b.tif")
    items = [x._replace(page=page) for x in as_items(["a.tif", "b.tif"]) for page in (1, 2)]
    outcomes = Runner([step := LevelStep()], InputPipeline()).run(items)
    assert [outcome.results["level"] for outcome in outcomes] == [[5], [6], [5], [6]]
    assert sorted(step.seen) == [5, 6]


@pytest.mark.parametrize("stage", ["prepare", "run"])
def test_each_copy_of_a_bad_file_fails_under_its_own_name(stage):
    class Failing(LevelStep):
        def prepare(self, part):
            if stage == "prepare" and part.pixels(8).any():
                raise VeilcapError(f"{part.document.name}: bad")
            return super().prepare(part)

        def run(self, batch):
            levels = [prepared.value for prepared in batch]
            if [1] in levels:
                raise VeilcapError("bad")
            return levels

    errors = [str(outcome.error) for outcome in run(Failing(), flat_files([1, 0, 1, 0, 1]))]
    assert errors == ["0.bmp: bad", "None", "2.bmp: bad", "None", "4.bmp: bad"]


def test_results_are_kept_within_a_limit_and_for_likely_copies_first(monkeypatch):
    monkeypatch.setattr(identical, "_UNLIKELY_BYTES", 1000)
    [path] = flat_files([200])
    for side in range(1, 60):
        Image.new("L", (4, side), side).save(f"other-{side}.bmp")
    inputs = [path, *Path().glob("other-*"), shutil.copy(path, "copy.bmp")]
    run(step := LevelStep(), inputs)
    assert step.seen.count(200) == 1
    monkeypatch.setattr(identical, "_LIKELY_BYTES", 0)
    outcomes = run(step := LevelStep(), inputs)
    assert (step.seen.count(200), outcomes[-1].results) == (2, {"level": [200]})


def test_an_index_embeds_and_captions_copies_once(monkeypatch):
    counts = {"embedded": 0, "captioned": 0}
    embed, look = LoadedEmbedder.embed_images, CaptionStep.prepare

    def counting_embed(self, pictures):
        counts["embedded"] += len(pictures)
        return embed(self, pictures)

    def counting_look(self, part):
        counts["captioned"] += 1
        return look(self, part)

    monkeypatch.setattr(LoadedEmbedder, "embed_images", counting_embed)
    monkeypatch.setattr(CaptionStep, "prepare", counting_look)
    paths = [shutil.copy(CAT, f"{number}.jpg") for number in range(20)]
    assert veilcap.build_index(paths, "x.db", model="fast", ocr=False).written == 20
    assert counts == {"embedded": 1, "captioned": 1}


def test_experiments_and_remote_models_see_every_file(monkeypatch):
    def looks(config):
        seen, runner = [], CaptionRunner(config)
        describe = runner.engine.describe

        def counting(pictures, *rest):
            seen.extend(pictures := list(pictures))
            return describe(pictures, *rest)

        monkeypatch.setattr(runner.engine, "describe", counting)
        assert not any(outcome.error for outcome in runner.run(as_items([CAT.read_bytes()] * 3)))
        return len(seen)

    model, key = open_model("fast"), veilcap.Key.generate()
    assert looks(CaptionConfig(model)) == 1
    assert looks(CaptionConfig(model, InputPipeline(encrypt_with=key, key=key))) == 3
    monkeypatch.setattr(type(model), "is_remote", True)
    assert looks(CaptionConfig(model)) == 3
