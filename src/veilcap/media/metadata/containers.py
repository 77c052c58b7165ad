"""Where each format keeps its EXIF, XMP and IPTC. The pixels between them are skipped."""

import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from veilcap.base.errors import VeilcapError
from veilcap.media.formats import pdf
from veilcap.media.metadata.blocks import Blocks, despite_damage
from veilcap.media.metadata.boxes import read_boxes, read_jp2_comments
from veilcap.media.metadata.maker_dates import ciff_date, flir_date, is_ciff, segment_date
from veilcap.media.metadata.spans import MAX_BLOCK_BYTES, Span
from veilcap.media.metadata.xmp_fields import packets_within
from veilcap.storage.sources import Source

_MOST_CHUNKS = 2**17
_SEARCHED_BYTES = 2**21  # at each end of a file
_XMP, _EXTENDED_XMP = b"http://ns.adobe.com/xap/1.0/\0", b"http://ns.adobe.com/xmp/extension/\0"
_PHOTOSHOP = b"Photoshop 3.0\0"
_APP1, _APP13, _COMMENT, _START_OF_SCAN, _END_OF_IMAGE = 0xE1, 0xED, 0xFE, 0xDA, 0xD9
_OLDEST_CAMERAS = (0xE0, _APP1, 0xEC)  # the markers that they used
_PANASONIC_PREVIEW = 0x2E  # a tag that holds a whole JPEG file


@contextmanager
def blocks_of(source: Source) -> Iterator[Blocks]:
    """The file stays open meanwhile, since a tag is read only when it is asked for."""
    try:
        with source.open() as file:
            yield _read_blocks(Span.of(file))
    except OSError as error:
        raise VeilcapError(f"{source.name}: cannot be read ({error.strerror})") from error


def _read_blocks(file: Span) -> Blocks:
    """A format is told by its content."""
    blocks, head = Blocks(), file.read(0, 1024)
    with despite_damage():
        if head.startswith(b"\xff\xd8"):
            _read_jpeg(file, blocks)
        elif head.startswith(b"\x89PNG"):
            _read_png(file, blocks)
        elif head.startswith(b"RIFF") and head[8:12] == b"WEBP":
            _read_webp(file, blocks)
        elif head.startswith(b"GIF8"):
            _read_gif(file, blocks)
        elif head[4:8] in (b"ftyp", b"JXL ", b"jP  "):
            read_boxes(file, blocks)
        elif head.startswith(b"\xff\x4f"):
            read_jp2_comments(file, blocks)
        elif head.startswith(b"FUJIFILMCCD-RAW"):  # its metadata is that of its preview
            _read_jpeg(file.part(file.number(84, 4), file.number(88, 4)), blocks)
        elif head.startswith(b"\0MRM"):
            _read_minolta(file, blocks)
        elif is_ciff(head):
            _search_for_xmp(_ends(file), blocks)
            blocks.maker_date = ciff_date(file)
        elif head.startswith((b"II", b"MM")):
            blocks.add_exif(file)
            if head.startswith(b"IIU") and _PANASONIC_PREVIEW in blocks.exif:
                _read_jpeg(blocks.exif[_PANASONIC_PREVIEW].stored, blocks)
        elif pdf.accepts(head):
            _read_pdf(file, blocks)
    return blocks


def _read_jpeg(file: Span, blocks: Blocks) -> None:
    resources, extended, thermal = [], {}, []
    for marker, segment in _jpeg_segments(file):
        head = segment.read(0, len(_EXTENDED_XMP))
        if marker == _COMMENT:
            blocks.comments.append(segment.read())
        elif marker == _APP13 and head.startswith(_PHOTOSHOP):
            resources.append(segment.read(len(_PHOTOSHOP)))
        elif marker == _APP1 and head.startswith(b"Exif\0"):
            # Some cameras point past the segment's end, so the rest of the file goes with it.
            blocks.add_exif(file.part(segment.start - file.start))
        elif marker == _APP1 and head.startswith(_XMP):
            blocks.add_xmp(segment.part(len(_XMP)))
        elif marker == _APP1 and head.startswith(b"FLIR\0"):
            thermal.append(segment.read(8))
        elif marker == _APP1 and head == _EXTENDED_XMP:
            piece = segment.part(len(head) + 32)  # after a digest: the whole length, and an offset
            if piece.number(0, 4) <= MAX_BLOCK_BYTES:
                extended[piece.number(4, 4)] = piece.read(8)
        elif marker in _OLDEST_CAMERAS and not blocks.maker_date:
            with despite_damage():
                blocks.maker_date = segment_date(segment)
    blocks.add_iptc(b"".join(resources))
    if extended:
        blocks.add_xmp(Span.of(b"".join(extended[offset] for offset in sorted(extended))))
    if thermal:
        blocks.maker_date = flir_date(Span.of(b"".join(thermal)))


def _jpeg_segments(file: Span) -> Iterator[tuple[int, Span]]:
    at = 2
    for _ in range(_MOST_CHUNKS):
        if len(head := file.read(at, 4)) < 4:
            return
        marker, length = head[1], int.from_bytes(head[2:])
        if head[0] != 0xFF or marker in (0, 0xFF):  # decoders pass over stray bytes, too
            at += 1 + len(file.read(at + 1, 256).partition(b"\xff")[0])
        elif marker in (_START_OF_SCAN, _END_OF_IMAGE):
            return
        else:
            yield marker, file.part(at + 4, length - 2)
            at += 2 + length


def _read_png(file: Span, blocks: Blocks) -> None:
    at, room = 8, 4 * MAX_BLOCK_BYTES  # for all its texts, once they are unpacked
    for _ in range(_MOST_CHUNKS):
        length, kind = struct.unpack(">I4s", file.read(at, 8))
        chunk, at = file.part(at + 8, length), at + length + 12
        if kind == b"IEND" or not kind.isalpha() or room <= 0:
            return
        if kind in (b"eXIf", b"exIf"):
            blocks.add_exif(chunk)
        elif kind in (b"tEXt", b"zTXt", b"iTXt"):
            with despite_damage():
                keyword, text = _png_text(kind, chunk.read())
                room -= len(text)
                _add_png_text(keyword, text, blocks)


def _png_text(kind: bytes, chunk: bytes) -> tuple[str, bytes]:
    keyword, _, text = chunk.partition(b"\0")
    is_packed = kind == b"zTXt"
    if is_packed:
        text = text[1:]
    elif kind == b"iTXt":  # two bytes on compression, a language, and the keyword's translation
        is_packed, text = text[0] == 1, text[2:].split(b"\0", 2)[2]
    if is_packed:
        text = zlib.decompressobj().decompress(text, MAX_BLOCK_BYTES)
    return keyword.decode("latin-1").lower(), text


def _add_png_text(keyword: str, text: bytes, blocks: Blocks) -> None:
    if keyword == "xml:com.adobe.xmp":
        blocks.add_xmp(Span.of(text))
    elif (kind := keyword.removeprefix("raw profile type ")) == keyword:
        blocks.named.setdefault(keyword, text)
    else:  # as ImageMagick stores a block: lines for its kind and its length, then hexadecimal
        data = bytes.fromhex(text.lstrip(b"\n").split(b"\n", 2)[2].decode())
        if kind == "xmp":
            blocks.add_xmp(Span.of(data))
        elif kind in ("iptc", "8bim"):
            blocks.add_iptc(data)
        elif kind in ("exif", "app1"):
            blocks.add_exif(Span.of(data))


def _read_webp(file: Span, blocks: Blocks) -> None:
    at = 12
    for _ in range(_MOST_CHUNKS):  # or until the file ends, which `struct` reports
        kind, length = struct.unpack("<4sI", file.read(at, 8))
        chunk, at = file.part(at + 8, length), at + 8 + length + length % 2
        if kind == b"EXIF":
            blocks.add_exif(chunk)
        elif kind == b"XMP ":
            blocks.add_xmp(chunk)


def _read_gif(file: Span, blocks: Blocks) -> None:
    """Its comments before the first picture, and its XMP, which is not cut into pieces."""
    _search_for_xmp(_ends(file), blocks)
    flags = file.number(10, 1)
    at = 13 + (6 << (flags & 7) if flags & 0x80 else 0)  # past the palette
    while file.read(at, 1) == b"!" and at < _SEARCHED_BYTES:
        is_comment, at, pieces = file.number(at + 1, 1) == _COMMENT, at + 2, []
        while (length := file.number(at, 1)) and at < _SEARCHED_BYTES:
            pieces.append(file.read(at + 1, length))
            at += 1 + length
        at += 1
        if is_comment:
            blocks.comments.append(b"".join(pieces))


def _read_minolta(file: Span, blocks: Blocks) -> None:
    at, end = 8, min(file.number(4, 4), file.length, _MOST_CHUNKS)
    while at < end:
        length = file.number(at + 4, 4)
        if file.read(at, 4) == b"\0TTW":
            blocks.add_exif(file.part(at + 8))
        at += 8 + length


def _read_pdf(file: Span, blocks: Blocks) -> None:
    for key, text in pdf.read_properties(file.file).items():
        blocks.named[key.lower()] = text.encode(errors="replace")
    _search_for_xmp(_pdf_metadata_objects(_ends(file)), blocks)


def _pdf_metadata_objects(data: bytes) -> bytes:
    """PDFium does not give the document's XMP, and the pictures on its pages may have some too."""
    objects = data.split(b"endobj")
    catalogs = [x for x in objects if re.search(rb"/Type\s*/Catalog", x)]
    if catalogs and (reference := re.search(rb"/Metadata\s+(\d{1,10})\s", catalogs[-1])):
        sign = re.compile(rb"\s%b\s+\d+\s+obj" % reference[1])
    else:  # the catalog is compressed, or far from the ends
        sign = re.compile(rb"http://ns\.adobe\.com/pdf/1\.3/|application/pdf")
    return b"".join(filter(sign.search, objects))


def _ends(file: Span) -> bytes:
    """Programs put XMP near the start or the end of a file."""
    start = file.read(0, _SEARCHED_BYTES)
    return start + file.read(max(file.length - _SEARCHED_BYTES, len(start)))


def _search_for_xmp(data: bytes, blocks: Blocks) -> None:
    """XMP is made to be found so. The last packet counts, since an edit may leave older ones."""
    if packets := packets_within(data):
        blocks.add_xmp(Span.of(packets[-1]))
