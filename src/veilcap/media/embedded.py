"""A photo's own metadata: the words that people have put there, and when it was taken."""

import io
import re
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple, cast

from PIL import ExifTags, Image, IptcImagePlugin
from PIL.ImageFile import ImageFile

from veilcap.media.formats import jxl, raw
from veilcap.media.xmp import Packet

_EXIF_WORDS = (ExifTags.Base.ImageDescription, ExifTags.Base.XPComment, ExifTags.Base.XPTitle)
_EXIF_DATES = (ExifTags.Base.DateTimeOriginal, ExifTags.Base.DateTimeDigitized)
_IPTC_CAPTION = (2, 120)


class OwnWords(NamedTuple):
    has_description: bool = False
    has_alt_text: bool = False


def find_own_words(data: bytes) -> OwnWords:
    """In XMP, EXIF, IPTC or a PNG's text. Damaged metadata holds none, and fails no photo."""
    texts: list[object] = []
    alt_text = ""
    with suppress(Exception), _with_metadata(data) as image:
        with suppress(Exception):  # this also reads what follows a PNG's pixels
            texts.append(getattr(image, "text", {}).get("Description"))
        with suppress(Exception):
            texts += map(image.getexif().get, _EXIF_WORDS)
            comment = image.getexif().get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.UserComment]
            texts.append(comment[8:] if isinstance(comment, bytes) else comment)  # after its coding
        with suppress(Exception):
            texts.append(
                (IptcImagePlugin.getiptcinfo(cast(ImageFile, image)) or {}).get(_IPTC_CAPTION)
            )
        packet = Packet(image.info["xmp"], "")
        texts.append(packet.description)
        alt_text = packet.alt_text
    return OwnWords(any(map(_says_something, texts)), bool(alt_text))


def find_date_taken(data: bytes) -> str | None:
    """As 2024-05-17T14:03:00, by the camera's clock. From EXIF, or else XMP."""
    texts: list[object] = []
    with suppress(Exception), _with_metadata(data) as image:
        with suppress(Exception):
            texts += map(image.getexif().get_ifd(ExifTags.IFD.Exif).get, _EXIF_DATES)
        texts.append(Packet(image.info["xmp"], "").date_taken)
    for text in filter(None, texts):
        with suppress(ValueError, TypeError):  # a camera whose clock is not set writes zeros
            year, month, day, hour, minute, second = [
                *map(int, re.findall(r"\d+", str(text))),
                0,
                0,
                0,
            ][:6]
            return datetime(year, month, day, hour, minute, second).isoformat()
    return None


def _with_metadata(data: bytes) -> Image.Image:
    """Where Pillow cannot open a file, it is handed the parts that hold the metadata."""
    with suppress(Exception):
        return Image.open(io.BytesIO(data))
    if raw.accepts(data[:16]):
        return raw.open_preview(io.BytesIO(data))
    boxes, image = dict(jxl.boxes(data)), Image.new("L", (1, 1))
    image.info |= {"exif": boxes.get(b"Exif", b"")[4:], "xmp": boxes.get(b"xml ", b"")}
    return image


def _says_something(text: object) -> bool:
    text = text.decode("latin-1") if isinstance(text, bytes) else text
    return bool(text and str(text).strip("\0 \t\r\n"))
