"""A file's pixels without the rest, for when its metadata or its trailer stops a decoder."""

import hashlib
import io
import re
import struct
from collections.abc import Iterator

from PIL import Image

Metadata = dict[str, bytes]  # as Pillow's `info` has it

_PNG_KEPT = (b"IHDR", b"PLTE", b"tRNS", b"IDAT")
_PNG_END = b"\0\0\0\0IEND\xaeB`\x82"
_WEBP_KEPT = (b"VP8X", b"VP8 ", b"VP8L", b"ALPH", b"ANIM", b"ANMF")
_WEBP_METADATA = {b"EXIF": "exif", b"ICCP": "icc_profile"}
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # not stuffing, a restart or padding
_END, _SCAN = 0xD9, 0xDA
_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


def salvage(data: bytes) -> tuple[bytes, Metadata]:
    """Raises an error of any type unless all the pixels may be there."""
    return {b"\x89P": _png, b"\xff\xd8": _jpeg, b"RI": _webp}[data[:2]](data)


def _chunks(data: bytes, at: int, is_png: bool) -> Iterator[tuple[bytes, bytes, bytes]]:
    """Each one's kind, its content, and all of it."""
    while at + 8 <= len(data):
        fields = struct.unpack_from(">I4s" if is_png else "<4sI", data, at)
        length, kind = fields if is_png else fields[::-1]
        end = at + 8 + length + (4 if is_png else length % 2)
        yield kind, data[at + 8 : at + 8 + length], data[at:end]
        at = end


def _png(data: bytes) -> tuple[bytes, Metadata]:
    kept, metadata = [data[:8]], {}
    for kind, content, whole in _chunks(data, 8, is_png=True):
        if kind in _PNG_KEPT:
            kept.append(whole)
        elif kind == b"eXIf":
            metadata["exif"] = content
        elif kind == b"IEND":
            break
    Image.open(io.BytesIO(bare := b"".join([*kept, _PNG_END]))).verify()
    return bare, metadata


def _webp(data: bytes) -> tuple[bytes, Metadata]:
    kept, metadata = [b"WEBP"], {}
    for kind, content, whole in _chunks(data, 12, is_png=False):
        if kind in _WEBP_KEPT:
            kept.append(whole)
        elif kind in _WEBP_METADATA:
            metadata[_WEBP_METADATA[kind]] = content
    return b"RIFF" + struct.pack("<I", len(body := b"".join(kept))) + body, metadata


def _jpeg(data: bytes) -> tuple[bytes, Metadata]:
    kept, metadata, at = [data[:2]], dict[str, bytes](), 2
    missing = {(-1, 0)}  # the coefficients, by component, whose last bit no scan has given yet
    while missing and (found := _MARKER.search(data, at)) and (kind := found[0][1]) != _END:
        at = found.end() + max(int.from_bytes(data[found.end() : found.end() + 2]), 2)
        content = data[found.end() + 2 : at]
        if kind in _FRAMES:
            missing = {(component, k) for component in content[6::3] for k in range(64)}
        elif kind == _SCAN:
            first, last, bits = content[-3:]
            if not bits & 15:
                missing -= {(x, k) for x in content[1:-3:2] for k in range(first, last + 1)}
            at = after.start() if (after := _MARKER.search(data, at)) else len(data)
        if content.startswith(b"Exif\0"):
            metadata.setdefault("exif", content)
        elif content.startswith(b"ICC_PROFILE\0"):
            metadata["icc_profile"] = metadata.get("icc_profile", b"") + content[14:]
        # Of the applications' segments, only JFIF's and Adobe's say what the colours mean.
        elif kind < 0xE0 or (content.startswith((b"JFIF\0", b"Adobe")) and len(content) >= 12):
            kept.append(data[found.start() : at])
    bare = b"".join(kept).rstrip(b"\xff")
    # A decoder makes up what a scan lacks. The scan is whole if no bytes after it change a pixel.
    if missing or _pixels_with(bare, b"a") != _pixels_with(bare, b"b"):
        raise ValueError("it is cut short")
    return bare + b"\xff\xd9", metadata


def _pixels_with(jpeg: bytes, seed: bytes) -> bytes:
    noise = hashlib.shake_128(seed).digest(256).replace(b"\xff", b"")
    tail = b"".join(noise + bytes([0xFF, restart]) for restart in [*range(0xD0, 0xD8)] * 2)
    image = Image.open(io.BytesIO(jpeg + tail + b"\xff\xd9"))
    return hashlib.sha256(image.tobytes()).digest()
