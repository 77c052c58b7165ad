"""The words that are visible in a picture, read by RapidOCR with the models in its wheel."""

import os
import threading

import numpy as np

from veilcap.base.errors import VeilcapError
from veilcap.base.extras import require
from veilcap.media.decoding import Pixels
from veilcap.media.ocr.lines import Line, PageText

LONGEST_SIDE = 2000  # RapidOCR shrinks a larger picture to this
_SHORTEST_SIDE = 736  # and enlarges a smaller one to this
_THINNEST = 4


def require_ocr() -> None:
    require("ocr", "--ocr", "rapidocr")


class TextReader:
    def __init__(self, threads: int) -> None:
        require_ocr()
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        from rapidocr import RapidOCR

        self._turn = threading.Lock()  # it keeps a call's state on itself
        self._read = RapidOCR(
            params={
                "Global.log_level": "critical",
                "Global.text_score": 0.8,  # below this, it reads textures as letters
                "EngineConfig.onnxruntime.intra_op_num_threads": threads,
            }
        )

    def __call__(self, pixels: Pixels, name: str) -> PageText:
        """A line for each run of text, from the top down."""
        sides = pixels.shape[1::-1]
        rows, columns = _without_margins(pixels)
        pixels = pixels[rows, columns]
        # Enlarging a thin strip's shorter side would fill memory.
        least = max(pixels.shape[:2]) // _THINNEST
        margins = [(max(least - side, 0) // 2,) * 2 for side in pixels.shape[:2]]
        padded = np.pad(pixels[..., ::-1], [*margins, (0, 0)], constant_values=255)  # in BGR
        try:
            with self._turn:
                result = self._read(padded)
        except Exception as error:  # its errors share no base
            raise VeilcapError(f"{name}: OCR failed ({type(error).__name__})") from error
        origin = columns.start - margins[1][0], rows.start - margins[0][0]
        lines = []
        for index, text in enumerate(getattr(result, "txts", None) or ()):
            corners = ((result.boxes[index] + origin) / sides).clip(0, 1)
            box = *corners.min(0).tolist(), *np.ptp(corners, axis=0).tolist()
            lines.append(Line(text, float(result.scores[index]), *box))
        return PageText(tuple(lines))


def _without_margins(pixels: Pixels) -> tuple[slice, slice]:
    """The detector overlooks a few words on a wide, empty ground."""
    green = pixels[..., 1].astype(np.int16)
    ink = np.abs(green - np.median(green[::8, ::8])) > 24
    spans = []
    for places in (np.flatnonzero(ink.any(1)), np.flatnonzero(ink.any(0))):
        first, last = places[[0, -1]] if len(places) else (0, 0)
        room = max((_SHORTEST_SIDE - (last - first)) // 2, 32)
        spans.append(slice(max(first - room, 0), last + room))
    return spans[0], spans[1]
