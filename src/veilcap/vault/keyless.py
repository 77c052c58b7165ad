"""Adding to a vault with only its recipients. Such a writer reads nothing, and replaces nothing."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from veilcap.base.errors import FatalError, VeilcapError
from veilcap.storage.sources import Source
from veilcap.storage.url import Place
from veilcap.vault.contents import Contents
from veilcap.vault.entries import NOBODY, Entry
from veilcap.vault.layout import LOGS, MARKER, Marker, stored_files
from veilcap.vault.naming import family
from veilcap.vault.objects import NewObject
from veilcap.vault.receipts import Receipt, Receipts
from veilcap.vault.writing import Writer, other_recipients


class KeylessWriter(Writer):
    def __init__(self, folder: Place, public_keys: Sequence[bytes]) -> None:
        if (marker := Marker.read(folder)) is None:
            raise VeilcapError(
                f"{folder / MARKER}: is missing or damaged. Someone with a key can write it again "
                "with `veilcap vault repair`."
            )
        if marker != Marker.new(marker.id, public_keys):
            raise other_recipients(folder, "")
        super().__init__(Contents(folder, None, {}), public_keys, marker.id)
        self._parents = dict(self._memory.logs)  # so that the loss of an earlier job shows
        self._receipts = Receipts(folder, marker.id)
        self._stored_hashes: dict[str, str] = {}
        self._relatives: dict[str, list[Entry]] = defaultdict(list)
        self._has_logs = any(name.endswith(".age") for name in stored_files(folder, LOGS))

    def expect(self, paths: Sequence[str]) -> None:
        receipts = self._receipts.find(paths)
        self.contents.describe(receipt.entry for receipt in receipts)
        for entry, stored_sha256, is_logged in receipts:
            if self.contents.stamp(entry):
                self.contents.files[entry.path] = [entry]
                self._stored_hashes[entry.object] = stored_sha256
                self._relatives[family(entry.path)].append(entry)
                self._unlogged += [] if is_logged else [entry]

    def is_whole(self, path: str, is_vouched_for: bool = True) -> bool:
        entry = self.contents.entry(path)
        try:
            return self.contents.stored(entry).digest() == self._stored_hashes.get(entry.object)
        except FatalError:
            raise
        except VeilcapError:
            return False

    def close(self) -> None:
        if not (self._has_logs or self._unlogged):
            self._write_log([])  # a vault without any log would seem to have lost them
        super().close()

    def _pieces(self, new: NewObject) -> Iterator[bytes]:
        total = hashlib.sha256()
        for piece in new.pieces():
            total.update(piece)
            yield piece
        # Before the object appears, so that none is ever without its receipt.
        self._receipts.add(Receipt(new.entry(NOBODY), total.hexdigest()))

    def _note_added(self, entry: Entry) -> None:
        """Its photo is listed again, so that a sidecar finds it under the name that it has now."""
        self._unlogged += self._relatives.pop(family(entry.path), [])

    def _write_log(self, entries: Iterable[Entry], **more: Any) -> Source:
        written = super()._write_log(listed := list(entries), **more)
        self._receipts.mark_logged(listed)
        self._has_logs = True
        return written
