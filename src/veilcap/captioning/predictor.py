"""The one path from an input to its caption, for commands, API, service, evaluation and Ray."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from veilcap.base.errors import FatalError, VeilcapError
from veilcap.base.threads import prefetch
from veilcap.captioning.batching import in_batches
from veilcap.captioning.config import CaptionConfig
from veilcap.captioning.items import Item, at_page
from veilcap.captioning.reader import Reader
from veilcap.ciphers import unsealed
from veilcap.ciphers.optical import SealedField
from veilcap.media.blank import describe_blank
from veilcap.media.decoding import Picture, encode_picture, read_extent
from veilcap.media.embedded import OwnWords, find_date_taken, find_own_words
from veilcap.media.formats import may_have_pages
from veilcap.media.ocr import LONGEST_SIDE, TextReader
from veilcap.models.backends import hardware
from veilcap.models.contract import Answer, AttentionMaps, Engine
from veilcap.storage.sources import Source
from veilcap.storage.url import CONNECTIONS

_THUMBNAIL = 256  # pixels along the longer side
_FETCHED_AHEAD = 2**24  # a larger file's wait is small beside its transfer


@dataclass(frozen=True)
class Caption:
    """The outcome for one input: a caption and its confidence, or else an error."""

    file: str
    caption: str | None = None
    confidence: float | None = None  # the geometric mean of the tokens' probabilities
    error: str | None = None
    uncertain: bool = False  # a check found that the caption may not fit the picture
    text: str | None = None  # the words that OCR read, if it was asked for
    edited: bool = False  # a person wrote it, in an index


class Details(NamedTuple):
    """What an index keeps of a picture."""

    content: str  # the file's hash; of the file within, if it is sealed
    thumbnail: bytes  # a JPEG file
    taken: str | None


class Outcome(NamedTuple):
    caption: Caption
    digest: str | None = None  # of the file that was read
    error: VeilcapError | None = None
    attention: Callable[[], AttentionMaps | None] | None = None
    own_words: OwnWords = OwnWords()
    details: Details | None = None
    embedding: NDArray[np.float32] | None = None
    pages: int = 1  # of a document, whose first page this is


class Input(NamedTuple):
    """An item, read."""

    name: str
    digest: str | None
    picture: Picture
    blank: str | None  # its caption, if it has nothing in it
    text: str | None
    own_words: OwnWords = OwnWords()
    details: Details | None = None
    pages: int = 1


class Predictor:
    def __init__(self, config: CaptionConfig, engine: Engine | None = None) -> None:
        """`engine` is the config's model, if that is loaded already."""
        self.config, self.reader, self._search = config, config.reader(), config.search()
        self.engine, self._ocr = engine or config.load(), None
        if config.ocr:  # from a larger copy, so that it changes no caption
            self._large = Reader(config.model.takes, LONGEST_SIDE, config.pipeline, keep_shape=True)
            self._ocr = TextReader(hardware.cores())

    def read(self, item: Item) -> Input:
        (name, content, page), digest, pages = item, None, 1
        if isinstance(content, SealedField):
            content = content.to_bytes()
        if isinstance(content, bytes):
            content = Source.holding(name, content)
        elif isinstance(content, Source):
            content = content.loaded()
        stored, words = content, OwnWords()
        if isinstance(content, Source):
            content = unsealed(content, self.config.pipeline.key)
        picture = self.reader.read(content, name, page=page)
        if isinstance(content, Source) and page == 1 and may_have_pages(content):
            pages = read_extent(content).pages
        if isinstance(stored, Source) and isinstance(item.content, Source):
            digest = stored.digest()
        if isinstance(content, Source) and self.config.finds_own_words:
            words = find_own_words(content.read())
        if self.config.model.takes.kind == "ciphertext":
            return Input(name, digest, picture, None, None, pages=pages)
        text = details = None
        if self._ocr:
            text = self._ocr(np.asarray(self._large.read(content, name, page=page)), name)
        if isinstance(content, Source) and self.config.finds_details:
            details = self._details(content, name, page)
        blank = describe_blank(np.asarray(picture))
        return Input(name, digest, picture, blank, text, words, details, pages)

    def _details(self, source: Source, name: str, page: int) -> Details:
        reader = Reader(self.config.model.takes, _THUMBNAIL, self.config.pipeline, keep_shape=True)
        small = np.asarray(reader.read(source, name, page=page), np.uint8)
        thumbnail = encode_picture(small, "JPEG", quality=75)
        return Details(at_page(source.digest(), page), thumbnail, find_date_taken(source.read()))

    def describe(self, inputs: Iterable[Input]) -> list[Outcome]:
        """One batch, which may still be arriving."""
        batch: list[Input] = []
        # Servers get a blank picture like any other, so that they cannot tell it.
        sends_all = self.config.model.is_remote

        def for_model() -> Iterator[Picture]:
            for each in inputs:
                batch.append(each)
                if sends_all or not each.blank:
                    yield each.picture

        answers: Iterator[Answer] = iter(())
        if (first := next(pictures := for_model(), None)) is not None:
            prompt = self.config.prompt
            answers = iter(self.engine.describe(chain([first], pictures), self._search, prompt))
        outcomes = []
        for name, digest, _, blank, text, own_words, details, pages in batch:
            if blank and sends_all:
                next(answers)
            answer = Answer(blank, 1.0) if blank else next(answers)
            caption = Caption(name, answer.caption, answer.confidence, None, answer.uncertain, text)
            extras = answer.attention, own_words, details, answer.embedding, pages
            outcomes.append(Outcome(caption, digest, None, *extras))
        return outcomes

    def predict(self, items: Sequence[Item]) -> Iterator[Outcome]:
        fetches, count = _fetch_ahead(items), len(items)
        found = in_batches(fetches, count, lambda x: self.read(x()), self.describe, self.engine)
        for (name, *_), outcome in zip(items, found, strict=True):
            yield _failed(name, outcome) if isinstance(outcome, VeilcapError) else outcome


def _failed(name: str, error: VeilcapError) -> Outcome:
    if name not in str(error):  # a model is never told a picture's name
        error = type(error)(f"{name}: {error}")
    return Outcome(Caption(name, error=str(error)), error=error)


def _fetch_ahead(items: Sequence[Item]) -> Iterator[Callable[[], Item]]:
    """Remote files arrive while the model works on earlier ones."""
    outages: list[str] = []

    def fetch(item: Item) -> Item:
        if outages:  # or every file in line would wait out its own retries
            raise FatalError(outages[0])
        try:
            if isinstance(item.content, Source):
                return item._replace(content=item.content.loaded(_FETCHED_AHEAD))
            return item
        except FatalError as error:
            outages.append(str(error))
            raise

    remote = any(isinstance(content, Source) and content.remote for _, content, _ in items)
    return (fetched for _, fetched in prefetch(fetch, items, CONNECTIONS * remote))
