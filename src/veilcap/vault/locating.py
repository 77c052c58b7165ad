"""Paths and URLs that lead through a vault."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path

from veilcap.base.errors import FatalError, VeilcapError, WrongKeyError
from veilcap.base.files import StrPath
from veilcap.ciphers import plain_name
from veilcap.ciphers.age import AgeKey
from veilcap.storage.places import Locator, address, identity, locate
from veilcap.storage.url import Place, Url
from veilcap.vault.contents import Contents
from veilcap.vault.layout import PART, has_logs, is_vault
from veilcap.vault.memory import Memory
from veilcap.vault.paths import VaultPath

log = logging.getLogger(__name__)


class VaultLocator(Locator):
    """It reads each vault's manifest once, so make a new one to see later changes."""

    def __init__(self, key: object, output: Place | None = None) -> None:
        """`key` is any cipher's, or None. The vault `output` is left out of folders."""
        self._key, self._output = key, output
        self._is_vault: dict[Place, bool] = {}
        self._contents: dict[str, Contents] = {}

    def locate(self, given: StrPath) -> Place:
        place = locate(given)
        # A request is spent only on a URL that could be read if it led through a vault.
        if isinstance(place, Url) and (
            not isinstance(self._key, AgeKey) or plain_name(place.name) != place.name
        ):
            return place
        if (found := self.split(place)) is None:
            return place
        folder, path = found
        within = VaultPath.of(self.contents(folder), path)
        return within.described() if within.is_file() else within

    def split(self, place: Place) -> tuple[Place, str] | None:
        """The vault that `place` leads through, and the path within that."""
        for folder, path in ways_to(place):
            if folder not in self._is_vault:
                self._is_vault[folder] = is_vault(folder) or _has_lost_marker(folder)
            if self._is_vault[folder]:
                return as_given(folder, place), path
        return None

    def contents(self, folder: Place) -> Contents:
        if self._key is None:
            raise VeilcapError(f"{folder}: is an encrypted vault. Pass --key to read it.")
        if not isinstance(self._key, AgeKey):
            raise WrongKeyError(f"{folder}: wrong key: a vault opens only with an age key")
        if address(folder) not in self._contents:
            try:
                self._contents[address(folder)] = Contents.read(folder, self._key)
            except OSError as error:
                raise VeilcapError(f"{folder}: cannot be read ({error.strerror})") from error
        return self._contents[address(folder)]

    def opened(self, folder: Place, files: dict[str, Place]) -> dict[str, Place]:
        if isinstance(folder, VaultPath):
            return files
        parts = (PART.fullmatch(name) for name in files if "veilcap-" in name)
        for prefix in sorted({part[1] or "" for part in parts if part}):
            vault = folder / prefix.removesuffix("/") if prefix else folder
            try:
                is_output = self._output is not None and identity(vault) == identity(self._output)
                held = [] if is_output else VaultPath.of(self.contents(vault)).files()
            except VeilcapError as error:
                if isinstance(error, FatalError) or not prefix:
                    raise
                log.warning(f"warning: {error}")  # its stored files stay, as any other age files
                continue
            files = {x: file for x, file in files.items() if not _is_part(x, prefix)}
            files |= {prefix + file.below: file for file in held}
        return files


def ways_to(place: Place) -> Iterator[tuple[Place, str]]:
    """Each folder that could be a vault around `place`, and the path from there.

    They come from the top down, so that the store is never asked for a name within the vault.
    """
    if isinstance(place, Url) and (place.on_web or place.root.container):
        return
    folders = [Path(address(place)) if isinstance(place, Path) else place]
    while folders[-1].parent != folders[-1]:
        folders.append(folders[-1].parent)
    for depth, folder in reversed(list(enumerate(folders))):
        yield folder, "/".join(x.name for x in reversed(folders[:depth]))


def as_given(folder: Place, place: Place) -> Place:
    """A folder of `ways_to(place)`, relative if `place` is."""
    is_relative = isinstance(place, Path) and not place.is_absolute()
    return Path(os.path.relpath(str(folder))) if is_relative else folder


def _has_lost_marker(folder: Place) -> bool:
    """A reader spends a listing only where this machine has seen a vault."""
    return isinstance(folder, Url) and bool(Memory(folder).logs) and has_logs(folder)


def _is_part(name: str, vault_prefix: str) -> bool:
    part = PART.fullmatch(name)
    return part is not None and (part[1] or "") == vault_prefix
