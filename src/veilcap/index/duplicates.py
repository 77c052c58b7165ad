"""`veilcap.find_duplicates`: identical files, and resized or recompressed copies, in an index."""

import logging
import os
from collections import defaultdict
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from veilcap.base.errors import VeilcapError
from veilcap.base.files import StrPath
from veilcap.ciphers import as_key
from veilcap.ciphers.contract import CipherKey
from veilcap.documents.document import Document
from veilcap.index.copies import groups_of_copies
from veilcap.index.database import Database
from veilcap.index.entries import from_blob
from veilcap.index.pruning import some_names
from veilcap.steps.pipeline import GivenKey
from veilcap.storage.places import is_missing
from veilcap.storage.sources import Source
from veilcap.storage.url import is_url
from veilcap.vault.locating import VaultLocator

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Duplicates:
    """Files that show one picture. The one with the most pixels comes first."""

    files: tuple[str, ...]
    identical: bool  #: byte for byte, after decryption


class _File(NamedTuple):
    name: str
    location: str
    size: int | None
    stamp: str | None
    content: str


def find_duplicates(index: StrPath, key: GivenKey = None) -> list[Duplicates]:
    """The groups of identical files, and then those of resized or recompressed copies.

    Identical files that also have a resized copy are in one group of each kind. Documents with
    several pages, and videos, are listed only where they are identical. No file is changed.
    """
    cipher_key = as_key(key)
    with closing(Database(Path(index), cipher_key)) as database:
        files = _files_by_picture(database)
        alike = groups_of_copies(database)

    pictures = {picture for picture in files if len(files[picture]) > 1}.union(*alike)
    presence = _Presence(cipher_key)
    names = {picture: presence.names_of(files.get(picture, [])) for picture in pictures}
    presence.warn()

    identical = sorted(tuple(group) for group in names.values() if len(group) > 1)
    resized = []
    for group in alike:
        present = [names[picture] for picture in group if names[picture]]
        if len(present) > 1:
            resized.append(tuple(chain(*present)))
    return [
        *(Duplicates(group, identical=True) for group in identical),
        *(Duplicates(group, identical=False) for group in sorted(resized)),
    ]


def _files_by_picture(database: Database) -> dict[int, list[_File]]:
    """Whole files only, and not their later pages or frames."""
    rows = database.rows(
        "SELECT picture, name, location, size, stamp, content "
        "FROM files JOIN pictures ON pictures.id = files.picture WHERE page = 1 ORDER BY name"
    )
    files = defaultdict(list)
    for picture, name, location, *rest in rows:
        files[picture].append(_File(from_blob(name), from_blob(location), *rest))
    return dict(files)


class _Presence:
    """People delete from this list, so it must not name a copy that is no longer there."""

    def __init__(self, key: CipherKey | None) -> None:
        self._key, self._locator = key, VaultLocator(key)
        self._left_out: list[str] = []

    def names_of(self, files: list[_File]) -> list[str]:
        """Those that still hold their picture. A symbolic link is no second copy of its target."""
        by_target: dict[object, str] = {}
        for file in sorted(files, key=lambda file: _target(file) != Path(file.location)):
            if self._is_there(file):
                by_target.setdefault(_target(file), file.name)
            else:
                self._left_out.append(file.name)
        return sorted(by_target.values())

    def warn(self) -> None:
        if self._left_out:
            log.warning(
                "warning: these are left out, since they have changed or cannot be found where "
                f"they were indexed: {some_names(sorted(self._left_out))}."
            )

    def _is_there(self, file: _File) -> bool:
        if is_url(file.location):  # its store is asked, but nothing is downloaded
            return not is_missing(file.location, self._locator)
        with suppress(VeilcapError):
            source = Source(file.name, self._locator.locate(file.location))
            now = source.fingerprint()
            if now.stamp and (now.size, now.stamp) == (file.size, file.stamp):
                return True
            return Document(file.name, source, self._key).content_hash() == file.content
        return False


def _target(file: _File) -> Path:
    return Path(os.path.realpath(file.location))
