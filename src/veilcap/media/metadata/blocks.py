"""A file's blocks of metadata, whichever format held them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime

from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag

from veilcap.base.errors import VeilcapError
from veilcap.media.metadata.maker_dates import reconyx_date
from veilcap.media.metadata.spans import Span
from veilcap.media.metadata.tiff_tags import Tags, Tiff

_IPTC_RESOURCE = b"8BIM\x04\x04"  # among Photoshop's image resources
_EXIF_START = b"Exif\0\0"
_MOST_BLOCKS = 4  # of EXIF, and of XMP, so that a file cannot have one stretch read without end


@contextmanager
def despite_damage() -> Iterator[None]:
    """Damage ends one block, and what was found so far counts. A file's own faults are raised."""
    try:
        yield
    except VeilcapError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno:  # of the disk, and not of a decoder
            raise


@dataclass
class Blocks:
    """Where a file has two of a kind, the first counts. Tags are read while the file is open."""

    exif: Tags = field(default_factory=dict)  # the main directory's tags, and EXIF's own
    gps: Tags = field(default_factory=dict)
    xmp: list[bytes] = field(default_factory=list)  # a JPEG may have a second, extended packet
    iptc: bytes = b""
    named: dict[str, bytes] = field(default_factory=dict)  # a PNG's or PDF's texts, by their keys
    comments: list[bytes] = field(default_factory=list)  # of a JPEG, a GIF or a JPEG 2000
    maker_date: datetime | None = None
    _exif_blocks: int = 0

    def add_xmp(self, span: Span) -> None:
        if len(self.xmp) < _MOST_BLOCKS:
            self.xmp.append(span.read())

    def add_exif(self, span: Span) -> None:
        """`span` is a TIFF structure, or one after the word "Exif"."""
        self._exif_blocks += 1
        if self._exif_blocks > _MOST_BLOCKS:
            return
        with despite_damage():
            if span.read(0, 5) == _EXIF_START[:5]:
                span = span.part(len(_EXIF_START))
            tiff = Tiff(span)
            main = tiff.directory(tiff.first)

            def below(pointer: int) -> Tags:
                offsets = main[pointer].numbers() if pointer in main else []
                return tiff.directory(int(offsets[0])) if offsets else {}

            self.exif = main | below(IFD.Exif) | self.exif
            self.gps = self.gps or below(IFD.GPSInfo)
            if Tag.XMLPacket in main:
                self.add_xmp(main[Tag.XMLPacket].stored)
            for tag in (Tag.IPTCNAA, Tag.ImageResources):
                if tag in main:
                    self.add_iptc(main[tag].stored.read())
            if Tag.MakerNote in self.exif:
                self.maker_date = reconyx_date(self.exif[Tag.MakerNote].stored) or self.maker_date

    def add_gps(self, span: Span) -> None:
        """`span` is a TIFF structure whose first directory is the position's."""
        tiff = Tiff(span)
        self.gps = tiff.directory(tiff.first)

    def add_iptc(self, data: bytes) -> None:
        """`data` is IPTC itself, or Photoshop's resources."""
        if not data.startswith(b"\x1c"):
            resource = data.partition(_IPTC_RESOURCE)[2]
            name_bytes = (int.from_bytes(resource[:1]) + 2) // 2 * 2  # with its length, and padded
            data = resource[name_bytes + 4 :]
        self.iptc = self.iptc or data
