"""What jobs ask of a place, whether it is a path or a URL."""

import logging
import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from veilcap.base.errors import VeilcapError
from veilcap.base.files import StrPath, atomic_writer
from veilcap.base.secrecy import is_secret
from veilcap.base.threads import prefetch
from veilcap.storage.connecting import connect
from veilcap.storage.placeholders import placeholder_of
from veilcap.storage.url import CONNECTIONS, Place, Url, is_url

log = logging.getLogger(__name__)


def locate(given: StrPath) -> Place:
    """Only a string that starts with `scheme://` is a URL. No character is a wildcard."""
    return connect(given) if isinstance(given, str) and is_url(given) else Path(given)


class Locator:
    """Finds places as their disk or store has them. One that holds a key also sees into vaults."""

    def locate(self, given: StrPath) -> Place:
        return locate(given)

    def opened(self, folder: Place, files: dict[str, Place]) -> dict[str, Place]:
        """What a user means by `files`, which lie under `folder` and go by their names there."""
        return files


AS_STORED = Locator()


def inside(folder: Place, name: str) -> Place:
    """`folder / name`, for a name that came from outside, such as an object's key."""
    path = Path(name)
    if path.anchor or ".." in path.parts or "\0" in name:
        raise VeilcapError(f"{name}: this name would put an output outside {folder}")
    return folder / path.as_posix()


def require_writable(place: Place) -> None:
    if isinstance(place, Url) and (place.on_web or place.root.container):
        raise VeilcapError(f"{place}: can only be read. Choose another output with -o.")


def address(place: Place) -> str:
    """The same from any working folder. It may hold a query's secrets, so it is never shown."""
    return place.address if isinstance(place, Url) else os.path.abspath(place)  # noqa: PTH100


def identity(place: Place) -> object:
    """What tells a file from all others, whichever link or spelling leads to it; or None."""
    if isinstance(place, Url):
        return place
    try:
        status = place.stat()
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if status.st_ino else None


def existing(places: Iterable[Place]) -> dict[Place, Place]:
    """Those that exist, each mapped to itself with its size. A remote folder is listed once."""
    found: dict[Place, Place] = {}
    listings: dict[object, dict[str, Url]] = {}
    alone = []
    for place in places:
        if isinstance(place, Path):
            if os.path.lexists(place):
                found[place] = place
        elif place.below:
            if place.root not in listings:
                listings[place.root] = {file.below: file for file in Url(place.root).files()}
            if listed := listings[place.root].get(place.below):
                found[place] = listed
        else:
            alone.append(place)
    for url, described in prefetch(Url.described, alone, CONNECTIONS):
        with suppress(OSError if url.on_web else FileNotFoundError):  # nothing is written there
            found[url] = described()
    return found


def is_missing(location: str, locator: Locator = AS_STORED) -> bool:
    """Only if its disk or store says so. A refusal or an outage proves nothing.

    A file that a sync service has offloaded, leaving a placeholder, is not missing.
    """
    with suppress(VeilcapError, OSError):
        place = locator.locate(location)
        try:
            place.lstat() if isinstance(place, Path) else place.described()
        except (FileNotFoundError, NotADirectoryError):
            if isinstance(place, Path):
                return placeholder_of(place) is None
            return "***" not in location  # a URL without its secret may only seem to be missing
    return False


def holds_files(folder: str, locator: Locator = AS_STORED) -> bool:
    """False for a folder that is missing or empty, as that of an unmounted disk is."""
    with suppress(VeilcapError, OSError):
        if isinstance(place := locator.locate(folder), Url) and place.is_secret:
            return True  # its vault has opened, and knows of every file
    with suppress(OSError), os.scandir(folder) as entries:
        return any(not entry.name.startswith(".") for entry in entries)
    return False


def save(
    place: Place, data: bytes | Iterable[bytes], *, overwrite: bool, modified: int | None = None
) -> Place:
    """`atomic_writer` for any place. A remote file's readers and time are up to its store."""
    pieces = [data] if isinstance(data, bytes) else data
    if isinstance(place, Url):
        return place.write(pieces, overwrite=overwrite)
    with atomic_writer(place, overwrite=overwrite, modified=modified) as file:
        file.writelines(pieces)
    return place


def update(place: Place, data: bytes) -> Place:
    """Replace a file's content. A link stays a link."""
    if isinstance(place, Url):
        return save(place, data, overwrite=True)
    save(place.resolve(), data, overwrite=True)
    return place


def warn_if_remote(place: Place | None) -> None:
    if is_secret() and isinstance(place, Url):
        log.warning(f"{place}: gets secret content, and its store decides who may read that.")


class Neighbours:
    """The files beside others, as far as they can be listed. No folder is listed twice."""

    def __init__(self) -> None:
        self._folders: dict[object, dict[str, Url | None]] = {}  # only a URL needs more than a name
        self._listed: set[Url] = set()
        self._by_stem: dict[object, dict[str, list[str]]] = {}

    @staticmethod
    def folder_of(file: Place) -> object:
        """Equal for the files of one folder."""
        return os.path.dirname(file) if isinstance(file, Path) else file.with_name("_")  # noqa: PTH120

    def named(self, beside: Place, stem: str) -> list[Place]:
        """Those whose names are `stem`, in any case, and one or more suffixes."""
        if (folder := self.folder_of(beside)) not in self._by_stem:
            by_stem: dict[str, list[str]] = {}
            for name in self.names(beside):
                start = name.casefold()
                while start := start.rpartition(".")[0]:
                    by_stem.setdefault(start, []).append(name)
            self._by_stem[folder] = by_stem
        return [
            self.file(beside, x) for x in sorted(self._by_stem[folder].get(stem.casefold(), ()))
        ]

    def names(self, beside: Place) -> Collection[str]:
        folder = self.folder_of(beside)
        with suppress(OSError):
            if isinstance(beside, Path):
                if folder not in self._folders:
                    self._folders[folder] = {}
                    self._folders[folder] = dict.fromkeys(os.listdir(beside.parent))  # noqa: PTH208
            elif (top := beside.listed_with()) not in self._listed and not top.on_web:
                self._listed.add(top)
                for file in top.files():
                    self._folders.setdefault(self.folder_of(file), {})[file.name] = file
        return self._folders.get(folder, {})

    def file(self, beside: Place, name: str) -> Place:
        """One of `names(beside)`, with whatever its listing told of it."""
        return self._folders[self.folder_of(beside)][name] or beside.with_name(name)
