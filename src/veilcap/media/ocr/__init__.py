"""The words that are visible in a picture, read with the models in RapidOCR's wheel."""

from veilcap.media.ocr.lines import Line, PageText
from veilcap.media.ocr.networks import has_ocr, require_ocr
from veilcap.media.ocr.page import LONGEST_SIDE, Page
from veilcap.media.ocr.reader import TextReader

__all__ = ["LONGEST_SIDE", "Line", "Page", "PageText", "TextReader", "has_ocr", "require_ocr"]
