"""The final metadata of each file, from the file itself, its sidecars and its name."""

import hashlib
import json
import logging
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from veilcap.base.errors import FatalError, VeilcapError
from veilcap.base.progress import progress
from veilcap.base.threads import chunks, prefetch
from veilcap.ciphers.contract import CipherKey
from veilcap.documents.sidecars import SidecarLister, final_metadata
from veilcap.index.catalogue import File
from veilcap.index.database import Database
from veilcap.index.entries import as_blob
from veilcap.index.results import read_results
from veilcap.index.words import update_file_words
from veilcap.media.metadata import Metadata
from veilcap.storage.sources import Source
from veilcap.storage.url import CONNECTIONS

log = logging.getLogger(__name__)

_BATCH = 256  # files in one transaction


class _Outdated(NamedTuple):
    file: File
    picture: int
    sidecars: list[Source]
    stamp: str


class FileMetadata:
    """For one run of `index`. A file whose picture and sidecars are unchanged costs no read."""

    def __init__(self, database: Database, key: CipherKey | None) -> None:
        self._database, self._key, self._lister = database, key, SidecarLister()
        self._unreadable: set[str] = set()

    def refresh(self, files: Collection[File]) -> list[str]:
        """Returns the places of those that it has brought up to date."""
        outdated, refreshed = self._outdated(files), []
        if not outdated:
            return []
        remote = any(x.file.source.remote and x.sidecars for x in outdated)
        with progress("Reading metadata", len(outdated), "file") as bar:
            for batch in chunks(outdated, _BATCH):
                found = list(self._read_all(batch, remote))
                self._store(found)
                refreshed += [x.file.place for x, _ in found]
                bar.update(len(batch))
        return refreshed

    def _outdated(self, files: Collection[File]) -> list[_Outdated]:
        # A later page that has just been added has no stamp, and makes the whole file outdated.
        query = "SELECT substr(place, 1, 32) FROM files WHERE page > 1 AND metadata_stamp IS NULL"
        incomplete = {place for (place,) in self._database.rows(query)}
        query = "SELECT place, picture, metadata_stamp FROM files WHERE page = 1"
        stored = {place: (picture, stamp) for place, picture, stamp in self._database.rows(query)}
        outdated = []
        for file in files:
            if file.place in stored and file.place not in self._unreadable:
                (picture, before), sidecars = stored[file.place], self._lister.of(file.source)
                stamp = _stamp(picture, sidecars)
                if stamp != before or file.place in incomplete:
                    outdated.append(_Outdated(file, picture, sidecars, stamp))
        return outdated

    def _read_all(
        self, batch: Sequence[_Outdated], remote: bool
    ) -> Iterator[tuple[_Outdated, Metadata]]:
        read = partial(read_results, self._database, steps=["metadata"])
        for outdated, sidecars in prefetch(_fetch_sidecars, batch, CONNECTIONS * remote):
            file = outdated.file
            if (embedded := read(outdated.picture)["metadata"]) is None:
                continue  # an index of version 1 gets it in a later pass
            try:
                yield outdated, final_metadata(embedded, sidecars(), file.source.name, self._key)
            except FatalError:
                raise
            except VeilcapError as error:  # what the index has stays, and the next run tries again
                self._unreadable.add(file.place)
                log.warning(f"warning: {error}")

    def _store(self, found: Sequence[tuple[_Outdated, Metadata]]) -> None:
        with self._database.writing() as connection:
            for outdated, metadata in found:
                place, text = outdated.file.place, json.dumps(metadata.to_json())
                query = "SELECT 1 FROM files WHERE place = ? AND metadata != ?"
                if connection.execute(query, [place, text]).fetchall():
                    self._database.set_fact("has traces", "")  # of the words that it replaces
                connection.execute(
                    "UPDATE files SET taken = ?2, metadata = ?3, metadata_stamp = ?4 "
                    "WHERE place BETWEEN ?1 AND ?1 || '$'",  # with its later pages
                    [place, metadata.taken, text, outdated.stamp],
                )
                update_file_words(connection, place)


def _fetch_sidecars(outdated: _Outdated) -> list[Source]:
    return [sidecar.loaded() for sidecar in outdated.sidecars]


def _stamp(picture: int, sidecars: Sequence[Source]) -> str:
    if not sidecars:
        return str(picture)
    described = repr([(sidecar.path.name, *sidecar.fingerprint()) for sidecar in sidecars])
    return f"{picture} {hashlib.sha256(as_blob(described)).hexdigest()[:16]}"
