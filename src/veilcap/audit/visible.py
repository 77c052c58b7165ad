"""What anyone sees who only looks at a ciphertext."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from veilcap.audit.measures import views_of
from veilcap.audit.specimens import Specimen
from veilcap.ciphers.regions import Mask
from veilcap.media.decoding import Pixels

_WINDOW, _FAR = 9, 4
_BLOCKS = range(3, 65)
_LEAST_PICTURE = 0.01  # of the area


class Visible(NamedTuple):
    share: float  # of the pixels, in the clear
    block: int | None = None  # the side of blocks that each show a piece of a picture


def find_visible(specimen: Specimen, seen: Pixels, photo: Pixels | None) -> Visible:
    """Exact if the encrypted regions are known. Otherwise, what looks like a picture counts."""
    if specimen.regions is not None:
        return Visible(1 - float(specimen.regions.mean()))
    values = seen.astype(np.float32)
    block = _block_side(values)
    clear = ~_like_noise(values) & (block is None and values.std(axis=(0, 1)).any())
    if specimen.field.imag.any():  # a smooth amplitude with a smooth phase is speckle, and no photo
        clear &= _like_noise(views_of(specimen.field)["phase"].astype(np.float32))
    if photo is not None:
        clear |= _solid(np.abs(values - photo).max(axis=2) <= 2, 3)
    return Visible(float(clear.mean()), block)


def _like_noise(values: NDArray[np.float32]) -> Mask:
    """In a picture, next neighbours are more alike than pixels further apart. Not in noise.

    What is flat, for the picture's contrast, goes with a picture if there is one beside it.
    """

    def change(step: int) -> NDArray[np.float32]:
        steps = (np.abs(values - np.roll(values, step, axis)).mean(axis=2) for axis in (0, 1))
        found: NDArray[np.float32] = ndimage.uniform_filter(sum(steps) / 2, _WINDOW)
        return found

    near, far = change(1), change(_FAR)
    if _solid(near + 0.1 < 0.75 * far, _WINDOW).mean() < _LEAST_PICTURE:
        return np.ones(near.shape, bool)
    flat = min(6, 0.2 * np.abs(values - values.mean(axis=(0, 1))).mean())
    return ~_solid(~_solid((near > 0.82 * far) & (near > flat), _WINDOW + 2), _WINDOW)


def _solid(mask: Mask, side: int) -> Mask:
    """Less all that is narrower than `side`."""
    opened: Mask = ndimage.grey_opening(mask, side)
    return opened


def _block_side(values: NDArray[np.float32]) -> int | None:
    """Shuffled blocks meet in seams, on most lines of a grid, where unrelated pixels touch."""
    jumps = [np.abs(np.diff(values, axis=axis)).mean(axis=(1 - axis, 2)) for axis in (0, 1)]
    unrelated = np.abs(values - values.mean(axis=(0, 1))).mean()

    def has_seams(line: NDArray[np.float32], side: int) -> bool:
        seams = np.arange(side - 1, len(line) - 1, side)
        within = np.maximum(line[seams - 1], line[seams + 1])
        stand_out = line[seams] > np.maximum(1.5 * within + 2, 0.6 * unrelated)
        return len(line) + 1 >= 2 * side and bool(stand_out.mean() >= 0.6)

    return next((side for side in _BLOCKS if all(has_seams(x, side) for x in jumps)), None)
