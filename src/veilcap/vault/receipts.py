"""What this machine has added to a vault that it cannot read, so that it can resume.

The file lies in the cache. Each line is sealed under the name of its photo, so that it tells a
name only to someone who has guessed it.
"""

import hashlib
from base64 import b64decode, b64encode
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from veilcap.base.sealing import InvalidTag, Sealer
from veilcap.storage.url import Place
from veilcap.vault.entries import Entry, parse_lines, path_bytes
from veilcap.vault.memory import cache_file
from veilcap.vault.naming import family

_LOGGED = b"logged-1"


class Receipt(NamedTuple):
    entry: Entry
    stored_sha256: str  # of its object, which can thus be checked without a key
    is_logged: bool = False


class Receipts:
    def __init__(self, folder: Place, vault_id: str) -> None:
        self._folder, self._vault_id = folder, vault_id

    def find(self, paths: Iterable[str]) -> list[Receipt]:
        """Those of these paths' families, oldest first."""
        secrets = {_label(secret): secret for secret in map(self._secret, paths)}
        lines = []
        with suppress(OSError):
            lines = cache_file(self._folder, ".receipts").read_bytes().splitlines()
        words = [line.partition(b" ")[::2] for line in lines]
        logged = {object_id.decode() for label, object_id in words if label == _LOGGED}
        found = []
        for label, sealed in words:
            if label in secrets:
                with suppress(ValueError, InvalidTag):  # a kill may have cut the line short
                    text = Sealer(secrets[label]).open(b64decode(sealed)).decode()
                    [entry] = parse_lines(text[64:])
                    found.append(Receipt(entry, text[:64], entry.object in logged))
        return found

    def add(self, receipt: Receipt) -> None:
        secret, text = self._secret(receipt.entry.path), receipt.entry.to_line()
        sealed = Sealer(secret).seal((receipt.stored_sha256 + text).encode())
        self._append([b"%b %b" % (_label(secret), b64encode(sealed))])

    def mark_logged(self, entries: Iterable[Entry]) -> None:
        self._append(b"%b %b" % (_LOGGED, entry.object.encode()) for entry in entries)

    def _secret(self, path: str) -> bytes:
        return hashlib.sha256(path_bytes(f"receipt-1 {self._vault_id} {family(path)}")).digest()

    def _append(self, lines: Iterable[bytes]) -> None:
        # Without them files are sealed twice, and none is lost.
        with suppress(OSError), cache_file(self._folder, ".receipts").open("ab") as file:
            file.write(b"".join(b"\n" + line for line in lines))


def _label(secret: bytes) -> bytes:
    return hashlib.sha256(secret).hexdigest()[:32].encode()
