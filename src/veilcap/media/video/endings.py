"""Whether a video's file ends too soon, where FFmpeg would stop without a word.

A finished file states its length. A live recording does not, but each of its elements does, so the
last of them are followed to the file's end. A cut between two elements leaves no trace.
"""

import re
from collections.abc import Callable

from veilcap.media.video.containers import container_of
from veilcap.storage.sources import HEAD_BYTES, Source
from veilcap.storage.streams import open_ranges

# From an element's first bytes: how far it is to the next one, or None if they are not an element.
_Step = Callable[[bytes], int | None]

_PIECE_BYTES, _LONGEST_TAIL = 2**18, 2**26
_HEADER_BYTES = 16

_SEGMENT = b"\x18\x53\x80\x67"  # the element that holds all of a Matroska file's content
# Where a run of frames begins. A Matroska cluster starts with its time, or with a checksum.
_MATROSKA_CLUSTER = re.compile(rb"\x1f\x43\xb6\x75.{1,8}?(\xe7[\x80-\x88]|\xbf\x84)", re.DOTALL)
_MP4_FRAGMENT = re.compile(rb"\x00...moof\x00\x00\x00\x10mfhd", re.DOTALL)
_MPEG_PACK = re.compile(rb"\x00\x00\x01\xba")


def is_cut_off(source: Source) -> bool:
    head, length = source.read(HEAD_BYTES), source.length()
    container = container_of(head)
    match container and container.demuxer:
        case "avi":  # one that was written to a pipe states -1
            return length < 8 + int.from_bytes(head[4:8], "little", signed=True)
        case "matroska":
            if (end := _segment_end(head)) is not None:
                return length < end
            return _ends_within_element(source, _MATROSKA_CLUSTER, _matroska_step)
        case "mov":  # unless it has fragments, its index lists every frame
            has_fragments = b"mvex" in source.read(_PIECE_BYTES)
            return has_fragments and _ends_within_element(source, _MP4_FRAGMENT, _mp4_step)
        case "mpeg":
            return _ends_within_element(source, _MPEG_PACK, _mpeg_step)
        case "flv":
            return not _ends_with_flv_tag(source)
        case "mpegts":  # it consists of whole packets
            return length % (188 if head[:940:188] == b"GGGGG" else 192) != 0
    return False


def _ends_within_element(source: Source, landmark: re.Pattern[bytes], step: _Step) -> bool:
    """It follows the elements from the last `landmark` on, so that only the file's tail is read."""
    position, length = _last_position(source, landmark), source.length()
    if position is None:
        return False
    stream = open_ranges(source.read_range, length, _PIECE_BYTES)
    while position < length:
        stream.seek(position)
        # A header that is itself cut leads past the end, whatever fills it up.
        distance = step(stream.read(_HEADER_BYTES).ljust(_HEADER_BYTES, b"\xfe"))
        if distance is None:  # padding, or what some program has appended
            return False
        position += distance
    return position > length


def _last_position(source: Source, landmark: re.Pattern[bytes]) -> int | None:
    length = source.length()
    for end in range(length, max(length - _LONGEST_TAIL, 0), -_PIECE_BYTES):
        start = max(end - _PIECE_BYTES, 0)
        overlap = min(_HEADER_BYTES, length - end)
        piece = source.read_range(start, end - start + overlap)
        if matches := list(landmark.finditer(piece)):
            return start + matches[-1].start()
    return None


def _segment_end(head: bytes) -> int | None:
    """Where a Matroska file says that it ends. None if it does not."""
    before, mark, rest = head.partition(_SEGMENT)
    if not rest:
        return None
    width, size = _matroska_number(rest)
    return None if size is None else len(before + mark) + width + size


def _matroska_number(data: bytes) -> tuple[int, int | None]:
    """Its width and its value. By RFC 8794, the first set bit tells the width."""
    width = 9 - data[0].bit_length()
    unknown = 2 ** (7 * width) - 1
    value = int.from_bytes(data[:width]) & unknown
    return width, None if value == unknown else value


def _matroska_step(header: bytes) -> int | None:
    """An element of unknown size is entered, and any other is passed over."""
    id_width, _ = _matroska_number(header)
    if id_width > 4:
        return None
    size_width, size = _matroska_number(header[id_width:])
    return id_width + size_width + (size or 0)


def _mp4_step(header: bytes) -> int | None:
    size = int.from_bytes(header[:4])
    if size == 1:
        size = int.from_bytes(header[8:16])
    return size if size >= 8 else None  # 0 means up to the file's end


def _mpeg_step(header: bytes) -> int | None:
    if not header.startswith(b"\x00\x00\x01"):
        return None
    if header[3] == 0xB9:  # the end of the stream
        return 4
    if header[3] == 0xBA:  # a pack's header, of MPEG-2 with its stuffing, or of MPEG-1
        return 14 + header[13] % 8 if header[4] >> 6 == 1 else 12
    return 6 + int.from_bytes(header[4:6])


def _ends_with_flv_tag(source: Source) -> bool:
    """A tag has a header of 11 bytes, which states its content's size. Its whole size follows."""
    end = source.length() - 4
    size = int.from_bytes(source.read_range(end, 4))
    if not 11 <= size <= end:
        return False
    return int.from_bytes(source.read_range(end - size + 1, 3)) == size - 11
