"""What this machine last saw of a vault. A rollback shows only against something kept elsewhere.

It lies in the cache, and holds random ids and hashes, but no file's name.
"""

import hashlib
import json
import logging
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from veilcap.base.files import cache_folder, write_atomic
from veilcap.storage.places import address
from veilcap.storage.url import Place
from veilcap.vault.layout import VERSION

log = logging.getLogger(__name__)


def cache_file(folder: Place, suffix: str) -> Path:
    where = os.path.realpath(folder) if isinstance(folder, Path) else address(folder)
    return cache_folder("vaults") / (hashlib.sha256(os.fsencode(where)).hexdigest()[:32] + suffix)


class Memory:
    def __init__(self, folder: Place) -> None:
        self._folder = folder
        self.logs: dict[str, str] = {}  # their names by their digests, in the order first seen
        self.damaged: set[str] = set()  # objects, whose size and time may not show it
        with suppress(OSError, ValueError, LookupError, TypeError):
            stored = json.loads(cache_file(folder, ".json").read_bytes())
            self.logs, self.damaged = dict(stored["logs"]), set(stored["damaged"])

    def remember(self, logs: Mapping[str, str], but: Iterable[str] = ()) -> None:
        """Add `logs`, and forget those with the digests `but`."""
        forgotten = set(but)
        known = Memory(self._folder).logs | dict(logs)  # another job may have added some
        self.logs = {digest: name for digest, name in known.items() if digest not in forgotten}
        stored = {"version": VERSION, "logs": self.logs, "damaged": sorted(self.damaged)}
        try:
            file = cache_file(self._folder, ".json")
            write_atomic(file, json.dumps(stored), overwrite=True, private=True)
        except OSError as error:
            log.warning(
                f"warning: the cache cannot be written ({error}), so this machine will not notice "
                "if the vault is rolled back to an earlier state."
            )
