"""Renaming, removing and repairing. Each writes the manifest anew, and uploads no photo."""

from collections.abc import Iterable

from veilcap.base.errors import VeilcapError
from veilcap.vault.contents import Contents
from veilcap.vault.entries import Entry, checked_path
from veilcap.vault.holding import Holder
from veilcap.vault.layout import OBJECTS, delete_abandoned, stored_files
from veilcap.vault.naming import family


def paths_meant(contents: Contents, name: str) -> list[str]:
    """A file's path, or those of a folder's files."""
    path = checked_path(name.rstrip("/"))
    if paths := [path] if path in contents.files else contents.under(path):
        return paths
    raise VeilcapError(
        f"{name}: {contents.folder} has no such file or folder. `veilcap vault list` shows the "
        "names. No file was changed."
    )


def relatives(contents: Contents, paths: Iterable[str]) -> list[str]:
    """The sidecars, partners and versions of files that have left these paths."""
    families = set(map(family, paths))
    return sorted(path for path in contents.files if family(path) in families)


def move(holder: Holder, old: str, new: str) -> dict[str, str]:
    """As `mv` does, but nothing is replaced. Returns the new paths by the old ones."""
    contents, files = holder.contents, holder.contents.files
    paths, old = paths_meant(contents, old), old.rstrip("/")
    if new in (".", "./"):
        new = old.rpartition("/")[2]
    elif new.endswith("/") or contents.under(checked_path(new)):
        new = f"{new.rstrip('/')}/{old.rpartition('/')[2]}"
    moves = {path: checked_path(new + path[len(old) :]) for path in paths}
    for target in moves.values():
        folders = (target[:end] for end, letter in enumerate(target) if letter == "/")
        taken = [x for x in (target, *folders) if x in files] or contents.under(target)
        if taken:
            raise VeilcapError(f"{taken[0]}: is in the way of {target}. Nothing was moved.")
    for path, target in moves.items():
        files[target] = [entry._replace(path=target) for entry in files.pop(path)]
    holder.rewrite()
    return moves


def remove(holder: Holder, paths: Iterable[str]) -> None:
    holder.rewrite(erased=[entry for path in paths for entry in holder.contents.files.pop(path)])
    delete_abandoned(holder.contents.folder)


def repair(contents: Contents, given: list[bytes]) -> list[Entry]:
    """Accept the vault as it is now, and return the stray objects that got their names back.

    `given` are the user's recipients, which count only if no log is left to name the vault's.
    """
    manifest = contents.manifest
    assert manifest is not None
    foreign = [*manifest.foreign_logs, *(x for x in manifest.logs if x.head.vault != manifest.id)]
    if foreign:
        name = foreign[0].name
        raise VeilcapError(f"{contents.folder / name}: {manifest.faults[name]}, and run again.")
    if manifest.logs:
        holder = Holder(contents, sorted(manifest.recipients))
    else:
        holder = Holder.for_adding(contents, given)
    adopted = holder.adopt(holder.find_strays())
    if not (manifest.logs or adopted) and stored_files(contents.folder, OBJECTS):
        raise VeilcapError(
            f"{contents.folder}: has no object for these keys. Give each of its other recipients "
            "with --recipient."
        )
    needless = _use_twins(contents, holder.twins)
    holder.rewrite(erased=_drop_bad_copies(holder), given_up=manifest.missing)
    holder.write_marker()
    holder.tidy()
    holder.delete_unlisted([*manifest.erased, *needless])
    delete_abandoned(contents.folder)
    return adopted


def _use_twins(contents: Contents, twins: list[Entry]) -> list[str]:
    """Point each bad entry at a whole stray of its tag. Returns the objects that are left over."""
    paths = {entry.tag: path for path, copies in contents.files.items() for entry in copies}
    needless = []
    for twin in twins:
        copies = contents.files[paths[twin.tag]] if twin.tag in paths else []
        for place, entry in enumerate(copies):
            if (entry.tag, entry.sha256) != (twin.tag, twin.sha256):
                continue
            if contents.fault_of(entry):
                copies[place] = entry._replace(object=twin.object)
                needless.append(entry.object)
            else:
                needless.append(twin.object)
    return needless


def _drop_bad_copies(holder: Holder) -> list[Entry]:
    """Only of files that have a whole one. Returns the dropped entries."""
    contents, dropped = holder.contents, []
    for copies in contents.files.values():
        bad = [entry for entry in copies if contents.fault_of(entry)] if len(copies) > 1 else []
        if 0 < len(bad) < len(copies):
            is_vouched_for = any(map(holder.is_authenticated, copies))
            copies[:] = [entry for entry in copies if entry not in bad]
            if is_vouched_for:  # that was for the content, which is the same
                copies[0] = copies[0]._replace(holder=holder.holder)
            dropped += bad
    return dropped
