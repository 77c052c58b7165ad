"""Telling a sign's own lines from those laid over it, by the pixels in their boxes.

A sign has solid letters on a plain ground. A watermark is faint, or the photo shows around and
through its letters. Colours are compared by their distance in RGB, which is at most 442.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from veilcap.media.decoding import Pixels
from veilcap.media.ocr import Line

_MARGIN = 0.2  # of a box's sides. The corners of a slanted line's box lie outside its sign
_CRISP_CONTRAST = 220
_CRISP_NOISE, _MOTTLED_NOISE = 0.035, 0.06
_FAINT = 0.45  # times the contrast of the picture's clearest line
_SURE = 0.95


class _Colours(NamedTuple):
    contrast: float  # between the letters and their ground
    noise: float  # within the more even of the two, as a share of the contrast

    @property
    def is_crisp(self) -> bool:
        return self.contrast >= _CRISP_CONTRAST and self.noise <= _CRISP_NOISE


def solid_lines(lines: Sequence[Line], pixels: Pixels, *, needs_crisp: bool) -> list[Line]:
    """Without the faint ones. Beside a crisp line, a mottled one is left out too.

    A photographed sign is seldom crisp, so that is only asked for if nothing else shows a sign.
    """
    colours = [_colours(line, pixels) for line in lines]
    has_crisp = any(x.is_crisp for x in colours)
    if needs_crisp and not has_crisp:
        return []
    sure = [x.contrast for x, line in zip(colours, lines, strict=True) if _is_word(line)]
    least = _FAINT * max(sure, default=0)
    return [
        line
        for line, (contrast, noise) in zip(lines, colours, strict=True)
        if contrast >= least and not (has_crisp and noise > _MOTTLED_NOISE)
    ]


def _is_word(line: Line) -> bool:
    """OCR takes lamps and icons for letters too."""
    return line.confidence >= _SURE and len(line.text) > 2


def _colours(line: Line, pixels: Pixels) -> _Colours:
    rows = _middle(line.top, line.height, pixels.shape[0])
    columns = _middle(line.left, line.width, pixels.shape[1])
    box = pixels[rows, columns].reshape(-1, 3).astype(np.float32)
    # The two colours lie at the ends of the box's principal axis.
    centred = box - box.mean(axis=0)
    along = centred @ np.linalg.eigh(centred.T @ centred).eigenvectors[:, -1]
    is_upper = along > np.percentile(along, [5, 95]).mean()
    if is_upper.all() or not is_upper.any():
        return _Colours(0, 0)
    groups = box[is_upper], box[~is_upper]
    centres = [np.median(group, axis=0) for group in groups]
    spreads = [
        np.median(np.linalg.norm(group - centre, axis=1))
        for group, centre in zip(groups, centres, strict=True)
    ]
    contrast = max(float(np.linalg.norm(centres[0] - centres[1])), 1)
    return _Colours(contrast, float(min(spreads)) / contrast)


def _middle(start: float, length: float, size: int) -> slice:
    """Of at least one pixel, even for a PDF's line that lies off its page."""
    shares = np.array([start + _MARGIN * length, start + (1 - _MARGIN) * length])
    first, last = np.clip(shares * size, 0, size - 1).astype(int)
    return slice(first, last + 1)
