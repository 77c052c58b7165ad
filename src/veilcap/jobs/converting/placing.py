"""Where each output goes, when its name may be taken by other content.

A photo, its RAW or Live Photo partner and their sidecars are placed together, as one group. The
files that are no sidecars, the primaries, tell which version of the name is the group's.
"""

import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from veilcap.base.errors import FatalError, VeilcapError
from veilcap.ciphers.contract import MOVE_AWAY, Conversion, OtherSettingsError
from veilcap.ciphers.names import OutputName
from veilcap.jobs.converting.output_folder import OutputFolder, Stem
from veilcap.jobs.file_per_input import INPUT_ERRORS, Task, new_task
from veilcap.jobs.ledger import Ledger
from veilcap.storage.placeholders import placeholder_of, refuse_placeholder
from veilcap.storage.places import Neighbours
from veilcap.storage.sources import Source
from veilcap.storage.url import Place


class Placement(NamedTuple):
    """What becomes of one input. An output that exists and is not done is a sidecar's."""

    task: Task
    is_done: bool = False
    error: Exception | None = None
    notice: str | None = None  # to give once it is written
    is_sidecar: bool = False  # these are written last
    waits_for: Sequence[Place] = ()  # it is written only if one of these was


class _Comparison(NamedTuple):
    """The primaries of a group against one version. Those that it lacks are not listed."""

    same: list[Task]
    different: list[Task]
    errors: dict[Task, Exception]


def groups_of(tasks: Iterable[Task]) -> list[list[Task]]:
    by_stem: dict[Stem, list[Task]] = {}
    for task in tasks:
        by_stem.setdefault(Stem.of(task.output.path), []).append(task)
    groups = []
    for members in by_stem.values():
        if any(_name(task).is_media or _name(task).is_surely_sidecar for task in members):
            groups.append(members)
        else:  # notes.odt and notes.txt are not parts of one photo
            groups += [[task] for task in members]
    return groups


class Placer:
    def __init__(self, work: Conversion, folder: OutputFolder, ledger: Ledger) -> None:
        self._work = work
        self._folder = folder
        self._ledger = ledger
        self._neighbours = Neighbours()
        self._listing = threading.Lock()  # groups are placed on several threads

    def place(self, group: Sequence[Task]) -> list[Placement]:
        stored = self._folder.versions(group[0].output.path)
        if not stored:
            return [Placement(task, is_sidecar=_name(task).may_be_sidecar) for task in group]
        names = [*map(_name, group), *(name for names in stored.values() for name in names)]
        has_media = any(name.is_media for name in names)
        sidecars = [task for task in group if _is_sidecar(_name(task), has_media)]
        primaries = [task for task in group if task not in sidecars]
        if primaries:
            return self._place_with_primaries(primaries, sidecars, stored)
        try:
            version = self._version_of_lone_sidecars(sidecars, stored)
        except INPUT_ERRORS as error:
            return [_failed(task, error) for task in sidecars]
        return [self._place_sidecar(self._at(task, version)) for task in sidecars]

    def _place_with_primaries(
        self, primaries: list[Task], sidecars: list[Task], stored: dict[int, list[OutputName]]
    ) -> list[Placement]:
        comparisons = self._compare_versions(primaries, stored)
        version = _matching_version(comparisons)
        if version is None:
            for comparison in comparisons.values():
                if comparison.errors and not comparison.different:
                    return self._undecided([*primaries, *sidecars], comparison.errors)
            is_free = not comparisons.get(1, _NOTHING).different
            if is_free and not self._would_mix_sidecars(sidecars, stored.get(1, [])):
                version = 1
            else:
                version = self._folder.next_version(primaries[0].output.path)

        comparison = comparisons.get(version, _NOTHING)
        placements = [
            Placement(
                self._at(task, version),
                is_done=task in comparison.same,
                error=comparison.errors.get(task),
                notice=self._renaming_notice(task, version),
            )
            for task in primaries
        ]
        is_new = version != 1 and not comparison.same
        waits_for = [placement.task.output.path for placement in placements] if is_new else []
        for task in sidecars:
            placement = self._place_sidecar(self._at(task, version))
            notice = placement.notice or self._renaming_notice(task, version)
            placements.append(placement._replace(notice=notice, waits_for=waits_for))
        return placements

    def _compare_versions(
        self, primaries: list[Task], versions: Iterable[int]
    ) -> dict[int, _Comparison]:
        """Newest first, as far as need be. A version that the ledger vouches for costs no read."""
        versions = list(versions)
        for version in versions:
            if all(self._is_current(self._at(task, version)) for task in primaries):
                return {version: _Comparison(primaries, [], {})}
        comparisons = {}
        for version in versions:
            comparison = comparisons[version] = _Comparison([], [], {})
            for task in primaries:
                if not (moved := self._at(task, version)).exists:
                    continue
                try:
                    (comparison.same if self._holds(moved) else comparison.different).append(task)
                except INPUT_ERRORS as error:
                    comparison.errors[task] = _unless_fatal(error)
            if len(comparison.same) == len(primaries):
                break
        return comparisons

    def _undecided(self, group: list[Task], errors: dict[Task, Exception]) -> list[Placement]:
        unchecked = next(iter(errors)).source.name
        waiting = VeilcapError(f"is left out until {unchecked}, which it goes with, is dealt with")
        return [
            Placement(task, is_done=True)
            if self._is_current(task)
            else Placement(task, error=errors.get(task, waiting))
            for task in group
        ]

    def _would_mix_sidecars(self, sidecars: list[Task], stored: list[OutputName]) -> bool:
        """Whether a.xmp would describe both a new a.heic and an earlier, unrelated a.jpg."""
        if not (self._work.is_sealing and any(name.is_media for name in stored)):
            return False
        names = [*map(_name, sidecars), *stored]
        return any(name.may_be_sidecar and not name.names_its_photo for name in names)

    def _version_of_lone_sidecars(
        self, sidecars: list[Task], stored: dict[int, list[OutputName]]
    ) -> int:
        """For sidecars that came without their photo, which may still lie beside them."""
        stored_photos = {name for names in stored.values() for name in names if name.is_media}
        if not (self._work.is_sealing and stored_photos):
            return 1
        photos = self._photos_beside(sidecars[0])
        if photos:
            version = _matching_version(self._compare_versions(photos, stored))
        elif len(stored) == 1 and not _is_offloaded(stored_photos, sidecars[0].source.path):
            [version] = stored
        else:
            version = _matching_version(self._compare_versions(sidecars, stored))
        if version is None:
            raise VeilcapError(
                "is left out: its photo cannot be told from another of that name in the vault."
                " Give it together with its photo."
            )
        return version

    def _photos_beside(self, sidecar: Task) -> list[Task]:
        """Only to compare with the vault. They are no inputs, so they are not sealed."""
        name = _name(sidecar)
        with self._listing:
            files = self._neighbours.named(sidecar.source.path, name.stem)
        tasks = []
        for file in files:
            target = sidecar.output.path.with_name(file.name + name.cipher_suffix)
            tasks.append(new_task(Source(file.name, file), target, {}))
        stem = Stem.of(sidecar.output.path)
        return [x for x in tasks if _name(x).is_media and Stem.of(x.output.path) == stem]

    def _place_sidecar(self, task: Task) -> Placement:
        placement = Placement(task, is_sidecar=True)
        if not task.exists:
            return placement
        try:
            if self._holds(task):
                return placement._replace(is_done=True)
            if not (cause := self._why_it_does_not_count(task)):
                return placement
            for copy in self._folder.kept_copies(task.output.path):
                with suppress(_UncheckedError):
                    if self._folder.holds(copy.path) and self._holds(task._replace(output=copy)):
                        return placement._replace(is_done=True)
        except INPUT_ERRORS as error:
            return _failed(task, error)
        aside = new_task(task.source, self._folder.next_kept(task.output.path), {})
        notice = f"{cause}, so {task.output.name} stays, and it is kept as {aside.output.name}"
        return placement._replace(task=aside, notice=notice)

    def _why_it_does_not_count(self, sidecar: Task) -> str | None:
        """None if a sidecar that differs from its output is the newer edit."""
        if not self._work.is_sealing:
            return None
        if not sidecar.source.length():
            return "is empty"
        sealed_time = self._work.source_modified(sidecar.output)
        if sealed_time is not None and sidecar.source.modified() < sealed_time:
            return "is older than the version in the vault"
        return None if self._work.may_replace else "has changed, and only --key can replace a file"

    def _is_current(self, task: Task) -> bool:
        return task.exists and self._ledger.is_current(task.source, task.output)

    def _holds(self, task: Task) -> bool:
        """Whether the output holds what the source gives. False only if it is safe to go on."""
        if self._is_current(task):
            return True
        self._folder.refuse_offloaded(task.output.path)
        source = task.source.fetched()
        refuse_placeholder(source)
        is_ours = self._ledger.wrote(task.source, task.output)
        try:
            is_same = self._work.is_output(source, task.output.fetched())
        except OtherSettingsError:
            if not is_ours:
                raise
            is_same = False  # these settings made it, so it is the photo's shape that has changed
        if is_same is None:
            is_same = self._ledger.holds_content(task.output, source.digest())
        if is_same:
            self._ledger.add(task.source, task.fingerprint, task.output)
            return True
        if is_same is None and not is_ours:
            raise _UncheckedError(
                f"{task.output.name} is of the same length, and cannot be checked without --key. "
                "Give the key, or choose another output folder."
            )
        if not (is_ours or self._work.is_sealing):  # a person's own file, or their edit of ours
            raise VeilcapError(
                f"{task.output.name} holds something else, and was left as it is. {MOVE_AWAY}"
            )
        return False

    def _at(self, task: Task, version: int) -> Task:
        place = task.output.path.with_name(str(_name(task).at_version(version)))
        return task._replace(output=self._folder.source(place), exists=self._folder.holds(place))

    def _renaming_notice(self, task: Task, version: int) -> str | None:
        if version == 1:
            return None
        output = self._at(task, version).output.name
        if task.fingerprint.size == 0:
            return f"is empty. The earlier file of its name is kept, and this one is {output}"
        return f"an earlier file of its name is kept, and this one is {output}"


class _UncheckedError(VeilcapError):
    """Only the secret key could tell what an output holds."""


_NOTHING = _Comparison([], [], {})


def _name(task: Task) -> OutputName:
    return OutputName.parse(task.output.path.name)


def _is_sidecar(name: OutputName, has_media: bool) -> bool:
    return name.is_surely_sidecar or (name.may_be_sidecar and has_media)


def _is_offloaded(photos: Iterable[OutputName], beside: Place) -> bool:
    places = (beside.with_name(name.stem + name.ending) for name in photos)
    return any(isinstance(place, Path) and placeholder_of(place) for place in places)


def _matching_version(comparisons: dict[int, _Comparison]) -> int | None:
    """The one that holds most of the primaries, and other content under none of their names."""
    matches = [x for x, found in comparisons.items() if found.same and not found.different]
    return max(matches, key=lambda x: (len(comparisons[x].same), x), default=None)


def _failed(task: Task, error: Exception) -> Placement:
    return Placement(task, error=_unless_fatal(error))


def _unless_fatal(error: Exception) -> Exception:
    if isinstance(error, FatalError):
        raise error
    return error
