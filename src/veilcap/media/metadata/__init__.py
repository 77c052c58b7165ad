"""The one reader of what files say of themselves: EXIF, XMP and IPTC, in every format.

containers, boxes      find a format's blocks of metadata, without reading its pixels
older_fields           EXIF, IPTC, comments, and a PNG's or a PDF's texts
maker_dates            the private clocks of a few cameras
xmp_fields             XMP
dates, places, texts   give the values one form
reading, record        choose among the fields, and among a file's several accounts
"""

from veilcap.media.metadata.own_words import OwnWords, find_own_words
from veilcap.media.metadata.reading import from_tags, from_xmp, read_metadata
from veilcap.media.metadata.record import Metadata, merged

__all__ = [
    "Metadata",
    "OwnWords",
    "find_own_words",
    "from_tags",
    "from_xmp",
    "merged",
    "read_metadata",
]
