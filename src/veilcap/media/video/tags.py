"""What a video's header says of it. No frame is decoded."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import av

from veilcap.media.video.track import open_header
from veilcap.storage.sources import Source

_APPLE = "com.apple.quicktime."
# ISO 6709: +51.5334-000.1255+026.756/, or with minutes and seconds after the degrees.
_POSITION = re.compile(r"([+-]\d{2,6}(?:\.\d+)?)([+-]\d{3,7}(?:\.\d+)?)")


class Tags(NamedTuple):
    """Whatever is not stated is None or empty. Dates are as they were written."""

    seconds: float | None
    frames: int
    local_date: str | None  # by the camera's clock
    universal_date: str | None  # when the file was made, in UTC
    position: tuple[float, float] | None  # latitude and longitude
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
        position=_position(_first(tags, f"{_APPLE}location.iso6709", "location") or ""),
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


def _position(text: str) -> tuple[float, float] | None:
    if not (match := _POSITION.match(text)):
        return None
    latitude, longitude = _degrees(match[1], digits=2), _degrees(match[2], digits=3)
    is_unset = latitude == longitude == 0  # as a phone writes it before it has a fix
    return None if is_unset or abs(latitude) > 90 or abs(longitude) > 180 else (latitude, longitude)


def _degrees(text: str, digits: int) -> float:
    """From ±DD.D, ±DDMM.M or ±DDMMSS.S, where the degrees have that many `digits`."""
    value, fraction = abs(float(text)), 0.0
    for _ in range((len(text[1:].partition(".")[0]) - digits) // 2):
        value, sixtieths = divmod(value, 100)
        fraction = (fraction + sixtieths) / 60
    return (value + fraction) * (-1 if text[0] == "-" else 1)
