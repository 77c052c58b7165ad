"""The three PP-OCR networks that RapidOCR's wheel holds, on ONNX Runtime.

RapidOCR itself is never imported: it is slow to start, and it downloads any model that it misses.
"""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from veilcap.base.errors import VeilcapError
from veilcap.base.extras import require
from veilcap.media.decoding import Pixels

LINE_HEIGHT = 48  # pixels, of a line as the recogniser and the classifier take it
_PADDING = 16  # columns after a line
_LEAST_SPACE = 0.03  # the probability of a space that parts two words. More would run some together
_FIRST_UNSPACED = "\u2e80"  # from here on lie the scripts that have no spaces
_CLASSIFIER_WIDTH = 192
_FILES = (
    "PP-OCRv6_det_small.onnx",
    "PP-OCRv6_rec_small.onnx",
    "ch_ppocr_mobile_v2.0_cls_mobile.onnx",
)


def has_ocr() -> bool:
    return find_spec("rapidocr") is not None


def require_ocr() -> None:
    require("ocr", "--ocr", "rapidocr")


class Reading(NamedTuple):
    text: str
    probabilities: NDArray[np.float32]  # one for each character

    @property
    def confidence(self) -> float:
        return float(self.probabilities.mean()) if self.text.strip() else 0


class Networks:
    """Threads may share it."""

    def __init__(self, threads: int) -> None:
        require_ocr()
        sessions = [_open(name, threads) for name in _FILES]
        self._detector, self._recogniser, self._classifier = sessions
        listed = self._recogniser.get_modelmeta().custom_metadata_map["character"]
        self._characters = ["", *listed.splitlines(), " "]  # the first is CTC's blank
        self.alphabet = frozenset(self._characters)

    def text_map(self, pixels: Pixels) -> NDArray[np.float32]:
        """For each pixel, how likely it lies in a line's core. The sides are multiples of 32."""
        return _run(self._detector, pixels, pixels.shape[1])[0]  # type: ignore[no-any-return]

    def recognise(self, line: Pixels) -> Reading:
        """One line at a time: on a CPU a batch is no quicker, and its padding is wasted work."""
        scores = _run(self._recogniser, line, line.shape[1] + _PADDING)  # (steps, characters)
        best = scores.argmax(axis=1)
        # CTC: a character may go on for several steps, and a blank parts two that are the same.
        starts = np.flatnonzero(np.diff(best, prepend=-1))
        peaks = np.maximum.reduceat(scores[np.arange(len(best)), best], starts)
        spaces = np.maximum.reduceat(scores[:, -1], starts)
        runs = [self._characters[index] for index in best[starts]]
        for place in np.flatnonzero(spaces[1:-1] >= _LEAST_SPACE) + 1:
            neighbours = runs[place - 1], runs[place + 1]
            if not runs[place] and all(" " < each < _FIRST_UNSPACED for each in neighbours):
                runs[place] = " "
        return Reading("".join(runs), peaks[[bool(run) for run in runs]])

    def is_upside_down(self, line: Pixels) -> bool:
        """A quick guess, which is wrong for a few lines in a hundred."""
        upright, flipped = _run(self._classifier, line[:, :_CLASSIFIER_WIDTH], _CLASSIFIER_WIDTH)
        return bool(flipped > upright)


def _run(session: Any, pixels: Pixels, width: int) -> Any:
    """Each network takes BGR planes from -1 to 1, which are padded with 0 up to `width`."""
    planes = np.zeros((1, 3, len(pixels), width), np.float32)
    filled = planes[0, :, :, : pixels.shape[1]]
    filled[:] = pixels.transpose(2, 0, 1)[::-1]
    filled *= 1 / 127.5
    filled -= 1
    return session.run(None, {"x": planes})[0][0]


def _open(name: str, threads: int) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    package = find_spec("rapidocr")
    assert package is not None
    file = Path(package.origin or "").with_name("models") / name
    if not file.is_file():
        raise VeilcapError(
            f"{file}: is missing. Run pip install --force-reinstall rapidocr==3.10.0"
        )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.enable_mem_pattern = False  # it would keep a plan for every size of picture
    options.log_severity_level = 3
    # The networks take turns with others, which idle threads would slow.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
