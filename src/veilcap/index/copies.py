"""Grouping an index's pictures with their resized and recompressed copies.

From the largest picture down, each joins the group whose first picture it matches best. Matching is
never passed on, since a small copy may match two invoices that do not match each other.
"""

import logging
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from veilcap.base.progress import progress
from veilcap.index.database import Database
from veilcap.index.neighbours import NONE, Floats, earlier_neighbours
from veilcap.media.likeness import DESCRIPTOR_LENGTH, DESCRIPTOR_RADIUS, Likeness, descriptor
from veilcap.media.signature import HEADER_BYTES, Signature

log = logging.getLogger(__name__)

NEIGHBOURS = 64  # the most that a picture is compared with
_KEPT_DECODED = 1024  # pictures
# A longer gap may be a clock or a time zone that was corrected in one copy.
_BETWEEN_SHOTS = timedelta(minutes=10)


class _Picture(NamedTuple):
    id: int
    pixels: int
    file_size: int
    taken: str | None  # by the file itself


def groups_of_copies(database: Database) -> list[list[int]]:
    """Pictures' ids, the largest of each group first."""
    pictures = sorted(_comparable(database), key=lambda x: (-x.pixels, -x.file_size, x.id))
    points = _descriptors(database, pictures)
    neighbours = earlier_neighbours(points, DESCRIPTOR_RADIUS, NEIGHBOURS)
    likeness = lru_cache(_KEPT_DECODED)(partial(_read_likeness, database))
    first_of = list(pictures)  # the first picture of each one's group
    copies = defaultdict(list)
    rows = np.flatnonzero(neighbours[:, 0] != NONE)
    with progress("Comparing", len(rows), "picture") as bar:
        for row in rows:
            near = neighbours[row][neighbours[row] != NONE]
            candidates = list(dict.fromkeys(first_of[other] for other in near))
            is_crowded = len(near) == NEIGHBOURS
            if original := _original_of(pictures[row], candidates, likeness, is_crowded):
                first_of[row] = original
                copies[original.id].append(pictures[row].id)
            bar.update()
    return [[first, *others] for first, others in copies.items()]


def _comparable(database: Database) -> list[_Picture]:
    """One page or frame says too little of a whole document or video."""
    rows = database.rows(
        "SELECT id, substr(signature, 1, ?), coalesce(max(size), 0), pictures.taken "
        "FROM files JOIN pictures ON id = files.picture "
        "LEFT JOIN signatures ON id = signatures.picture "
        "WHERE page = 1 AND pages = 1 AND time IS NULL GROUP BY id",
        HEADER_BYTES,
    )
    pictures = [
        _Picture(id, Signature.pixel_count(header), size, taken)
        for id, header, size, taken in rows
        if header
    ]
    if lacking := len(rows) - len(pictures):
        log.warning(
            f"warning: resized copies cannot be found yet for {lacking:,} of the pictures. "
            "Run `veilcap index` on your files again first."
        )
    return pictures


def _descriptors(database: Database, pictures: list[_Picture]) -> Floats:
    points = np.zeros((len(pictures), DESCRIPTOR_LENGTH), np.float32)
    query = "SELECT jpeg FROM thumbnails WHERE picture = ?"
    with progress("Reading", len(pictures), "picture") as bar:
        for row, picture in enumerate(pictures):
            for (thumbnail,) in database.rows(query, picture.id):
                points[row] = descriptor(thumbnail)
            bar.update()
    return points


def _read_likeness(database: Database, picture: int) -> Likeness | None:
    """None if a job has dropped the picture meanwhile."""
    tables = "signatures JOIN thumbnails USING (picture)"
    rows = database.rows(f"SELECT signature, jpeg FROM {tables} WHERE picture = ?", picture)
    return Likeness(Signature.from_bytes(rows[0][0]), rows[0][1]) if rows else None


def _original_of(
    picture: _Picture,
    candidates: list[_Picture],
    likeness: Callable[[int], Likeness | None],
    is_crowded: bool,
) -> _Picture | None:
    """`is_crowded` says that more pictures lie close to it than were taken as candidates."""
    if (ours := likeness(picture.id)) is None:
        return None
    matches = {}
    for candidate in candidates:
        theirs = likeness(candidate.id)
        if theirs and not _are_separate_shots(picture, candidate) and theirs.matches(ours):
            matches[candidate] = theirs
    if len(matches) < 2:
        return next(iter(matches), None)
    if is_crowded:  # it is too small to tell them apart, and its own original may be missing here
        return None
    return min(matches, key=lambda candidate: matches[candidate].distance(ours))


def _are_separate_shots(first: _Picture, second: _Picture) -> bool:
    """Two shots from a tripod may differ in nothing but their noise and their times."""
    with suppress(ValueError):  # none, or only a year or a month
        gap = datetime.fromisoformat(first.taken or "") - datetime.fromisoformat(second.taken or "")
        return timedelta(0) < abs(gap) < _BETWEEN_SHOTS
    return False
