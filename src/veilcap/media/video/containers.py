"""Telling a video by its first bytes.

FFmpeg is told which of these containers it has before it, and never guesses. So it reads no
playlist, script or other format that would lead it to further files or addresses.
"""

import re
from importlib.util import find_spec
from typing import NamedTuple

from veilcap.base.extras import require

SUFFIXES = frozenset(
    {".3g2", ".3gp", ".avi", ".flv", ".m2ts", ".m4v", ".mkv", ".mod", ".mov", ".mp4", ".mpeg"}
    | {".mpg", ".mts", ".webm", ".wmv"}
)


class Container(NamedTuple):
    demuxer: str  # FFmpeg's name for its reader
    media_type: str
    beginning: bytes  # a regular expression


GIF = Container("gif", "image/gif", rb"GIF8[79]a")
_CONTAINERS = (
    Container("mov", "video/quicktime", rb".{4}(ftypqt  |moov|mdat|wide|free|skip|pnot)"),
    Container("mov", "video/mp4", rb".{4}ftyp"),
    Container("matroska", "video/webm", rb"\x1a\x45\xdf\xa3.{0,64}webm"),
    Container("matroska", "video/x-matroska", rb"\x1a\x45\xdf\xa3"),
    Container("avi", "video/x-msvideo", rb"RIFF.{4}AVI "),
    Container("asf", "video/x-ms-wmv", rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11"),
    Container("flv", "video/x-flv", rb"FLV\x01"),
    Container("mpeg", "video/mpeg", rb"\x00\x00\x01\xba"),
    GIF,
    # Packets of 188 bytes that each begin with a G. Camcorders put 4 more bytes before each.
    Container("mpegts", "video/mp2t", rb"(G.{187}){5}|(.{4}G.{187}){5}"),
)


def container_of(head: bytes) -> Container | None:
    """HEIC, AVIF and CR3 photos begin as MP4 files do, so rule those out first."""
    return next((x for x in _CONTAINERS if re.match(x.beginning, head, re.DOTALL)), None)


def media_type(head: bytes) -> str | None:
    container = container_of(head)
    return container.media_type if container else None


def reads_videos() -> bool:
    return find_spec("av") is not None


def require_video(purpose: str) -> None:
    require("video", purpose, "av")
