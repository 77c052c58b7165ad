"""What a video's header says of it. No frame is decoded."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import av

from veilcap.media.video.track import open_header
from veilcap.storage.sources import Source

_APPLE = "com.apple.quicktime."


class Tags(NamedTuple):
    """Whatever is not stated is None or empty. Dates are as they were written."""

    seconds: float | None
    frames: int
    local_date: str | None  # by the camera's clock
    universal_date: str | None  # when the file was made, in UTC
    position: str | None  # in ISO 6709, as +51.5334-000.1255/
    title: str | None
    description: str | None
    keywords: tuple[str, ...]
    xmp: bytes
    is_live_photo: bool  # Apple has given it an identifier, which it shares with a still


def read_tags(source: Source) -> Tags:
    with open_header(source) as container:
        tags = {name.lower(): text.strip() for name, text in container.metadata.items()}
        seconds = container.duration / av.time_base if container.duration else None
        frames = max((stream.frames for stream in container.streams.video), default=0)
        if seconds is None:  # only decoding would have made FFmpeg work it out from the tracks
            lengths = (
                x.duration * x.time_base for x in container.streams if x.duration and x.time_base
            )
            seconds = float(max(lengths, default=0)) or None
    keywords = re.split(r"[,;]", _first(tags, f"{_APPLE}keywords", "keywords") or "")
    return Tags(
        seconds=seconds,
        frames=frames,
        local_date=_first(tags, f"{_APPLE}creationdate", "date_recorded", "date"),
        universal_date=_first(tags, "creation_time"),
        position=_first(tags, f"{_APPLE}location.iso6709", "location"),
        title=_first(tags, f"{_APPLE}title", f"{_APPLE}displayname", "title"),
        description=_first(
            tags, f"{_APPLE}description", "description", "synopsis", f"{_APPLE}comment", "comment"
        ),
        keywords=tuple(word.strip() for word in keywords if word.strip()),
        xmp=tags.get("xmp", "").encode(),
        is_live_photo=f"{_APPLE}content.identifier" in tags,
    )


def _first(tags: Mapping[str, str], *names: str) -> str | None:
    return next((tags[name] for name in names if tags.get(name)), None)
