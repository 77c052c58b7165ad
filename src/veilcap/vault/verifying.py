"""Checking a whole vault, and comparing it with the originals."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from veilcap.base.errors import FatalError, VeilcapError
from veilcap.base.progress import progress
from veilcap.base.threads import prefetch
from veilcap.ciphers.age import AgeKey
from veilcap.ciphers.age.cipher import holds_key
from veilcap.storage.placeholders import offloaded_name, refuse_placeholder
from veilcap.storage.places import identity
from veilcap.storage.sources import Source
from veilcap.storage.url import Place, Url
from veilcap.vault.contents import Contents
from veilcap.vault.entries import Entry
from veilcap.vault.layout import LOGS, MARKER, PART, PENDING, object_id_of, stored_files
from veilcap.vault.objects import entry_from_label

_IN_TRANSIT = 8


@dataclass
class Verification:
    """What `verify_vault` found."""

    files: int = 0  # that are whole
    faults: list[str] = field(default_factory=list)
    unauthenticated: list[str] = field(default_factory=list)  # files that anyone may have added
    originals: int | None = None  # how many of them the vault holds, if they were compared
    objections: list[str] = field(default_factory=list)  # to deleting the originals

    @property
    def is_whole(self) -> bool:
        return not self.faults

    @property
    def originals_may_go(self) -> bool:
        return bool(self.originals) and self.is_whole and not self.objections


def verify(contents: Contents, against: Place | None = None) -> Verification:
    manifest = contents.manifest
    assert manifest is not None
    found = Verification(faults=[f"{name}: {cause}" for name, cause in contents.faults.items()])
    stored = contents.list_all()
    entries = [entry for path in contents.paths for entry in contents.files[path]]
    whole, damaged = set(), set()
    threads = _IN_TRANSIT * isinstance(contents.folder, Url)
    with progress("Verifying", sum(entry.size for entry in entries), "B") as bar:
        for entry, fault in prefetch(contents.fault_of, entries, threads):
            if cause := fault():
                copy = "in one of its copies, " * (len(contents.files[entry.path]) > 1)
                found.faults.append(f"{entry.path}: {copy}{cause}")
                damaged.add(entry.object)
            else:
                whole.add(entry)
            bar.update(entry.size)
    found.files = len({entry.path for entry in whole})
    found.unauthenticated = [
        path for path in contents.paths if not manifest.is_authenticated(contents.files[path][0])
    ]
    found.faults += [f"{x}. {_REPAIR} settles that" for x in manifest.conflicts(contents.files)]
    found.faults += strays(contents, stored)
    manifest.memory.damaged = damaged
    seen = {log.digest: log.name for log in manifest.logs} if not contents.faults else {}
    manifest.memory.remember(seen, but=manifest.given_up)
    if against is not None:
        _compare(against, contents, whole, found)
    return found


def strays(contents: Contents, stored: dict[str, Place]) -> Iterator[str]:
    """A message for each stored file that is no part of the vault."""
    manifest, key = contents.manifest, contents.key
    assert manifest is not None
    assert key is not None
    listed = {entry.object for copies in contents.files.values() for entry in copies}
    paths = {entry.tag: path for path, copies in contents.files.items() for entry in copies}
    erased = set(manifest.erased.values())
    for replaced in manifest.replaced:
        yield f"{replaced.name}: is a stray log, which has been replaced. {_REPAIR} deletes it"
    for name, place in stored.items():
        is_log = name.startswith(f"{LOGS}/") and name.endswith((".age", PENDING))
        object_id = object_id_of(name)
        if name == MARKER or is_log or object_id in listed or offloaded_name(place.name):
            continue
        if object_id is None:
            yield f"{name}: is a stray file, and no part of the vault"
        elif object_id in manifest.erased:
            yield f"{name}: {_REMOVED}"
        else:
            yield _about_object(Source(name, place), object_id, key, paths, erased)


_REPAIR = "`veilcap vault repair`"
_REMOVED = f"is a stray object, whose file was removed. {_REPAIR} deletes it"


def _about_object(
    stored: Source, object_id: str, key: AgeKey, paths: dict[str, str], erased: set[str]
) -> str:
    """`paths` and `erased` go by tag, which an object keeps if the store renames it."""
    try:
        stray = entry_from_label(stored.fetched(), object_id, key)
    except FatalError:
        raise
    except VeilcapError as error:
        cause = str(error).removeprefix(f"{stored.name}: ")
        return f"{stored.name}: is a stray object, which cannot be opened ({cause})"
    if stray.tag in erased:
        return f"{stored.name}: {_REMOVED}"
    if stray.tag in paths:
        return f"{paths[stray.tag]}: has a stray copy, {stored.name}. {_REPAIR} keeps a whole one"
    return (
        f"{stray.path}: is in the stray object {stored.name}, which no log lists. Its job may be "
        f"running or was stopped, or its log was lost. {_REPAIR} lists it again"
    )


def _compare(against: Place, contents: Contents, whole: set[Entry], found: Verification) -> None:
    """Every file counts, hidden ones too, since all of them would be deleted."""
    key, held = contents.key, {entry.sha256 for entry in whole}
    assert key is not None
    if isinstance(against, Path) and not against.is_dir():
        originals: dict[str, Place] = {against.name: against} if os.path.lexists(against) else {}
    else:
        originals = stored_files(against, takes_hidden=True)
    marker = identity(contents.folder / MARKER)
    if any(PART.fullmatch(name) and identity(x) == marker for name, x in originals.items()):
        found.objections.append(f"{against}: holds the vault itself")
        originals = {name: x for name, x in originals.items() if not PART.fullmatch(name)}
    if not originals:
        found.objections.append(f"{against}: is missing or empty, as an unmounted disk would be")

    def check(source: Source) -> None:
        refuse_placeholder(source := source.fetched())
        if holds_key(source, key, key.public_keys):
            raise VeilcapError(f"{source.name}: holds the vault's key. Move it to a safe place")
        if source.digest() not in held:
            raise VeilcapError(f"{source.name}: is not in the vault, or its copy there is damaged")

    found.originals = 0
    sources = [Source(name or against.name, place) for name, place in originals.items()]
    with progress("Comparing", len(sources), "file") as bar:
        for _, checked in prefetch(check, sources, _IN_TRANSIT * isinstance(against, Url)):
            try:
                checked()
                found.originals += 1
            except FatalError:
                raise
            except VeilcapError as error:
                found.objections.append(str(error))
            bar.update()
