"""Where files state their colours as code points (CICP), as HDR pictures do."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from PIL import Image

CodePoints = tuple[int, int]  # the colour primaries and the transfer characteristics

_HEADER_BYTES = 2**20


def find_code_points(image: Image.Image, file: BinaryIO) -> CodePoints | None:
    """Of the picture that Pillow has read from `file`."""
    if nclx := image.info.get("nclx_profile"):  # pillow-heif's
        return int(nclx["color_primaries"]), int(nclx["transfer_characteristics"])
    if image.format in ("PNG", "AVIF"):
        file.seek(0)
        header = file.read(_HEADER_BYTES)
        with suppress(struct.error, LookupError):  # damaged metadata does not spoil the picture
            return _of_png(header) if image.format == "PNG" else _of_avif(header)
    return None


def _of_png(header: bytes) -> CodePoints | None:
    at = 8
    while True:
        length, kind, primaries, transfer = struct.unpack_from(">I4sBB", header, at)
        if kind == b"cICP":
            return primaries, transfer
        if kind == b"IDAT":
            return None
        at += length + 12


def _of_avif(header: bytes) -> CodePoints | None:
    """Only the primary item's count. A gain map beside it states HDR for an SDR picture."""
    meta = dict(_boxes(dict(_boxes(header))[b"meta"][4:]))
    item_properties = dict(_boxes(meta[b"iprp"]))
    properties = list(_boxes(item_properties[b"ipco"]))
    primary = int.from_bytes(meta[b"pitm"][4:])
    for item, number in _associations(item_properties[b"ipma"]):
        kind, content = properties[number - 1]
        if item == primary and kind == b"colr" and content.startswith(b"nclx"):
            primaries, transfer = struct.unpack_from(">HH", content, 4)
            return primaries, transfer
    return None


def _associations(ipma: bytes) -> Iterator[tuple[int, int]]:
    """Items with the numbers of their properties, from 1."""
    entry = struct.Struct(">IB" if ipma[0] else ">HB")
    # The highest bit of a number only says that the property is essential.
    form, mask = ("H", 0x7FFF) if ipma[3] & 1 else ("B", 0x7F)
    at = 8
    while at < len(ipma):
        item, count = entry.unpack_from(ipma, at)
        numbers = struct.Struct(f">{count}{form}")
        for number in numbers.unpack_from(ipma, at + entry.size):
            if number & mask:
                yield item, number & mask
        at += entry.size + numbers.size


def _boxes(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    at = 0
    while at + 8 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, at)
        if length < 8:  # one that runs to the end, or a huge one: the pixels
            return
        yield kind, data[at + 8 : at + length]
        at += length
