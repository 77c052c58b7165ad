"""Views of a photo: the outcomes that augmentation chooses among."""

import hashlib

import numpy as np
from PIL import Image

from veilcap.media.decoding import Pixels

ORIGINAL = "original"
PERSPECTIVE = "perspective"
_TRANSPOSES = {
    "horizontal": Image.Transpose.FLIP_LEFT_RIGHT,
    "vertical": Image.Transpose.FLIP_TOP_BOTTOM,
    "rotate-90": Image.Transpose.ROTATE_90,
    "rotate-180": Image.Transpose.ROTATE_180,
    "rotate-270": Image.Transpose.ROTATE_270,
}
_MOST_INSET = 0.25  # of a side, for each corner: torchvision's default distortion


def apply_view(pixels: Pixels, view: str, photo: Pixels | None = None) -> Pixels:
    """`view` is "original", a flip, a rotation, or "perspective-N" for the photo's Nth warp.

    A mask gets the warp of its `photo`.
    """
    if view == ORIGINAL:
        return pixels
    image = Image.fromarray(pixels)
    if view.startswith(PERSPECTIVE):
        noise = hashlib.shake_256(
            view.encode() + (pixels if photo is None else photo).tobytes()
        ).digest(16)
        return np.asarray(_warp(image, np.frombuffer(noise, "<u2").reshape(4, 2) / 2**16))
    return np.asarray(image.transpose(_TRANSPOSES[view]))


def _warp(image: Image.Image, draws: np.ndarray) -> Image.Image:
    """Pull each corner inwards by its row of `draws` (0-1), leaving black around the photo."""
    unit = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    corners = unit * image.size
    moved = (unit + (1 - 2 * unit) * draws * _MOST_INSET) * image.size
    # Pillow wants the map from output (x, y) to input (u, v): u = (ax + by + c) / (gx + hy + 1).
    equations = []
    for (x, y), (u, v) in zip(moved, corners, strict=True):
        equations += [[x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y]]
    coefficients = np.linalg.solve(equations, corners.ravel()).tolist()
    return image.transform(
        image.size, Image.Transform.PERSPECTIVE, coefficients, Image.Resampling.BILINEAR
    )
