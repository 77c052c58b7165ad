"""Captioning a list of inputs in batches, with results in order as they arrive."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from veilcap.backends.decoding import FrozenDecoder
from veilcap.backends.encoding import Encoded, FrozenEncoder
from veilcap.backends.graphs import NotExportableError
from veilcap.backends.runtime import Runtime
from veilcap.errors import VeilcapError
from veilcap.features.pipeline import encode_all
from veilcap.features.reader import Content, Reader, Route
from veilcap.inference.formats import Caption
from veilcap.inference.read_ahead import ReadAhead
from veilcap.models.folder import StoredModel
from veilcap.models.search import Hypothesis
from veilcap.progress import progress
from veilcap.sources import Source
from veilcap.storage import UnreachableError

log = logging.getLogger(__name__)


class Item(NamedTuple):
    name: str
    content: Content


class Outcome(NamedTuple):
    item: Item
    caption: Caption
    tokens: list[int]
    encoded: Encoded | None  # a batch of this one photo


class Engine:
    """A stored model on a back end."""

    def __init__(
        self,
        stored: StoredModel,
        device: str = "auto",
        backend: str = "auto",
        precision: str = "auto",
    ) -> None:
        self.stored, spec = stored, stored.description.encoder_spec
        try:
            self._start(Runtime.choose(device, backend, precision, int8=spec.settings.int8))
        except NotExportableError as error:
            if (backend, precision) != ("auto", "auto"):
                raise
            log.warning("warning: using torch, which is slower. %s", error)
            self._start(Runtime.choose(device, "torch"))

    def _start(self, runtime: Runtime) -> None:
        stored, self.runtime = self.stored, runtime
        spec = stored.description.encoder_spec
        self.encoder = FrozenEncoder(spec, lambda: stored.model.encoder, runtime)
        self.decoder = FrozenDecoder(stored, runtime)
        self.decoder.prepare()  # this also refuses a damaged model
        self.encoder.prepare(0)

    def reader(self, route: Route) -> Reader:
        return Reader(self.stored.description.input, self.stored.description.encoder.size, route)


class CaptionJob:
    def __init__(
        self,
        engine: Engine,
        route: Route,
        beam: int | None = None,
        length_penalty: float | None = None,
    ) -> None:
        self.engine, self.reader = engine, engine.reader(route)
        search = engine.stored.description.search
        self.search = search.changed(beam=beam, length_penalty=length_penalty)

    def read(self, item: Item) -> NDArray[np.float32]:
        return self.reader.read(item.content, item.name)

    def run(self, items: Sequence[Item]) -> Iterator[Outcome]:
        """`outcomes`, with progress shown and errors logged."""
        return reported(self.outcomes(named_apart(items)), len(items))

    def outcomes(self, items: Sequence[Item]) -> Iterator[Outcome]:
        def read(index: int) -> NDArray[np.float32]:
            return self.read(Item(items[index].name, ahead.take(index)))

        with closing(ReadAhead([item.content for item in items])) as ahead:
            results = encode_all(range(len(items)), read, self.engine.encoder, self._search)
            for index, result in results:
                item = items[index]
                if isinstance(result, UnreachableError):
                    raise result
                if isinstance(result, VeilcapError):
                    yield Outcome(item, Caption(item.name, error=str(result)), [], None)
                else:
                    best, encoded = result
                    text = self.engine.stored.vocabulary.decode(best.tokens)
                    caption = Caption(item.name, text, best.confidence)
                    yield Outcome(item, caption, best.tokens, encoded)

    def _search(self, encoded: Encoded) -> Iterator[tuple[Hypothesis, Encoded]]:
        for index, best in enumerate(self.engine.decoder(encoded, self.search)):
            yield best, Encoded(*(part[index : index + 1] for part in encoded))


Result = TypeVar("Result", Outcome, Caption)


def reported(results: Iterable[Result], total: int) -> Iterator[Result]:
    with progress("captioning", total, "photo") as bar:
        for result in results:
            bar.update()
            if error := (result.caption if isinstance(result, Outcome) else result).error:
                log.error("error: %s", error)
            yield result


def named_apart(items: Sequence[Item]) -> list[Item]:
    """Files that share a name go by their paths instead, so that results can be told apart."""
    counts = Counter(item.name for item in items)

    def apart(source: Source) -> Item:
        path = source.path
        return Item(path.as_posix() if isinstance(path, Path) else str(path), source)

    items = [
        apart(item.content) if counts[item.name] > 1 and isinstance(item.content, Source) else item
        for item in items
    ]
    counts = Counter(item.name for item in items)  # URLs may differ only in a hidden query
    return [
        Item(f"{item.name}#{number}", item.content)
        if counts[item.name] > 1 and isinstance(item.content, Source) and item.content.remote
        else item
        for number, item in enumerate(items, 1)
    ]
