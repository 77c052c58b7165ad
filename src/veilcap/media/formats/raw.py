"""Camera RAW, by LibRaw: the camera's preview if it is large enough, or else the sensor's data."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from PIL import Image

from veilcap.base.extras import require
from veilcap.media.formats import common
from veilcap.media.formats.opened import Decoded, Opened, Sides

SUFFIXES = {".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".iiq", ".kdc", ".mrw"}
SUFFIXES |= {".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srf", ".srw"}

_STARTS = (b"FUJIFILMCCD-RAW", b"IIRO", b"IIRS", b"MMOR", b"IIU\0", b"\0MRM")
_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)  # by LibRaw's `flip`
_CROPPED = 0.97  # a preview of full size lacks the sensor's rim


def accepts(head: bytes) -> bool:
    """Other RAW files are TIFFs, whose reader hands them over."""
    is_canon = (
        head[4:12] == b"ftypcrx "
        or head[:11] == b"II*\0\x10\0\0\0CR\2"
        or head[6:14] == b"HEAPCCDR"
    )
    return is_canon or head.startswith(_STARTS) or (head[8:12], head[13:16]) == (b"IIII", b"waR")


def open_file(file: BinaryIO) -> Opened:
    with _opened(file) as raw:
        size, orientation = (raw.sizes.width, raw.sizes.height), _ORIENTATIONS[raw.sizes.flip]

    def decode(least: Sides) -> Decoded:
        with suppress(Exception):
            image = open_preview(file)
            if _CROPPED * max(least) <= max(image.size) <= 2 * max(size):
                return common.decode_reduced(image, least)._replace(orientation=orientation)
        with _opened(file) as raw:
            half = all(2 * wanted <= side for wanted, side in zip(least, size, strict=True))
            pixels = raw.postprocess(use_camera_wb=True, half_size=half, user_flip=0)
        return Decoded(Image.fromarray(pixels), orientation)

    return Opened(size, decode, reduction=lambda least: least)


def open_preview(file: BinaryIO) -> Image.Image:
    with _opened(file) as raw:
        data = raw.extract_thumb().data
    is_jpeg = isinstance(data, bytes)
    return common.open_header(io.BytesIO(data)) if is_jpeg else Image.fromarray(data)


@contextmanager
def _opened(file: BinaryIO) -> Iterator[Any]:
    require("formats", "Camera RAW", "rawpy")
    import rawpy

    file.seek(0)
    try:
        with rawpy.imread(file) as raw:
            yield raw
    except rawpy.LibRawError as error:
        cause = b" ".join(x for x in error.args if isinstance(x, bytes)).decode() or error
        raise ValueError(f"it is camera RAW that LibRaw cannot decode: {cause}") from error
