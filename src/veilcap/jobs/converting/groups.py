"""Which inputs are placed together: a photo, its RAW or Live Photo partner, and their sidecars."""

from collections import defaultdict
from collections.abc import Iterable

from veilcap.ciphers.names import OutputName, attachments, folded
from veilcap.jobs.file_per_input import Task
from veilcap.storage.url import Place

Group = dict[Task, OutputName]  # each name is split where a version's number goes


def groups_of(tasks: Iterable[Task]) -> list[Group]:
    """The first file of each has the group's stem."""
    folders: dict[Place, dict[OutputName, Task]] = defaultdict(dict)
    for task in tasks:
        place = task.output.path
        folders[place.with_name("_")][OutputName.parse(place.name)] = task
    return [group for files in folders.values() for group in _groups_in_folder(files)]


def _groups_in_folder(files: dict[OutputName, Task]) -> list[Group]:
    attached = attachments(files)
    by_stem: dict[str, Group] = defaultdict(dict)
    for name, task in files.items():
        if name not in attached:
            by_stem[folded(name.stem)][task] = name
    groups: list[Group] = []
    for members in by_stem.values():
        if any(name.is_media or name.is_surely_sidecar for name in members.values()):
            groups.append(members)
        else:  # notes.odt and notes.txt are not parts of one photo
            groups += [{task: name} for task, name in members.items()]
    group_of = {name: group for group in groups for name in group.values()}
    for name, attachment in attached.items():
        group_of[attachment.owner][files[name]] = attachment.name
    return groups
