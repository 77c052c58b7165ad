"""The Python twins of `vault list`, `verify`, `move`, `remove` and `repair`."""

import logging
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from veilcap.base.errors import VeilcapError, WrongKeyError
from veilcap.base.files import StrPath
from veilcap.ciphers import as_key
from veilcap.ciphers.age import AgeKey
from veilcap.ciphers.age.recipients import parse_recipient
from veilcap.storage.places import locate
from veilcap.vault import editing
from veilcap.vault.contents import Contents
from veilcap.vault.holding import Holder
from veilcap.vault.layout import LOGS, not_a_vault, stored_files
from veilcap.vault.locating import VaultLocator
from veilcap.vault.verifying import Verification, verify

log = logging.getLogger(__name__)

Names = str | Iterable[str]


class VaultFile(NamedTuple):
    file: str
    size: int
    sha256: str
    modified: int  # nanoseconds since 1970
    authenticated: bool  # False if anyone with a recipient could have added it


class VaultListing(NamedTuple):
    files: list[VaultFile]
    faults: list[str]  # of the manifest, so that files may be lacking


class Removal(NamedTuple):
    removed: list[str]
    copies: list[str]  # the vault's other files that have the same content


def list_vault(vault: StrPath, *, key: AgeKey | StrPath) -> VaultListing:
    """The files of a vault, or of a folder within one, from its manifest alone."""
    contents, folder = open_vault(vault, key)
    assert contents.manifest is not None
    paths = editing.paths_meant(contents, folder) if folder else contents.paths
    is_authenticated = contents.manifest.is_authenticated
    entries = (contents.files[path][0] for path in paths)
    files = [VaultFile(x.path, x.size, x.sha256, x.modified, is_authenticated(x)) for x in entries]
    return VaultListing(files, [f"{name}: {cause}" for name, cause in contents.faults.items()])


def verify_vault(
    vault: StrPath, *, key: AgeKey | StrPath, against: StrPath | None = None
) -> Verification:
    """Decrypt a whole vault in memory. `against` is a folder of originals to compare it with."""
    return verify(open_vault(vault, key)[0], None if against is None else locate(against))


def move_in_vault(vault: StrPath, old: str, new: str, *, key: AgeKey | StrPath) -> dict[str, str]:
    """Rename a file or a folder. Returns the files' new names by their old ones."""
    contents, folder = open_vault(vault, key)
    holder = Holder.for_changing(contents)
    moves = editing.move(holder, _within(folder, old), _within(folder, new))
    for path in editing.relatives(contents, moves):
        if path not in moves.values():
            log.warning(f"{path}: was not moved, though its name is similar to a moved file's.")
    return moves


def remove_from_vault(
    vault: StrPath, names: Names, *, key: AgeKey | StrPath, index: StrPath | None = None
) -> Removal:
    """Erase files or folders for good; with `index`, from that too, with their corrections."""
    contents, folder = open_vault(vault, key)
    holder = Holder.for_changing(contents)
    meant = (editing.paths_meant(contents, _within(folder, name)) for name in as_names(names))
    paths = sorted({path for each in meant for path in each})
    hashes = {contents.files[path][0].sha256 for path in paths}
    if index is not None:  # first, since the vault could not tell a second run what to forget
        _forget(Path(index), contents, set(paths))
    editing.remove(holder, paths)
    copies = sorted(path for path, found in contents.files.items() if found[0].sha256 in hashes)
    for path in copies:
        log.warning(f"{path}: has the same content as a removed file, and remains in the vault.")
    for path in editing.relatives(contents, paths):
        log.warning(
            f"{path}: remains in the vault, though its name is similar to a removed file's."
        )
    return Removal(paths, copies)


def repair_vault(vault: StrPath, *, key: AgeKey | StrPath, recipients: Names = ()) -> list[str]:
    """Accept a vault as it is now, and list its stray objects again. Returns their names.

    `recipients` are needed only if a vault with several keys has lost all of its logs.
    """
    contents, _ = open_vault(vault, key)
    assert contents.key is not None
    given = [*contents.key.public_keys, *map(parse_recipient, as_names(recipients))]
    return sorted(entry.path for entry in editing.repair(contents, given))


def open_vault(vault: StrPath, key: AgeKey | StrPath) -> tuple[Contents, str]:
    """And the folder within it that `vault` leads to."""
    locator, place = VaultLocator(age_key(key)), locate(vault)
    found = locator.split(place)
    if not (found or stored_files(place, LOGS)):
        raise not_a_vault(place)
    folder, path = found or (place, "")
    return locator.contents(folder), path


def age_key(given: AgeKey | StrPath) -> AgeKey:
    if not isinstance(key := as_key(given), AgeKey):
        raise WrongKeyError("wrong key: a vault takes an age key, as `veilcap keygen` makes")
    return key


def as_names(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _within(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def _forget(index: Path, contents: Contents, paths: set[str]) -> None:
    from veilcap.index import pruning  # slow to import, and the other commands need none of it
    from veilcap.index.catalogue import Catalogue
    from veilcap.index.database import Database
    from veilcap.index.matching import Matcher

    with closing(Database(index, contents.key)) as database:
        catalogue = Catalogue(database, contents.key)
        matcher = Matcher.of(catalogue, contents, leaving=paths)
        matches = list(matcher.matches())
        others = {x.row.location for x in matches if x.name is None and paths & set(x.same)}
        if others:
            raise VeilcapError(
                f"{index}: also has this content from outside {contents.folder}, so it would stay "
                f"there: {pruning.some_names(sorted(others))}. Nothing was changed. If that is to "
                "go too, first give its path to `veilcap index --forget`, which erases its "
                "corrections. If it is to stay, leave out --index."
            )
        rows = [match.row for match in matches if match.name in paths]
        pruning.erase_rows(catalogue, matcher.known, rows)
        if not rows:
            log.warning(f"{index}: holds none of these files.")
