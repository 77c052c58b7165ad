"""What the output folder holds already, from one listing."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from veilcap.base.errors import VeilcapError
from veilcap.ciphers.names import OutputName, folded, possible_attachment
from veilcap.storage.placeholders import is_placeholder, offloaded_name
from veilcap.storage.sources import Source
from veilcap.storage.url import Place, Url


class Stem(NamedTuple):
    """What a photo, its partners and their sidecars have in common."""

    folder: Place  # as a stand-in file there, since a URL has no parent
    text: str

    @classmethod
    def of(cls, place: Place, name: OutputName | None = None) -> "Stem":
        """`name` is that of a file beside `place`; by default its own."""
        name = name or OutputName.parse(place.name)
        return cls(place.with_name("_"), folded(name.stem))


class OutputFolder:
    def __init__(self, folder: Place, targets: Collection[Place]) -> None:
        """`targets` are the job's outputs under their own names. No other output takes those."""
        self._files: dict[Place, Place] = {}  # a URL is mapped to itself with its size
        self._offloaded: set[Place] = set()
        self._versions: dict[Stem, dict[int, list[OutputName]]] = defaultdict(dict)
        self._kept: dict[Place, set[Place]] = defaultdict(set)
        self._targets = set(targets)
        self._target_stems = {Stem.of(target) for target in targets}
        for file in _list(folder, targets):
            self._add(file)
        for target in targets:
            self._add_if_kept(target)

    def _add(self, file: Place) -> None:
        real_name = offloaded_name(file.name)
        if real_name and is_placeholder(Source(file.name, file)):
            file = file.with_name(real_name)
            self._offloaded.add(file)
        else:
            self._files[file] = file
        name = OutputName.parse(file.name)
        for original, version in {(name, 1), name.split_version()}:
            self._versions[Stem.of(file, original)].setdefault(version, []).append(original)
        self._add_if_kept(file)

    def _add_if_kept(self, file: Place) -> None:
        if original := OutputName.parse(file.name).kept_from:
            self._kept[file.with_name(original)].add(file)

    def holds(self, place: Place) -> bool:
        if place in self._files or place in self._offloaded:
            return True
        return isinstance(place, Path) and os.path.lexists(place)  # the disk may ignore case

    def source(self, place: Place) -> Source:
        return Source(str(place), self._files.get(place, place))

    def refuse_offloaded(self, place: Place) -> None:
        """A file written under its name would replace the only copy, which is in the cloud."""
        if place in self._offloaded and place not in self._files:
            raise VeilcapError(
                f"{place} has been offloaded to a cloud, so it cannot be checked. Download it, "
                "and run again with --resume."
            )

    def versions(self, target: Place) -> dict[int, list[OutputName]]:
        """The files that share `target`'s stem, newest version first, by their original names."""
        found = self._versions.get(Stem.of(target), {})
        return {
            version: found[version]
            for version in sorted(found, reverse=True)
            if not self._belongs_to_an_input(target, version)
        }

    def next_version(self, target: Place) -> int:
        newest = max(self._versions.get(Stem.of(target), {}), default=1)
        return next(x for x in count(newest + 1) if not self._belongs_to_an_input(target, x))

    def _belongs_to_an_input(self, target: Place, version: int) -> bool:
        name = OutputName.parse(target.name).at_version(version)
        return version > 1 and Stem.of(target, name) in self._target_stems

    def kept_copies(self, sidecar: Place) -> list[Source]:
        """Those that are there, and those that this job is to write from inputs of such names."""
        return [self.source(place) for place in sorted(self._kept.get(sidecar, ()), key=str)]

    def next_kept(self, sidecar: Place) -> Place:
        name = OutputName.parse(sidecar.name)
        places = (sidecar.with_name(name.kept(number)) for number in count(1))
        return next(x for x in places if x not in self._targets and not self.holds(x))


def _list(folder: Place, targets: Collection[Place]) -> Iterator[Place]:
    if isinstance(folder, Url):
        wanted = list(targets)
        for target in targets:
            if possible := possible_attachment(OutputName.parse(target.name)):
                wanted.append(target.with_name(str(possible.owner)))
        yield from (file for file in folder.files_like(wanted) if file.below)
        return
    for parent in {target.parent for target in targets if isinstance(target, Path)}:
        with suppress(OSError):  # not made yet, or else writing there reports the cause
            yield from parent.iterdir()
