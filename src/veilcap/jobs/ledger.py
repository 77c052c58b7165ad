"""Which outputs this machine has written from which inputs, so that resuming need read neither.

It lies in the cache, and holds only hashes. Without it, a job compares the files' contents.
"""

import json
from contextlib import suppress

from veilcap.base.files import cache_folder
from veilcap.jobs.journal import digest
from veilcap.storage.places import address
from veilcap.storage.sources import Fingerprint, Source
from veilcap.storage.url import Place


class Ledger:
    def __init__(self, folder: Place, settings: object) -> None:
        self._name = digest(json.dumps([address(folder), settings]))
        self._known: set[bytes] = set()
        with suppress(OSError):  # none yet, or a home folder that cannot be written
            self._known = set((cache_folder("ledgers") / self._name).read_bytes().split())

    @property
    def is_empty(self) -> bool:
        return not self._known

    def wrote(self, source: Source, output: Source) -> bool:
        """Whether `output` is as a job left it, made from whatever was at `source`'s place."""
        return _token(source, output) in self._known

    def is_current(self, source: Source, output: Source) -> bool:
        now = source.fingerprint()
        return bool(now.stamp) and _token(source, output, now) in self._known

    def holds_content(self, output: Source, content_digest: str) -> bool | None:
        """Whether `output` was made from that content. None if that was not recorded."""
        if _content_token(output, None) not in self._known:
            return None
        return _content_token(output, content_digest) in self._known

    def add(
        self, source: Source, before: Fingerprint, output: Source, content_digest: str | None = None
    ) -> None:
        """`before` is the source's, from before it was read."""
        if not output.fingerprint().stamp:
            return
        tokens = [_token(source, output), _token(source, output, before)]
        if content_digest:
            tokens += [_content_token(output, content_digest), _content_token(output, None)]
        with suppress(OSError), (cache_folder("ledgers") / self._name).open("ab") as file:
            file.write(b"\n" + b" ".join(tokens))


def _token(source: Source, output: Source, version: Fingerprint | None = None) -> bytes:
    parts = address(source.path), version, address(output.path), output.fingerprint()
    return digest(json.dumps(parts)).encode()


def _content_token(output: Source, content_digest: str | None) -> bytes:
    parts = content_digest, address(output.path), output.fingerprint()
    return digest(json.dumps(parts)).encode()
