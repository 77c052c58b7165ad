"""`veilcap.rekey_vault`: sealing an archive again for other keys, in memory."""

import logging
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from veilcap.base.errors import VeilcapError
from veilcap.base.files import StrPath, require_space
from veilcap.base.progress import progress
from veilcap.base.threads import prefetch
from veilcap.base.wording import counted
from veilcap.ciphers import DEFAULT
from veilcap.ciphers.age import AgeKey
from veilcap.ciphers.age.cipher import Age, Opening
from veilcap.index import moving, sharing
from veilcap.index.catalogue import Catalogue
from veilcap.index.database import Database
from veilcap.index.matching import Matcher, Stored
from veilcap.jobs.contract import Report
from veilcap.jobs.converting.into_vault import open_writer
from veilcap.jobs.converting.layouts import not_empty
from veilcap.jobs.file_per_input import INPUT_ERRORS
from veilcap.jobs.vault_commands import Names, age_key, as_names
from veilcap.storage.finding import EVERY_FILE, find_sources, is_litter
from veilcap.storage.placeholders import refuse_placeholder
from veilcap.storage.places import identity, locate
from veilcap.storage.sources import DecodedSource, Source
from veilcap.storage.url import Place, Url
from veilcap.vault.contents import Contents
from veilcap.vault.layout import is_vault, stored_files
from veilcap.vault.locating import VaultLocator
from veilcap.vault.paths import VaultPath
from veilcap.vault.verifying import strays, verify
from veilcap.vault.writing import Writer

log = logging.getLogger(__name__)

_IN_TRANSIT = 8


@dataclass
class RekeyReport(Report):
    recipients: int = 0  # how many keys open the new vault


class _Sealed(NamedTuple):
    stored: Source
    path: str  # in the new vault
    version: object  # it changes when the file does


def rekey_vault(
    vault: StrPath,
    output: StrPath,
    *,
    key: AgeKey | StrPath,
    new_key: AgeKey | StrPath | None = None,
    recipients: Names = (),
    index: StrPath | None = None,
) -> RekeyReport:
    """Copy a vault, or a folder of NAME.age files, into a new vault, and verify that.

    It opens only for `new_key`, which is `key` by default, and `recipients`. The old one is only
    read. `index` gets a fresh key if the report has no `errors`. Call it again to resume.
    """
    old_key = age_key(key)
    next_key = old_key if new_key is None else age_key(new_key)
    public_keys = Age().sealing(next_key, as_names(recipients)).public_keys
    old, new, locator = locate(vault), locate(output), VaultLocator(old_key)
    _check_places(old, new, locator)
    index_key = None if index is None else sharing.key_that_opens(Path(index), [next_key, old_key])
    files = _sealed_files(vault, old_key, locator)
    report = RekeyReport(recipients=len(public_keys))
    if isinstance(new, Path) and not is_vault(new):
        needed = sum(file.stored.fingerprint().size or 0 for file in files)
        require_space(new, needed, counted(len(files), "file"))

    writer = open_writer(new, next_key, public_keys)
    if set(writer.public_keys) != set(public_keys):
        raise VeilcapError(f"{new}: is a vault for other keys. Choose a new folder.")
    writer.expect([])
    hashes = _copy_all(files, partial(_copy, writer, old_key), writer, report)
    contents = Contents.read(new, next_key)
    faults = _faults_of_new(contents, hashes)
    faults += _differences(vault, old_key, files, contents)  # last, since verifying takes long
    for fault in faults:
        log.error("error: %s", fault)
    report.errors += faults

    if index is not None and report.errors:
        log.warning(f"{index}: keeps its old key until the new vault is complete.")
    elif index is not None and index_key is not None:
        with closing(Database(Path(index), index_key)) as database:
            catalogue = Catalogue(database, old_key)
            matcher = Matcher(catalogue, old, [_as_stored(x, hashes[x.path]) for x in files])
            moving.follow(catalogue, matcher, contents, {x.stored.name: x.path for x in files})
            readers = sharing.choose_readers(catalogue, next_key, contents, public_keys)
        sharing.give_fresh_key(Path(index), index_key, next_key, readers.public_keys)
        readers.warn(Path(index))
    return report


def _as_stored(file: _Sealed, sha256: str) -> Stored:
    place = file.stored.path
    copies = place.contents.files[place.path] if isinstance(place, VaultPath) else []
    return Stored(file.stored.name, sha256, [entry.tag for entry in copies])


def _check_places(old: Place, new: Place, locator: VaultLocator) -> None:
    folder = new.resolve() if isinstance(new, Path) else new
    while identity(folder) != identity(old) and folder.parent != folder:
        folder = folder.parent
    if identity(old) is not None and identity(folder) == identity(old):
        raise VeilcapError(
            f"{new}: lies within {old}, which stays as it is. Choose another folder."
        )
    for place in (old, new):
        if (found := locator.split(place)) and found[1]:
            raise VeilcapError(f"{place}: is a folder within the vault {found[0]}. Give a vault.")
    if not is_vault(new) and any(not is_litter(x.name) for x in stored_files(new).values()):
        raise not_empty(new)


def _sealed_files(vault: StrPath, key: AgeKey, locator: VaultLocator) -> list[_Sealed]:
    def is_wanted(source: Source) -> bool:
        is_sealed = source.is_secret or DEFAULT.suffix in source.name
        return is_sealed or not any(map(is_litter, source.name.split("/")))

    sources = find_sources([vault], EVERY_FILE, takes_hidden=True, locator=locator)
    return [_Sealed(x, Opening(key).output_name(x), _version(x)) for x in sources if is_wanted(x)]


def _version(stored: Source) -> object:
    if isinstance(stored.path, VaultPath):
        return stored.path.entry.sha256 if stored.path.entry else None
    return stored.fingerprint()


def _copy_all(
    files: list[_Sealed],
    copy: Callable[[_Sealed], tuple[str, bool]],
    writer: Writer,
    report: Report,
) -> dict[str, str]:
    """Returns the hashes of the files, by their paths."""
    hashes = {}
    is_remote = isinstance(writer.contents.folder, Url) or any(x.stored.remote for x in files)
    with progress("Encrypting again", len(files), "file") as bar:
        for file, copied in prefetch(copy, files, _IN_TRANSIT * is_remote):
            try:
                hashes[file.path], is_new = copied()
                report.written += is_new
                report.skipped += not is_new
            except INPUT_ERRORS as error:
                report.fail(file.stored, error)
            bar.update()
    writer.close()
    return hashes


def _copy(writer: Writer, key: AgeKey, file: _Sealed) -> tuple[str, bool]:
    """The file's hash, and whether it had to be sealed."""
    source, place, is_vouched_for = file.stored, file.stored.path, True
    listed = None
    if isinstance(place, VaultPath) and place.entry and place.contents.manifest:
        listed = place.entry.sha256
        is_vouched_for = place.contents.manifest.is_authenticated(place.entry)
    elif not source.is_secret:
        source = _opened(source, key)
    if earlier := writer.contents.files.get(file.path):
        listed = listed or source.digest()
        if earlier[0].sha256 != listed:
            raise VeilcapError("the new vault has another file of this name. Choose a new folder.")
        if writer.is_whole(file.path, is_vouched_for):
            return listed, False
    return writer.add(source, file.path, is_vouched_for, expected=listed).sha256, True


def _opened(stored: Source, key: AgeKey) -> Source:
    refuse_placeholder(stored)
    sealed = key.open(stored.fetched())
    plain = sealed.as_source()
    assert isinstance(plain, DecodedSource)
    return replace(plain, decoded_modified=sealed.note.modified if sealed.note else None)


def _faults_of_new(contents: Contents, hashes: dict[str, str]) -> list[str]:
    faults = verify(contents).faults
    for path, digest in hashes.items():
        if path not in contents.files or contents.files[path][0].sha256 != digest:
            faults.append(f"{path}: has not reached the new vault")
    return [f"{contents.folder}/{fault}" for fault in faults]


def _differences(
    vault: StrPath, key: AgeKey, copied: list[_Sealed], new: Contents
) -> Iterator[str]:
    """Read the old vault afresh, since others may have changed it during this run or before."""
    old, locator = locate(vault), VaultLocator(key)
    files = _sealed_files(vault, key, locator)
    versions = {(file.path, file.version) for file in copied}
    for file in files:
        if (file.path, file.version) not in versions:
            yield f"{old}/{file.stored.name}: was added or changed meanwhile. Run again."
    for path in sorted(new.files.keys() - {file.path for file in files}):
        yield f"{new.folder}/{path}: is not in {old}, where it may have been removed or moved"
    if isinstance(top := locator.locate(vault), VaultPath) and top.contents.manifest:
        for stray in strays(top.contents, top.contents.list_all()):
            yield f"{old}/{stray}"
        for name in top.contents.manifest.pending:
            yield (
                f"{old}/{name}: a job is still adding files, or was stopped. Let it finish, or "
                "run `veilcap vault repair` if it was stopped. Then run again."
            )
