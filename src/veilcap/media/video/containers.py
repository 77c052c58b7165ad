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
_SEGMENT = b"\x18\x53\x80\x67"  # the element that holds all of a Matroska file's content


def container_of(head: bytes) -> Container | None:
    """HEIC, AVIF and CR3 photos begin as MP4 files do, so rule those out first."""
    return next((x for x in _CONTAINERS if re.match(x.beginning, head, re.DOTALL)), None)


def is_cut_off(head: bytes, length: int) -> bool:
    """Whether a file of `length` bytes ends too soon, where FFmpeg would stop without a word."""
    container = container_of(head)
    match container and container.demuxer:
        case "avi":  # one that was written to a pipe states -1
            return length < 8 + int.from_bytes(head[4:8], "little", signed=True)
        case "matroska":
            return length < _segment_end(head)
        case "mpegts":  # it states no length, but consists of whole packets
            return length % (188 if head[:940:188] == b"GGGGG" else 192) != 0
    return False


def _segment_end(head: bytes) -> int:
    """Where a Matroska file says that it ends. 0 if it does not, as when it was recorded live."""
    before, mark, rest = head.partition(_SEGMENT)
    if not rest:
        return 0
    # By RFC 8794, the first bit that is set tells a size's width, and all ones mean unknown.
    width = 9 - rest[0].bit_length()
    unknown = 2 ** (7 * width) - 1
    size = int.from_bytes(rest[:width]) & unknown
    return 0 if size == unknown else len(before + mark) + width + size


def media_type(head: bytes) -> str | None:
    container = container_of(head)
    return container.media_type if container else None


def reads_videos() -> bool:
    return find_spec("av") is not None


def require_video(purpose: str) -> None:
    require("video", purpose, "av")
