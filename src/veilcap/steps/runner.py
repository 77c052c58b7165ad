"""The one path from inputs to results, for commands, the API, the service, evaluation and Ray."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, tee
from typing import Any, NamedTuple

from veilcap.base.errors import FatalError, VeilcapError
from veilcap.base.threads import prefetch
from veilcap.documents.document import Content, Document, at_page
from veilcap.documents.finding import Item
from veilcap.documents.videos import Scan
from veilcap.steps.batching import Ready, in_batches
from veilcap.steps.contract import Prepared, Step
from veilcap.steps.identical import Original, Originals
from veilcap.steps.outcomes import Outcome
from veilcap.steps.pipeline import InputPipeline
from veilcap.storage.sources import Source
from veilcap.storage.url import CONNECTIONS

_FETCHED_AHEAD = 2**24  # a larger file's wait is small beside its transfer
_WITHOUT_MODEL = 4, 2  # the batch size and the threads


class ReadPart(NamedTuple):
    """A part from which every step has taken what it needs."""

    outcome: Outcome  # with the results of earlier passes
    prepared: dict[str, Any]  # by the steps' names


class _Copy(NamedTuple):
    """A part that takes its results from an identical one."""

    outcome: Outcome
    original: Original


_Fetch = Callable[[], tuple[Item, Document]]
_Found = Outcome | _Copy | VeilcapError


class Runner:
    """Opens each document once, and passes batches of its parts through the steps in turn."""

    def __init__(self, steps: Sequence[Step], pipeline: InputPipeline) -> None:
        self.steps, self._pipeline = steps, pipeline
        for step in steps:
            step.load()
        # The last model is the slowest, since it builds on the others.
        wishes = [step.batching for step in steps if step.batching]
        self.batch_size, self.workers = wishes[-1] if wishes else _WITHOUT_MODEL

    def run(self, items: Sequence[Item], *, reuse: bool = True) -> Iterator[Outcome]:
        """In order. An input that fails has an outcome with its error.

        With `reuse`, identical files go through the steps once, unless a step forbids that. The
        results of the copies are then as `Outcome.portable` gives them.
        """
        if reuse and len(items) > 1 and all(step.is_reusable for step in self.steps):
            return self._run_distinct(items)
        return self._run_each(items)

    def open(self, name: str, content: Content, scan: Scan | None = None) -> Document:
        pipeline = self._pipeline
        return Document(name, content, pipeline.key, pipeline.repair, scan, pipeline.videos)

    def read(self, item: Item, document: Document | None = None) -> ReadPart:
        """`document` is the item's, if it is shared with other pages."""
        document = document or self.open(item.name, item.content, item.scan)
        part = document.part(item.page)
        prepared = {step.name: step.prepare(part) for step in self.steps}
        return ReadPart(_without_results(item, document), prepared)

    def finish(self, batch: Iterable[ReadPart]) -> list[Outcome]:
        """One batch, which may still be arriving.

        The service calls this, and not `run`. It reuses nothing, since a quick answer would tell
        one client what another has sent.
        """
        for step in self.steps:
            batch = _through(step, batch)
        return [part.outcome for part in batch]

    def _run_each(self, items: Sequence[Item]) -> Iterator[Outcome]:
        found = in_batches(
            self._fetched(items), len(items), lambda fetch: self.read(*fetch()), self.finish, self
        )
        for item, outcome in zip(items, found, strict=True):
            yield _failed(item.name, outcome) if isinstance(outcome, VeilcapError) else outcome

    def _run_distinct(self, items: Sequence[Item]) -> Iterator[Outcome]:
        originals = Originals(items)

        def read(task: tuple[int, _Fetch]) -> ReadPart | Ready[Outcome | _Copy]:
            position, fetch = task
            item, document = fetch()
            if document.is_file:
                document.pages()  # refuses what is no picture, before all of it is hashed
                content = at_page(document.content_hash(), item.page)
                if original := originals.find_or_add(content, position):
                    return Ready(_Copy(_without_results(item, document), original))
            return self.read(item, document)

        def finish(batch: Iterable[ReadPart]) -> list[Outcome | _Copy]:
            return [*self.finish(batch)]

        # Threads read side by side, so a copy may come a few batches before its original.
        waiting: deque[tuple[Item, _Found]] = deque()
        tasks = enumerate(self._fetched(items))
        for position, found in enumerate(in_batches(tasks, len(items), read, finish, self)):
            results = self._own_results(found) if isinstance(found, Outcome) else None
            originals.finish(position, results)
            waiting.append((items[position], found))
            while waiting and not _lacks_original(waiting[0][1]):
                yield self._completed(*waiting.popleft())

    def _own_results(self, outcome: Outcome) -> dict[str, Any]:
        results = outcome.portable().results
        return {step.name: results[step.name] for step in self.steps}

    def _completed(self, item: Item, found: _Found) -> Outcome:
        if isinstance(found, VeilcapError):
            return _failed(item.name, found)
        if isinstance(found, Outcome):
            return found
        if (results := found.original.results()) is None:
            [outcome] = self._run_each([item])  # the original's error names another file
            return outcome
        return replace(found.outcome, results={**found.outcome.results, **results})

    def _fetched(self, items: Sequence[Item]) -> Iterator[_Fetch]:
        """Remote files arrive while the models work on earlier ones."""
        outages: list[str] = []

        def fetch(task: tuple[Item, Document]) -> tuple[Item, Document]:
            if outages:  # or every file in line would wait out its own retries
                raise FatalError(outages[0])
            try:
                task[1].fetch(_FETCHED_AHEAD)
            except FatalError as error:
                outages.append(str(error))
                raise
            return task

        remote = any(isinstance(item.content, Source) and item.content.remote for item in items)
        tasks = prefetch(fetch, self._with_documents(items), CONNECTIONS * remote)
        return (fetched for _, fetched in tasks)

    def _with_documents(self, items: Sequence[Item]) -> Iterator[tuple[Item, Document]]:
        """Pages that follow each other share their document."""
        for _, pages in groupby(items, lambda item: id(item.content)):
            document = None
            for item in pages:
                if document is None or item.page == 1:
                    name = item.name.removesuffix(at_page("", item.page))
                    document = self.open(name, item.content, item.scan)
                yield item, document


def _without_results(item: Item, document: Document) -> Outcome:
    """All that is known of a part before the steps run."""
    outcome = Outcome(
        item.name,
        item.known or {},
        pages=document.pages(),
        is_secret=document.is_secret,
        scan=None if item.scan else document.scan(),
    )
    if not document.is_stored:
        return outcome
    content = at_page(document.content_hash(), item.page)
    digest = item.scan.stored_hash if item.scan else document.stored_hash()
    return replace(outcome, digest=digest, content=content)


def _lacks_original(found: _Found) -> bool:
    return isinstance(found, _Copy) and found.original.is_pending


def _through(step: Step, batch: Iterable[ReadPart]) -> Iterator[ReadPart]:
    parts, inputs = tee(batch)
    results = step.run(Prepared(x.prepared[step.name], x.outcome.results) for x in inputs)
    for part, result in zip(parts, results, strict=True):
        outcome = replace(part.outcome, results={**part.outcome.results, step.name: result})
        yield part._replace(outcome=outcome)


def _failed(name: str, error: VeilcapError) -> Outcome:
    if name not in str(error):  # a model is never told a picture's name, nor a file its page
        cause = str(error).removeprefix(f"{name.rpartition('#page=')[0]}: ")
        error = type(error)(f"{name}: {cause}")
    return Outcome(name, error=error)
