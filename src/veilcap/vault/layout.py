"""Where a vault keeps its parts, and the one file of it that is not encrypted."""

import hashlib
import json
import os
import re
import secrets
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from veilcap.base.errors import FormatError, check_version
from veilcap.base.files import PARTIAL_FILES
from veilcap.ciphers.age.sealed import audience
from veilcap.storage.finding import walk
from veilcap.storage.url import Place, Url

FORMAT, VERSION = "veilcap vault", 1
MARKER, LOGS, OBJECTS = "veilcap-vault.json", "veilcap-logs", "veilcap-objects"
PENDING = ".pending"  # among the logs: a writer has objects that are in no log yet
PART = re.compile(rf"(?s)(.*/)?(?:{re.escape(MARKER)}|(?:{LOGS}|{OBJECTS})/.*)")
_OBJECT = re.compile(rf"{OBJECTS}/([0-9a-f])/(\1[0-9a-f]{{31}})\.age")
_MARKER_BYTES = 4096
_ABANDONED_SECONDS = 3600  # a younger file may be that of a job which is still running


def new_id() -> str:
    return secrets.token_hex(16)


def object_name(object_id: str) -> str:
    return f"{OBJECTS}/{object_id[0]}/{object_id}.age"


def object_id_of(name: str) -> str | None:
    """Undoes `object_name`."""
    found = _OBJECT.fullmatch(name)
    return found[2] if found else None


def is_vault(folder: Place) -> bool:
    if isinstance(folder, Path):
        return any(os.path.lexists(folder / name) for name in (MARKER, LOGS, OBJECTS))
    with suppress(OSError):
        return FORMAT.encode() in (folder / MARKER).read(0, _MARKER_BYTES)
    return False


def has_logs(folder: Place) -> bool:
    """It tells a bucket's vault that has lost its marker, at the cost of a listing."""
    with suppress(OSError):
        return bool(stored_files(folder, LOGS))
    return False


def stored_files(folder: Place, below: str = "", takes_hidden: bool = False) -> dict[str, Place]:
    """What the disk or store holds, by name within `folder`. A URL comes with its size."""
    top, prefix = (folder / below, f"{below}/") if below else (folder, "")
    if isinstance(top, Url):
        return {prefix + file.below: file for file in top.as_root().files() if file.below}
    names = walk(top, None, takes_hidden, takes_placeholders=True) if os.path.lexists(top) else []
    return {prefix + name: top / name for name in names}


def delete(place: Place) -> None:
    with suppress(FileNotFoundError):
        place.unlink()


def delete_abandoned(folder: Place) -> None:
    """Half-written files, which a kill leaves on a disk that cannot write a file without a name."""
    if isinstance(folder, Path):
        for parent in (LOGS, f"{OBJECTS}/*"):
            for partial in folder.glob(f"{parent}/{PARTIAL_FILES}"):
                with suppress(FileNotFoundError):
                    if time.time() - partial.stat().st_mtime > _ABANDONED_SECONDS:
                        partial.unlink()


def settle(files: Iterable[Place]) -> None:
    """Make new files' names outlast a power cut, before anything relies on them."""
    parents = {file.parent for file in files if isinstance(file, Path)}
    for folder in parents | {parent.parent for parent in parents}:
        with suppress(OSError):  # Windows, and some network disks, cannot
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


class Marker(NamedTuple):
    """The store can rewrite it, so it only guards against mistakes."""

    id: str
    check: str  # lets a writer without a key notice that it has other recipients

    @classmethod
    def new(cls, vault_id: str, public_keys: Iterable[bytes]) -> Self:
        check = hashlib.sha256(vault_id.encode() + audience(public_keys))
        return cls(vault_id, check.hexdigest()[:8])

    @classmethod
    def read(cls, folder: Place) -> Self | None:
        """None if it is missing or damaged. A later release's vault is refused."""
        place = folder / MARKER
        with suppress(FileNotFoundError, ValueError, RecursionError, LookupError, TypeError):
            if isinstance(place, Url):
                stored = json.loads(place.read(0, _MARKER_BYTES))
            else:
                with place.open("rb") as file:
                    stored = json.loads(file.read(_MARKER_BYTES))
            if stored["format"] == FORMAT and type(stored["version"]) is int:
                check_version(folder, max(stored["version"], 1), VERSION)
                marker = cls(stored["id"], stored["check"])
                is_whole = stored["version"] > 0 and re.fullmatch("[0-9a-f]{40}", "".join(marker))
                return marker if is_whole else None
        return None

    def to_bytes(self) -> bytes:
        return json.dumps({"format": FORMAT, "version": VERSION, **self._asdict()}).encode() + b"\n"


def not_a_vault(folder: Place) -> FormatError:
    return FormatError(
        f"{folder}: is not a vault. `veilcap encrypt` makes one, and `veilcap vault rekey` makes "
        "one from a folder of NAME.age files."
    )
