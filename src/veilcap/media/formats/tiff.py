"""TIFF: its pages, and the deep kinds that Pillow misreads or refuses."""

import io
import logging
import struct
from contextlib import suppress
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image, TiffImagePlugin

from veilcap.base.extras import require
from veilcap.media.formats import raw
from veilcap.media.formats.opened import Decoded, Opened, Sides, loaded, pixel_aspect, to_8_bits

SUFFIXES = {".tif", ".tiff"}

_SENSOR_DATA = (32803, 34892)  # photometric: a colour filter array, or linear raw
_RAW_TAGS = (33422, 50706)  # CFAPattern, DNGVersion
_WHITE_IS_ZERO, _ORIENTATION, _PROFILE = 0, 274, 34675
_COLOURS = {_WHITE_IS_ZERO: 1, 1: 1, 2: 3, 5: 4}  # samples, by photometric
_MOST_SAMPLES = 16

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # it warns of any odd metadata


def accepts(head: bytes) -> bool:
    return head[:4] in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def open_file(file: BinaryIO) -> Opened:
    found = _directories(file)
    if any(x.photometric in _SENSOR_DATA or any(map(x.tags.get, _RAW_TAGS)) for x in found):
        return raw.open_file(file)
    if not found:  # Pillow puts up with other damage, or else names it
        image = _with_pillow(file)
        return Opened(image.size, lambda _: loaded(image))
    pages = [x for x in found if not (x.is_reduced or x.is_mask)] or found[:1]
    return _Tiff(file, pages).open_page(1)


class _Tiff:
    def __init__(self, file: BinaryIO, pages: list[Any]) -> None:
        self._file, self._pages = file, pages
        self._count = len(pages) + (len(pages) > 1 and _goes_on(pages[0].parent))
        self._copy: io.BytesIO | None = None

    def open_page(self, number: int) -> Opened:
        if number > len(self._pages):
            raise ValueError("it is cut short before this page")
        page = self._pages[number - 1]
        size = page.imagewidth, page.imagelength

        def decode(_: Sides) -> Decoded:
            return _with_pixel_aspect(self._decode(page), page)

        return Opened(size, decode, pages=self._count, open_page=self.open_page)

    def _decode(self, page: Any) -> Decoded:
        is_deep = np.max(page.bitspersample) > 8  # Pillow misreads several such kinds
        if is_deep and _is_cut_short(page):
            raise ValueError("it is cut short")
        if _is_cut_short(page) or page.photometric not in _COLOURS:
            return loaded(_with_pillow(self._beginning_with(page)))
        with suppress(Exception):
            if is_deep:
                return _with_tifffile(page)
        try:
            image = loaded(_with_pillow(self._beginning_with(page))).image
        except Exception:
            return _with_tifffile(page)
        if image.mode == "F" or image.mode.startswith("I"):  # which Pillow leaves as stored
            image = _as_image(np.asarray(image)[..., None], page)
        return Decoded(image)

    def _beginning_with(self, page: Any) -> BinaryIO:
        """Pillow reads the image that the header points to. One copy serves all later pages."""
        if page is page.parent.pages.first:
            return self._file
        if self._copy is None:
            self._file.seek(0)
            self._copy = io.BytesIO(self._file.read())
        position, form = (8, "Q") if page.parent.is_bigtiff else (4, "I")
        self._copy.seek(position)
        self._copy.write(struct.pack(page.parent.byteorder + form, page.offset))
        return self._copy


def _with_pixel_aspect(decoded: Decoded, page: Any) -> Decoded:
    with suppress(Exception):  # damaged metadata does not spoil the picture
        aspect = pixel_aspect(*page.get_resolution(unit="inch"))
        if page.tags.valueof(_ORIENTATION, 1) >= 5 and decoded.orientation == 1:
            aspect = 1 / aspect  # Pillow has swapped the sides already
        return decoded._replace(pixel_aspect=aspect)
    return decoded


def deep_samples(file: BinaryIO) -> NDArray[Any] | None:
    """The first image as it is stored, if it has over 8 bits."""
    pages = _directories(file)
    return _samples(pages[0]) if pages and pages[0].bitspersample > 8 else None


def _directories(file: BinaryIO) -> list[Any]:
    """Each image in the file, with those below it. As many as can be read."""
    import tifffile

    found = list[Any]()
    with suppress(Exception):
        for page in tifffile.TiffFile(file, name="").pages:
            found.append(page := page.aspage())
            with suppress(Exception):
                found += page.pages or ()
    return found


def _goes_on(tiff: Any) -> bool:
    """Whether the last page that was read points to another."""
    with suppress(Exception):
        tiff.filehandle.seek(tiff.pages.next_page_offset)
        return any(tiff.filehandle.read(tiff.tiff.offsetsize))
    return True


def _is_cut_short(page: Any) -> bool:
    ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
    return bool(max(ends, default=0) > page.parent.filehandle.size)


def _with_pillow(file: BinaryIO) -> Image.Image:
    file.seek(0)
    return TiffImagePlugin.TiffImageFile(file)


def _with_tifffile(page: Any) -> Decoded:
    return Decoded(_as_image(_samples(page), page), int(page.tags.valueof(_ORIENTATION, 1)))


def _samples(page: Any) -> NDArray[Any]:
    if page.samplesperpixel * page.imagedepth > _MOST_SAMPLES:
        raise ValueError(f"a pixel has more than {_MOST_SAMPLES} samples")
    try:
        values = page.asarray(squeeze=False, maxworkers=1)
    except Exception as error:
        if "imagecodecs" in str(error):
            require("formats", "This kind of TIFF", "imagecodecs")
        raise
    # From (planes, depth, height, width, samples), with the samples in the first or the last.
    last: NDArray[Any] = np.moveaxis(values[:, 0], 0, -1)
    return last.reshape(page.imagelength, page.imagewidth, -1)


def _as_image(values: Any, page: Any) -> Image.Image:
    count = _COLOURS[page.photometric]
    has_alpha = count < 4 and page.extrasamples[:1] in ((1,), (2,))
    levels = to_8_bits(values[..., : count + has_alpha], page.bitspersample)
    if page.photometric == _WHITE_IS_ZERO:
        levels[..., 0] = 255 - levels[..., 0]
    mode = {1: "L", 3: "RGB", 4: "CMYK"}[count] + "A" * has_alpha
    image = Image.frombytes(mode, levels.shape[1::-1], levels.tobytes())
    image.info["icc_profile"] = page.tags.valueof(_PROFILE)
    return image
