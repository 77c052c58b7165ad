import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from mean_decoder import MeanDecoder

import veilcap
from veilcap.datasets import read_dataset
from veilcap.metrics import References
from veilcap.models.hub import WeightsUnavailableError
from veilcap.studies import estimate, runner
from veilcap.studies.grid import bundled_studies, load_study
from veilcap.studies.layout import change_cell
from veilcap.training.batches import Batch

EXAMPLE = Path(__file__).parents[2] / "examples" / "mean-decoder"
CIPHERTEXTS = '[[table]]\nrecipes = ["conv"]\ninput = "ciphertext"\n'
DAMAGE = CIPHERTEXTS + "damage = [{}, { noise = 0.5 }]\n"
ROWS = {
    "ciphers": [10, 5],
    "conv-augmentation": [6, 6],
    "conv-depth": [8],
    "conv-length": [7, 7],
    "drpe-encrypted": [7, 6, 2],  # with three controls in each table of ciphertexts
    "drpe-plain": [4],
    "drpe-robustness": [19, 19, 8, 4],
    "drpe-untrained": [4],
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("studies")


@pytest.fixture
def grid(tmp_path):
    file = tmp_path / "mine.toml"
    file.write_text('[[table]]\nrecipes = ["conv"]\nvary."decoder.blocks" = [1, 2]\n')
    return file


@pytest.fixture
def study(drawings, tmp_path):
    def study(name, **options):
        options = {"budget": "smoke", "meteor": False} | options
        return veilcap.study(name, drawings, tmp_path / "out", **options)

    return study


@pytest.fixture
def trainings(monkeypatch):
    calls, real = [], runner.train_recipe
    monkeypatch.setattr(runner, "train_recipe", lambda *args: calls.append(args) or real(*args))
    return calls


@pytest.mark.parametrize("name", bundled_studies())
def test_every_study_runs_at_the_smoke_budget(name, cli, drawings, folder):
    result = cli(
        "study", name, "--data", drawings, "-o", folder, "--budget", "smoke", "--no-meteor"
    )
    assert result.code == 0, result.err
    document = json.loads((folder / f"{name}.json").read_text())
    scored = [[row for row in table["rows"] if "scores" in row] for table in document["tables"]]
    assert [len(rows) for rows in scored if rows] == ROWS[name]
    for row in (row for rows in scored for row in rows):
        low, high = row["intervals"]["CIDEr"]
        assert 0 <= low <= high
    if name in ("drpe-encrypted", "drpe-robustness"):
        labels = {row["label"] for row in scored[0]}
        assert {"control: colour only", "control: best single sentence"} <= labels
        assert "other_inputs" in scored[0][0]
    assert result.out.strip() == (folder / f"{name}.md").read_text().strip()
    assert r"\begin{longtable}" in (folder / f"{name}.tex").read_text()
    page = (folder / f"{name}.html").read_text()
    assert "<polyline" in page
    assert {url[:5] for url in re.findall(r'(?:src|href)="(.*?)"', page)} == {"data:"}


@pytest.mark.parametrize("name", bundled_studies())
def test_each_published_row_has_a_row_at_the_paper_budget(name):
    for table in load_study(name, "paper").tables:
        for figures in table.published:
            assert set(figures.rows) <= {row.label for row in table.rows}


def test_results_are_never_made_twice(study, grid, trainings, tmp_path):
    study(grid, only="blocks=2")
    first = study(grid)
    assert len(trainings) == 2
    shutil.rmtree(tmp_path / "out" / "runs")
    assert study(grid) == first
    assert len(trainings) == 2
    one, two = study(grid, seeds=2)["tables"][0]["rows"]
    assert len(trainings) == 4
    assert len(one["results"]) == 2
    assert "deviation" in one
    change = two["scores"]["CIDEr"] - one["scores"]["CIDEr"]
    assert two["difference"]["CIDEr"]["value"] == pytest.approx(change)


def test_damage_is_compared_on_the_same_trainings(study, grid, tmp_path):
    grid.write_text(CIPHERTEXTS)
    study(grid, only="conv", seeds=2)
    file = tmp_path / "out" / "mine.json"
    document = json.loads(file.read_text())
    first, second = (document["results"][x] for x in document["tables"][0]["rows"][0]["results"])
    second["test"]["corpus"]["CIDEr"] += 1  # tiny models often score alike
    file.write_text(json.dumps(document))

    grid.write_text(DAMAGE)
    study(grid, only="noise")
    whole, damaged, *_ = study(grid, only="colour", seeds=2)["tables"][0]["rows"]
    assert (len(whole["results"]), len(damaged["results"])) == (2, 1)
    change = damaged["scores"]["CIDEr"] - first["test"]["corpus"]["CIDEr"]
    assert damaged["difference"]["CIDEr"]["value"] == pytest.approx(change)


def test_damage_is_not_compared_with_another_seed(study, grid, tmp_path):
    grid.write_text(DAMAGE)
    study(grid, only="conv", seeds=2)
    file = tmp_path / "out" / "mine.json"
    document = json.loads(file.read_text())
    whole, noisy, *_ = (row["results"] for row in document["tables"][0]["rows"])
    del document["results"][whole[0]], document["results"][noisy[1]]
    file.write_text(json.dumps(document))
    whole, noisy, *_ = study(grid, only="colour", seeds=2)["tables"][0]["rows"]
    assert len(whole["results"]) == len(noisy["results"]) == 1
    assert "difference" not in noisy


def as_if_trained_elsewhere(file, names):
    """Gives these results another training's log, and a score that no model here can reach."""
    document = json.loads(file.read_text())
    for name in names:
        document["results"][name]["curves"]["loss"][0] += 1
        document["results"][name]["test"]["corpus"]["CIDEr"] = 99.0
    file.write_text(json.dumps(document))


def assert_one_training(document):
    whole, noisy, *_ = document["tables"][0]["rows"]
    first, second = (document["results"][row["results"][0]] for row in (whole, noisy))
    assert first["curves"] == second["curves"]
    change = noisy["scores"]["CIDEr"] - whole["scores"]["CIDEr"]
    assert noisy["difference"]["CIDEr"]["value"] == pytest.approx(change)
    assert abs(change) < 10


@pytest.mark.parametrize("source", ["mine", "other"])
def test_copied_results_are_not_compared_with_a_new_training(source, study, grid, tmp_path):
    earlier, file = grid.with_stem(source), tmp_path / "out" / f"{source}.json"
    earlier.write_text(CIPHERTEXTS)
    as_if_trained_elsewhere(file, study(earlier, only="conv")["results"])
    shutil.rmtree(tmp_path / "out" / "runs")

    grid.write_text(DAMAGE)
    document = study(grid, only="noise")
    assert_one_training(document)
    kept = json.loads(file.read_text())["results"].values()
    assert 99.0 in [result["test"]["corpus"]["CIDEr"] for result in kept]
    assert study(grid, only="conv") == document


def test_a_file_that_mixes_two_trainings_is_mended(study, grid, tmp_path):
    grid.write_text(DAMAGE)
    whole, *_ = study(grid, only="conv")["tables"][0]["rows"]
    as_if_trained_elsewhere(tmp_path / "out" / "mine.json", whole["results"])
    whole, noisy, *_ = study(grid, only="colour")["tables"][0]["rows"]
    assert ("not_run" in whole) != ("not_run" in noisy)
    assert_one_training(study(grid, only="conv"))


def test_the_kept_captions_give_the_kept_scores(study, grid, drawings, tmp_path):
    [(name, result)] = study(grid, only="blocks=1")["results"].items()
    [file] = (tmp_path / "out" / "captions").glob(f"{name}@*.json")
    captions = {entry["image_id"]: entry["caption"] for entry in json.loads(file.read_text())}
    references = {example.id: example.captions for example in read_dataset(drawings).examples}
    scores = References({id: references[id] for id in captions}).score(captions, meteor=False)
    assert scores.corpus == pytest.approx(result["test"]["corpus"])
    assert file.stat().st_mode & 0o077 == 0


def test_an_interrupted_study_goes_on(study, grid, trainings, monkeypatch):
    real = runner.evaluate_split

    def stop_at_the_second(*args, **options):
        if len(trainings) == 2:
            raise KeyboardInterrupt
        return real(*args, **options)

    monkeypatch.setattr(runner, "evaluate_split", stop_at_the_second)
    with pytest.raises(KeyboardInterrupt):
        study(grid)
    assert len(study(grid)["results"]) == 2
    assert [recipe.decoder.blocks for recipe, *_ in trainings] == [1, 2, 2]


def test_a_row_without_weights_is_marked_as_not_run(study, grid, monkeypatch, tmp_path):
    def unavailable(repository, *_):
        raise WeightsUnavailableError(f"{repository}: no weights")

    monkeypatch.setattr("veilcap.models.hub.download", unavailable)
    grid.write_text(
        '[[table]]\nrecipes = ["conv"]\nvariants = [{}, '
        '{ "encoder.name" = "timm/resnet152.tv_in1k", "encoder.pretrained" = true }]\n'
    )
    ran, missing = study(grid)["tables"][0]["rows"]
    assert ran["scores"]
    assert missing["not_run"] == "timm/resnet152.tv_in1k: no weights"
    assert "(not run)" in (tmp_path / "out" / "mine.md").read_text()


def test_a_dry_run_trains_and_writes_nothing(cli, grid, drawings, tmp_path, trainings):
    options = "--data", drawings, "-o", tmp_path / "out", "--budget", "smoke", "--seeds", 2
    result = cli("study", grid, *options, "--dry-run")
    assert re.search(r"\d s  conv, blocks=2, seed 1", result.out)
    assert "4 of 4 results to go" in result.out
    assert not trainings
    assert not (tmp_path / "out").exists()


def test_a_long_step_is_estimated_from_a_part_of_its_batch(monkeypatch):
    clock = SimpleNamespace(now=0.0)

    def step(batch, factor):
        clock.now += 0.2 + len(batch.requests)

    monkeypatch.setattr(estimate, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    batch = Batch([None] * 256, [None] * 256)
    assert estimate._step_seconds(SimpleNamespace(step=step), batch) == pytest.approx(256.2)
    assert clock.now < 30


def test_a_decoder_from_outside_is_compared(study):
    veilcap.register_decoder("mean", MeanDecoder)
    lstm, mean = study(EXAMPLE / "versus.toml")["tables"][0]["rows"]
    assert (mean["label"], mean["against"]) == ("mean", lstm["label"])
    assert set(mean["difference"]) == {"Bleu_4", "CIDEr"}


def test_users_text_stays_text(study, grid, tmp_path):
    grid.write_text("title = '<script>a_b & 5% | \\input{x}'\n" + grid.read_text())
    study(grid, only="blocks=1")
    html, markdown, latex = (
        (tmp_path / "out" / f"mine.{kind}").read_text() for kind in ("html", "md", "tex")
    )
    assert "&lt;script&gt;a_b &amp; 5%" in html
    assert r"\<script\>a\_b \& 5% \| \\input" in markdown
    assert r"a\_b \& 5\% \textbar{} \textbackslash{}input\{x\}" in latex


def test_a_users_file_is_not_replaced_by_a_report(study, grid, tmp_path):
    (tmp_path / "out").mkdir()
    for name in ("mine.md", "mine.json"):
        (tmp_path / "out" / name).write_text("{}")
        with pytest.raises(veilcap.VeilcapError, match=name):
            study(grid)
        assert (tmp_path / "out" / name).read_text() == "{}"


def test_a_vault_is_refused(study, grid, cli, drawings, key_file, tmp_path):
    cli("encrypt", drawings / "photos", "--key", key_file, "--size", 8, "-o", tmp_path / "vault")
    with pytest.raises(veilcap.VeilcapError, match="a study needs the photos"):
        study(grid, images=tmp_path / "vault")


def test_rows_that_a_budget_makes_equal_get_a_warning(grid, caplog):
    grid.with_name("slow.toml").write_text('base = "conv"\ntraining.learning_rate = 1e-6')
    grid.write_text('[[table]]\nrecipes = ["conv", "slow.toml"]')
    load_study(grid, "none")
    assert not caplog.text
    load_study(grid, "cpu")
    assert "'conv' and 'slow' are one model" in caplog.text


@pytest.mark.parametrize(
    ("value", "interval", "shown"),
    [
        (-0.024, [-0.044, -0.005], ("-2.4*", ("[-4.4, -0.5]",))),
        (0.022, [-0.003, 0.046], ("+2.2", ("[-0.3, +4.6]",))),
        (-2e-5, [-3e-5, -1e-5], ("+0.0", ("[+0.0, +0.0]",))),
    ],
)
def test_only_a_change_that_shows_is_starred(value, interval, shown):
    figures = {"difference": {"Bleu_4": {"value": value, "interval": interval}}}
    assert change_cell(figures, "Bleu_4") == shown
