"""What a scan finds in a video. It is all that later passes need, so none scans again."""

import json
from typing import NamedTuple, Self


class Shot(NamedTuple):
    start: float  # in seconds
    end: float
    page: int  # of the frame that stands for it. A shot that comes again has the earlier one's


class Outline(NamedTuple):
    """The chosen frames are numbered as a document's pages are.

    The first is the most typical one, and stands for the whole video. The rest follow by time.
    """

    times: tuple[float, ...]  # of each frame, in seconds from the start
    shots: tuple[Shot, ...]  # by time. Black and blurred stretches belong to none
    damage: str | None = None  # what was wrong with the file, if only part of it was decoded

    def time_of(self, page: int) -> float:
        return self.times[page - 1]

    def described_pages(self) -> set[int]:
        """Those that stand for a shot. The first page is among them."""
        return {shot.page for shot in self.shots}

    def describing_page(self, page: int) -> int:
        """The one that stands for the shot in which `page` lies."""
        if any(shot.page == page for shot in self.shots):
            return page
        time = self.time_of(page)
        return next((x.page for x in reversed(self.shots) if x.start <= time), 1)

    def to_json(self) -> str:
        return json.dumps(self._asdict())

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)
        shots = tuple(Shot(*shot) for shot in fields["shots"])
        return cls(tuple(fields["times"]), shots, fields["damage"])
