"""The step that reads the words which are visible in a picture."""

import threading

from veilcap.documents.document import Part
from veilcap.media.decoding import Pixels, Within, explained
from veilcap.media.ocr import LONGEST_SIDE, Page, PageText, TextReader
from veilcap.models.backends import hardware
from veilcap.steps.contract import Step

OCR_SIZE = Within(LONGEST_SIDE)

_loading = threading.Lock()  # not a step's own, since steps are pickled


class TextStep(Step):
    """Gives a `PageText`."""

    name, identity = "text", "rapidocr-2"

    _reader: TextReader | None = None

    def load(self) -> None:
        self._loaded_reader()

    def prepare(self, part: Part) -> PageText:
        def pixels(longest: int) -> Pixels:
            return part.pixels(Within(longest), [Within(longest)])

        with explained(part.document.name):
            own_lines = part.opened.own_lines()
        return self._loaded_reader()(Page(part.opened.size, pixels, own_lines), part.document.name)

    def _loaded_reader(self) -> TextReader:
        with _loading:
            self._reader = self._reader or TextReader(hardware.half_of_cores())
            return self._reader
