"""The last column of an export, which says what its row held when it was written."""

import hashlib
import re
from typing import NamedTuple, Self

from veilcap.datasets.names import name_key, safe_name
from veilcap.text.printing import printable

# It begins with a letter, so that no spreadsheet takes it for a number or a date.
_FORM = re.compile(r"([mp])([0-9a-f]{12})-([0-9a-f]{16})-([0-9a-f]{4})")


class RowCheck(NamedTuple):
    is_correction: bool  # whether the caption was a person's (p) or a model's (m)
    caption: str  # these three are hashes
    picture: str
    name: str

    @classmethod
    def parse(cls, cell: str) -> Self | None:
        found = _FORM.fullmatch(cell.lower())
        return cls(found[1] == "p", found[2], found[3], found[4]) if found else None

    def __str__(self) -> str:
        return f"{'p' if self.is_correction else 'm'}{self.caption}-{self.picture}-{self.name}"


def name_hash(name: str) -> str:
    """Equal for all the ways in which an export spells a file's name."""
    return hashlib.sha256(name_key(safe_name(printable(name))).encode()).hexdigest()[:4]
