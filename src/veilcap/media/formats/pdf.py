"""PDF, by PDFium. A page is drawn as it would be printed, and no script in it runs."""

import math
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, BinaryIO

from veilcap.base.extras import require
from veilcap.media.formats.opened import Decoded, Opened, Sides

SUFFIXES = {".pdf"}

_DOTS_PER_POINT = 300 / 72
_LONGEST = 8000  # pixels. Some scanners give a page a point for each of its pixels
_TURN = threading.Lock()  # PDFium must never be entered by two threads


def accepts(head: bytes) -> bool:
    return b"%PDF-" in head


def open_file(file: BinaryIO, page: int = 1) -> Opened:
    data = file.read()
    with _opened(data) as document:
        points, pages = document.get_page_size(page - 1), len(document)
    scale = min(_DOTS_PER_POINT, _LONGEST / max(points))
    size = math.ceil(points[0] * scale), math.ceil(points[1] * scale)

    def decode(least: Sides) -> Decoded:
        share = min(max(least[0] / size[0], least[1] / size[1]), 1)
        with _opened(data) as document, closing(document[page - 1].render(scale * share)) as bitmap:
            return Decoded(bitmap.to_pil().copy())

    return Opened(size, decode, pages)


@contextmanager
def _opened(data: bytes) -> Iterator[Any]:
    require("formats", "A PDF", "pypdfium2")
    import pypdfium2

    with _TURN, closing(pypdfium2.PdfDocument(data)) as document:
        document.init_forms()  # or what was filled in may not be drawn
        yield document
