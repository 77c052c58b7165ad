"""From entries to names. Writers that could not see each other may claim one path: all are kept."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, count

from veilcap.ciphers.names import Attachment, OutputName, attachments, folded
from veilcap.vault.entries import Entry

Files = dict[str, list[Entry]]  # by path. Several entries are copies of the same content


def family(path: str) -> str:
    """Quick, and equal for a photo, its partners, their sidecars and all their versions."""
    folder, _, name = path.rpartition("/")
    return f"{folder}/{folded(name.partition('.')[0].partition(' (version ')[0])}"


def name_files(runs: Sequence[Sequence[Entry]]) -> Files:
    """`runs` has the entries of each job, those with the best claim to their names first."""
    paths = {entry.path for run in runs for entry in run}
    folders = folders_of(paths)
    if not paths.isdisjoint(folders):
        runs = _without_files_as_folders(runs, paths, folders)
        folders = folders_of(entry.path for run in runs for entry in run)
    namer = _Namer(runs, folders)
    for run in runs:
        namer.add(run)
    return namer.files


def folders_of(paths: Iterable[str]) -> set[str]:
    """All the folders that lead to them."""
    found: set[str] = set()
    for folder in {path.rpartition("/")[0] for path in paths}:
        while folder and folder not in found:
            found.add(folder)
            folder = folder.rpartition("/")[0]
    return found


def _without_files_as_folders(
    runs: Sequence[Sequence[Entry]], paths: set[str], folders: set[str]
) -> list[list[Entry]]:
    """No disk holds a file and a folder of one name, so the later of them gets another."""
    is_folder: dict[str, bool] = {}  # by path, as its first claim has decided

    def place(parent: str, name: str, as_folder: bool) -> str:
        wanted = parent + name
        if as_folder:
            others = (f"{wanted} (version {version})" for version in count(2))
        else:
            others = (f"{parent}{_name(name).at_version(version)}" for version in count(2))
        of_other_kind = paths if as_folder else folders
        choices = chain([wanted], (path for path in others if path not in of_other_kind))
        return next(x for x in choices if is_folder.setdefault(x, as_folder) == as_folder)

    def placed(entry: Entry) -> Entry:
        *parents, name = entry.path.split("/")
        parent = ""
        for part in parents:
            parent = place(parent, part, as_folder=True) + "/"
        return entry._replace(path=place(parent, name, as_folder=False))

    return [[placed(entry) for entry in run] for run in runs]


class _Namer:
    def __init__(self, runs: Sequence[Sequence[Entry]], folders: set[str]) -> None:
        self.files: Files = {}
        self._runs, self._folders = runs, folders
        self._by_tag: dict[str, Entry] = {}
        self._claimed: set[str] = set()  # paths and stems; worked out at the first clash

    def add(self, run: Sequence[Entry]) -> None:
        files, by_tag = self.files, self._by_tag
        unsettled = {_stem(x.path) for x in run if x.tag in by_tag or x.path in files}
        attached = _attachments(run) if unsettled else {}
        owners = {path: _folder(path) + folded(x.owner.stem) for path, x in attached.items()}
        groups: dict[str, list[Entry]] = defaultdict(list)
        for entry in run:
            if unsettled and (stem := owners.get(entry.path) or _stem(entry.path)) in unsettled:
                groups[stem].append(entry)
            elif entry.path in files or entry.tag in by_tag:
                self._put(entry)
            else:
                files[entry.path], by_tag[entry.tag] = [entry], entry
        for group in groups.values():
            for entry in self._moved_together(group, attached):
                self._put(entry)

    def _moved_together(self, group: list[Entry], attached: dict[str, Attachment]) -> list[Entry]:
        """A photo takes its partners and sidecars along to the name that it gets."""
        primaries = [entry for entry in group if not _name(entry.path).may_be_sidecar]
        for entry in primaries:
            if known := self._by_tag.get(entry.tag):
                return [_beside(x, known.path, attached.get(x.path)) for x in group]
        if all(map(self._fits, primaries)):
            return group
        for version in count(2):
            moved = [_at_version(entry, version) for entry in primaries]
            is_there = any(x.path in self.files for x in moved) and all(map(self._fits, moved))
            if is_there or self._claim(_stem(moved[0].path)):
                break
        return [_at_version(entry, version, attached.get(entry.path)) for entry in group]

    def _put(self, entry: Entry) -> None:
        if entry.tag in self._by_tag:
            return
        if not self._fits(entry):
            entry = next(x for x in _other_names(entry) if self._is_its_place(x))
        self.files.setdefault(entry.path, []).append(entry)
        self._by_tag[entry.tag] = entry

    def _fits(self, entry: Entry) -> bool:
        if entry.path in self._folders:
            return False
        return self.files.get(entry.path, [entry])[0].sha256 == entry.sha256

    def _is_its_place(self, entry: Entry) -> bool:
        return self._fits(entry) if entry.path in self.files else self._claim(entry.path)

    def _claim(self, path_or_stem: str) -> bool:
        """False if any entry has it, even one whose turn has not come."""
        if not self._claimed:
            paths = {entry.path for run in self._runs for entry in run} | self._folders
            self._claimed = paths | {_stem(path) for path in paths if " (version " in path}
        is_free = path_or_stem not in self._claimed
        self._claimed.add(path_or_stem)
        return is_free


def _name(path: str) -> OutputName:
    return OutputName.parse(path.rpartition("/")[2])


def _folder(path: str) -> str:
    return path[: path.rfind("/") + 1]


def _stem(path: str) -> str:
    return _folder(path) + folded(_name(path).stem)


def _attachments(run: Sequence[Entry]) -> dict[str, Attachment]:
    folders: dict[str, list[OutputName]] = defaultdict(list)
    for entry in run:
        folders[_folder(entry.path)].append(_name(entry.path))
    return {
        f"{folder}{name}": attachment
        for folder, names in folders.items()
        for name, attachment in attachments(names).items()
    }


def _beside(entry: Entry, photo: str, attachment: Attachment | None) -> Entry:
    name = attachment.name if attachment else _name(entry.path)
    owner = attachment.owner if attachment else name
    if _folder(entry.path) + folded(owner.stem) == _stem(photo):
        return entry
    if folded(name.stem) == folded(owner.stem):
        name = name._replace(stem=_name(photo).stem)
    else:  # IMG_O1.AAE keeps a stem of its own
        name = name.split_version()[0].at_version(_name(photo).split_version()[1])
    return entry._replace(path=f"{_folder(photo)}{name}")


def _at_version(entry: Entry, version: int, attachment: Attachment | None = None) -> Entry:
    original, _ = (attachment.name if attachment else _name(entry.path)).split_version()
    return entry._replace(path=f"{_folder(entry.path)}{original.at_version(version)}")


def _other_names(entry: Entry) -> Iterable[Entry]:
    name = _name(entry.path)
    if name.may_be_sidecar:
        return (entry._replace(path=_folder(entry.path) + name.kept(x)) for x in count(1))
    return (_at_version(entry, version) for version in count(2))
