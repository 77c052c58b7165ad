"""Where each output goes, when its name may be taken by other content.

A photo, its RAW or Live Photo partner and their sidecars are placed together, as one group. The
files that are no sidecars, the primaries, tell which version of the name is the group's.
"""

import threading
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from veilcap.base.errors import FatalError, VeilcapError
from veilcap.ciphers import plain_name
from veilcap.ciphers.contract import MOVE_AWAY, Conversion, OtherSettingsError
from veilcap.ciphers.names import OutputName, attachments, possible_attachment
from veilcap.jobs.converting.groups import Group
from veilcap.jobs.converting.output_folder import OutputFolder, Stem
from veilcap.jobs.file_per_input import INPUT_ERRORS, Task, new_task
from veilcap.jobs.ledger import Ledger
from veilcap.storage.placeholders import offloaded_name, placeholder_of, refuse_placeholder
from veilcap.storage.places import Neighbours
from veilcap.storage.sources import Source
from veilcap.storage.url import Place

_Stored = dict[int, list[OutputName]]  # the outputs of one stem, by version


class Placement(NamedTuple):
    """What becomes of one input. An output that exists and is not done is a sidecar's."""

    task: Task
    is_done: bool = False
    error: Exception | None = None
    notice: str | None = None  # to give once it is written
    is_sidecar: bool = False  # these are written last
    waits_for: Sequence[Place] = ()  # it is written only if one of these was
    group: Place | None = None  # the same for a photo, its partners and their sidecars


class _Comparison(NamedTuple):
    """The primaries of a group against one version. Those that it lacks are not listed."""

    same: list[Task]
    different: list[Task]
    errors: dict[Task, Exception]


class Placer:
    def __init__(
        self,
        work: Conversion,
        folder: OutputFolder,
        ledger: Ledger,
        offloaded: Collection[Task],
        overwrite: bool,
    ) -> None:
        """`offloaded` stand for inputs that are only placeholders. They get no placement."""
        self._work = work
        self._folder = folder
        self._ledger = ledger
        self._offloaded = offloaded
        self._overwrite = overwrite
        self._names: Group = {}
        self._neighbours = Neighbours()
        self._listing = threading.Lock()  # groups are placed on several threads

    def place(self, group: Group) -> list[Placement]:
        first = next(iter(group))
        stored = self._folder.versions(first.output.path)
        if len(group) == 1 and not (stored or group[first].may_be_sidecar):
            return [] if first in self._offloaded else [Placement(first)]
        self._names.update(group)
        names = [*group.values(), *_all_names(stored)]
        has_media = any(name.is_media for name in names)
        sidecars = [task for task, name in group.items() if _is_sidecar(name, has_media)]
        primaries = [task for task in group if task not in sidecars]
        missing = [task for task in primaries if task in self._offloaded]
        primaries = [task for task in primaries if task not in self._offloaded]
        sidecars = [task for task in sidecars if task not in self._offloaded]
        if primaries:
            placements = self._place_with_primaries(primaries, missing, sidecars, stored)
        else:
            placements = self._place_lone_sidecars(sidecars, missing, stored)
        return [placement._replace(group=first.output.path) for placement in placements]

    def _place_with_primaries(
        self, primaries: list[Task], missing: list[Task], sidecars: list[Task], stored: _Stored
    ) -> list[Placement]:
        has_no_choice = self._overwrite and stored.keys() <= {1}
        comparisons = {} if has_no_choice else self._compare_versions(primaries, stored)
        if self._overwrite:
            version = _closest_version(comparisons)
            for other, comparison in comparisons.items():
                # A later version that cannot be checked may be this input's.
                if not version and other != 1 and comparison.errors and self._work.is_sealing:
                    return self._undecided([*primaries, *sidecars], comparison.errors)
            version, comparisons = version or 1, {}  # all of it is written again
        else:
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
        present = list(comparison.same)
        if present:  # they vouch for their version, and so for a partner that it holds
            present += [task for task in missing if self._at(task, version).exists]
        for task in sidecars:
            placement = self._place_sidecar(self._at(task, version))
            notice = placement.notice or self._renaming_notice(task, version)
            named = [x for x in (*primaries, *missing) if self._name(task).names(self._name(x))]
            owners = named or primaries
            # A damaged photo must not keep its sidecar from being decrypted.
            is_free = version == 1 and not self._work.is_sealing
            if is_free or any(owner in present for owner in owners):
                owners = []
            waits_for = [self._at(owner, version).output.path for owner in owners]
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
        waiting = VeilcapError(_waiting_for(next(iter(errors))))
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
        names = [*map(self._name, sidecars), *stored]
        return any(name.may_be_sidecar and not name.names_its_photo for name in names)

    def _place_lone_sidecars(
        self, sidecars: list[Task], missing: list[Task], stored: _Stored
    ) -> list[Placement]:
        """For sidecars that came without their photo, which may still lie beside them."""
        version = 1
        if sidecars and self._work.is_sealing:
            try:
                version = self._version_of_lone_sidecars(sidecars, missing, stored)
            except INPUT_ERRORS as error:
                return [_failed(task, error) for task in sidecars]
        return [self._place_sidecar(self._at(task, version)) for task in sidecars]

    def _version_of_lone_sidecars(
        self, sidecars: list[Task], missing: list[Task], stored: _Stored
    ) -> int:
        photo = sidecars[0].output.path
        if not missing and (owner := self._attach_to_stored(sidecars, stored)):
            photo, stored = owner, self._folder.versions(owner)
        stored_photos = {name for name in _all_names(stored) if not name.may_be_sidecar}
        if not (stored_photos or missing):
            return 1
        if not missing and self._overwrite and stored.keys() <= {1}:
            return 1
        photos = [] if missing else self._photos_beside(sidecars[0], photo)
        if photos:
            version = _matching_version(self._compare_versions(photos, stored))
        elif missing or len(stored) > 1 or _is_offloaded(stored_photos, sidecars[0].source.path):
            version = _matching_version(self._compare_versions(sidecars, stored))
        else:
            [version] = stored
        if version is None and missing:
            raise VeilcapError(_waiting_for(missing[0]))
        if version is None:
            raise VeilcapError(
                "is left out: its photo cannot be told from another of that name in the vault."
                " Give it together with its photo."
            )
        return version

    def _attach_to_stored(self, sidecars: list[Task], stored: _Stored) -> Place | None:
        """The stored file of another stem that they belong to, if there is one."""
        beside, names = sidecars[0].output.path, [self._name(task) for task in sidecars]
        if not (possible := possible_attachment(names[0])):
            return None
        others = self._folder.versions(beside.with_name(str(possible.owner)))
        found = attachments([*names, *_all_names(stored), *_all_names(others)])
        if not all(name in found for name in names):
            return None
        self._names.update({task: found[self._name(task)].name for task in sidecars})
        return beside.with_name(str(found[names[0]].owner))

    def _photos_beside(self, sidecar: Task, photo: Place) -> list[Task]:
        """Those of `photo`'s stem, to compare with the vault. They are not sealed."""
        name = OutputName.parse(photo.name)
        with self._listing:
            files = self._neighbours.named(sidecar.source.path, name.stem)
        tasks = []
        for file in files:
            target = photo.with_name(file.name + name.cipher_suffix)
            is_primary = not OutputName.parse(target.name).may_be_sidecar
            is_plain = not offloaded_name(file.name) and plain_name(file.name) == file.name
            if is_primary and is_plain and Stem.of(target) == Stem.of(photo):
                tasks.append(new_task(Source(file.name, file), target, {}))
        return tasks

    def _place_sidecar(self, task: Task) -> Placement:
        placement = Placement(task, is_sidecar=True)
        if self._overwrite or not task.exists:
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

    def _name(self, task: Task) -> OutputName:
        return self._names.get(task) or OutputName.parse(task.output.path.name)

    def _at(self, task: Task, version: int) -> Task:
        place = task.output.path.with_name(str(self._name(task).at_version(version)))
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


def _all_names(stored: _Stored) -> list[OutputName]:
    return [name for names in stored.values() for name in names]


def _waiting_for(task: Task) -> str:
    return f"is left out until {task.source.name}, which it goes with, is dealt with"


def _is_sidecar(name: OutputName, has_media: bool) -> bool:
    return name.is_surely_sidecar or (name.may_be_sidecar and has_media)


def _is_offloaded(photos: Iterable[OutputName], beside: Place) -> bool:
    places = (beside.with_name(name.stem + name.ending) for name in photos)
    return any(isinstance(place, Path) and placeholder_of(place) for place in places)


def _matching_version(comparisons: dict[int, _Comparison]) -> int | None:
    """The one that holds most of the primaries, and other content under none of their names."""
    matches = [x for x, found in comparisons.items() if found.same and not found.different]
    return max(matches, key=lambda x: (len(comparisons[x].same), x), default=None)


def _closest_version(comparisons: dict[int, _Comparison]) -> int | None:
    """The first that holds most of the primaries, even if a partner has changed since."""
    holding = [x for x, found in comparisons.items() if found.same]
    closest = max(holding, key=lambda x: (len(comparisons[x].same), -x), default=None)
    return _matching_version(comparisons) or closest


def _failed(task: Task, error: Exception) -> Placement:
    return Placement(task, error=_unless_fatal(error))


def _unless_fatal(error: Exception) -> Exception:
    if isinstance(error, FatalError):
        raise error
    return error
