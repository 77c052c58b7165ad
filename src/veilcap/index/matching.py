"""Which of a vault's files an index's rows stand for.

A row has the location at which its file was indexed. Since then the file may have been moved within
the vault, and the vault may be reached by a link or at another mount point.
"""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

from veilcap.base.errors import VeilcapError
from veilcap.documents.document import at_page
from veilcap.index.catalogue import Catalogue, Known
from veilcap.index.corrections import Corrections
from veilcap.index.hashes import Kind, content_hash
from veilcap.storage.places import address, holds_files, identity, is_missing
from veilcap.storage.url import Place, is_url
from veilcap.vault.contents import Contents
from veilcap.vault.layout import Marker


class Row(NamedTuple):
    """A file or page that the index has, or one that last held a corrected picture."""

    name: str
    location: str
    lineage: int
    place: str | None  # None if only its correction is kept


class Stored(NamedTuple):
    """A file of a vault, or of a folder of NAME.age files."""

    name: str  # within that
    sha256: str
    tags: Sequence[str] = ()  # of its objects, which no other vault has


class Match(NamedTuple):
    row: Row
    name: str | None  # within the vault, which may have it no more; None if it is not the vault's
    same: Sequence[str]  # the vault's files that have its content

    @property
    def is_held(self) -> bool:
        """Whether the vault still has what was indexed."""
        return self.name in self.same


class Matcher:
    def __init__(self, catalogue: Catalogue, folder: Place, files: Sequence[Stored]) -> None:
        self._catalogue, self._folder = catalogue, folder
        self._by_tag = {tag: file.name for file in files for tag in file.tags}
        self._by_content: dict[str, list[str]] = defaultdict(list)
        for file in files:
            self._by_content[file.sha256].append(file.name)
        self._by_short_hash = cache(self._short_hashes)
        self.known = catalogue.known()
        self._roots = self._find_roots()

    @classmethod
    def of(cls, catalogue: Catalogue, contents: Contents, leaving: Collection[str] = ()) -> Self:
        """A row that could be any of several copies is taken for one that is not `leaving`."""
        files = [
            Stored(path, copies[0].sha256, [entry.tag for entry in copies])
            for path, copies in contents.files.items()
        ]
        return cls(catalogue, contents.folder, sorted(files, key=lambda x: x.name in leaving))

    def matches(self) -> Iterator[Match]:
        """One for each row of the index, kept corrections included."""
        for place, file in self.known.items():
            row, same = Row(file.name, file.location, file.lineage, place), self._same(file)
            yield Match(row, self._name_of(file, same), same)
        for kept in Corrections(self._catalogue.database).kept():
            for name, location in kept.files or [(kept.name, "")]:
                same, within = self._same_as_kept(kept.lineage, name), self.within(location)
                # No file holds it, so the next `index` would give it to any of the same content.
                meant = same[0] if same and within not in same else within
                yield Match(Row(name, location, kept.lineage, None), meant, same)

    def within(self, location: str) -> str | None:
        """The name within the vault, if a location lies under any path that leads to that."""
        location = _with_slashes(location)
        names = (location.removeprefix(x) for x in self._roots if location.startswith(x))
        return next(names, None)

    def _name_of(self, file: Known, same: Sequence[str]) -> str | None:
        within = self.within(file.location)
        if within in same:
            return within
        if tagged := self._tagged(file):
            return tagged
        if within is not None:
            return same[0] if same else within
        # An original or another vault may have the same content and name, but is still there.
        alike = [name for name in same if _root_before(name, file.location)]
        if alike and is_missing(file.location, self._catalogue.locator):
            return max(alike, key=len)
        return None

    def _tagged(self, file: Known) -> str | None:
        """The file whose very object was indexed. A vault's stamps begin with the object's tag."""
        return self._by_tag.get((file.stamp or "").partition(" ")[0])

    def _same(self, file: Known) -> Sequence[str]:
        same = self._by_content.get(file.content.partition("#page=")[0], [])
        tagged = self._tagged(file)  # the content is another if the file is itself an age file
        return same or ([tagged] if tagged else [])

    def _same_as_kept(self, lineage: int, name: str) -> Sequence[str]:
        page = name.rpartition("#page=")[2] if "#page=" in name else ""
        files = self._by_short_hash(int(page) if page.isdecimal() else 1)
        query = "SELECT hash FROM hashes WHERE lineage = ? AND kind = ?"
        hashes = self._catalogue.database.rows(query, lineage, str(Kind.CONTENT))
        return [name for (short,) in hashes for name in files.get(short, [])]

    def _short_hashes(self, page: int) -> dict[str, list[str]]:
        return {content_hash(at_page(x, page)): names for x, names in self._by_content.items()}

    def _find_roots(self) -> list[str]:
        """With their final slashes. Content alone proves none, since originals have it too."""
        own = _with_slashes(address(self._folder / "_").removesuffix("_"))
        is_tagged: dict[str, bool] = defaultdict(bool)
        for file in self.known.values():
            if not _with_slashes(file.location).startswith(own):
                for name in self._same(file):
                    if root := _root_before(name, file.location):
                        is_tagged[root] |= self._tagged(file) == name
        return [own, *(root for root in is_tagged if self._is_root(root, is_tagged[root]))]

    def _is_root(self, root: str, is_tagged: bool) -> bool:
        if is_url(root):
            return is_tagged
        if identity(Path(root)) == identity(self._folder):
            return True
        if is_tagged and holds_files(root):  # a copy of the vault, or something else by now
            with suppress(OSError, VeilcapError):
                marker = Marker.read(Path(root))
                return marker is not None and marker == Marker.read(self._folder)
            return False
        return is_tagged


def _root_before(name: str, location: str) -> str | None:
    location = _with_slashes(location)
    return location.removesuffix(name) if location.endswith(f"/{name}") else None


def _with_slashes(location: str) -> str:
    return location.replace(os.sep, "/")
