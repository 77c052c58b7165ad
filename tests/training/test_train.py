import json
import shutil
import subprocess
import sys
import time

import pytest
import torch
from safetensors.torch import load_file

import veilcap
from veilcap import VeilcapError
from veilcap.models.encoder_decoder.encoder import Encoder
from veilcap.models.encoder_decoder.folder import StoredModel
from veilcap.training import loop
from veilcap.training import train as training
from veilcap.training.optimiser import epochs_since_best, rank_of
from veilcap.training.recipe import load_recipe


def load_model(folder):
    return StoredModel(folder).model


@pytest.fixture
def train(drawings, tmp_path):
    def train(name="run", recipe="baseline-b", data=drawings, settings=None, **options):
        settings = {"training.batch": 8} | (settings or {})
        return veilcap.train(
            recipe, data, tmp_path / name, budget="smoke", settings=settings, **options
        )

    return train


def assert_same_run(first, second):
    ours, theirs = (load_file(f / "model" / "weights.safetensors") for f in (first, second))
    assert ours.keys() == theirs.keys()
    assert all(torch.equal(ours[name], theirs[name]) for name in ours)
    logs = [
        [(e["loss"], e["dev"]) for e in map(json.loads, (f / "log.jsonl").read_text().splitlines())]
        for f in (first, second)
    ]
    assert logs[0] == logs[1]


def test_the_tiny_recipe_learns(photo_run):
    record = json.loads((photo_run / "run.json").read_text())
    assert record["result"]["dev"]["Bleu_1"] > 0.85
    names = {path.name for path in photo_run.iterdir()}
    assert names - {".lock"} == {"run.json", "recipe.toml", "log.jsonl", "model"}


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [
        ("attention", {"data.augment": "flip"}),
        ("conv", {"training.optimiser": "rmsprop", "training.learning_rate": 1e-3}),
        ("baseline-b", {"encoder.fine_tune": True, "training.schedule": "one-cycle"}),
    ],
)
def test_a_run_stopped_after_any_write_resumes_exactly(train, monkeypatch, recipe, settings):
    unbroken = train("unbroken", recipe, settings=settings)
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_SAVES", 0)
    stops, done = 0, set()

    def stop_once_after(write):
        def wrapped(*args):
            write(*args)
            position = args[2]["position"] if write.__name__ == "save_tensors" else stops // 4
            if (moment := (write.__name__, str(position))) not in done:
                done.add(moment)
                raise KeyboardInterrupt

        return wrapped

    monkeypatch.setattr(loop, "save_tensors", stop_once_after(loop.save_tensors))
    monkeypatch.setattr(loop, "save_model", stop_once_after(loop.save_model))
    while True:
        try:
            broken = train("broken", recipe, settings=settings)
            break
        except KeyboardInterrupt:
            stops += 1
    assert stops > 10
    assert_same_run(unbroken.folder, broken.folder)


def test_a_killed_process_resumes(drawings, tmp_path, cli):
    def command(name):
        options = ["--budget", "smoke", "--set", "training.epochs=25", "-o", tmp_path / name]
        return ["train", "baseline-b", "--data", drawings, "--set", "training.patience=0", *options]

    with subprocess.Popen([sys.executable, "-m", "veilcap", *command("killed")]) as process:
        while not (tmp_path / "killed" / "state.safetensors").exists():
            assert process.poll() is None
            time.sleep(0.005)
        process.kill()
    assert "Resuming after" in cli(*command("killed")).err
    assert cli(*command("unbroken")).code == 0
    assert_same_run(tmp_path / "killed", tmp_path / "unbroken")


def test_the_best_epoch_is_kept_and_patience_ends_the_run(train, monkeypatch):
    scores, weights = iter([0.1, 0.3, 0.2, 0.3, 0.9]), []
    real_run = loop.Trainer.run

    def run(self, folder, validate, digest):
        def scripted():
            weights.append(self.model.decoder.to_logits.bias.detach().clone())
            return validate() | {"Bleu_4": next(scores), "ROUGE_L": 0.5}

        return real_run(self, folder, scripted, digest)

    monkeypatch.setattr(loop.Trainer, "run", run)
    result = train(settings={"training.epochs": 5, "training.patience": 2})
    assert (result.best_epoch, len(result.log), result.dev["Bleu_4"]) == (2, 4, 0.3)
    assert torch.equal(load_model(result.folder).decoder.to_logits.bias, weights[1])


def test_validation_equals_evaluating_the_kept_model(train, drawings, cli):
    run = train(settings={"data.photos": 0})
    options = ["--data", drawings, "--split", "dev", "--no-meteor", "--json"]
    assert json.loads(cli("evaluate", "--model", run.folder, *options).out)["corpus"] == run.dev


@pytest.mark.parametrize("fine_tune", [False, True])
def test_only_a_fine_tuned_encoder_changes(train, fine_tune):
    run = train(settings={"encoder.fine_tune": fine_tune})
    torch.manual_seed(0)
    before = Encoder(load_recipe("baseline-b", "smoke").encoder, "photo").state_dict()
    after = load_model(run.folder).encoder.state_dict()
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert bool(changed) == fine_tune
    assert any("running_mean" in name for name in changed) == fine_tune


def test_the_vocabulary_comes_from_the_training_split(train, drawings, tmp_path):
    data = shutil.copytree(drawings, tmp_path / "data")
    with (data / "Flickr8k.token.txt").open("a") as file:
        file.write("train-000.png#2\tAardvark\ndev-000.png#2\tBadger\ntest-000.png#2\tCoyote\n")
    vocabulary = load_model(train(data=data).folder).vocabulary
    assert [word in vocabulary for word in ("aardvark", "badger", "coyote")] == [True, False, False]


def test_a_finished_run_is_not_trained_again_or_replaced(train, monkeypatch):
    first = train()
    with monkeypatch.context() as patch:
        patch.setattr(training, "Trainer", None)
        assert train() == first
        with pytest.raises(VeilcapError, match=r"training\.seed was 0, now 1.*--overwrite"):
            train(settings={"training.seed": 1})
    assert train(settings={"training.seed": 1}, overwrite=True).log != first.log


def test_a_users_folder_is_never_taken(train, tmp_path):
    (tmp_path / "run" / "model").mkdir(parents=True)
    with pytest.raises(VeilcapError, match="is not a run"):
        train(overwrite=True)
    (tmp_path / "run" / "run.json").write_text('{"made by": "another program"}')
    with pytest.raises(VeilcapError, match="is not a veilcap-run file"):
        train(overwrite=True)
    assert (tmp_path / "run" / "model").exists()


def test_other_pixels_are_another_run(train, drawings, tmp_path):
    train()
    photos = shutil.copytree(drawings / "photos", tmp_path / "copy")
    assert train(images=photos).best_epoch
    shutil.copy(photos / "train-001.png", photos / "train-000.png")
    with pytest.raises(VeilcapError, match="holds another run"):
        train(images=photos)


def test_a_dev_split_of_one_photo_still_chooses(train, drawings, tmp_path):
    data = shutil.copytree(drawings, tmp_path / "data")
    (data / "Flickr_8k.devImages.txt").write_text("dev-000.png")
    settings = {"training.choose_by": "CIDEr", "training.epochs": 5, "training.batch": 40}
    run = train(data=data, settings=settings | {"data.photos": 0})
    assert {entry["dev"]["CIDEr"] for entry in run.log} == {0}
    assert run.dev["ROUGE_L"] > run.log[0]["dev"]["ROUGE_L"]


def test_a_bad_photo_is_named_and_training_goes_on(drawings, tmp_path, cli):
    data = shutil.copytree(drawings, tmp_path / "data")
    (data / "photos" / "train-003.png").write_bytes(b"not a photo")
    result = cli("train", "conv", "--data", data, "--budget", "smoke", "-o", tmp_path / "run")
    assert (result.code, "kept epoch" in result.out) == (1, True)
    assert "train-003.png: not a readable photo" in result.err


@pytest.mark.parametrize("fine_tune", [False, True])
def test_a_vault_needs_no_key(train, drawings, key_file, tmp_path, cli, fine_tune):
    vault, settings = tmp_path / "vault", {"encoder.fine_tune": fine_tune}
    cli("encrypt", drawings / "photos", "--key", key_file, "--size", 64, "-o", vault)
    stored = train("stored", images=vault, settings=settings)
    model = load_model(stored.folder)
    assert model.description.input.key_id == veilcap.Key.load(key_file).id
    assert model.encoder.input_shape == (6, 64, 64)
    assert_same_run(stored.folder, train("live", encrypt_with=key_file, settings=settings).folder)
    decrypted = train("decrypted", images=vault, key=key_file, settings=settings)
    assert_same_run(decrypted.folder, train("plain", settings=settings).folder)


def test_characters_as_the_unit(train, drawings):
    run = train(settings={"data.unit": "character"})
    assert set(load_model(run.folder).vocabulary.words) >= set("a red")
    [result] = veilcap.load(run.folder).caption(drawings / "photos" / "test-000.png")
    assert result.caption.startswith("A")
    assert load_model(run.folder).description.search.max_words > 30  # the budget's 10 is too few


@pytest.mark.parametrize(
    ("name", "on_ciphertexts"),
    [("resnet50", True), ("resnet101", False), ("resnet152", False), ("resnext101_32x8d", True)],
)
def test_the_papers_encoders_with_random_weights(train, key_file, name, on_ciphertexts):
    settings = {
        "encoder.name": f"timm/{name}.tv_in1k",
        "encoder.fine_tune": on_ciphertexts and name == "resnet50",
        "data.photos": 2,
        "training.epochs": 1,
    }
    run = train(
        "run", "attention", settings=settings, encrypt_with=(on_ciphertexts and key_file) or None
    )
    model = load_model(run.folder)
    assert model.decoder.sizes.grid == 2048
    assert model.encoder.backbone.conv1.in_channels == (6 if on_ciphertexts else 3)
    shutil.rmtree(run.folder)  # hundreds of megabytes


@pytest.mark.parametrize("artefact", [1e-6, 1e-15 / 40])
def test_the_smoothing_of_bleu_chooses_no_epoch(artefact):
    """Captions with no 4-gram, or none that matches: only ROUGE-L says anything."""

    def scores(bleu_3, fourth, rouge):
        return {"Bleu_3": bleu_3, "Bleu_4": (bleu_3**3 * fourth) ** 0.25, "ROUGE_L": rouge}

    epochs = [scores(0.01, 1e-6, 0.1), scores(0.004, artefact, 0.6), scores(0.02, artefact, 0.3)]
    assert epochs_since_best([rank_of(x, "Bleu_4") for x in epochs]) == 1
    epochs.append(scores(0.01, 1e-4, 0.2))  # one real match
    assert epochs_since_best([rank_of(x, "Bleu_4") for x in epochs]) == 0
