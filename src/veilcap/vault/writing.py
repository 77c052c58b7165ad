"""Adding to a vault. Objects come first and their log after them, so no kill loses anything."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from veilcap.base.errors import FatalError
from veilcap.storage.places import save
from veilcap.storage.sources import Source
from veilcap.storage.url import Place, Url
from veilcap.vault.contents import Contents
from veilcap.vault.entries import NOBODY, Entry
from veilcap.vault.layout import (
    LOGS,
    PENDING,
    delete,
    new_id,
    object_name,
    settle,
)
from veilcap.vault.logs import Head, seal_log
from veilcap.vault.memory import Memory
from veilcap.vault.objects import NewObject

_LOG_SECONDS = 60.0  # how long a new file may wait for its log
_PENDING_SECONDS = 2.0  # between looks at the pending file in a bucket, where each is a request


def other_recipients(folder: Place, detail: str) -> FatalError:
    return FatalError(
        f"{folder}: was made for other keys or recipients{detail}. Give each of its recipients "
        "with --key or --recipient, and no other. `veilcap vault rekey` changes them."
    )


class Writer(ABC):
    """One job's additions. Threads may share it, and other machines may add at the same time."""

    holder = NOBODY

    def __init__(self, contents: Contents, public_keys: Sequence[bytes], vault_id: str) -> None:
        self.contents, self.public_keys = contents, public_keys
        self._folder, self._vault_id = contents.folder, vault_id
        self._memory = contents.manifest.memory if contents.manifest else Memory(self._folder)
        self._lock = threading.RLock()
        self._run, self._sequence = new_id(), 0
        self._parents: dict[str, str] = {}
        self._unlogged: list[Entry] = []
        self._pending: Place | None = None
        self._pending_due = 0.0
        self._due = time.monotonic() + _LOG_SECONDS

    @abstractmethod
    def expect(self, paths: Sequence[str]) -> None:
        """Get ready to add these, and finish what a killed job has left."""

    @abstractmethod
    def is_whole(self, path: str, is_vouched_for: bool = True) -> bool:
        """Whether the file's objects are all there and undamaged. It reads them."""

    def add(
        self, source: Source, path: str, is_vouched_for: bool = True, expected: str | None = None
    ) -> Entry:
        """Seal a file. One that had its path is replaced, if this writer may do that.

        It fails unless its SHA-256 is as `expected`.
        """
        new = NewObject(source, path, self.public_keys, expected)
        self._keep_pending()
        place = save(self._folder / object_name(new.id), self._pieces(new), overwrite=False)
        self._keep_pending()
        entry = new.entry(self.holder if is_vouched_for else NOBODY)
        with self._lock:
            self.contents.note_written(entry, place)
            self._note_added(entry)
            self.contents.files[path] = [entry]
            self._unlogged.append(entry)
            if time.monotonic() > self._due:
                self.flush()
        return entry

    def flush(self) -> None:
        with self._lock:
            if self._unlogged:
                settle(self._folder / object_name(entry.object) for entry in self._unlogged)
                self._write_log(self._unlogged)
                self._unlogged = []
            self._due = time.monotonic() + _LOG_SECONDS

    def close(self) -> None:
        self.flush()
        if self._pending:
            with suppress(OSError):  # a store may forbid deleting, and this file does no harm
                delete(self._pending)
            self._pending = None

    def _keep_pending(self) -> None:
        """Another job cannot tell this one from a killed one, and may have deleted its file."""
        with self._lock:
            if isinstance(self._pending, Url) and time.monotonic() < self._pending_due:
                return
            if self._pending is None or not self._pending.exists():
                self._pending = self._folder / LOGS / (new_id() + PENDING)
                save(self._pending, b"", overwrite=False)
            self._pending_due = time.monotonic() + _PENDING_SECONDS

    def _pieces(self, new: NewObject) -> Iterator[bytes]:
        return new.pieces()

    @abstractmethod
    def _note_added(self, entry: Entry) -> None: ...

    def _write_log(self, entries: Iterable[Entry], **more: Any) -> Source:
        self._sequence += 1
        head = Head(
            vault=self._vault_id,
            nonce=new_id(),
            run=self._run,
            sequence=self._sequence,
            time=time.time_ns(),
            recipients=sorted(public.hex() for public in self.public_keys),
            parents=self._parents,
            **more,
        )
        digest, pieces = seal_log(head, entries)
        name = f"{LOGS}/{new_id()}.age"
        place = save(self._folder / name, pieces, overwrite=False)
        settle([place])
        self._memory.remember(self._parents | {digest: name}, but=head.merged + head.given_up)
        self._parents = {digest: name}
        return Source(name, place)
