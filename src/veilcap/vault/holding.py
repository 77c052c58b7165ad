"""Changing a vault with a key: adding files, and writing its manifest anew."""

import logging
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, Self

from veilcap.base.errors import FatalError, VeilcapError
from veilcap.base.progress import progress
from veilcap.ciphers.age.sealed import audience
from veilcap.storage.places import require_writable, save
from veilcap.storage.sources import Source
from veilcap.storage.url import Place
from veilcap.vault.contents import Contents
from veilcap.vault.entries import Entry
from veilcap.vault.layout import (
    LOGS,
    MARKER,
    OBJECTS,
    Marker,
    delete,
    new_id,
    object_id_of,
    object_name,
    stored_files,
)
from veilcap.vault.logs import holder_id, holder_secrets, read_log
from veilcap.vault.naming import name_files
from veilcap.vault.objects import entry_from_label
from veilcap.vault.writing import Writer, other_recipients

log = logging.getLogger(__name__)

_MOST_LOGS = 16  # more are merged, since each costs every reader a request


class Holder(Writer):
    def __init__(self, contents: Contents, public_keys: Sequence[bytes]) -> None:
        manifest, key = contents.manifest, contents.key
        assert manifest is not None
        assert key is not None
        require_writable(contents.folder)
        super().__init__(contents, public_keys, manifest.id or new_id())
        self.manifest, self._key = manifest, key
        if not (own := holder_secrets(key, public_keys)):
            raise other_recipients(self._folder, "")
        self._secret, self.holder = own[0], holder_id(own[0])
        # A MAC under a forger's secret gives nothing away, so all that were seen are served.
        seen = (secret for each in manifest.logs for secret in each.head.secrets)
        self._secrets = sorted({*own, *seen})
        self._parents = {each.digest: each.name for each in manifest.logs}
        self._sequence = max(
            (x.head.sequence for x in manifest.logs if manifest.trusts(x)), default=0
        )
        self._live = {each.name: each.digest for each in manifest.logs}
        self._erased: dict[str, str] = {}
        self._is_confirmed = manifest.has_authentic_recipients
        self._finished: list[str] = []  # other jobs' pending files

    @classmethod
    def for_adding(cls, contents: Contents, given: Sequence[bytes]) -> Self:
        """Files are sealed only for recipients that the user gave, and for all of the vault's."""
        manifest, key = contents.manifest, contents.key
        assert manifest is not None
        assert key is not None
        needed = manifest.recipients or set(given)
        # A key file may have gained identities, which the vault need not have.
        if not (set(given) - set(key.public_keys) <= needed <= set(given)):
            raise other_recipients(contents.folder, f" ({len(needed):,} in all)")
        marker = manifest.marker
        if not manifest.logs and marker and marker != Marker.new(marker.id, needed):
            raise other_recipients(contents.folder, "")
        holder = cls(contents, sorted(needed))
        holder._is_confirmed = True
        # Without any log or object it is new. A killed job's objects are known by its file.
        if manifest.faults.keys() == {LOGS} and (
            manifest.pending or not stored_files(contents.folder, OBJECTS)
        ):
            del manifest.faults[LOGS]
            holder._write_log([])
        return holder

    @classmethod
    def for_changing(cls, contents: Contents) -> Self:
        """The new manifest is sealed for those who could read every one of the old logs."""
        assert contents.manifest is not None
        if contents.faults:
            name, cause = next(iter(contents.faults.items()))
            raise VeilcapError(f"{contents.folder / name}: {cause}. Nothing was changed.")
        holder = cls(contents, sorted(contents.manifest.recipients))
        holder.tidy()
        holder.expect([])  # or a killed job's copy of a removed file would come back later
        return holder

    def expect(self, paths: Sequence[str]) -> None:
        if self.manifest.pending:
            self.adopt_strays()

    def is_whole(self, path: str, is_vouched_for: bool = True) -> bool:
        """An entry that nobody had vouched for is vouched for, if it proves to be whole."""
        copies = self.contents.files[path]
        if any(map(self.contents.fault_of, copies)):
            return False
        if is_vouched_for and not any(map(self.is_authenticated, copies)):
            if not self._is_for_all(self.contents.stored(copies[0])):
                return False
            with self._lock:
                copies[0] = copies[0]._replace(holder=self.holder)
                self._unlogged.append(copies[0])
        return True

    def is_authenticated(self, entry: Entry) -> bool:
        return entry.holder == self.holder or self.manifest.is_authenticated(entry)

    def adopt_strays(self) -> list[Entry]:
        """List the objects that are in no log, under the names on their labels."""
        listed = [entry for copies in self.contents.files.values() for entry in copies]
        tags = {entry.tag for entry in listed}
        found = [entry for entry in self._strays(listed) if entry.tag not in tags]
        self._finished = self.manifest.pending
        if not found:
            return []
        self.contents.files.update(name_files([listed, found]))
        named = (entry for copies in self.contents.files.values() for entry in copies)
        adopted = [entry for entry in named if entry.tag not in tags]
        self._unlogged += adopted
        return adopted

    def close(self) -> None:
        super().close()
        if self.contents.faults:  # a new manifest would hide them, so both versions of a file stay
            return
        try:
            if self._erased or len(self._live) > _MOST_LOGS:
                self.rewrite()
            self.tidy()
        except PermissionError as error:
            log.warning(f"warning: {error.filename}: is no longer needed, but cannot be deleted")

    def rewrite(self, erased: Iterable[Entry] = (), given_up: Collection[str] = ()) -> None:
        """Replace the logs that were read with one that lists `contents.files` as they are now."""
        self._erased |= {entry.object: entry.tag for entry in erased}
        entries = [
            entry._replace(holder=self.holder) if self.is_authenticated(entry) else entry
            for copies in self.contents.files.values()
            for entry in copies
        ]
        old, self._live, self._parents, self._run = self._live, {}, {}, new_id()
        merged = self.manifest.merged | set(old.values())
        written = self._write_log(
            entries,
            merged=sorted(merged),
            given_up=sorted({*self.manifest.given_up, *given_up} - merged),
            erased=self.manifest.erased | self._erased,
        )
        self._unlogged = []
        if read_log(written.fetched(), self._key).entries != entries:
            raise FatalError(f"{written.path}: was not stored as written, so the old logs stay")
        self.manifest.merged = merged
        # The old logs go last: while one is there, the next job knows that this one was killed.
        self.delete_unlisted(self._erased)
        for name in old:
            delete(self._folder / name)
        self.manifest.erased |= self._erased
        self._erased = {}

    def tidy(self) -> None:
        """Delete what a killed job was about to delete."""
        manifest = self.manifest
        if manifest.replaced:
            self.delete_unlisted(manifest.erased)
        for name in [*(each.name for each in manifest.replaced), *self._finished]:
            delete(self._folder / name)
        manifest.replaced, self._finished = [], []

    def delete_unlisted(self, object_ids: Iterable[str]) -> None:
        """A forged entry may have named another file's object, which then stays."""
        listed = {entry.object for copies in self.contents.files.values() for entry in copies}
        for object_id in set(object_ids) - listed:
            delete(self._folder / object_name(object_id))

    def write_marker(self) -> None:
        marker = Marker.new(self._vault_id, self.public_keys)
        if marker != self.manifest.marker:
            save(self._folder / MARKER, marker.to_bytes(), overwrite=True)

    def _strays(self, listed: list[Entry]) -> Iterator[Entry]:
        known = {entry.object for entry in listed} | self.manifest.erased.keys() | {None}
        stored: dict[str, Place] = stored_files(self._folder, OBJECTS)
        names = [name for name in stored if object_id_of(name) not in known]
        with progress("Reading stray objects", len(names), "file") as bar:
            for name in names:
                try:
                    source = Source(name, stored[name]).fetched()
                    if not self._is_for_all(source):  # its name is not for the logs' readers
                        raise VeilcapError(f"{name}: has other recipients than the manifest")
                    yield entry_from_label(source, object_id_of(name) or "", self._key)
                except FatalError:
                    raise
                except VeilcapError as error:
                    log.warning(f"warning: {error}")
                bar.update()

    def _is_for_all(self, stored: Source) -> bool:
        """Whether an object was sealed for exactly the vault's recipients."""
        sealed = self._key.open(stored)
        is_named = sealed.note is not None and sealed.note.audience == audience(self.public_keys)
        return is_named and sealed.recipients == len(self.public_keys)

    def _note_added(self, entry: Entry) -> None:
        self._erased |= {x.object: x.tag for x in self.contents.files.get(entry.path, [])}

    def _write_log(self, entries: Iterable[Entry], **more: Any) -> Source:
        written = super()._write_log(
            entries,
            secret=self._secret,
            secrets=self._secrets,
            confirmed=self._is_confirmed,
            **more,
        )
        self._live |= {name: digest for digest, name in self._parents.items()}
        return written
