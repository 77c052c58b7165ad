"""The formats that Pillow reads."""

import io
from contextlib import suppress
from functools import cache
from typing import BinaryIO

from PIL import Image, PngImagePlugin

from veilcap.base.extras import require
from veilcap.media.formats import animation
from veilcap.media.formats.code_points import find_code_points
from veilcap.media.formats.opened import Decoded, Opened, Sides, loaded, pixel_aspect
from veilcap.media.formats.salvage import salvage

SUFFIXES = {".apng", ".avif", ".bmp", ".gif", ".heic", ".heif", ".hif", ".png", ".webp"}
SUFFIXES |= {".jfif", ".jif", ".jpe", ".jpeg", ".jpg", ".mpo", ".pbm", ".pgm", ".pnm", ".ppm"}
SUFFIXES |= {".j2c", ".j2k", ".jp2", ".jpc", ".jpf", ".jpx"}

# Photo formats only: some of Pillow's other readers start programs (EPS runs Ghostscript).
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "AVIF", "PPM", "JPEG2000")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")

_PADDING = 64  # bytes

# An editor's history, or a printer's profile, passes Pillow's limit of 1 MiB.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, 2**24)


def accepts(head: bytes) -> bool:
    return _is_heif(head) or _format_of(head) is not None


def open_file(file: BinaryIO) -> Opened:
    try:
        image = open_header(file)
    except Exception as error:
        image = _salvaged(file, error)

    size, is_jpeg, unread = image.size, image.format in ("JPEG", "MPO"), [image]

    def decode(least: Sides) -> Decoded:
        if is_jpeg:
            _refuse_padded(file)
        try:
            file.seek(0)
            return _decode(unread.pop() if unread else open_header(file), file, least)
        except MemoryError:
            raise
        except Exception as error:
            return _decode(_salvaged(file, error), file, least)

    def reduction(least: Sides) -> int:
        """What the sides are divided by."""
        most = min(size[0] // least[0], size[1] // least[1]) if is_jpeg else 1
        return next((divisor for divisor in (8, 4, 2) if divisor <= most), 1)

    return Opened(size, decode, reduction, is_jpeg)


def open_header(file: BinaryIO) -> Image.Image:
    """Not by `Image.open`, which hides the reason why a format's reader refused a file."""
    head = file.read(32)
    file.seek(0)
    if (name := _format_of(head)) is None or (_is_heif(head) and b"avif" not in head):
        require("formats", "HEIC", "pillow_heif")
        name = _register_heif()
    image: Image.Image = Image.OPEN[name][0](file, "")
    return image


def _decode(image: Image.Image, file: BinaryIO, least: Sides) -> Decoded:
    decoded = decode_reduced(image, least)
    if image.format in animation.FORMATS and getattr(image, "is_animated", False):
        decoded = decoded._replace(image=animation.representative_frame(image))
    if code_points := find_code_points(image, file):
        decoded.image.info["cicp"] = code_points
    # A fax may have been converted. In a colour photo, unequal resolutions are mostly mistakes.
    if image.mode in ("1", "L") and "dpi" in image.info:
        decoded = decoded._replace(pixel_aspect=pixel_aspect(*map(float, image.info["dpi"])))
    return decoded


def decode_reduced(image: Image.Image, least: Sides) -> Decoded:
    """A JPEG can be decoded at a half, a quarter or an eighth of its size."""
    drafted = image.draft(None, least)
    return loaded(image)._replace(extent=drafted[1][2:] if drafted else None)


def _refuse_padded(file: BinaryIO) -> None:
    """A stopped download may leave zeros in place of the rest, which would pass for pixels."""
    file.seek(-_PADDING, io.SEEK_END)
    if not any(file.read()):
        file.seek(0)
        if not (data := file.read().rstrip(b"\0")).endswith(b"\xff\xd9"):
            salvage(data)


def _salvaged(file: BinaryIO, error: Exception) -> Image.Image:
    file.seek(0)
    with suppress(Exception):
        pixels, metadata = salvage(file.read())
        image = open_header(io.BytesIO(pixels))
        image.info.update(metadata.items())
        return image
    raise error


def _is_heif(head: bytes) -> bool:
    return head[4:8] == b"ftyp" and head[8:12] in _HEIF_BRANDS


def _format_of(head: bytes) -> str | None:
    for name in _FORMATS:
        if name not in Image.OPEN:  # the common ones come without the cost of the rest
            Image.preinit() if name in ("JPEG", "PNG") else Image.init()
        if (accept := Image.OPEN[name][1]) and accept(head) is True:
            return name
    return None


@cache
def _register_heif() -> str:
    import pillow_heif

    pillow_heif.register_heif_opener()
    return "HEIF"
