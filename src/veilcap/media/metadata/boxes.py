"""The metadata of formats that are made of boxes: HEIC, AVIF, CR3, JPEG XL and JPEG 2000."""

from collections.abc import Iterator
from itertools import islice
from uuid import UUID

from veilcap.media.metadata.blocks import Blocks, despite_damage
from veilcap.media.metadata.spans import MAX_BLOCK_BYTES, Span

_MOST_BOXES, _MOST_ITEMS = 2**16, 8
_XMP = UUID("be7acfcb-97a9-42e8-9c71-999491e3afac").bytes
_CANON = UUID("85c0b687-820f-11e0-8111-f4ce462b6a48").bytes
_JP2_IPTC = UUID("33c7a4d2-b81d-4723-a0ba-f1a3e097ad38").bytes
_JP2_EXIF = b"JpgTiffExif->JP2"
_JP2_COMMENT, _JP2_FIRST_TILE = 0xFF64, 0xFF90


def read_boxes(file: Span, blocks: Blocks) -> None:
    seen = set()
    for kind, box in _boxes(file):
        is_packed = kind == b"brob"  # the box's real kind, and then its content under Brotli
        kind = box.read(0, 4) if is_packed else kind
        if kind in seen and kind != b"uuid":
            continue
        seen.add(kind)
        with despite_damage():
            if not is_packed:
                _read_box(kind, box, blocks)
            elif kind in (b"Exif", b"xml "):
                _read_box(kind, _unpacked(box.read(4)), blocks)


def _boxes(span: Span) -> Iterator[tuple[bytes, Span]]:
    at = 0
    for _ in range(_MOST_BOXES):
        if len(head := span.read(at, 8)) < 8:
            return
        length, start = int.from_bytes(head[:4]) or span.length - at, 8
        if length == 1:
            length, start = span.number(at + 8, 8), 16
        yield head[4:], span.part(at + start, length - start)
        at += max(length, start)


def _read_box(kind: bytes, box: Span, blocks: Blocks) -> None:
    if kind == b"Exif":  # it starts with the offset of its TIFF structure
        has_offset = not box.read(0, 4).startswith((b"II", b"MM", b"Exif"))
        blocks.add_exif(box.part(4 + box.number(0, 4)) if has_offset else box)
    elif kind == b"xml ":
        blocks.add_xmp(box)
    elif kind == b"uuid":
        _read_uuid(box, blocks)
    elif kind == b"moov":
        for inner_kind, inner in _boxes(box):
            if inner_kind == b"uuid":
                _read_uuid(inner, blocks)
    elif kind == b"meta":
        for item_kind, item in islice(_items(box), _MOST_ITEMS):
            _read_box(item_kind, item, blocks)
    elif kind == b"jp2c":
        read_jp2_comments(box, blocks)


def _unpacked(data: bytes) -> Span:
    import imagecodecs

    return Span.of(bytes(imagecodecs.brotli_decode(data, out=MAX_BLOCK_BYTES)))


def _read_uuid(box: Span, blocks: Blocks) -> None:
    name, content = box.read(0, 16), box.part(16)
    if name == _XMP:
        blocks.add_xmp(content)
    elif name == _JP2_EXIF:
        blocks.add_exif(content)
    elif name == _JP2_IPTC:
        blocks.add_iptc(content.read())
    elif name == _CANON:
        for kind, tiff in _boxes(content):  # each is a TIFF structure with one directory
            if kind in (b"CMT1", b"CMT2"):
                blocks.add_exif(tiff)
            elif kind == b"CMT4":
                blocks.add_gps(tiff)


def read_jp2_comments(stream: Span, blocks: Blocks) -> None:
    at = 2
    for _ in range(_MOST_BOXES):
        marker, length = stream.number(at, 2), stream.number(at + 2, 2)
        if marker <= 0xFF00 or marker == _JP2_FIRST_TILE:
            return
        if marker == _JP2_COMMENT:
            blocks.comments.append(stream.read(at + 6, length - 4))
        at += 2 + length


class _Fields:
    """Reads a box's numbers in their order."""

    def __init__(self, box: Span) -> None:
        self._data, self._at = box.read(), 4  # after its version and its flags
        self.version = self._data[0]

    def take(self, size: int) -> int:
        if (end := self._at + size) > len(self._data):
            raise ValueError("the box is cut short")
        start, self._at = self._at, end
        return int.from_bytes(self._data[start:end])


def _items(meta: Span) -> Iterator[tuple[bytes, Span]]:
    """The EXIF and XMP items of a HEIC or AVIF file, each with the kind that its box would have."""
    parts = dict(_boxes(meta.part(4)))
    kinds = {}
    table = parts[b"iinf"]
    for _, entry in _boxes(table.part(8 if table.number(0, 1) else 6)):
        size = 4 if entry.number(0, 1) > 2 else 2
        item, about = entry.number(4, size), entry.read(6 + size, 256)
        if about.startswith(b"Exif"):
            kinds[item] = b"Exif"
        elif about.startswith(b"mime") and b"application/rdf+xml" in about:
            kinds[item] = b"xml "
    for item, is_inline, extents in _locations(parts[b"iloc"]):
        if item in kinds and extents:
            holder = parts[b"idat"] if is_inline else Span.of(meta.file)
            pieces = [holder.part(offset, length or None) for offset, length in extents]
            if len(pieces) == 1:
                yield kinds[item], pieces[0]
            elif sum(piece.length for piece in pieces) <= MAX_BLOCK_BYTES:
                yield kinds[item], Span.of(b"".join(piece.read() for piece in pieces))


def _locations(iloc: Span) -> Iterator[tuple[int, bool, list[tuple[int, int]]]]:
    """Each item, whether it lies in the box "idat", and the offsets and lengths of its pieces."""
    fields = _Fields(iloc)
    offset_size, length_size = divmod(fields.take(1), 16)
    base_size, index_size = divmod(fields.take(1), 16)
    item_size = 4 if fields.version == 2 else 2
    for _ in range(fields.take(item_size)):
        item = fields.take(item_size)
        is_inline = fields.version > 0 and fields.take(2) % 16 == 1
        fields.take(2)  # the file that holds it
        base, count, extents = fields.take(base_size), fields.take(2), []
        for _ in range(count if length_size else min(count, 1)):
            fields.take(index_size if fields.version else 0)
            extents.append((base + fields.take(offset_size), fields.take(length_size)))
        yield item, is_inline, extents
