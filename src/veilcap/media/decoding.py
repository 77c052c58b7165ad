"""Any photo → upright 8-bit sRGB. Training, captioning and encryption all come through here."""

import io
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from veilcap.base.errors import FormatError, VeilcapError
from veilcap.base.extras import MissingExtraError
from veilcap.base.files import StrPath
from veilcap.media.colours import to_srgb
from veilcap.media.formats import open_picture
from veilcap.media.formats.opened import (
    MAX_PIXELS,
    Decoded,
    Opened,
    Sides,
    TooLargeError,
    check_size,
    loaded,
)
from veilcap.storage.sources import Source

Pixels = NDArray[np.uint8]  # (height, width, 3)
Field = NDArray[np.complex64]  # (..., height, width): an optical ciphertext, left unopened
Picture: TypeAlias = Pixels | Field  # what a model takes
Photo: TypeAlias = StrPath | bytes | Image.Image | NDArray[np.uint8]

DRAFT_MARGIN = 1.5  # the bilinear filter still gets this many pixels for each that it makes
# A reduced decoding gives slightly other pixels than a resized array. Up to here it saves little.
_MOST_DECODED_WHOLE = 2**20
_GIVEN = "the given image"

# Pillow's own guard would refuse the 200-megapixel photos of today's phones.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)

_TURNS = {  # by EXIF orientation; 5 to 8 swap height and width
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class Within(NamedTuple):
    """As a size: keep the shape, and shrink if need be until the longer side is this.

    Pixels that are not square, as a fax's, are made so.
    """

    longest: int


Size: TypeAlias = int | Within | None  # a number is the side of a square to squash a photo into


def read_photo(data: bytes, name: str, size: Size = None, page: int = 1) -> Pixels:
    """Decode a photo, and resize it (bilinear) if a size is given.

    The format is told by content. An animation gives one frame, which is mostly its first.
    """
    with explained(name):
        opened = open_picture(io.BytesIO(data)).at_page(page)
        return to_pixels(opened.decode(_with_margin(opened.size, size)), size)


def as_pixels(photo: Photo | Source, size: Size = None, page: int = 1) -> Pixels:
    """`read_photo` for a file, its bytes, a Pillow image or a uint8 array."""
    if isinstance(photo, str | os.PathLike):
        photo = Source(os.fspath(photo), Path(photo))
    if isinstance(photo, Source):
        if (source := photo.loaded()).size is None:  # too large to read on trust
            read_extent(source)
        return read_photo(source.read(), source.name, size, page)
    if isinstance(photo, bytes):
        return read_photo(photo, "the given bytes", size, page)
    with explained(_GIVEN):
        opened = open_in_memory(photo)
        return to_pixels(opened.decode(opened.size), size)


def open_file(file: BinaryIO, name: str) -> Opened:
    """Read the header. No pixels are decoded yet."""
    with explained(name):
        return open_picture(file)


def open_in_memory(photo: object) -> Opened:
    """A Pillow image or a uint8 array."""
    with explained(_GIVEN):
        image = photo if isinstance(photo, Image.Image) else _from_array(photo)
        return check_size(Opened(image.size, lambda _: loaded(image)))


def unread_file(photo: object) -> bytes | None:
    """The JPEG file behind a Pillow image that was only opened, so that it is read as a path is."""
    if not isinstance(photo, JpegImageFile) or photo.fp is None or photo.fp.closed:
        return None
    if not photo.tile or photo.decoderconfig or photo.tell():  # loaded, drafted, or a later frame
        return None
    position = photo.fp.tell()
    photo.fp.seek(0)
    data = photo.fp.read()
    photo.fp.seek(position)
    return data


def least_sides(opened: Opened, size: Size, decoded_at: Sequence[Size] = ()) -> Sides:
    """How large to decode a picture for `size`, or so as to cover all of `decoded_at`."""
    width, height = opened.size
    if opened.is_jpeg and width * height <= _MOST_DECODED_WHOLE:
        return opened.size
    if not decoded_at:
        return _with_margin(opened.size, size)
    widths, heights = zip(*(_sides(opened.size, each) for each in decoded_at), strict=True)
    return max(widths), max(heights)


def _with_margin(now: Sides, size: Size) -> Sides:
    margin = 1 if size is None else DRAFT_MARGIN
    width, height = _sides(now, size)
    return round(width * margin), round(height * margin)


class Extent(NamedTuple):
    height: int  # as stored, before any turn
    width: int
    pages: int


def read_extent(source: Source) -> Extent:
    """From a photo's header, without decoding it."""
    with explained(source.name), source.open() as file:
        opened = open_picture(file)
        return Extent(opened.size[1], opened.size[0], opened.pages)


def as_planes(picture: Picture) -> NDArray[np.float32]:
    """(3, size, size) pixels in 0-1, or (6, size, size) amplitudes and phases."""
    if np.iscomplexobj(picture):
        planes: NDArray[np.float32] = np.concatenate([np.abs(picture), np.angle(picture)])
    else:
        planes = np.divide(np.ascontiguousarray(picture.transpose(2, 0, 1)), 255, dtype=np.float32)
    return planes


def encode_picture(
    pixels: Pixels, file_format: str, longest: int | None = None, quality: int = 85
) -> bytes:
    """A file's bytes from (height, width, 1 or 3), shrunk if need be to `longest` a side."""
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    if longest:
        image.thumbnail((longest, longest))
    buffer = io.BytesIO()
    image.save(buffer, file_format, quality=quality)
    return buffer.getvalue()


def _resized(image: Image.Image, sides: Sides) -> Image.Image:
    return image if image.size == sides else image.resize(sides, Image.Resampling.BILINEAR)


def _sides(now: tuple[int, int], size: Size) -> tuple[int, int]:
    if not isinstance(size, Within):
        return now if size is None else (size, size)
    factor = min(size.longest / max(now), 1)
    return max(round(now[0] * factor), 1), max(round(now[1] * factor), 1)


@contextmanager
def explained(name: str) -> Iterator[None]:
    try:
        yield
    except (MissingExtraError, TooLargeError) as error:
        raise FormatError(f"{name}: {error}") from None
    except VeilcapError:
        raise
    except Image.DecompressionBombError as error:
        raise FormatError(f"{name}: past the limit of {MAX_PIXELS:,} pixels") from error
    except Exception as error:  # decoders raise errors of many types for damaged files
        cause = " ".join(str(error).split()) or type(error).__name__
        raise FormatError(f"{name}: not a readable photo ({cause})") from error


def _from_array(array: object) -> Image.Image:
    if not isinstance(array, np.ndarray):
        raise FormatError(
            f"expected a path, bytes, a Pillow image or an array, but got {type(array).__name__}"
        )
    if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,), (4,)):
        raise FormatError(
            "expected a uint8 array of (height, width) or (height, width, 1, 3 or 4), "
            f"but got {array.dtype} of {array.shape}"
        )
    return Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)


def to_pixels(decoded: Decoded, size: Size) -> Pixels:
    image, turn = decoded.image, _TURNS.get(decoded.orientation)
    width, height = image.size
    if isinstance(size, Within):
        width = round(width / min(decoded.pixel_aspect, 1))
        height = round(height * max(decoded.pixel_aspect, 1))
    sides = _sides((width, height), size)
    if image.mode in ("RGB", "L") and not image.has_transparency_data:
        image = _resized(image, sides)  # first, since a profile costs more than decoding does
    image = to_srgb(image)
    if turn is not None:
        image = image.transpose(turn)
        sides = sides[::-1] if decoded.orientation >= 5 else sides
    return np.asarray(_resized(image, sides))
