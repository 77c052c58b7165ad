"""The step that reads the words which are visible in a picture."""

from veilcap.documents.document import Part
from veilcap.media.decoding import Within
from veilcap.media.ocr import LONGEST_SIDE, TextReader
from veilcap.models.backends import hardware
from veilcap.steps.contract import Step

OCR_SIZE = Within(LONGEST_SIDE)


class TextStep(Step):
    """Gives a line for each run of text, from the top down."""

    name, identity = "text", "rapidocr-1"

    def load(self) -> None:
        self._read = TextReader(hardware.cores())

    def prepare(self, part: Part) -> str:
        return self._read(part.pixels(OCR_SIZE, [OCR_SIZE]), part.document.name)
