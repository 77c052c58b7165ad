"""A recipe: everything that decides a run, as one checked value."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

import tomli_w
from pydantic import Field

from veilcap.base.arguments import as_model_name
from veilcap.base.errors import FormatError, VeilcapError
from veilcap.base.extras import require_torch
from veilcap.base.files import StrPath
from veilcap.base.settings import Settings
from veilcap.models.description import DecoderChoice, EncoderSettings, SearchSettings
from veilcap.models.encoder_decoder.folder import StoredModel
from veilcap.text.reading import read_text
from veilcap.text.vocabulary import Unit

Table = dict[str, Any]
Augmentation = Literal["none", "horizontal", "vertical", "flip", "rotate", "perspective"]
_BUNDLED = Path(__file__).parent / "recipes"
_BUDGETS = Path(__file__).parent / "budgets.toml"


class DataSettings(Settings):
    unit: Unit = "word"
    min_count: int = Field(3, ge=1)
    max_words: int = Field(0, ge=0)  # the caption-length limit; 0 is none
    photos: int = Field(0, ge=0)  # use only this many of each split; 0 is all
    captions_per_photo: int = Field(0, ge=0)  # that an epoch draws, at most; 0 is all
    augment: Augmentation = "none"
    warps: int = Field(2, ge=1)  # perspective warps kept for each photo, when features are cached
    key_per_photo: bool = False
    scenes: int = Field(0, ge=0, le=10**7)  # sentences about everyday things, to learn too
    text_min_count: int = Field(20, ge=1)  # `min_count` for the words of --text


class TrainingSettings(Settings):
    seed: int = Field(0, ge=0, lt=2**63)
    epochs: int = Field(50, ge=1)
    batch: int = Field(64, ge=1)  # captions in a step
    captions_per_row: int = Field(1, ge=1)  # captions of one photo that share its features
    text_batch: int = Field(48, ge=1)  # sentences without a photo in a step, if there are any
    text_weight: float = Field(0.5, gt=0)
    objective: Literal["likelihood", "self-critical"] = "likelihood"
    samples: int = Field(5, ge=2)  # captions drawn for each photo, when self-critical
    feature_dropout: float = Field(0.0, ge=0, lt=1)  # of the pooled features, when self-critical
    likelihood_weight: float = Field(0.0, ge=0)  # of the cross-entropy, when self-critical
    optimiser: Literal["adam", "adamw", "rmsprop"] = "adam"
    learning_rate: float = Field(4e-4, gt=0)
    encoder_learning_rate: float = Field(1e-4, gt=0)
    weight_decay: float = Field(1e-4, ge=0)
    clip_norm: float = Field(5.0, gt=0)
    schedule: Literal["constant", "plateau", "one-cycle"] = "plateau"
    plateau_epochs: int = Field(8, ge=1)
    plateau_factor: float = Field(0.8, gt=0, le=1)
    choose_by: Literal["Bleu_1", "Bleu_4", "ROUGE_L", "CIDEr"] = "Bleu_4"
    patience: int = Field(20, ge=0)  # stop after this many epochs without a better one; 0 never


class Recipe(Settings):
    start: str | None = None  # a trained model to go on from
    encoder: EncoderSettings = EncoderSettings()
    decoder: DecoderChoice
    data: DataSettings = DataSettings()
    training: TrainingSettings = TrainingSettings()
    search: SearchSettings = SearchSettings()

    def to_toml(self) -> str:
        return tomli_w.dumps(self.model_dump(mode="json", exclude_none=True))

    def with_encoder(self, **changes: Any) -> "Recipe":
        encoder = EncoderSettings.parse(self.encoder.model_dump() | changes, "recipe", "encoder")
        return self.model_copy(update={"encoder": encoder})

    def pinned_to(self, used: EncoderSettings) -> "Recipe":
        """Naming the very weights that were used, unless it names others."""
        revision, sha256 = self.encoder.revision, self.encoder.sha256
        return self.with_encoder(revision=revision or used.revision, sha256=sha256 or used.sha256)


def bundled_recipes() -> dict[str, str]:
    """The name of each recipe that comes with veilcap, and one line that describes it."""
    return {
        file.stem: read_text(file).partition("\n")[0].removeprefix("# ")
        for file in sorted(_BUNDLED.glob("*.toml"))
    }


def recipe_toml(
    name: StrPath,
    *,
    start: StrPath | None = None,
    budget: str | None = None,
    settings: Mapping[str, Any] | None = None,
) -> str:
    """A recipe with every setting written out, as `train` would use it with these arguments."""
    require_torch("Printing a recipe")
    if start:
        settings = {**(settings or {}), "start": as_model_name(start)}
    return load_recipe(name, budget, settings).to_toml()


def load_recipe(
    recipe: StrPath, budget: str | None = None, settings: Mapping[str, Any] | None = None
) -> Recipe:
    """A bundled recipe or a file; then the budget; then `settings`, such as {"a.b": 1}."""
    table = _read_with_bases(str(recipe), Path(), ())
    own_budgets = table.pop("budget", {})
    changes = _nest(settings or {})
    max_width = 0
    if isinstance(start := changes.get("start", table.get("start")), str):
        table = merge(_settings_of(start), table)
    if budget is not None and budget != "none":
        budgets = merge(read_toml(_BUDGETS), own_budgets if isinstance(own_budgets, dict) else {})
        if not isinstance(budgets.get(budget), dict):
            raise VeilcapError(f"--budget {budget}: choose one of {', '.join(budgets)}, none")
        max_width = budgets[budget].pop("max_width", 0)
        if start:  # the model's shape is settled
            max_width, _ = 0, budgets[budget].pop("encoder", None)
        table = merge(table, budgets[budget])
    if not (start or "decoder" in table or "decoder" in changes):
        raise VeilcapError(f"{recipe}: names no decoder, so it needs a trained model. Pass --from.")
    parsed = Recipe.parse(merge(table, changes), recipe)
    from veilcap.models.encoder_decoder.decoders import settings_of  # this needs torch

    # Every default is written out, so that a later change of default cannot reach the model.
    sizes = (decoder := settings_of(parsed.decoder, recipe)).model_dump(mode="json")
    for name in set(decoder.widths) - set(changes.get("decoder", ())) if max_width else ():
        sizes[name] = min(sizes[name], max_width)
    return parsed.model_copy(update={"decoder": DecoderChoice(name=parsed.decoder.name, **sizes)})


def recipe_of(model: str) -> Recipe:
    """What a trained model's description says of its recipe."""
    return Recipe.parse(_settings_of(model) | {"start": model}, model)


def _settings_of(model: str) -> Table:
    stored = StoredModel(model).description.model_dump(mode="json")
    tables = {name: stored[name] for name in ("encoder", "decoder", "search")}
    return tables | {"data": {"unit": stored["unit"]}}


def _read_with_bases(name: str, beside: Path, descendants: tuple[Path, ...]) -> Table:
    file = _BUNDLED / f"{name}.toml" if name in bundled_recipes() else beside / name
    if not file.is_file():
        raise VeilcapError(
            f"{name}: is neither a recipe file nor one of {', '.join(bundled_recipes())}"
        )
    if file.resolve() in descendants:
        raise FormatError(f"{file}: is its own base")
    table = read_toml(file)
    if "base" not in table:
        return table
    base = _read_with_bases(str(table.pop("base")), file.parent, (*descendants, file.resolve()))
    return merge(base, table)


def read_toml(file: Path) -> Table:
    try:
        return tomllib.loads(read_text(file, has_option=False))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise FormatError(f"{file}: is not valid TOML: {error}") from error


def merge(base: Table, changes: Mapping[str, Any]) -> Table:
    merged = dict(base)
    for key, value in changes.items():
        old = merged.get(key)
        if isinstance(old, dict) and isinstance(value, dict):
            if value.get("name", old.get("name")) != old.get("name"):
                # One decoder's settings mean nothing to another, nor do one encoder's pins.
                stale = {"decoder": set(old), "encoder": {"revision", "sha256"}}.get(key, ())
                old = {name: x for name, x in old.items() if name not in stale}
            value = merge(old, value)
        merged[key] = value
    return merged


def flatten(table: Mapping[str, Any]) -> Table:
    """{"a": {"b": 1}} → {"a.b": 1}."""
    flat: Table = {}
    for key, value in table.items():
        if isinstance(value, dict):
            flat |= {f"{key}.{name}": inner for name, inner in flatten(value).items()}
        else:
            flat[key] = value
    return flat


def _nest(settings: Mapping[str, Any]) -> Table:
    table: Table = {}
    for name, value in flatten(settings).items():
        *parents, last = name.split(".")
        inner = table
        for parent in parents:
            if not isinstance(inner := inner.setdefault(parent, {}), dict):
                raise VeilcapError(f"{name}: {parent} is set both as a value and as a table")
        inner[last] = value
    return table


def parse_assignments(assignments: Iterable[str] | None) -> Table:
    """The `a.b=value` strings of `--set`. A value is TOML, or else plain text."""
    settings = {}
    for assignment in assignments or ():
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if not (name and equals):
            raise VeilcapError(f"--set {assignment}: expected a.b=value, as in training.epochs=10")
        try:
            settings[name] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            settings[name] = text
    return settings
