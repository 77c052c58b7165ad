"""Changing a vault with a key: adding files, and writing its manifest anew."""

import logging
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

from veilcap.base.errors import FatalError, VeilcapError
from veilcap.storage.places import require_writable, save
from veilcap.storage.sources import Source
from veilcap.vault.contents import Contents
from veilcap.vault.entries import Entry
from veilcap.vault.layout import (
    LOGS,
    MARKER,
    OBJECTS,
    Marker,
    delete,
    new_id,
    object_name,
    stored_files,
)
from veilcap.vault.logs import holder_id, holder_secrets, read_log
from veilcap.vault.naming import family, folders_of, name_files
from veilcap.vault.strays import is_sealed_for, read_strays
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
        self._added: dict[str, str] = {}  # hashes by path
        self._erased: dict[str, str] = {}
        self._is_confirmed = manifest.has_authentic_recipients
        self._finished: list[str] = []  # other jobs' pending files
        self._undecided: list[Entry] = []  # strays that this job's own files may make needless
        self._conflicts = manifest.conflicts(contents.files)
        self.twins: list[Entry] = []  # strays with the tag of a listed or a removed file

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
        # Even with no pending file, or a stray copy of a removed file could come back later.
        holder._adopt_and_name(holder.find_strays())
        holder.flush()
        if holder._conflicts:
            holder.rewrite()
        holder.tidy()
        return holder

    def expect(self, paths: Sequence[str]) -> None:
        if not self.manifest.pending:
            return
        strays, files, wanted = self.find_strays(), self.contents.files, set(paths)
        # A killed job may have been replacing these, and this job would then do so again.
        contested = {
            family(stray.path)
            for stray in strays
            if stray.path in wanted and files.get(stray.path, [stray])[0].sha256 != stray.sha256
        }
        self._undecided = [x for x in strays if family(x.path) in contested]
        self._adopt_and_name([x for x in strays if family(x.path) not in contested])
        if not (self._undecided or self.contents.faults):
            # At once, so that a job which is still running writes its pending file again.
            self.flush()
            with suppress(PermissionError):  # `close` tries again, and says so
                self.tidy()

    def is_whole(self, path: str, is_vouched_for: bool = True) -> bool:
        """An entry that nobody had vouched for is vouched for, if it proves to be whole."""
        copies = self.contents.files[path]
        if any(map(self.contents.fault_of, copies)):
            return False
        if is_vouched_for and not any(map(self.is_authenticated, copies)):
            if not is_sealed_for(self.contents.stored(copies[0]), self._key, self.public_keys):
                return False
            with self._lock:
                copies[0] = copies[0]._replace(holder=self.holder)
                self._unlogged.append(copies[0])
        return True

    def is_authenticated(self, entry: Entry) -> bool:
        return entry.holder == self.holder or self.manifest.is_authenticated(entry)

    def find_strays(self) -> list[Entry]:
        """Those of files that the vault neither lists nor has removed. The others are `twins`."""
        tags = {entry.tag for copies in self.contents.files.values() for entry in copies}
        tags.update(self.manifest.erased.values())
        found: list[Entry] = []
        for stray in read_strays(self.contents, self.public_keys):
            (self.twins if stray.tag in tags else found).append(stray)
            tags.add(stray.tag)
        self._finished = self.manifest.pending
        return found

    def adopt(self, strays: list[Entry]) -> list[Entry]:
        """List them, and return them under the names that they got."""
        if not strays:
            return []
        listed = [entry for copies in self.contents.files.values() for entry in copies]
        files, tags = name_files([listed, strays]), {stray.tag for stray in strays}
        self.contents.files.clear()
        self.contents.files.update(files)
        adopted = [entry for copies in files.values() for entry in copies if entry.tag in tags]
        self._unlogged += adopted
        return adopted

    def close(self) -> None:
        self._settle_undecided()
        super().close()
        if self.contents.faults:  # a new manifest would hide them, so both versions of a file stay
            return
        try:
            if self._erased or self._conflicts or len(self._live) > _MOST_LOGS:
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
        self.delete_unlisted(self._erased | (self.manifest.erased if self._conflicts else {}))
        self.manifest.erased |= self._erased
        self._delete_removed_twins()
        for name in old:
            delete(self._folder / name)
        for conflict in self._conflicts:
            log.warning(f"{conflict}. That is now settled.")
        self._erased, self._conflicts = {}, []

    def tidy(self) -> None:
        """Delete what a killed job was about to delete."""
        manifest = self.manifest
        if manifest.replaced:
            self.delete_unlisted(manifest.erased)
        self._delete_removed_twins()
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

    @cached_property
    def _earlier_folders(self) -> set[str]:
        return folders_of(self.contents.files)

    def _adopt_and_name(self, strays: list[Entry]) -> None:
        for entry in self.adopt(strays):
            log.warning(f"{entry.path}: was in no log, as after a stopped job, and is now listed")

    def _settle_undecided(self) -> None:
        """Erase those whose content this job has sealed under the same name. List the others."""
        needed = []
        for stray in self._undecided:
            sealed = self._added.get(stray.path)
            if sealed == stray.sha256 and not self.contents.faults:
                self._erased[stray.object] = stray.tag
            else:
                needed.append(stray)
        self._undecided = []
        self._adopt_and_name(needed)

    def _delete_removed_twins(self) -> None:
        if self.twins:
            removed = set(self.manifest.erased.values())
            self.delete_unlisted(twin.object for twin in self.twins if twin.tag in removed)

    def _note_added(self, entry: Entry) -> None:
        self._added[entry.path] = entry.sha256
        is_below_a_file = any(x in self.contents.files for x in folders_of([entry.path]))
        if is_below_a_file or entry.path in self._earlier_folders:
            log.warning(
                f"{entry.path}: a file and a folder have one name, so `veilcap vault list` shows "
                "one of them as a later version"
            )
        self._erased |= {x.object: x.tag for x in self.contents.files.get(entry.path, [])}

    def _write_log(self, entries: Iterable[Entry], **more: Any) -> Source:
        if self._erased and not self.contents.faults:
            # In the log of their replacements, so that no kill leaves both under one name.
            more.setdefault("erased", self._erased)
        written = super()._write_log(
            entries,
            secret=self._secret,
            secrets=self._secrets,
            confirmed=self._is_confirmed,
            **more,
        )
        self._live |= {name: digest for digest, name in self._parents.items()}
        return written
