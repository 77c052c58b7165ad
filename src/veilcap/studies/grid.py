"""A study's file, and the rows that it expands to."""

import dataclasses
import itertools
import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from veilcap.audit.learning import LEARN_FROM
from veilcap.base.errors import FormatError, VeilcapError
from veilcap.base.files import StrPath
from veilcap.base.settings import Settings
from veilcap.ciphers import as_array_cipher, cipher_named
from veilcap.ciphers.damage import Damage
from veilcap.models.description import COLOUR, InputKind
from veilcap.training.recipe import (
    DataSettings,
    Recipe,
    bundled_recipes,
    flatten,
    load_recipe,
    merge,
    read_toml,
    recipe_of,
)

log = logging.getLogger(__name__)

_BUNDLED = Path(__file__).parent / "grids"
COLOUR_ONLY, PLAIN_PHOTOS = "control: colour only", "control: plain photos"


class Published(Settings):
    """A paper's figures (x100), by the label of the row that they belong beside."""

    source: str
    data: str
    photos: int  # the size of that data set, by which it is told from another
    columns: list[str]
    rows: dict[str, list[float]]

    @model_validator(mode="after")
    def _check(self) -> Self:
        for label, values in self.rows.items():
            if len(values) != len(self.columns):
                raise ValueError(f"{label!r} needs one figure for each of the columns")
        return self


class DamageSettings(Settings):
    pixel_loss: float = Field(0.0, ge=0, le=1)
    noise: float = Field(0.0, ge=0)
    repair: bool = False


class LensSettings(Settings):
    """Test photos are encrypted, and read through a lens from the first training photos'."""

    ciphertexts: int = Field(LEARN_FROM, ge=1, le=LEARN_FROM)
    size: int = Field(256, ge=8, le=4096)


class CipherSettings(Settings):
    name: str = "drpe"
    # Only these are encrypted: a central box with this share of the area, or those of a file.
    regions: Annotated[float, Field(gt=0, lt=1)] | str | None = None

    @property
    def label(self) -> str:
        if isinstance(self.regions, str):
            return f"{self.name}, regions={Path(self.regions).name}"
        return self.name + (f", regions={self.regions}" if self.regions else "")


class TableSettings(Settings):
    title: str = ""
    recipes: list[str] = Field(default_factory=list)
    models: list[str] = Field(default_factory=list)  # trained ones, which are only scored
    input: InputKind = "photo"
    lens: LensSettings | None = None
    ciphers: list[CipherSettings] = Field(default_factory=list)  # to compare, each with its attack
    set: dict[str, Any] = Field(default_factory=dict)
    vary: dict[str, Any] = Field(default_factory=dict)
    variants: list[dict[str, Any]] = Field([{}], min_length=1)
    damage: list[DamageSettings] = Field([DamageSettings()], min_length=1)
    show: list[str] = Field(default_factory=list)  # settings to name in labels, varied or not
    reference: str | None = None
    published: list[Published] = Field(default_factory=list)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.recipes or self.models):
            raise ValueError("a table needs recipes or models")
        for name, values in flatten(self.vary).items():
            if not (isinstance(values, list) and values):
                raise ValueError(f"vary.{name} must be a list of values")
        if self.input == "photo" and not self.lens and self.damage != [DamageSettings()]:
            raise ValueError('damage needs input = "ciphertext", or a lens')
        if self.input == "ciphertext" and (self.lens or self.models):
            raise ValueError('lens and models are for photos, and cannot go with "ciphertext"')
        if self.ciphers and (self.input != "ciphertext" or self.damage != [DamageSettings()]):
            raise ValueError('ciphers needs input = "ciphertext", and takes no damage')
        if not self.lens and any(damage.repair for damage in self.damage):
            raise ValueError("repair needs a lens")
        return self


class StudySettings(Settings):
    title: str = ""
    table: list[TableSettings] = Field(min_length=1)


@dataclass(frozen=True)
class Row:
    label: str
    recipe: Recipe
    input: InputKind
    damage: Damage = dataclasses.field(default_factory=Damage)
    against: str | None = None  # the label of the row that this one is compared with
    lens: LensSettings | None = None
    trained: bool = False  # `recipe.start` is scored as it is
    repair: bool = False
    cipher: CipherSettings = dataclasses.field(default_factory=CipherSettings)
    attacked: bool = False  # a model of photos, scored on what an attack makes of ciphertexts

    def with_seed(self, offset: int) -> "Row":
        if self.trained:
            return self
        training = self.recipe.training
        training = training.model_copy(update={"seed": training.seed + offset})
        return dataclasses.replace(
            self, recipe=self.recipe.model_copy(update={"training": training})
        )


@dataclass(frozen=True)
class Table:
    title: str
    rows: list[Row]
    published: list[Published]
    ciphers: Sequence[CipherSettings] = ()


@dataclass(frozen=True)
class Study:
    name: str
    title: str
    budget: str
    tables: list[Table]


def bundled_studies() -> list[str]:
    return sorted(file.stem for file in _BUNDLED.glob("*.toml"))


def load_study(name: StrPath, budget: str, settings: Mapping[str, Any] | None = None) -> Study:
    """Every row's recipe is checked here, so that no mistake waits until its turn to show."""
    file = _BUNDLED / f"{name}.toml" if name in bundled_studies() else Path(name)
    if not file.is_file():
        raise VeilcapError(
            f"{name}: is neither a study file nor one of {', '.join(bundled_studies())}"
        )
    values = read_toml(file)
    if isinstance(values.get("table"), list):
        values["table"] = [_at_budget(table, budget) for table in values["table"]]
    study = StudySettings.parse(values, file)
    tables = []
    for table in study.table:
        ciphers = [_located(cipher, file) for cipher in table.ciphers]
        table = table.model_copy(update={"ciphers": ciphers})
        rows = _rows(table, file, budget, flatten(settings or {}))
        tables.append(Table(table.title, rows, table.published, ciphers))
    return Study(file.stem, study.title or file.stem, budget, tables)


def _located(cipher: CipherSettings, file: Path) -> CipherSettings:
    as_array_cipher(cipher_named(cipher.name), str(file))
    if isinstance(cipher.regions, str):
        return cipher.model_copy(update={"regions": str(file.parent / cipher.regions)})
    return cipher


def _at_budget(table: Any, budget: str) -> Any:
    budgets = table.get("budget") if isinstance(table, dict) else None
    if not (isinstance(budgets, dict) and isinstance(budgets.get(budget, {}), dict)):
        return table
    return merge({name: table[name] for name in table if name != "budget"}, budgets.get(budget, {}))


def _rows(table: TableSettings, file: Path, budget: str, settings: dict[str, Any]) -> list[Row]:
    models = list(_models(table, file, budget, settings))
    photos = models[0][1].data.photos if models else settings.get("data.photos", 0)
    trained = [_trained(name, file, photos) for name in table.models]
    models += trained
    labels = [label for label, _ in models]
    for label in labels:
        if labels.count(label) > 1:
            raise FormatError(f"{file}: two rows of one table are both {label!r}")
    for (first, one), (second, other) in itertools.combinations(models, 2):
        if one == other:
            log.warning(
                f"warning: {file}: {first!r} and {second!r} are one model at the budget {budget}, "
                "which overrides their settings. --budget none leaves recipes as they are."
            )
    reference = table.reference or labels[0]
    if reference not in labels:
        raise FormatError(f"{file}: the reference {reference!r} is none of: {'; '.join(labels)}")
    if table.ciphers:
        return [row for model in models for row in _cipher_rows(*model, table.ciphers)]
    rows = []
    for label, recipe in models:
        row = Row(label, recipe, table.input, trained=(label, recipe) in trained)
        if table.lens:  # compared with the same model on plain photos
            rows.append(row)
            row = dataclasses.replace(row, label=f"{label}, lens", against=label, lens=table.lens)
        elif label != reference:
            row = dataclasses.replace(row, against=reference)
        rows += [_damaged(row, damage) for damage in table.damage]
    if table.input == "ciphertext":
        recipe = dict(models)[reference]
        recipe = recipe.model_copy(
            update={"data": recipe.data.model_copy(update={"key_per_photo": False})}
        )
        colour = recipe.with_encoder(
            name=COLOUR, revision="", sha256="", fine_tune=False, int8=False, grid=0
        )
        rows.append(Row(COLOUR_ONLY, colour, "ciphertext", against=reference))
        rows.append(Row(PLAIN_PHOTOS, recipe, "photo", against=reference))
    return rows


def _damaged(row: Row, damage: DamageSettings) -> Row:
    if not (harm := damage.model_dump(exclude_defaults=True, exclude={"repair"})):
        return row
    parts = [row.label, *itertools.starmap(_describe, harm.items()), *["repaired"] * damage.repair]
    return dataclasses.replace(
        row, label=", ".join(parts), damage=Damage(**harm), repair=damage.repair, against=row.label
    )


def _cipher_rows(label: str, recipe: Recipe, ciphers: Sequence[CipherSettings]) -> list[Row]:
    """All are compared with the same recipe on plain photos."""
    plain = f"{label}, {PLAIN_PHOTOS}"
    rows = [Row(plain, recipe, "photo")]
    for cipher in ciphers:
        row = Row(f"{label}, {cipher.label}", recipe, "ciphertext", against=plain, cipher=cipher)
        seen = dataclasses.replace(row, input="photo")
        rows += [row, dataclasses.replace(seen, label=f"{row.label}, attacked", attacked=True)]
        if cipher.regions:
            rows.append(dataclasses.replace(seen, label=f"{row.label}, control: masked"))
    return rows


def _trained(model: str, file: Path, photos: int) -> tuple[str, Recipe]:
    """It is scored on as many `photos` as the rows beside it."""
    folder = file.parent / model
    recipe = recipe_of(str(folder.absolute()) if folder.is_dir() else model)
    data = DataSettings.parse(recipe.data.model_dump() | {"photos": photos}, file, "data")
    return Path(model).name, recipe.model_copy(update={"data": data})


def _models(
    table: TableSettings, file: Path, budget: str, settings: dict[str, Any]
) -> Iterator[tuple[str, Recipe]]:
    # A setting given on the command line replaces an axis, which would otherwise repeat one row.
    axes = {n: [settings[n]] if n in settings else v for n, v in flatten(table.vary).items()}
    for name, variant, *values in itertools.product(table.recipes, table.variants, *axes.values()):
        varied = dict(zip(axes, values, strict=True)) | flatten(variant)
        source = name if name in bundled_recipes() else file.parent / name
        recipe = load_recipe(source, budget, flatten(table.set) | settings | varied)
        resolved = flatten(recipe.model_dump())
        if unknown := [setting for setting in table.show if setting not in resolved]:
            raise FormatError(f"{file}: show: {unknown[0]} is no setting of {name}")
        shown = {setting: resolved[setting] for setting in table.show} | varied
        yield ", ".join([Path(name).stem, *itertools.starmap(_describe, shown.items())]), recipe


def _describe(setting: str, value: object) -> str:
    if setting == "encoder.name":  # the architecture, less the hub's owner and the weights' tag
        return str(value).removeprefix("timm/").partition(".")[0]
    return f"{setting.rpartition('.')[2]}={value if isinstance(value, str) else json.dumps(value)}"
