"""Cameras that write their date only in a format of their own, and not in EXIF's fields."""

import re
import struct
from datetime import datetime, timedelta
from operator import itemgetter

from veilcap.media.metadata.spans import Span

# Reconyx's trail cameras, by the start of the maker's note: where the clock is, its layout, and
# which of its numbers are the year, month, day, hour, minute and second.
_RECONYX = {
    b"\x01\xf1": (0x16, "<6H", itemgetter(5, 3, 4, 2, 1, 0)),
    b"RECONYXUF\0": (0x3B, "<5BH", itemgetter(5, 4, 3, 2, 1, 0)),
    b"RECONYXH2\0": (0x3E, "<6H", itemgetter(5, 4, 3, 2, 1, 0)),
}
_FLIR_CAMERA, _FLIR_CLOCK = 0x20, 0x384  # the kind of a record, and an offset within it
_CIFF_HEAPS, _CIFF_CLOCK = (0x28, 0x30), 0x180E
_MOST_ENTRIES = 256


def reconyx_date(note: Span) -> datetime | None:
    for start, (offset, layout, in_order) in _RECONYX.items():
        if note.read(0, len(start)) == start:
            return datetime(*in_order(struct.unpack_from(layout, note.read(offset, 12))))
    return None


def flir_date(records: Span) -> datetime | None:
    """Of FLIR's thermal cameras. `records` is their JPEG segments, joined."""
    table, count = records.number(0x18, 4), min(records.number(0x1C, 4), _MOST_ENTRIES)
    for kind, offset in struct.iter_unpack(">H10xI16x", records.read(table, 32 * count)):
        if kind == _FLIR_CAMERA:
            endian = ">" if records.number(offset, 2) == 2 else "<"  # each record starts with a 2
            clock = records.read(offset + _FLIR_CLOCK, 10)
            seconds, minutes_behind = struct.unpack(f"{endian}I4xh", clock)
            return _since_1970(seconds - 60 * minutes_behind)
    return None


def segment_date(segment: Span) -> datetime | None:
    """Of the JPEG segments that Canon, Casio, Olympus and Agfa wrote before there was EXIF."""
    head = segment.read(0, 1024)
    if is_ciff(head):
        return ciff_date(segment)
    if head.startswith(b"QVCI"):
        return datetime.strptime(head[0x4D:0x60].decode(), "%Y.%m.%d.%H.%M.%S")
    if b"[picture info]" in head and (clock := re.search(rb"TimeDate=(\d{9,10})\b", head)):
        return _since_1970(int(clock[1]))
    return None


def is_ciff(head: bytes) -> bool:
    return head.startswith(b"II") and head[6:10] == b"HEAP"


def ciff_date(ciff: Span) -> datetime | None:
    """Of Canon's CRW. A heap ends with the offset of its table, whose entries may be heaps too."""
    heaps = [ciff.part(int.from_bytes(ciff.read(2, 4), "little"))]
    for heap in heaps:
        table = heap.part(int.from_bytes(heap.read(heap.length - 4, 4), "little"))
        count = min(int.from_bytes(table.read(0, 2), "little"), _MOST_ENTRIES)
        for tag, length, offset in struct.iter_unpack("<HII", table.read(2, 10 * count)):
            if tag == _CIFF_CLOCK:
                return _since_1970(int.from_bytes(heap.read(offset, 4), "little"))
            if tag >> 8 in _CIFF_HEAPS and len(heaps) < _MOST_ENTRIES:
                heaps.append(heap.part(offset, length))
    return None


def _since_1970(seconds: int) -> datetime:
    return datetime(1970, 1, 1) + timedelta(seconds=seconds)
