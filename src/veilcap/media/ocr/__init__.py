"""The words that are visible in a picture, read with the models in RapidOCR's wheel."""

from veilcap.media.ocr.lines import Line, PageText
from veilcap.media.ocr.reader import LONGEST_SIDE, TextReader, require_ocr

__all__ = ["LONGEST_SIDE", "Line", "PageText", "TextReader", "require_ocr"]
