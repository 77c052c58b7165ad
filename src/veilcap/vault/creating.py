"""Starting a vault, but not within another one, nor where one has vanished."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from veilcap.base.errors import VeilcapError
from veilcap.storage.places import save
from veilcap.storage.url import Place
from veilcap.vault.layout import MARKER, Marker, has_logs, is_vault, new_id
from veilcap.vault.locating import as_given, ways_to
from veilcap.vault.memory import Memory, cache_file

log = logging.getLogger(__name__)


def vault_around(output: Place) -> tuple[Place, str] | None:
    """The vault that an output leads through, even without its marker, and the path within it.

    A vault that has vanished from above `output` is an error, since the names of the folders
    below it would be written in the clear.
    """
    for folder, path in ways_to(output):
        if is_vault(folder) or has_logs(folder):
            return as_given(folder, output), path
        if path and Memory(folder).logs:
            raise _vanished(as_given(folder, output))
    return None


def create_marker(folder: Place, public_keys: Sequence[bytes]) -> None:
    """Start a vault, or join the machine that has started it meanwhile."""
    earlier = Memory(folder)  # first, so that it knows nothing of a vault that starts meanwhile
    if (found := vault_around(folder)) and found[1]:
        raise VeilcapError(f"{folder}: is a folder within the vault {found[0]}. Give a vault.")
    if earlier.logs and not found:
        if not _seems_deleted(folder):
            raise _vanished(folder)
        log.warning(
            f"warning: {folder}: an earlier vault was here, and is gone. This is a new one, "
            "with none of its files."
        )
        earlier.remember({}, but=earlier.logs)
    try:
        save(folder / MARKER, Marker.new(new_id(), public_keys).to_bytes(), overwrite=False)
    except (VeilcapError, FileExistsError):
        if Marker.read(folder) is None:
            raise


def _seems_deleted(folder: Place) -> bool:
    """People delete a whole folder. A mount point or a wiped synced folder stays, and is empty."""
    return isinstance(folder, Path) and not os.path.lexists(folder) and folder.parent.is_dir()


def _vanished(folder: Place) -> VeilcapError:
    return VeilcapError(
        f"{folder}: was a vault, and its files are gone. Its disk may not be mounted, or its store "
        "may have lost them. Nothing was written. To start a new vault, choose another place, or "
        f"rename this machine's record of the old one, {cache_file(folder, '.json')}."
    )
