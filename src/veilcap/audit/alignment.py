"""What the ciphertexts leave open: a circular shift of the photos and, for arrays, their scale."""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from veilcap.audit.solver import Planes
from veilcap.media.decoding import Field

Shift = tuple[int, int]  # where the photo's top left corner lies in a recovered picture


def find_seam(pictures: Planes) -> Shift:
    """Opposite borders meet in a jump that is sharper than any edge within a photo.

    Each jump is weighed against its neighbours. The largest jump alone is too often a horizon.
    """

    def along(axis: int) -> int:
        scores, steps = np.zeros((2, pictures.shape[axis + 1]), np.float32)
        for picture in pictures:
            jumps = np.abs(picture - np.roll(picture, 1, axis))
            steps = np.maximum(steps, jumps.mean(axis=1 - axis))
            jumps += floor
            beside = np.maximum(np.roll(jumps, 1, axis), np.roll(jumps, -1, axis))
            scores += np.log(jumps / beside).mean(axis=1 - axis)
        return _choose_seam(scores / len(pictures), flat=steps < 0.02 * steps.mean())

    floor = pictures.max() / 255
    return along(0), along(1)


def _choose_seam(scores: NDArray[np.floating], flat: NDArray[np.bool_]) -> int:
    """A frame or a plain ground hides the seam within a flat band, and is taken to be even."""
    best, size = int(scores.argmax()), len(scores)
    if not flat.any():
        return best
    busy = np.flatnonzero(~flat)
    widths = np.diff(busy, append=busy[0] + size)
    start, width = int(busy[widths.argmax()]), int(widths.max())
    # A blank sky is flat too, but the seam is at one of its ends, and the other is soft.
    has_sharp_ends = min(scores[start], scores[(start + width) % size]) > scores[best] / 2
    return (start + width // 2) % size if has_sharp_ends or scores[best] < 0.15 else best


def find_offset(pictures: Planes, photos: Planes) -> Shift:
    """Where the known photos match best."""
    products = sum(fft.fft2(a) * fft.fft2(b).conj() for a, b in zip(pictures, photos, strict=True))
    row, column = np.unravel_index(fft.ifft2(products).real.argmax(), pictures.shape[1:])
    return int(row), int(column)


def shifted(mask: Field, shift: Shift) -> Field:
    """The mask through which the picture's point `shift` comes out at the corner."""
    rows, columns = (fft.fftfreq(side) * step for side, step in zip(mask.shape, shift, strict=True))
    result: Field = (mask * np.exp(-2j * np.pi * (rows[:, None] + columns))).astype(np.complex64)
    return result


class Scale(NamedTuple):
    white: float = 1.0
    upside_down: bool = False  # two forward FFTs turn a picture by 180°


def find_scale(values: Planes, pixels: int) -> Scale:
    """From recovered values: pixels run to 1 or to 255, and an FFT may gain or lose √pixels."""
    peak = float(np.quantile(values, 0.999)) or float(values.max()) or 1.0  # noise overshoots
    possible = [  # the commonest first
        Scale(top * pixels ** (gains / 2), abs(gains) == 2)
        for gains, top in itertools.product((0, 2, 1, -1, -2), (1, 255))
    ]
    fitting = [scale for scale in possible if 0.8 * peak <= scale.white <= 12 * peak]
    some = values.ravel()[:: values.size // 10_000 + 1]

    def on_grey_levels(scale: Scale) -> bool:  # tells 255 from √pixels, which may be 256
        levels = some * (255 / scale.white)
        return bool(np.abs(levels - levels.round()).mean() < 0.1)

    nearest = min(fitting, key=lambda scale: max(scale.white, 1.5 * peak), default=Scale(peak))
    return next(filter(on_grey_levels, fitting), nearest)
