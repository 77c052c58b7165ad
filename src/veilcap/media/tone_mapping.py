"""Colours that are described by code points (CICP, ITU-T H.273) → 8-bit sRGB. HDR is among them."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

PQ, HLG = 16, 18  # transfer characteristics
BT_709, BT_2020, DCI_P3, DISPLAY_P3 = 1, 9, 11, 12  # colour primaries

_P3 = (0.680, 0.320), (0.265, 0.690), (0.150, 0.060)
_CHROMATICITIES = {  # x and y of red, green and blue
    BT_709: ((0.640, 0.330), (0.300, 0.600), (0.150, 0.060)),
    BT_2020: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),
    DCI_P3: _P3,
    DISPLAY_P3: _P3,
}
_D65 = 0.3127, 0.3290
_SDR_TRANSFERS = (1, 2, 6, 13, 14, 15)  # which screens all show as they show sRGB
_WHITE_NITS, _PQ_PEAK_NITS, _HLG_PEAK_NITS = 203, 10_000, 1000
_HLG_GAMMA = 1.2  # for a screen of that peak
_KNEE = 0.65  # of white. Darker colours keep their light, and all brighter ones share the rest
_LEVELS = 2**16
_PIXELS_TOGETHER = 2**15  # so that the floats stay in the processor's cache


def differs_from_srgb(primaries: int, transfer: int) -> bool:
    is_wide = primaries in (BT_2020, DCI_P3, DISPLAY_P3)
    return transfer in (PQ, HLG) or (is_wide and transfer in _SDR_TRANSFERS)


def tone_map(coded: NDArray[Any], primaries: int, transfer: int) -> NDArray[np.uint8]:
    """(height, width, 3) of full-range RGB, as uint8, uint16 or floats from 0 to 1 → sRGB."""
    if coded.dtype.kind == "f":
        coded = np.rint(coded.astype(np.float32).clip(0, 1) * (_LEVELS - 1)).astype(np.uint16)
    to_light = _light_of_levels(transfer, np.iinfo(coded.dtype).max + 1)
    if primaries not in _CHROMATICITIES:  # not stated
        primaries = BT_2020 if transfer in (PQ, HLG) else BT_709
    to_xyz = _to_xyz(primaries)
    to_709 = np.linalg.solve(_to_xyz(BT_709), to_xyz).astype(np.float32)

    colours = coded.reshape(-1, 3)
    shown = np.empty(colours.shape, np.uint8)
    for start in range(0, len(colours), _PIXELS_TOGETHER):
        some = slice(start, start + _PIXELS_TOGETHER)
        light = to_light.take(colours[some].T)  # (3, pixels)
        if transfer == HLG:  # from the scene's light to the screen's
            luminance = to_xyz[1] @ light
            light *= _HLG_PEAK_NITS / _WHITE_NITS * luminance ** (_HLG_GAMMA - 1)
        light = to_709 @ light
        if transfer in (PQ, HLG):
            light *= _highlight_gain(light.max(axis=0))
        levels = (light.clip(0, 1) * (_LEVELS - 1)).astype(np.uint16)
        shown[some] = _srgb_of_light().take(levels).T
    return shown.reshape(coded.shape)


def _highlight_gain(brightest: NDArray[np.float32]) -> NDArray[np.float32]:
    """Reinhard's curve above the knee. One gain for all three channels keeps the hue."""
    brightest = np.maximum(brightest, _KNEE)
    excess = (brightest - _KNEE) / (1 - _KNEE)
    return np.asarray((_KNEE + (1 - _KNEE) * excess / (1 + excess)) / brightest, np.float32)


@cache
def _light_of_levels(transfer: int, count: int) -> NDArray[np.float32]:
    """Linear light, in which white is 1. HLG gives the scene's light, whose peak is 1."""
    signal = np.linspace(0, 1, count)
    if transfer == PQ:  # the EOTF of ITU-R BT.2100
        power = signal ** (1 / 78.84375)
        ratio = np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)
        light = ratio ** (16384 / 2610) * _PQ_PEAK_NITS / _WHITE_NITS
    elif transfer == HLG:  # the inverse of its OETF
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        light = np.where(signal <= 0.5, signal**2 / 3, bright)
    else:
        light = np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    return np.asarray(light, np.float32)


@cache
def _srgb_of_light() -> NDArray[np.uint8]:
    light = np.linspace(0, 1, _LEVELS)
    signal = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return np.asarray(np.rint(255 * signal), np.uint8)


def _to_xyz(primaries: int) -> NDArray[np.float32]:
    """The matrix from linear RGB to CIE XYZ, scaled so that equal parts give D65 white."""
    points = (*_CHROMATICITIES[primaries], _D65)
    xyz = np.array([(x / y, 1, (1 - x - y) / y) for x, y in points]).T
    colours, white = xyz[:, :3], xyz[:, 3]
    return np.asarray(colours * np.linalg.solve(colours, white), np.float32)
