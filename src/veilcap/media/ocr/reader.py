"""The text of a page: what the file holds as characters, and what OCR reads beside that."""

from veilcap.base.errors import VeilcapError
from veilcap.media.decoding import Pixels
from veilcap.media.ocr.lines import PageText
from veilcap.media.ocr.networks import Networks
from veilcap.media.ocr.page import Page


class TextReader:
    """Threads may share it."""

    def __init__(self, threads: int) -> None:
        self._networks = Networks(threads)

    def __call__(self, page: Page | Pixels, name: str) -> PageText:
        try:
            return self._read(page if isinstance(page, Page) else Page.of(page))
        except (VeilcapError, MemoryError):
            raise
        except Exception as error:  # those of OpenCV and ONNX Runtime share no base
            raise VeilcapError(f"{name}: OCR failed ({type(error).__name__})") from error

    def _read(self, page: Page) -> PageText:
        # These import OpenCV, which only an installation with OCR has.
        from veilcap.media.ocr import text_layer
        from veilcap.media.ocr.canvas import Canvas
        from veilcap.media.ocr.passes import read_lines

        own = text_layer.true_lines(self._networks, page)
        seen = read_lines(self._networks, Canvas(page, text_layer.erasable(own)))
        return text_layer.merged(own, seen)
