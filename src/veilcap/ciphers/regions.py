"""Partial encryption: each connected region is encrypted as a picture of its own, in its place."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from veilcap.media.decoding import Photo
from veilcap.storage.sources import Source

Mask = NDArray[np.bool_]  # (height, width): the pixels to hide


class Regions(Protocol):
    @property
    def id(self) -> str:
        """It changes whenever a mask could."""

    def mask(self, photo: Source | Photo, shape: tuple[int, ...]) -> Mask:
        """For a copy of the photo that is `shape` high and wide."""

    def require_one_to_one(self, photos: Sequence[Source]) -> None:
        """Refuse photos of which one could get another's regions."""


@dataclass(frozen=True)
class Centre:
    """The same central box of every photo, with this share of its area."""

    share: float

    @property
    def id(self) -> str:
        return f"centre {self.share}"

    def mask(self, photo: Source | Photo, shape: tuple[int, ...]) -> Mask:
        top, left = (round(side * (1 - math.sqrt(self.share)) / 2) for side in shape)
        mask = np.zeros(shape, bool)
        mask[top : shape[0] - top, left : shape[1] - left] = True
        return mask

    def require_one_to_one(self, photos: Sequence[Source]) -> None:
        pass


def patches(mask: Mask) -> Iterator[tuple[Any, Any]]:
    """Rows and columns that index each region: a box as it is, and any other shape as one row."""
    from scipy import ndimage

    labels, _ = ndimage.label(mask)
    for number, box in enumerate(ndimage.find_objects(labels), 1):
        inside = labels[box] == number
        rows, columns = inside.nonzero()
        yield box if inside.all() else (rows[None] + box[0].start, columns[None] + box[1].start)


def unpack_mask(packed: NDArray[np.uint8], shape: tuple[int, int]) -> Mask:
    return np.unpackbits(packed, count=math.prod(shape)).reshape(shape).astype(bool)
