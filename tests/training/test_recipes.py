from pathlib import Path

import pytest

from veilcap import VeilcapError
from veilcap.training.recipe import Recipe, bundled_recipes, flatten, load_recipe, read_toml


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("baseline-a", {"embedding": 1024, "hidden": 1024, "feed_photo": False}),
        ("baseline-b", {"embedding": 512, "hidden": 512, "feed_photo": True}),
        ("attention", {"embedding": 1024, "hidden": 1024, "attention": 1024}),
        ("rdn-pos", {"embedding": 1024, "hidden": 1024, "attention": 512}),
    ],
)
@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_the_drpe_papers_table_1(name, sizes, cell):
    recipe = load_recipe(name, "paper", {"decoder.cell": cell})
    assert recipe.decoder.model_dump().items() >= (sizes | {"cell": cell, "dropout": 0.5}).items()
    training = recipe.training
    assert (training.optimiser, training.learning_rate, training.weight_decay) == (
        "adam",
        4e-4,
        1e-4,
    )
    assert (training.epochs, training.batch, training.choose_by) == (50, 64, "Bleu_4")
    assert (recipe.encoder.size, recipe.encoder.grid, recipe.search.beam) == (256, 14, 3)


@pytest.mark.parametrize(
    ("name", "decoder", "batch"),
    [
        ("conv", {"blocks": 1, "attention": False, "kernel": 5, "width": 512}, 10),
        ("conv-attention", {"blocks": 2, "attention": True}, 10),
        ("lstm", {"cell": "lstm", "feed_photo": False, "hidden": 512}, 32),
    ],
)
def test_the_convolution_papers_models(name, decoder, batch):
    recipe = load_recipe(name, "paper")
    assert recipe.decoder.model_dump().items() >= decoder.items()
    assert (recipe.training.batch, recipe.data.min_count) == (batch, 5)
    assert recipe.encoder.name == "timm/resnet152.tv_in1k"


@pytest.mark.parametrize(
    "name",
    sorted(set(bundled_recipes()) - {"self-critical", "private-2-reward"}),
)
def test_a_printed_recipe_reads_back(name, cli, tmp_path):
    (tmp_path / "copy.toml").write_text(cli("recipes", name).out)
    assert load_recipe(tmp_path / "copy.toml") == load_recipe(name)


def test_a_budget_caps_widths_but_not_those_that_were_asked_for():
    decoder = load_recipe("attention", "cpu", {"decoder.hidden": 700}).decoder.model_dump()
    assert (decoder["embedding"], decoder["attention"], decoder["hidden"]) == (512, 512, 700)


def test_a_file_builds_on_its_base(tmp_path):
    text = 'base = "conv"\r\n[decoder]\r\nblocks = 3\r\n'
    (tmp_path / "mine.toml").write_text(text, "utf-8-sig", newline="")
    recipe = load_recipe(tmp_path / "mine.toml")
    assert (recipe.decoder.model_dump()["blocks"], recipe.training.batch) == (3, 10)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("training.epoch=3", "training.epoch: no such setting"),
        ("training.epochs=0", "training.epochs: Input should be greater"),
        ("decoder.blocks=2", "decoder.blocks: no such setting"),
        ("decoder.name=nothing", "no decoder named 'nothing'"),
        ("epochs", "expected a.b=value"),
    ],
)
def test_a_bad_setting_is_named(cli, setting, message):
    result = cli("recipes", "baseline-b", "--set", setting)
    assert (result.code, result.out) == (2, "")
    assert message in result.err


def test_a_recipe_that_is_its_own_base(tmp_path):
    (tmp_path / "a.toml").write_text('base = "a.toml"')
    with pytest.raises(VeilcapError, match="its own base"):
        load_recipe(tmp_path / "a.toml")


def test_another_encoder_drops_the_pins():
    assert load_recipe("fast").encoder.revision
    assert not load_recipe("fast", None, {"encoder.name": "timm/resnet18"}).encoder.revision


def test_defaults_never_change():
    """A study's result is named by the settings that differ from these. New keys may be added."""
    stored = read_toml(Path(__file__).parents[1] / "fixtures" / "defaults.toml")
    now = Recipe(decoder={"name": "any"}).model_dump(mode="json")
    assert flatten(stored).items() <= flatten(now).items()
