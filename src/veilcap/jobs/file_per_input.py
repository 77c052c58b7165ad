"""Jobs that write a file for each input, all checked before any is written."""

import logging
import os
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from veilcap.base.errors import VeilcapError
from veilcap.base.files import remove_partials, require_space
from veilcap.base.progress import progress
from veilcap.base.secrecy import secret
from veilcap.base.threads import Value, prefetch
from veilcap.ciphers import cipher_of, require_cipher
from veilcap.ciphers.contract import Conversion
from veilcap.jobs.contract import Job, Policy, Report, Work
from veilcap.jobs.ledger import Ledger
from veilcap.storage.places import (
    address,
    existing,
    identity,
    inside,
    require_writable,
    save,
    warn_if_remote,
)
from veilcap.storage.sources import Fingerprint, Source
from veilcap.storage.url import PIECE_BYTES, Place, Url

log = logging.getLogger(__name__)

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
        self._remote = isinstance(folder, Url) or any(source.remote for source in sources)

    @abstractmethod
    def _target(self, work: Work, source: Source) -> Place: ...

    @abstractmethod
    def _is_done(self, work: Work, task: Task) -> bool:
        """By the content of an output that exists. False has it written again."""

    def _trusts_ledger(self, work: Work) -> bool:
        """Whether an output is done if neither it nor its input has changed."""
        return self.policy.resume

    def _find(self, targets: dict[Place, Source]) -> list[Task]:
        found = existing(targets)
        return [new_task(source, target, found) for target, source in targets.items()]

    def _plan(self, work: Work) -> list[Task]:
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
        self._ledger = ledger = Ledger(self.folder or Path("/"), work.settings)

        def is_done(task: Task) -> bool:
            if self._trusts_ledger(work) and ledger.is_current(task.source, task.output):
                return True
            if done := task.exists and self._is_done(work, task):
                ledger.add(task.source, task.fingerprint, task.output)
            return done

        pending = []
        for task, done in self._each(is_done, tasks, "Checking"):
            self.report.skipped += done
            pending += [] if done else [task]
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
        for task, outcome in prefetch(step, tasks, _IN_TRANSIT * self._remote):
            try:
                yield task, outcome()
            except (VeilcapError, OSError, MemoryError) as error:
                self.report.fail(task.source, error)
            tick()

    def _record(self, task: Task, written: Place) -> None:
        self._ledger.add(task.source, task.fingerprint, Source(task.output.name, written))


def new_task(source: Source, target: Place, found: dict[Place, Place]) -> Task:
    output = Source(str(target), found.get(target, target))
    return Task(source, source.fingerprint(), output, target in found)


class ConvertedFiles(FilePerInput[Conversion]):
    """`encrypt`, `decrypt` and `arrays`."""

    folder: Place

    def run(self, work: Conversion) -> Report:
        with secret(work.is_secret):
            warn_if_remote(self.folder)
            return super().run(work)

    def _target(self, work: Conversion, source: Source) -> Place:
        return inside(self.folder, work.output_name(source))

    def _find(self, targets: dict[Place, Source]) -> list[Task]:
        tasks = super()._find(targets)
        found = [task.output.name for task in tasks if task.exists]
        if found and not (self.policy.overwrite or self.policy.resume):
            others = f" ({len(found):,} outputs do)" if len(found) > 1 else ""
            raise VeilcapError(
                f"{found[0]}: already exists{others}. Pass --resume to keep finished outputs, "
                "or --overwrite to replace them."
            )
        return tasks

    def _is_done(self, work: Conversion, task: Task) -> bool:
        if self.policy.overwrite:
            return False
        if same := work.is_output(_fetched(task.source), _fetched(task.output)):
            return True
        if not self._ledger.wrote(task.source, task.output):
            state = "cannot be checked without --key" if same is None else "holds something else"
            raise VeilcapError(
                f"{task.output.name} {state}, and was left as it is. "
                "Move it away, or pass --overwrite."
            )
        log.info(f"{task.source.name}: has changed, so {task.output.name} is made again")
        return False

    def _plan(self, work: Conversion) -> list[Task]:
        def room(task: Task) -> int:
            source, replaced = task.source, task.output.fingerprint().size or 0
            guess = work.guess_bytes(task.fingerprint.size or 0)
            return max((guess if source.remote else _checked_bytes(work, source)) - replaced, 0)

        if work.output_suffix:
            self._pass_over_outputs(work, work.output_suffix)
        needs = list(self._each(room, super()._plan(work), "Measuring"))
        if isinstance(self.folder, Path):
            require_space(self.folder, sum(x for _, x in needs), f"{len(needs):,} output files")
        return [task for task, _ in needs]

    def _pass_over_outputs(self, work: Conversion, suffix: str) -> None:
        """The output folder may lie within an input. What else it holds of that kind is named."""
        folder = _real(self.folder)

        def is_within(source: Source) -> bool:
            parents = _real(source.path.with_name("_")).parents
            return folder in parents[: source.name.count("/") + 1]

        within = {x: None for x in self.sources if x.name.endswith(suffix) and is_within(x)}
        self.sources = [x for x in self.sources if x not in within]
        outputs = {folder / work.output_name(x) for x in self.sources} if within else set()
        for source in within:
            if _real(source.path.with_name("_")).with_name(source.path.name) not in outputs:
                cause = "is left out: it lies in the output folder, and is no input's output"
                self.report.fail(source, VeilcapError(cause))

    def _write(self, work: Conversion, pending: list[Task]) -> None:
        written, folder = set(), self.folder
        turn = threading.Lock()  # transfers overlap, but one photo's arrays are memory enough

        def write(task: Task) -> None:
            source, target = _fetched(task.source), task.output.path
            with turn:
                if source.remote:
                    _checked_bytes(work, source)  # the checks that planning left out
                pieces, modified = work.convert(source)
                if isinstance(folder, Path):
                    # Where a disk ignores case, two names that passed as different are one file.
                    if (same := identity(target)) and same in written:
                        raise VeilcapError(f"{target} is already the output of another input")
                    with secret(work.has_secret_output(source)):
                        save(target, pieces, overwrite=task.exists, modified=modified)
                    self._record(task, target)
                    written.add(identity(target))
                    return
            self._record(task, save(target, pieces, overwrite=task.exists))

        self.report.written += sum(1 for _ in self._each(write, pending, work.activity))


def _real(place: Place) -> PurePath:
    return PurePath(os.path.realpath(place) if isinstance(place, Path) else address(place))


def _checked_bytes(work: Conversion, source: Source) -> int:
    if (key := work.opens_with) and (cipher := cipher_of(source)):
        require_cipher(cipher, source.name, key)
    return work.output_bytes(source)


def _fetched(source: Source) -> Source:
    """One request serves all uses of a small remote file."""
    return source.loaded(PIECE_BYTES) if source.remote else source
