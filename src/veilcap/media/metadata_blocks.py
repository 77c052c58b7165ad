"""Where each format keeps its EXIF, XMP and IPTC. Damaged metadata is passed over."""

import io
import struct
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from PIL import ExifTags, Image

from veilcap.media.formats import common, jxl, pdf, raw

_XMP_TAG, _IPTC_TAG, _PHOTOSHOP_TAG = 700, 33723, 34377
_IPTC_RESOURCE = 0x0404  # among Photoshop's image resources
_MOST_UNPACKED = 2**24  # bytes of a compressed box
_CANON_HEAD = 2**17  # bytes within which a CR3 file has its EXIF boxes


@dataclass
class Blocks:
    exif: dict[int, Any] = field(default_factory=dict)  # the main directory's tags, and EXIF's own
    endian: str | None = None  # of the EXIF, as `struct` spells it
    xmp: bytes = b""
    iptc: bytes = b""
    png_text: dict[str, str] = field(default_factory=dict)
    comments: list[bytes] = field(default_factory=list)  # of a JPEG, a GIF or a JPEG 2000


def read_blocks(data: bytes) -> Blocks:
    blocks, head = Blocks(), data[:1024]
    if raw.accepts(head):  # some cameras keep their metadata only in the preview
        with suppress(Exception):
            _read_image(raw.open_preview(io.BytesIO(data)), blocks)
    with suppress(Exception):
        if head.startswith((b"II", b"MM")):
            _read_tiff(data, blocks)
        elif head[4:12] == b"ftypcrx ":
            _read_cr3(data[:_CANON_HEAD], blocks)
        elif jxl.accepts(head):
            _read_jxl(data, blocks)
        elif common.accepts(head):
            _read_image(common.open_header(io.BytesIO(data)), blocks)
    # XMP is made to be found by a search, as in CR3, GIF and JPEG 2000. In a PDF, that would also
    # find the packets of the pictures on its pages.
    if not blocks.xmp and not pdf.accepts(head):
        blocks.xmp = _search_for_xmp(data)
    return blocks


def _read_image(image: Image.Image, blocks: Blocks) -> None:
    with suppress(Exception):  # this also reads what follows a PNG's pixels
        blocks.png_text = getattr(image, "text", {})
    with suppress(Exception):
        _read_exif(image.getexif(), blocks)
    # A JPEG may have several comments, of which `info` holds only the last.
    blocks.comments = [text for marker, text in getattr(image, "applist", ()) if marker == "COM"]
    if not blocks.comments and isinstance(comment := image.info.get("comment"), bytes):
        blocks.comments = [comment]
    blocks.xmp = image.info.get("xmp") or _png_profile(blocks, "xmp")
    blocks.iptc = image.info.get("photoshop", {}).get(_IPTC_RESOURCE, b"")
    blocks.iptc = blocks.iptc or _iptc_within(_png_profile(blocks, "iptc"))


def _read_exif(exif: Image.Exif, blocks: Blocks) -> None:
    blocks.endian = exif.endian
    blocks.exif.update(exif)
    blocks.exif.update(exif.get_ifd(ExifTags.IFD.Exif))


def _read_tiff(data: bytes, blocks: Blocks) -> None:
    """Without its pixels or its version number, which Olympus and Panasonic change."""
    exif = Image.Exif()
    exif.endian = "<" if data.startswith(b"II") else ">"
    exif.bigtiff = struct.unpack_from(f"{exif.endian}H", data, 2)[0] == 43
    (offset,) = struct.unpack_from(exif.endian + ("8xQ" if exif.bigtiff else "4xL"), data)
    exif.load_from_fp(io.BytesIO(data), offset)
    with suppress(Exception):
        _read_exif(exif, blocks)
    if any(tag in exif for tag in (_XMP_TAG, _IPTC_TAG, _PHOTOSHOP_TAG)):
        _read_tiff_packets(data, blocks)


def _read_tiff_packets(data: bytes, blocks: Blocks) -> None:
    """Writers declare these bytes as any type, and Pillow then keeps only the first number."""
    import tifffile

    tags = tifffile.TiffFile(io.BytesIO(data), name="").pages.first.tags

    def stored(code: int) -> bytes:
        if (tag := tags.get(code)) is None:
            return b""
        return data[tag.valueoffset : tag.valueoffset + tag.valuebytecount]

    blocks.xmp = stored(_XMP_TAG) or blocks.xmp
    blocks.iptc = stored(_IPTC_TAG) or _iptc_within(stored(_PHOTOSHOP_TAG)) or blocks.iptc


def _read_cr3(head: bytes, blocks: Blocks) -> None:
    for box in (b"CMT1", b"CMT2"):  # each is a TIFF file with one directory
        _read_tiff(head.partition(box)[2], blocks)


def _read_jxl(data: bytes, blocks: Blocks) -> None:
    boxes = {}
    for kind, content in jxl.boxes(data):
        is_packed = kind == b"brob"  # the box's real kind, and then its content under Brotli
        boxes[content[:4] if is_packed else kind] = is_packed, content

    def unpacked(kind: bytes) -> bytes:
        import imagecodecs

        is_packed, content = boxes.get(kind, (False, b""))
        if is_packed:
            return bytes(imagecodecs.brotli_decode(content[4:], out=_MOST_UNPACKED))
        return content

    with suppress(Exception):
        blocks.xmp = unpacked(b"xml ")
    exif = unpacked(b"Exif")
    _read_tiff(exif[4 + int.from_bytes(exif[:4]) :], blocks)


def _png_profile(blocks: Blocks, kind: str) -> bytes:
    """As ImageMagick stores one: lines for its kind and its length, and then hexadecimal."""
    lines = blocks.png_text.get(f"Raw profile type {kind}", "").strip().splitlines()
    return bytes.fromhex("".join(lines[2:]))


def _iptc_within(data: bytes) -> bytes:
    """`data` is IPTC itself, or Photoshop's resources."""
    if not data.startswith(b"8BIM"):
        return data
    resource = data.partition(b"8BIM" + _IPTC_RESOURCE.to_bytes(2))[2]
    name_bytes = (int.from_bytes(resource[:1]) + 2) // 2 * 2  # with its length, and padded
    return resource[name_bytes + 4 :]


def _search_for_xmp(data: bytes) -> bytes:
    end_tag = b"</x:xmpmeta>"
    start = data.rfind(b"<x:xmpmeta")  # an edit may have left an older packet before it
    end = data.find(end_tag, start)
    return data[start : end + len(end_tag)] if 0 <= start < end else b""
