"""The model that a run starts with: a new one, or a trained one with room for new words."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import astuple

import torch

from veilcap.base.errors import VeilcapError
from veilcap.base.threads import chunks
from veilcap.datasets import Example
from veilcap.media.decoding import as_planes
from veilcap.models.backends.runtime import Runtime
from veilcap.models.description import MAX_WORDS, Description, InputSettings, Ranges, SearchSettings
from veilcap.models.encoder_decoder.decoders.concepts import ConceptDecoder
from veilcap.models.encoder_decoder.encoder import Encoder, Features
from veilcap.models.encoder_decoder.network import Model
from veilcap.steps.experiment import Reader
from veilcap.text.vocabulary import Vocabulary
from veilcap.training.concept_bank import choose_concepts, fill_bank
from veilcap.training.features import FeatureStore, PhotoView
from veilcap.training.recipe import DataSettings, Recipe
from veilcap.training.scenes import paired_names, write_scenes

log = logging.getLogger(__name__)

_PHOTOS_TO_STANDARDISE, _PHOTOS_TO_CALIBRATE, _PHOTOS_TO_KNOW = 1000, 64, 10_000


class Builder:
    def __init__(
        self,
        recipe: Recipe,
        training: Sequence[Example],
        text: Sequence[str] = (),
        start: Model | None = None,
    ) -> None:
        self.recipe, self.training, self.start = recipe, training, start
        data, captions = recipe.data, [text for example in training for text in example.captions]
        scenes = write_scenes(data.scenes, recipe.training.seed)
        self.texts = [source for source in (text, scenes) if source]  # each is drawn from equally
        words = list(start.vocabulary.words) if start else []
        if not (start and recipe.training.objective == "self-critical"):  # which teaches no words
            words += _words_of(captions, text, scenes, data)
        if not words:
            raise VeilcapError(
                f"No word occurs {data.min_count} times in the training captions. Lower "
                "data.min_count or, for a language without spaces, set data.unit=character."
            )
        self.vocabulary = Vocabulary(list(dict.fromkeys(words)), data.unit)
        # A decoder that gets a new encoder keeps its language, and is fitted as a new one is.
        self.knows_features = bool(start and start.description.encoder.name == recipe.encoder.name)
        self.concepts = {}
        if not self.knows_features and (most := recipe.decoder.model_dump().get("bank")):
            self.concepts = choose_concepts(self.vocabulary, captions, text, scenes, most)

    def build(self, expected: InputSettings, encoder: Encoder) -> Model:
        recipe, decoder = self.recipe, self.recipe.decoder
        if self.concepts:
            decoder = decoder.model_copy(update={"bank": len(self.concepts)})
        description = Description(
            input=expected,
            encoder=recipe.encoder,
            normalisation=encoder.normalisation,
            int8_ranges=encoder.ranges,
            decoder=decoder,
            search=self._search(),
            unit=self.vocabulary.unit,
            words=self.vocabulary.words,
        )
        torch.manual_seed(recipe.training.seed)  # again: an ONNX export may have drawn numbers
        model = Model(description, encoder, "the recipe")
        if self.start:
            _inherit(model, self.start, self.knows_features)
        return model

    def _search(self) -> SearchSettings:
        """The recipe's search, fitted to captions that may be unlike those it was written for."""
        search, data = self.recipe.search, self.recipe.data
        sample = _spread(self.training, _PHOTOS_TO_STANDARDISE)
        lengths = sorted(len(self.vocabulary.encode(text)) for x in sample for text in x.captions)
        longest = max(search.max_words, min(lengths[len(lengths) * 9 // 10], MAX_WORDS))
        longest = min(longest, data.max_words or longest)  # the length limit also caps decoding
        if longest > search.max_words:
            log.info("search.max_words becomes %d, to fit nine in ten of the captions.", longest)
        for_characters = {"no_repeat": 0, "not_last": ()} if data.unit == "character" else {}
        return search.model_copy(update={"max_words": longest, **for_characters})

    def fit_to_features(self, model: Model, store: FeatureStore, runtime: Runtime) -> None:
        """Set what is measured, not learned. A learning encoder's features would move."""
        settings = model.description.encoder
        decoder, frozen = model.decoder, not settings.fine_tune

        def features(most: int, with_grid: bool) -> Iterator[Features]:
            requests = (PhotoView(example.source) for example in _spread(self.training, most))
            return (store.get(group, with_grid) for group in chunks(requests, 32))

        if (deviation := settings.feature_scale) and frozen and not self.knows_features:
            most = _PHOTOS_TO_STANDARDISE
            model.pooled_adapter.fit((x.pooled for x in features(most, False)), deviation)
            if decoder.needs_grid:
                model.grid_adapter.fit((x.grid for x in features(most, True)), deviation)
        if self.concepts:
            fill_bank(model, self.concepts, runtime)
        if isinstance(decoder, ConceptDecoder):
            if self.knows_features and self.recipe.training.objective == "likelihood":
                decoder.see_every_photo()  # the new photos may be unlike the old, and are few
            elif frozen:
                pooled = torch.cat([x.pooled for x in features(_PHOTOS_TO_KNOW, False)])
                decoder.fit_familiarity(model.pooled_adapter(pooled))


def calibrate(encoder: Encoder, reader: Reader, training: Sequence[Example]) -> Ranges:
    from veilcap.models.backends.quantise import measure_ranges
    from veilcap.models.encoder_decoder.export import export_encoder

    if sum(isinstance(module, torch.nn.Conv2d) for module in encoder.modules()) < 2:
        return {}  # a transformer, which needs none
    log.info("Measuring the encoder's activations, for int8.")
    photos, failure = [], None
    for example in _spread(training, _PHOTOS_TO_CALIBRATE):
        try:
            photos.append(as_planes(reader.read(example.source, example.source.name)))
        except VeilcapError as error:  # named later, with the other unreadable files
            failure = error
    if failure and not photos:
        raise failure
    return measure_ranges(export_encoder(encoder), photos)


def _words_of(
    captions: Sequence[str], text: Sequence[str], scenes: Sequence[str], data: DataSettings
) -> Iterator[str]:
    for source, least in ((captions, data.min_count), (text, data.text_min_count), (scenes, 1)):
        yield from Vocabulary.build(source, least, data.unit).words
    if scenes and data.unit == "word":
        joined = "\n".join(scenes)
        yield from sorted(pair for pair in paired_names() if pair in joined)


def _spread(examples: Sequence[Example], most: int) -> Sequence[Example]:
    return examples[:: len(examples) // most + 1]


def _inherit(model: Model, start: Model, same_encoder: bool) -> None:
    """New words come after the old ones, so the old weights fill a corner of the new."""
    new, old = ((x if same_encoder else x.decoder).state_dict() for x in (model, start))
    words, *features = zip(astuple(start.decoder.sizes), astuple(model.decoder.sizes), strict=True)
    banks = tuple(x.description.decoder.model_dump().get("bank") for x in (start, model))
    afresh = set() if same_encoder else {*features, banks}  # sides that the encoder decides

    def changes(name: str) -> set[tuple[int, int]]:
        return {(a, b) for a, b in zip(old[name].shape, new[name].shape, strict=True) if a != b}

    measured = set() if same_encoder else {"centre", "distances"}  # which `fill_bank` sets
    for name in sorted((new.keys() | old.keys()) - measured):
        if name not in old or name not in new or changes(name) - afresh - {words}:
            raise VeilcapError(
                f"The recipe changes the shape of the model that it starts from (at {name}). "
                "Leave the decoder's kind and sizes as they are."
            )
        if changes(name) <= {words}:
            new[name][tuple(map(slice, old[name].shape))] = old[name]
