"""A decoded frame as a picture like any other: in sRGB, with square pixels and its turn."""

import struct
from fractions import Fraction
from typing import Any

import av
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray
from PIL import Image

from veilcap.media.formats.opened import Decoded, Opened, Sides
from veilcap.media.tone_mapping import differs_from_srgb, tone_map

# EXIF's numbers, by the display matrix (a, b, c, d), which moves (x, y) to (ax + cy, bx + dy).
_ORIENTATIONS = {
    (-1, 0, 0, 1): 2,
    (-1, 0, 0, -1): 3,
    (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6,
    (0, -1, -1, 0): 7,
    (0, -1, 1, 0): 8,
}
_MOST_STRETCH = 4  # a pixel that is said to be longer than this is taken for a square one


def to_rgb(
    frame: av.VideoFrame, size: Sides, layout: str, scaler: VideoReformatter, interpolation: str
) -> NDArray[Any]:
    """(height, width, 3), with the primaries and the transfer function that the frame has."""
    scaled = scaler.reformat(frame, *size, layout, interpolation=interpolation, threads=1)
    return scaled.to_ndarray()


def as_opened(frame: av.VideoFrame, pixel_aspect: Fraction | None) -> Opened:
    """`pixel_aspect` is a pixel's width over its height."""
    width, height = frame.width, frame.height
    if pixel_aspect and 1 / _MOST_STRETCH <= pixel_aspect <= _MOST_STRETCH:
        width = max(round(width * pixel_aspect), 1)

    def reduction(least: Sides) -> int:
        """What the sides are divided by."""
        return max(min(width // least[0], height // least[1]), 1)

    def decode(least: Sides) -> Decoded:
        divisor = reduction(least)
        return Decoded(_image(frame, (width // divisor, height // divisor)), _orientation(frame))

    return Opened((width, height), decode, reduction)


def _image(frame: av.VideoFrame, size: Sides) -> Image.Image:
    if frame.interlaced_frame and size[1] > 1:  # its two fields would show motion as a comb
        field = _srgb(frame, (size[0], frame.height))[::2]
        return Image.fromarray(field).resize(size, Image.Resampling.BILINEAR)
    return Image.fromarray(_srgb(frame, size))


def _srgb(frame: av.VideoFrame, size: Sides) -> NDArray[np.uint8]:
    colours = frame.color_primaries, frame.color_trc
    if differs_from_srgb(*colours):
        return tone_map(to_rgb(frame, size, "rgb48le", VideoReformatter(), "BICUBIC"), *colours)
    return to_rgb(frame, size, "rgb24", VideoReformatter(), "BICUBIC")


def _orientation(frame: av.VideoFrame) -> int:
    # `frame.side_data` would tie the frame into a cycle, and keep its memory until a collection.
    matrix = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
    if matrix is None:
        return 1
    a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
    nearest = (a, 0, 0, d) if abs(a) >= abs(b) else (0, b, c, 0)
    return _ORIENTATIONS.get(tuple(np.sign(nearest).tolist()), 1)
