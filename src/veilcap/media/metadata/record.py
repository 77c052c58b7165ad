"""What is known of a file, and which of several accounts of it counts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Self

from veilcap.media.metadata.dates import is_same_moment

# "from UTC" is a date taken that was stored in universal time, so its time zone is an estimate.
DateKind = Literal["taken", "from UTC", "digitized", "named", "modified"]
_DATE_RANKS = {"taken": 0, "from UTC": 0, "digitized": 1, "named": 2, "modified": 3}


@dataclass(frozen=True, slots=True)
class Metadata:
    """What a file, or a sidecar, says of a picture. Whatever it does not say is None or empty."""

    description: str | None = None
    title: str | None = None
    keywords: tuple[str, ...] = ()
    people: tuple[str, ...] = ()
    rating: int | None = None  # 1 to 5 stars, 0 for none, or -1 for a rejected picture
    place: str | None = None  # "Town, Region, Country"
    taken: str | None = None  # 2024, 2024-05, 2024-05-17 or 2024-05-17T14:03:00, by the local clock
    date_kind: DateKind = "taken"

    def to_json(self) -> dict[str, Any]:
        """For `json.dumps`. Fields that say nothing are left out."""
        values = ((field, getattr(self, field.name)) for field in fields(self))
        return {field.name: value for field, value in values if value != field.default}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        lists = {name: tuple(stored.get(name, ())) for name in ("keywords", "people")}
        return cls(**{**stored, **lists})


def merged(accounts: Sequence[Metadata]) -> Metadata:
    """Each field from the first account that has it. But a better kind of date always wins."""
    stated: dict[str, Any] = {}
    for account in reversed(accounts):
        stated |= account.to_json()
    together = Metadata.from_json(stated)
    dated = sorted((x for x in accounts if x.taken), key=lambda x: _DATE_RANKS[x.date_kind])
    if not dated:
        return together
    best = dated[0]
    if best.date_kind == "from UTC":  # a clock that showed the same moment knew its time zone
        clocks = (x for x in dated if x.date_kind != "from UTC")
        if clock := next((x for x in clocks if is_same_moment(x.taken, best.taken)), None):
            best = replace(clock, date_kind="taken")
    return replace(together, taken=best.taken, date_kind=best.date_kind)
