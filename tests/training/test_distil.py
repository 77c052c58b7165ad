"""A student learns from a teacher's labels."""

import json
import shutil
from pathlib import Path

import pytest
from drawings import write_dataset
from PIL import Image

import veilcap
from veilcap import VeilcapError
from veilcap.models.encoder_decoder.folder import StoredModel
from veilcap.steps.caption import CaptionRunner
from veilcap.training.recipe import load_recipe

QUICK = {"encoder.fine_tune": False, "training.epochs": 1}


@pytest.fixture
def distil(photo_run, drawings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(drawings / "photos", "photos")

    def run(output="run", **options):
        options = {"teacher": photo_run, "photos": "photos", "settings": QUICK} | options
        return veilcap.train("distil", output=output, start=photo_run, **options)

    return run


@pytest.fixture
def asked(monkeypatch):
    """The photos that each model was given, by the model's name."""
    names, predict = {}, CaptionRunner.run

    def spy(self, items):
        names.setdefault(self.config.model.name, []).extend(item.name for item in items)
        return predict(self, items)

    monkeypatch.setattr(CaptionRunner, "run", spy)
    return names


def labels(run="run"):
    return [json.loads(line) for line in Path(run, "teacher.jsonl").read_text().splitlines()]


def test_a_new_student_comes_to_say_what_its_teacher_says(cli, photo_run, tmp_path):
    first, second = (write_dataset(tmp_path / x, n, 1, 1) for x, n in (("a", 200), ("b", 1)))
    photos = "--photos", first / "photos", second / "photos"
    settings = ["encoder.size=32", "training.epochs=12", "training.encoder_learning_rate=2e-3"]
    command = "train", "tiny", "--teacher", photo_run, *photos, "-o", tmp_path / "student"
    result = cli(*command, *(x for setting in settings for x in ("--set", setting)))
    assert (result.code, "Agreement with run on " in result.out) == (0, True)
    agreement = json.loads((tmp_path / "student/run.json").read_text())["agreement"]
    assert agreement["scores"]["ROUGE_L"] > 0.8
    distinct = {x.read_bytes() for folder in (first, second) for x in folder.glob("photos/*")}
    assert agreement["labels"] == len(distinct) > 10 * agreement["held_out"] > 0


def test_the_photos_that_measure_agreement_are_never_learned(distil, asked, monkeypatch, drawings):
    from veilcap.training import train

    seen, real = [], train.usable
    monkeypatch.setattr(train, "usable", lambda x, y: seen.extend(x) or real(x, y))
    for name in list(Path("photos").glob("train-*"))[:20]:  # these are not in the captioned set
        Image.open(name).rotate(90).save(name)
    run = distil("student", data=drawings)
    held_out = {Path("photos", name).read_bytes() for name in asked["model"]}
    assert held_out.isdisjoint(x.source.read() for x in seen)
    learned = [x for x in seen if x.source.path.parent == Path("photos")]
    assert len(learned) + run.agreement.held_out == run.agreement.labels == len(labels("student"))
    assert len(seen) == len(learned) + 50


def test_labels_are_made_once(distil, asked):
    first = distil()
    assert distil() == first
    whole = Path("run/teacher.jsonl").read_bytes()
    Path("run/teacher.jsonl").write_bytes(whole[:-20])  # as a kill leaves it
    asked.clear()
    assert distil(overwrite=True).agreement == first.agreement
    assert asked["run"] == [labels()[-1]["file"]]
    asked.clear()
    Path("photos").rename("moved")
    distil("other", photos="moved", labels="run/teacher.jsonl")
    assert "run" not in asked


def test_a_job_stopped_while_labelling_goes_on(distil, monkeypatch):
    predict = CaptionRunner.run

    def stopping(self, items):
        yield from predict(self, items[:7])
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(CaptionRunner, "run", stopping)
        distil()
    assert len(labels()) == 7
    assert distil().agreement.labels == len(labels())


def test_another_teachers_labels_are_not_taken_for_this_ones(distil, asked):
    count = distil().agreement.labels
    shutil.copytree("run/model", "successor")
    distil(teacher="successor", overwrite=True)
    assert len(asked["successor"]) == count


def test_doubted_labels_are_dropped_and_given_ones_are_learned(cli, distil, photo_run):
    lines = cli("caption", "photos", "-m", photo_run, "--format", "jsonl").out.splitlines()
    records = [json.loads(line) | {"caption": "A plain drawing"} for line in lines]
    for record in records[::2]:
        record |= {"caption": "A wrong guess", "uncertain": True}
    records[1]["caption"] = 'A sign that reads "wrong way"'
    records[3]["caption"] = "A receipt from Wrong Bakery"
    Path("given.jsonl").write_text("\n".join(map(json.dumps, records)))
    run = distil(labels="given.jsonl")
    vocabulary = StoredModel(run.folder).vocabulary
    assert ("plain" in vocabulary, "wrong" in vocabulary, labels()) == (True, False, [])
    assert run.agreement.doubted > 20


def test_a_vault_teaches_the_same_and_stays_secret(cli, distil, age_key):
    cli("encrypt", "photos", "--key", age_key, "-o", "vault")
    distil()
    distil("secret", photos="vault", key=age_key)
    assert {x["caption"] for x in labels("secret")} == {x["caption"] for x in labels()}
    assert {x["sha256"] for x in labels("secret")} == {x["sha256"] for x in labels()}
    assert not [x for x in (Path("secret"), *Path("secret").rglob("*")) if x.stat().st_mode & 0o77]


def test_no_run_is_labelled_into_by_mistake(distil, photo_run):
    shutil.copytree(photo_run, "old")
    with pytest.raises(VeilcapError, match="holds the teacher"):
        distil("old", teacher="old", overwrite=True)
    with pytest.raises(VeilcapError, match="had no teacher"):
        distil("old")
    assert not Path("old/teacher.jsonl").exists()


def test_an_unreadable_photo_is_named(distil):
    Path("photos/broken.png").write_bytes(b"not a photo")
    assert list(distil().skipped) == ["broken.png"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"teacher": None}, "go together"),
        ({"photos": ()}, "go together"),
        ({"teacher": None, "photos": ()}, "Give captioned photos"),
        ({"photos": "photos/dev-0.png"}, "Training needs at least 3"),
        ({"output": "photos"}, "is not a run"),
        ({"labels": "photos/../bad.jsonl"}, r"bad.jsonl, line 1: caption"),
    ],
)
def test_mistakes_are_explained(distil, options, message):
    Path("bad.jsonl").write_text('{"caption": 3}')
    with pytest.raises(VeilcapError, match=message):
        distil(**options)


def test_a_decoder_keeps_its_language_on_another_encoder(photo_run, drawings, tmp_path):
    settings = QUICK | {"encoder.name": "timm/test_vit", "training.learning_rate": 1e-9}
    run = veilcap.train("fine-tune", drawings, tmp_path, start=photo_run, settings=settings)
    before, after = (StoredModel(x).model.decoder for x in (photo_run, run.folder))
    assert before.sizes.pooled != after.sizes.pooled
    assert (after.to_logits.weight - before.to_logits.weight).abs().max() < 1e-6
    assert load_recipe("balanced-2").encoder.sha256 == ""
