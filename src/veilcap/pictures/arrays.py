"""Any array of real numbers as 8-bit levels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def as_levels(array: NDArray[Any]) -> NDArray[np.uint8]:
    """Levels stay, whatever their type, and so do levels over 255. Other ranges are stretched."""
    if array.dtype == np.uint8:
        return array
    low, high = float(array.min()), float(array.max())
    for white in (255, 1):
        levels = array * (255 / white)
        if low >= 0 and high <= white and np.abs(levels - np.rint(levels)).max() < 1e-3:
            return np.asarray(np.rint(levels), np.uint8)
    return np.asarray(np.rint((array - low) * (255 / (high - low or 1))), np.uint8)
