"""Which library reads which picture. A file is told by its content, and never by its name."""

from types import ModuleType
from typing import BinaryIO

from veilcap.media.formats import common, jxl, pdf, raw, tiff
from veilcap.media.formats.opened import Opened, check_size
from veilcap.storage.sources import Source

_FAMILIES = (raw, tiff, jxl, common, pdf)  # RAW first, since some RAW files begin as TIFFs do
_HEAD_BYTES = 1024

# In these, a folder often holds the original of a photo that lies beside it.
ORIGINAL_SUFFIXES = frozenset({*raw.SUFFIXES, *pdf.SUFFIXES})
PHOTO_SUFFIXES = frozenset(suffix for family in _FAMILIES for suffix in family.SUFFIXES)


def is_picture(source: Source) -> bool:
    return _family_of(source.read(_HEAD_BYTES)) is not None


def _family_of(head: bytes) -> ModuleType | None:
    return next((family for family in _FAMILIES if family.accepts(head)), None)


def open_picture(file: BinaryIO) -> Opened:
    """Read the header. No pixels are decoded yet."""
    head = file.read(_HEAD_BYTES)
    file.seek(0)
    if (family := _family_of(head)) is None:
        raise ValueError("it is in no format that veilcap reads" if head else "the file is empty")
    opened: Opened = family.open_file(file)
    return check_size(opened)
