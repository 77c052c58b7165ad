"""The step that writes a caption, and the steps that a captioning job runs with it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from veilcap.documents.document import Part
from veilcap.media.blank import describe_blank
from veilcap.media.decoding import DRAFT_MARGIN, Picture, Size, Within
from veilcap.models.contract import Answer, Engine
from veilcap.steps.config import CaptionConfig
from veilcap.steps.contract import Prepared, Step
from veilcap.steps.embedding import EmbeddingOfCaptionStep, EmbeddingStep
from veilcap.steps.experiment import ExperimentStep
from veilcap.steps.keywords import KeywordStep
from veilcap.steps.outcomes import CaptionResult
from veilcap.steps.runner import Runner
from veilcap.steps.text import OCR_SIZE, TextStep


class _Seen(NamedTuple):
    picture: Picture
    blank: str | None  # its caption, if it has nothing in it


class CaptionStep(Step):
    name = "caption"

    def __init__(self, config: CaptionConfig, engine: Engine | None = None) -> None:
        """`engine` is the config's model, if that is loaded already."""
        self.config, self._engine = config, engine

    @property
    def identity(self) -> str:
        """The model's, unless its search or its prompt was changed."""
        config = self.config
        if (config.beam, config.length_penalty, config.prompt) == (None, None, None):
            return config.model.identity
        return repr(config.settings())

    @property
    def uses(self) -> tuple[str, ...]:
        if self.config.is_experiment:
            return (ExperimentStep.name,)
        return (EmbeddingStep.name,) if self.config.model.embedder else ()

    @property
    def engine(self) -> Engine:
        self._engine = self._engine or self.config.load()
        return self._engine

    @property
    def batching(self) -> tuple[int, int]:
        return self.engine.batch_size, self.engine.workers

    @property
    def is_reusable(self) -> bool:
        """Servers that count the photos they are sent must not learn that some are equal."""
        return not self.config.model.is_remote

    def load(self) -> None:
        self._engine = self.engine

    def prepare(self, part: Part) -> _Seen | None:
        return None if self.config.is_experiment else self._look_at(self.picture(part))

    def picture(self, part: Part) -> Picture:
        """What the model is shown, outside an experiment."""
        model = self.config.model

        def fit(side: int) -> Size:
            return Within(side) if model.keeps_shape else side

        # A slow model hardly feels a larger decoding, which OCR can then share.
        shared = (fit(round(model.size * DRAFT_MARGIN)), OCR_SIZE) if model.is_slow else ()
        return part.pixels(fit(model.size), shared)

    def run(self, batch: Iterable[Prepared]) -> Iterator[CaptionResult]:
        model = self.config.model
        seen: list[_Seen] = []
        embeddings = []

        def for_model() -> Iterator[Picture]:
            for value, results in batch:
                seen.append(value or self._look_at(results[ExperimentStep.name]))
                # Servers get a blank picture like any other, so that they cannot tell it.
                if model.is_remote or not seen[-1].blank:
                    embeddings.append(results.get(EmbeddingStep.name))
                    yield seen[-1].picture

        pictures: Iterator[Picture] = for_model()
        known = None
        if EmbeddingStep.name in self.uses:
            pictures = iter(list(pictures))
            if embeddings and all(embedding is not None for embedding in embeddings):
                known = np.array(embeddings, np.float32)
        answers: Iterator[Answer] = iter(())
        if (first := next(pictures, None)) is not None:
            search, prompt = self.config.search(), self.config.prompt
            answers = iter(self.engine.describe(chain([first], pictures), search, prompt, known))
        for _, blank in seen:
            if blank and model.is_remote:
                next(answers)
            answer = Answer(blank, 1.0) if blank else next(answers)
            yield CaptionResult(**answer._asdict(), model=model.name)

    def _look_at(self, picture: Picture) -> _Seen:
        is_photo = self.config.model.takes.kind == "photo"
        return _Seen(picture, describe_blank(np.asarray(picture)) if is_photo else None)


def caption_steps(config: CaptionConfig, engine: Engine | None = None) -> list[Step]:
    """The caption step, after those that it uses, and any other that `config` asks for."""
    caption = CaptionStep(config, engine)
    steps: list[Step] = [TextStep()] if config.ocr else []
    if ExperimentStep.name in caption.uses:
        steps.append(ExperimentStep(config.reader()))
    if EmbeddingStep.name in caption.uses and (embedder := config.model.embedder):
        steps.append(EmbeddingStep(embedder, config.runtime, engine.embedder if engine else None))
    if (vocabulary := config.vocabulary) is None:
        return [*steps, caption]
    keywords, space = KeywordStep(vocabulary), vocabulary.embedder.embedding_space
    if EmbeddingStep.name in caption.uses:
        return [*steps, caption, keywords]
    if config.model.embedding_space == space:
        return [*steps, caption, EmbeddingOfCaptionStep(space), keywords]
    loaded = vocabulary.loaded_embedder if engine else None  # for Ray, it must not be loaded yet
    return [*steps, EmbeddingStep(vocabulary.embedder, config.runtime, loaded), caption, keywords]


class CaptionRunner(Runner):
    """A runner for `caption_steps`, with the model loaded."""

    def __init__(
        self, config: CaptionConfig, engine: Engine | None = None, further: Sequence[Step] = ()
    ) -> None:
        if config.is_experiment:
            config.reader()  # refuses a key that does not suit the model, before that is loaded
        self.config, self.engine = config, engine or config.load()
        super().__init__([*further, *caption_steps(config, self.engine)], config.pipeline)
