"""The step that writes a caption, and the steps that a captioning job runs with it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from veilcap.documents.document import Part
from veilcap.media.blank import describe_blank
from veilcap.media.decoding import DRAFT_MARGIN, Picture, Size, Within
from veilcap.media.ocr import PageText
from veilcap.models.contract import Answer, Engine
from veilcap.steps.config import CaptionConfig
from veilcap.steps.contract import Prepared, Step
from veilcap.steps.embedding import EmbeddingOfCaptionStep, EmbeddingStep
from veilcap.steps.experiment import ExperimentStep
from veilcap.steps.keywords import KeywordStep
from veilcap.steps.outcomes import CaptionResult
from veilcap.steps.runner import Runner
from veilcap.steps.text import OCR_SIZE, TextStep

# Settings that may change without an index writing its captions again.
_KEEP_CAPTIONS = ("key or lens", "precision", "ocr", "keywords")


class _Seen(NamedTuple):
    picture: Picture
    blank: str | None  # its caption, if it has nothing in it
    part: Part | None = None  # to read its text from, should the caption call for that


class CaptionStep(Step):
    name = "caption"

    def __init__(self, config: CaptionConfig, engine: Engine | None = None) -> None:
        """`engine` is the config's model, if that is loaded already."""
        self.config, self._engine = config, engine
        self._quotes = config.quotes
        self._text = TextStep()  # loads OCR only when a picture needs it

    @property
    def identity(self) -> str:
        """The model's, unless its search or its prompt was changed, or it may not quote."""
        config = self.config
        if (config.beam, config.length_penalty, config.prompt) != (None, None, None):
            return repr({k: v for k, v in config.settings().items() if k not in _KEEP_CAPTIONS})
        is_unquoted = config.model.can_quote and not self._quotes
        return f"{config.model.identity}-unquoted" if is_unquoted else config.model.identity

    def is_current(self, identity: str | None) -> bool:
        """A run without OCR keeps the captions that a run with it wrote."""
        return self.identity in (identity, f"{identity}-unquoted")

    @property
    def uses(self) -> tuple[str, ...]:
        if self.config.is_experiment:
            return (ExperimentStep.name,)
        if self._quotes and self.config.ocr:
            return EmbeddingStep.name, TextStep.name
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
        if self.config.is_experiment:
            return None
        seen = self._look_at(self.picture(part))
        if self._quotes and not self.config.ocr:
            # A new part, which holds no pixels while it waits.
            return seen._replace(part=part.document.part(part.page))
        return seen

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
        earlier: list[Mapping[str, Any]] = []
        embeddings = []

        def for_model() -> Iterator[Picture]:
            for value, results in batch:
                seen.append(value or self._look_at(results[ExperimentStep.name]))
                earlier.append(results)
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
        for (picture, blank, part), results in zip(seen, earlier, strict=True):
            if blank and model.is_remote:
                next(answers)
            answer = Answer(blank, 1.0) if blank else next(answers)
            embedding = results.get(EmbeddingStep.name)
            if self._quotes and not blank and embedding is not None:
                read = partial(self._read, part, results)
                quoted = self.engine.quote(answer.caption, picture, embedding, read)
                answer = answer._replace(caption=quoted)
            yield CaptionResult(**answer._asdict(), model=model.name)

    def _read(self, part: Part | None, results: Mapping[str, Any]) -> PageText:
        if part is None:
            text: PageText = results[TextStep.name]
            return text
        return self._text.prepare(part.document.part(part.page))  # whose pixels go at once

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
