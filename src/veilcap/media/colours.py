"""A decoded picture's values → sRGB: depth, colour profiles, HDR and transparency."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

from veilcap.media.formats.code_points import CodePoints
from veilcap.media.formats.opened import to_8_bits
from veilcap.media.tone_mapping import HLG, PQ, differs_from_srgb, tone_map

_LIGHT = 216  # of 255: an outline this light would be lost on white
_JUDGED_AT = 1024  # pixels a side


def to_srgb(image: Image.Image) -> Image.Image:
    profile = _description(image)
    if image.mode == "F" or image.mode.startswith("I"):
        values, clear = np.asarray(image), image.info.get("transparency")
        image = Image.fromarray(to_8_bits(values))
        if clear is not None:
            image.putalpha(Image.fromarray(values != clear))
    if not image.has_transparency_data:
        return _converted(image, profile)
    is_grey, image = image.mode in ("L", "LA"), image.convert("RGBA")
    opaque = _converted(image.convert("L" if is_grey else "RGB"), profile)
    ground = Image.new("RGB", image.size, _ground_for(image))
    return Image.composite(opaque, ground, image.getchannel("A"))


def _description(image: Image.Image) -> bytes | CodePoints | None:
    """An ICC profile, or code points. For HDR, a profile beside them is only a stand-in."""
    profile: bytes | None = image.info.get("icc_profile")
    code_points: CodePoints | None = image.info.get("cicp")
    if code_points and differs_from_srgb(*code_points):
        return code_points if code_points[1] in (PQ, HLG) or not profile else profile
    return profile


def _ground_for(image: Image.Image) -> str:
    """White, unless what borders on the transparent parts is white too."""
    small = np.asarray(image.reduce(max(image.size) // _JUDGED_AT + 1), np.int16)
    lightness, alpha = small[..., :3].min(2), small[..., 3]
    outline = np.zeros(alpha.shape, np.int16)  # how far a pixel stands above its neighbours
    for rim, levels in ((outline, alpha), (outline.T, alpha.T)):
        steps = np.diff(levels)
        rim[:, 1:] += steps.clip(0)
        rim[:, :-1] += (-steps).clip(0)
    return (
        "black"
        if outline.any() and np.average(lightness, weights=1.0 * outline) > _LIGHT
        else "white"
    )


def _converted(image: Image.Image, profile: object) -> Image.Image:
    if image.mode not in ("RGB", "L", "CMYK"):
        image = image.convert("RGB")
    if isinstance(profile, tuple):
        return Image.fromarray(tone_map(np.asarray(image.convert("RGB")), *profile))
    transform = _transform(profile, image.mode) if isinstance(profile, bytes) else None
    if transform is not None:
        return transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


@lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """From an embedded profile to sRGB. None if it is sRGB already, or does not fit the photo."""
    try:
        transform = ImageCms.buildTransform(
            io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB"
        )
    except ImageCms.PyCMSError:
        return None
    # sRGB goes by many names. Converting from it would only add rounding errors.
    levels = np.arange(0, 256, 51, dtype=np.uint8)
    colours = np.stack(np.meshgrid(levels, levels, levels), axis=-1).reshape(1, -1, 3)
    probe = Image.fromarray(colours).convert(mode)
    change = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"), int)
    return transform if np.abs(change).max() > 2 else None
