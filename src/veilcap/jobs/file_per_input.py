"""Jobs that write a file for each input, all checked before any is written."""

import os
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from veilcap.base.errors import VeilcapError
from veilcap.base.files import remove_partials
from veilcap.base.progress import progress
from veilcap.base.threads import Value, prefetch
from veilcap.jobs.contract import Job, Policy, Work
from veilcap.jobs.ledger import Ledger
from veilcap.storage.places import (
    existing,
    require_writable,
)
from veilcap.storage.sources import Fingerprint, Source
from veilcap.storage.url import Place, Url

INPUT_ERRORS = (VeilcapError, OSError, MemoryError)  # they fail one input, and the rest go on
_IN_TRANSIT = 8  # remote files that are being fetched or stored, and so are in memory


class Task(NamedTuple):
    source: Source
    fingerprint: Fingerprint  # the source's, before it was read
    output: Source
    exists: bool


class FilePerInput(Job[Work]):
    def __init__(self, sources: Sequence[Source], folder: Place | None, policy: Policy) -> None:
        """With no `folder`, outputs lie beside their inputs."""
        super().__init__(sources, policy)
        if folder is not None:
            require_writable(folder)
        if isinstance(folder, Path) and os.path.lexists(folder) and not folder.is_dir():
            raise VeilcapError(f"{folder}: the output must be a folder, but this is a file")
        self.folder = folder
        is_remote = isinstance(folder, Url) or any(source.remote for source in sources)
        self._threads = _IN_TRANSIT if is_remote else 0

    @abstractmethod
    def _target(self, work: Work, source: Source) -> Place: ...

    def _is_done(self, work: Work, task: Task) -> bool:
        """By the content of an output that exists. False has it written again."""
        return False

    def _trusts_ledger(self, work: Work) -> bool:
        """Whether an output is done if neither it nor its input has changed."""
        return self.policy.resume

    def _find(self, targets: dict[Place, Source]) -> list[Task]:
        found = existing(targets)
        return [new_task(source, target, found) for target, source in targets.items()]

    def _tasks(self, work: Work) -> list[Task]:
        """One for each input, once clashes have been refused."""
        targets: dict[Place, Source] = {}
        for source in self.sources:
            try:
                first = targets.setdefault(target := self._target(work, source), source)
            except VeilcapError as error:
                self.report.fail(source, error)
                continue
            if first.path != source.path:  # else it was given twice
                raise VeilcapError(
                    f"{first.path} and {source.path} would both be written to {target}. "
                    "Give a folder that holds both, or run them into separate folders."
                )
        tasks = self._find(targets)
        if outputs := [task.output.path for task in tasks if task.exists]:
            self.policy.refuse_inputs(outputs, self.sources)
        remove_partials(x.output.path for x in tasks if isinstance(x.output.path, Path))
        self._ledger = Ledger(self.folder or Path("/"), work.settings)
        return tasks

    def _plan(self, work: Work) -> list[Task]:
        def is_done(task: Task) -> bool:
            if self._trusts_ledger(work) and self._ledger.is_current(task.source, task.output):
                return True
            if done := task.exists and self._is_done(work, task):
                self._ledger.add(task.source, task.fingerprint, task.output)
            return done

        pending = []
        for task, done in self._each(is_done, self._tasks(work), "Checking"):
            if done:
                self.report.skipped += 1
            else:
                pending.append(task)
        return pending

    def _each(
        self, step: Callable[[Task], Value], tasks: Sequence[Task], label: str
    ) -> Iterator[tuple[Task, Value]]:
        with progress(label, len(tasks), "file") as bar:
            yield from self._attempt(step, tasks, bar.update)

    def _attempt(
        self,
        step: Callable[[Task], Value],
        tasks: Iterable[Task],
        tick: Callable[[], object] = lambda: None,
    ) -> Iterator[tuple[Task, Value]]:
        """The tasks that `step` did not fail, with its values. The others are reported."""
        for task, outcome in prefetch(step, tasks, self._threads):
            try:
                yield task, outcome()
            except INPUT_ERRORS as error:
                self.report.fail(task.source, error)
            tick()

    def _record(self, task: Task, written: Place) -> None:
        self._ledger.add(task.source, task.fingerprint, Source(task.output.name, written))


def new_task(source: Source, target: Place, found: dict[Place, Place]) -> Task:
    output = Source(str(target), found.get(target, target))
    return Task(source, source.fingerprint(), output, target in found)
