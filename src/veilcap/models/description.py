"""Everything about a model but its weights. Reading it needs no torch."""

from operator import not_
from typing import Any, Literal, NamedTuple, Self

from pydantic import ConfigDict, Field, model_validator

from veilcap.base.settings import Settings
from veilcap.text.vocabulary import Unit

InputKind = Literal["photo", "ciphertext"]
CHANNELS: dict[InputKind, int] = {"photo": 3, "ciphertext": 6}
COLOUR = "colour"
MAX_WORDS = 2000
# For int8, of each activation of a CNN: its least and greatest values, then any channel means.
Ranges = dict[str, tuple[float, ...]]


class InputSettings(Settings):
    """What a model reads: photos, or the ciphertexts of one key."""

    kind: InputKind = "photo"
    key_id: str | None = None  # none for photos, and for a model taught on a key per photo
    transform: dict[str, Any] | None = None
    pixels: bool = Field(False, exclude_if=not_)  # a ciphertext of three channels, and no field
    partial: bool = Field(False, exclude_if=not_)  # only regions are encrypted

    @property
    def channels_of(self) -> InputKind:
        """The kind whose channels the encoder has."""
        return "photo" if self.pixels else self.kind

    @property
    def key_per_photo(self) -> bool:
        return self.kind == "ciphertext" and self.key_id is None


class EncoderSettings(Settings):
    name: str = "timm/resnet50.a1_in1k"
    revision: str = ""  # a commit on the hub; training fills it in
    sha256: str = ""  # of the hub's file; training fills it in
    pretrained: bool = True
    fine_tune: bool = False
    int8: bool = False  # measure what 8-bit inference needs, and learn from its features
    size: int = Field(256, ge=8, le=4096)
    grid: int = Field(0, ge=0, le=64)  # resample the grid to this side; 0 keeps the native one
    pooling: Literal["own", "mean"] = "own"  # the encoder's own head, or the grid's mean
    field_scale: Literal["pixels", "raw"] = "pixels"
    two_streams: bool = Field(False, exclude_if=not_)  # for a field's real and imaginary parts
    feature_scale: float = Field(0.5, ge=0)  # centre features to this deviation; 0 leaves them

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.name == COLOUR and (self.fine_tune or self.int8):
            raise ValueError("the colour encoder has no weights to fine-tune or to quantise")
        if self.int8 and self.fine_tune:
            raise ValueError("int8 is for a frozen encoder, and cannot go with fine_tune")
        return self

    @property
    def stored_with_model(self) -> bool:
        """Whether the hub lacks these weights, so that the model folder must hold them."""
        return self.fine_tune or not self.pretrained


class Normalisation(Settings):
    """Each input channel becomes (value - mean) / std."""

    mean: tuple[float, ...]
    std: tuple[float, ...]


class EncoderSpec(NamedTuple):
    """What decides an encoder's features, besides any weights that the hub lacks."""

    settings: EncoderSettings
    kind: InputKind
    normalisation: Normalisation
    ranges: Ranges


# Known here, since their table imports torch.
BUILT_IN_DECODERS = ("baseline", "attention", "rdn-pos", "conv", "transformer", "concept")


class DecoderChoice(Settings):
    """A decoder's name. The other keys of the table are that decoder's own settings."""

    model_config = ConfigDict(extra="allow")

    name: str


class SearchSettings(Settings):
    beam: int = Field(3, ge=1, le=100)
    length_penalty: float = Field(0.0, ge=0, le=10)  # rank by log-probability / length ** this
    max_words: int = Field(50, ge=1, le=MAX_WORDS)
    no_repeat: int = Field(0, ge=0, le=20)  # no run of this many words comes twice; 0 allows all
    not_last: tuple[str, ...] = ()  # words on which a caption may not end
    never: tuple[str, ...] | None = None  # words, and pairs of words, that are never written
    doubt_below: float | None = None  # the least support of a sure caption; needs `decoder.checks`
    # With those checks too, a caption is chosen by its rank + support_weight · its support.
    support_weight: float | None = Field(None, ge=0, exclude_if=lambda weight: weight is None)
    # And a word's log-probability rises by concept_weight · its prominence in the picture.
    concept_weight: float | None = Field(None, ge=0, le=5, exclude_if=lambda weight: weight is None)

    def changed(self, **options: object) -> "SearchSettings":
        """With the options that are not None."""
        given = {name: value for name, value in options.items() if value is not None}
        return SearchSettings.parse(self.model_dump() | given, "search")


class Description(Settings):
    input: InputSettings
    encoder: EncoderSettings
    normalisation: Normalisation
    int8_ranges: Ranges = Field(default_factory=dict)
    decoder: DecoderChoice
    search: SearchSettings
    unit: Unit
    words: tuple[str, ...] = Field(min_length=1)

    @property
    def encoder_spec(self) -> EncoderSpec:
        return EncoderSpec(
            self.encoder, self.input.channels_of, self.normalisation, self.int8_ranges
        )
