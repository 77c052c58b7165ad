"""Running a conversion over many files: what is left out, what is done, and writing the rest."""

import logging
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from pathlib import Path, PurePath

from veilcap.base.errors import FatalError, VeilcapError
from veilcap.base.files import remove_partials, require_space
from veilcap.base.progress import progress
from veilcap.base.secrecy import secret
from veilcap.base.threads import prefetch
from veilcap.base.wording import counted
from veilcap.ciphers import cipher_of, require_cipher
from veilcap.ciphers.contract import Conversion
from veilcap.ciphers.names import OutputName, original_name
from veilcap.jobs.contract import Report
from veilcap.jobs.converting.groups import groups_of
from veilcap.jobs.converting.output_folder import OutputFolder
from veilcap.jobs.converting.placing import Placement, Placer
from veilcap.jobs.file_per_input import FilePerInput, Task
from veilcap.storage.placeholders import offloaded_name, refuse_placeholder
from veilcap.storage.places import address, identity, inside, save, warn_if_remote
from veilcap.storage.sources import Source
from veilcap.storage.url import Place, Url

log = logging.getLogger(__name__)


class ConvertedFiles(FilePerInput[Conversion]):
    """Only the policy `overwrite` destroys an output."""

    folder: Place

    def run(self, work: Conversion) -> Report:
        self._placements: dict[Task, Placement] = {}
        self._written: set[Place] = set()
        self._written_identities: set[object] = set()
        self._offloaded: list[Source] = []  # the inputs that are only placeholders
        self._contested: set[Place | None] = set()  # groups of which another job has taken a name
        self._turn = threading.RLock()  # transfers overlap, but one photo's arrays are enough
        with secret(work.is_secret):
            warn_if_remote(self.folder)
            return super().run(work)

    @property
    def _disk(self) -> Place:
        """Where the outputs take room."""
        return self.folder

    def _target(self, work: Conversion, source: Source) -> Place:
        return inside(self.folder, work.output_name(source))

    def _find(self, targets: dict[Place, Source]) -> list[Task]:
        self._outputs = outputs = OutputFolder(self.folder, targets)
        tasks = [
            Task(source, source.fingerprint(), outputs.source(target), outputs.holds(target))
            for target, source in targets.items()
        ]
        found = [task.output.name for task in tasks if task.exists]
        if found and not (self.policy.overwrite or self.policy.resume):
            others = f" ({len(found):,} outputs do)" if len(found) > 1 else ""
            raise VeilcapError(
                f"{found[0]}: already exists{others}. Pass --resume to keep all that is there, "
                "and add what is new or has changed."
            )
        return tasks

    def _plan(self, work: Conversion) -> list[Task]:
        self.sources = list(self._without_stubs())
        if work.output_suffix:
            self._pass_over_outputs(work, work.output_suffix)
        tasks = self._tasks(work)
        self._placements = {x.task: x for x in self._place(work, tasks)}
        outputs = [task.output.path for task in self._placements]
        if self.policy.overwrite:
            replaced = (task.output.path for task in self._placements if task.exists)
            self.policy.refuse_inputs(replaced, self.sources)
        remove_partials(output for output in outputs if isinstance(output, Path))

        def room(task: Task) -> int:
            if task.source.remote:
                needed = work.guess_bytes(task.fingerprint.size or 0)
            else:
                needed = _checked_bytes(work, task.source)
            freed = task.output.fingerprint().size if self.policy.overwrite else 0
            return max(needed - (freed or 0), 0)

        needs = dict(self._each(room, list(self._placements), "Measuring"))
        if isinstance(self._disk, Path):
            require_space(self._disk, sum(needs.values()), counted(len(needs), "output file"))
        return list(needs)

    def _without_stubs(self) -> Iterator[Source]:
        """Placeholders that their names give away. The others are found when they are read."""
        paths = {source.path for source in self.sources}
        for source in self.sources:
            real_name = offloaded_name(source.path.name)
            try:
                if real_name:
                    refuse_placeholder(source)
                yield source
            except VeilcapError as error:
                if real_name and source.path.with_name(real_name) in paths:  # it has come back
                    self.report.left_out += 1
                else:
                    self.report.fail(source, error)
                    self._offloaded.append(source)

    def _offloaded_tasks(self, work: Conversion, tasks: list[Task]) -> set[Task]:
        """For the files that placeholders stand for, so that their sidecars wait for them."""
        found = {}
        for stub in self._offloaded:
            folder, slash, name = stub.name.rpartition("/")
            real_name = offloaded_name(name) or name
            source = Source(folder + slash + real_name, stub.path)
            with suppress(VeilcapError):  # no output could have that name
                target = self._target(work, source)
                found[target] = Task(source, stub.fingerprint(), Source(str(target), target), False)
        taken = {task.output.path for task in tasks} if found else set()
        return {task for target, task in found.items() if target not in taken}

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
            beside = _real(source.path.with_name("_"))
            names = source.path.name, original_name(source.path.name)
            if not any(beside.with_name(name) in outputs for name in names):
                cause = "is left out: it lies in the output folder, and is no input's output"
                self.report.fail(source, VeilcapError(cause))

    def _place(self, work: Conversion, tasks: list[Task]) -> Iterator[Placement]:
        """Those that are still to be written. The others are counted or reported."""
        offloaded = self._offloaded_tasks(work, tasks)
        placer = Placer(work, self._outputs, self._ledger, offloaded, self.policy.overwrite)
        groups = groups_of([*tasks, *offloaded])
        # Where no output exists there is little to read, and threads only cost time.
        threads = self._threads if any(task.exists for task in tasks) else 0
        with progress("Checking", len(tasks) + len(offloaded), "file") as bar:
            for group, placements in prefetch(placer.place, groups, threads):
                for placement in placements():
                    if placement.error:
                        self.report.fail(placement.task.source, placement.error)
                    elif placement.is_done:
                        self.report.skipped += 1
                    else:
                        yield placement
                bar.update(len(group))

    def _write(self, work: Conversion, pending: list[Task]) -> None:
        def write(task: Task) -> None:
            placement = self._placements[task]
            if placement.group and placement.group in self._contested:
                raise VeilcapError(
                    "is left out, since another file has appeared meanwhile under the name of one "
                    "that it goes with. Run again with --resume."
                )
            try:
                self._write_one(work, placement)
            except _NameTakenError:
                self._contested.add(placement.group)
                raise

        # Sidecars go last, so that no kill leaves one without its photo.
        primaries = [task for task in pending if not self._placements[task].is_sidecar]
        sidecars = [task for task in pending if self._placements[task].is_sidecar]
        with progress(work.activity, len(pending), "file") as bar:
            for tasks in (primaries, sidecars):
                self.report.written += sum(1 for _ in self._attempt(write, tasks, bar.update))

    def _write_one(self, work: Conversion, placement: Placement) -> None:
        task, notice = placement.task, placement.notice
        target = task.output.path
        if placement.waits_for and self._written.isdisjoint(placement.waits_for):
            raise VeilcapError("is left out until the photo that it goes with has been written")
        source = task.source.fetched()
        if source.remote:
            with self._turn:
                _checked_bytes(work, source)  # the checks that planning left out
        is_secret = work.has_secret_output(source)
        with self._turn if isinstance(target, Path) else nullcontext(), secret(is_secret):
            # Where a disk ignores case, two names that passed as different are one file.
            if identity(target) in self._written_identities:
                raise VeilcapError(f"{target} is already the output of another input")
            if task.exists and not self.policy.overwrite:
                if not placement.is_sidecar:  # it came after the folder was listed
                    raise _NameTakenError(target)
                notice = f"has changed. Its earlier version is kept as {self._keep(task.output)}"
            elif not self.policy.overwrite and isinstance(target, Path) and os.path.lexists(target):
                raise _NameTakenError(target)
            written, digest = self._store(work, source, task)
            self._written.add(target)
            self._written_identities |= {identity(target)} - {None}
        self._ledger.add(task.source, task.fingerprint, Source(task.output.name, written), digest)
        if notice:
            log.warning("%s: %s", task.source.name, notice)
        elif task.fingerprint.size == 0 and OutputName.parse(target.name).is_media:
            log.warning("warning: %s: is empty, so it holds no picture", task.source.name)

    def _store(self, work: Conversion, source: Source, task: Task) -> tuple[Place, str | None]:
        """The output as it was written, and the source's hash if the ledger is to keep that."""
        with self._turn:
            pieces, modified, digest = work.convert(source)
        written = _save(task.output.path, pieces, task.exists, modified)
        return written, digest() if digest else None

    def _copy(self, output: Source, place: Place) -> Place:
        return _save(place, output.pieces(), False, output.modified())

    def _keep(self, sidecar: Source) -> Place:
        """Copy an output that is about to be replaced, unless such a copy is there already."""
        if isinstance(sidecar.path, Url):  # the listing may be hours old
            sidecar = Source(sidecar.name, sidecar.path.described())
        sidecar = sidecar.fetched()
        length, digest = sidecar.length(), sidecar.digest()
        for copy in self._outputs.kept_copies(sidecar.path):
            is_there = copy.path in self._written or copy.fingerprint().size == length
            if is_there and copy.digest() == digest:
                return copy.path
        return self._copy(sidecar, self._outputs.next_kept(sidecar.path))


class _NameTakenError(VeilcapError):
    def __init__(self, place: Place) -> None:
        super().__init__(f"{place} has appeared meanwhile. Run again with --resume.")


def _save(place: Place, pieces: Iterable[bytes], overwrite: bool, modified: int | None) -> Place:
    try:
        return save(place, pieces, overwrite=overwrite, modified=modified)
    except FatalError:
        raise
    except (VeilcapError, FileExistsError):
        # The usual advice, --overwrite, would destroy what the other job has written.
        if not overwrite and (
            os.path.lexists(place) if isinstance(place, Path) else place.exists()
        ):
            raise _NameTakenError(place) from None
        raise


def _real(place: Place) -> PurePath:
    return PurePath(os.path.realpath(place) if isinstance(place, Path) else address(place))


def _checked_bytes(work: Conversion, source: Source) -> int:
    refuse_placeholder(source)
    if (key := work.opens_with) and not source.is_secret and (cipher := cipher_of(source)):
        require_cipher(cipher, source.name, key)
    return work.output_bytes(source)
