"""What is asked of a sidecar's file and its photo, before either is trusted or changed."""

import stat
from collections.abc import Callable
from pathlib import Path

from veilcap.base.errors import VeilcapError
from veilcap.jobs.file_per_input import Task
from veilcap.storage.url import Place

# Whether a task's photo still has the digest that its sidecar records.
StillHolds = Callable[[Task, str | None], bool]


def require_not_read_only(place: Place) -> None:
    if isinstance(place, Path) and not place.stat().st_mode & stat.S_IWUSR:
        raise VeilcapError(f"{place} is read-only")
