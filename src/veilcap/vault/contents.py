"""A vault's files by name, and reading them."""

import hashlib
from bisect import bisect_left
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from veilcap.base.errors import FatalError, FormatError, VeilcapError
from veilcap.ciphers.age import AgeKey
from veilcap.storage.placeholders import placeholder_of
from veilcap.storage.places import address
from veilcap.storage.sources import Fingerprint, Source
from veilcap.storage.url import CONNECTIONS, Place, Url
from veilcap.vault import objects
from veilcap.vault.entries import Entry
from veilcap.vault.layout import OBJECTS, object_id_of, object_name, stored_files
from veilcap.vault.manifest import Manifest
from veilcap.vault.naming import Files

_PAGE = 1000  # of a bucket's listing
_LOCAL_BYTES = 2**20  # a smaller object is read from a disk at one go


class Contents:
    """With no key, `files` has only what this machine has added, and none of it can be read."""

    def __init__(
        self, folder: Place, key: AgeKey | None, files: Files, manifest: Manifest | None = None
    ) -> None:
        self.folder, self.key, self.files, self.manifest = folder, key, files, manifest
        self.faults = manifest.faults if manifest else {}
        self._known_damaged = manifest.memory.damaged if manifest else set()
        self._described: dict[str, Place] = {}  # objects by name. A URL has its size
        self._listing: dict[str, Place] | None = None
        self._requests = 0
        self._open = lru_cache(CONNECTIONS)(self._open_uncached)

    @classmethod
    def read(cls, folder: Place, key: AgeKey) -> "Contents":
        manifest = Manifest(folder, key)
        return cls(folder, key, manifest.files(), manifest)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process has its own working folder."""
        folder = self.folder.absolute() if isinstance(self.folder, Path) else self.folder
        return Contents, (folder, self.key, self.files)

    def only(self, path: str) -> "Contents":
        files = {path: self.files[path]} if path in self.files else {}
        return Contents(self.folder, self.key, files)

    @cached_property
    def address_prefix(self) -> str:
        """How the addresses of its files begin."""
        return address(self.folder / "_").removesuffix("_")

    @cached_property
    def paths(self) -> list[str]:
        """Sorted. They are those of the time at which they were first asked for."""
        return sorted(self.files)

    def under(self, folder: str) -> list[str]:
        if not folder:
            return self.paths
        # "0" is the character after "/".
        first, stop = (bisect_left(self.paths, folder + mark) for mark in "/0")
        return self.paths[first:stop]

    def entry(self, path: str) -> Entry:
        """Of a file's copies, one that is whole."""
        copies = self.files[path]
        if len(copies) == 1 or self.key is None:
            return copies[-1]
        return next((entry for entry in copies if not self.fault_of(entry)), copies[0])

    def describe(self, entries: Iterable[Entry]) -> None:
        """Learn their objects' sizes and stamps, by a listing if that takes fewer requests."""
        if not isinstance(self.folder, Url) or self._listing is not None:
            return
        names = {object_name(entry.object) for entry in entries} - self._described.keys()
        self._requests += len(names)
        if self._requests > 1 + len(self.files) // _PAGE:
            self.list_all()
            return
        for name in names:
            with suppress(FileNotFoundError):
                self._described[name] = (self.folder / name).described()

    def list_all(self) -> dict[str, Place]:
        """Every file that the disk or store holds in the vault's folder."""
        if self._listing is None:
            self._listing = stored_files(self.folder)
            self._described |= self._listing
        return self._listing

    @cached_property
    def faults_of_the_whole(self) -> dict[str, str]:
        """`faults`, and any sign of a log that was lost before anything referred to it."""
        if self.manifest is None or self.manifest.pending or self.faults:
            return self.faults
        listed = {entry.object for copies in self.files.values() for entry in copies}
        stored = set(map(object_id_of, self.list_all())) - {None}
        if not (count := len(stored - listed - self.manifest.erased.keys())):
            return {}
        return {OBJECTS: f"{count:,} of them are in no log. `veilcap vault verify` names the files"}

    def note_written(self, entry: Entry, place: Place) -> None:
        if isinstance(place, Url):
            self._described[object_name(entry.object)] = place

    def stored(self, entry: Entry) -> Source:
        name = object_name(entry.object)
        return Source(name, self._described.get(name) or self.folder / name)

    def stamp(self, entry: Entry) -> str | None:
        """It changes if the object does. None if that is missing or known to be damaged."""
        found = self.stored(entry).fingerprint()
        if entry.object in self._known_damaged or found == Fingerprint():
            return None
        return f"{entry.tag} {entry.sha256[:16]} {found.size} {found.stamp}"

    def read_range(self, entry: Entry, start: int, count: int) -> bytes:
        count = min(count, entry.size - start)
        data = self._open(entry).read_range(start, count)
        if len(data) == entry.size and hashlib.sha256(data).hexdigest() != entry.sha256:
            raise objects.not_as_listed(object_name(entry.object))
        return data

    def fault_of(self, entry: Entry) -> str | None:
        """Decrypt all of it. None if it is whole."""
        assert self.key is not None
        try:
            objects.check_object(self._fetched(entry), entry, self.key)
        except FatalError:
            raise
        except VeilcapError as error:
            return explain(error)
        return None

    def _open_uncached(self, entry: Entry) -> Source:
        assert self.key is not None
        return objects.open_object(self._fetched(entry), entry, self.key)

    def _fetched(self, entry: Entry) -> Source:
        stored = self.stored(entry)
        try:
            if not stored.remote:
                return stored.loaded(_LOCAL_BYTES)
            return stored.fetched()
        except VeilcapError as error:
            if not isinstance(error.__cause__, FileNotFoundError):
                raise
        if isinstance(stored.path, Path) and placeholder_of(stored.path):
            raise FormatError(f"{stored.name}: has been offloaded to a cloud. Download it")
        raise FormatError(f"{stored.name}: is missing")


def explain(error: VeilcapError) -> str:
    """An error about an object, worded to follow its file's name."""
    return "its object " + str(error).replace(": ", " ", 1)
