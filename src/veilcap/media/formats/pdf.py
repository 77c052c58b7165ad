"""PDF, by PDFium. A page is drawn as it would be printed, and no script in it runs."""

import math
import threading
import weakref
from contextlib import closing
from typing import Any, BinaryIO

from veilcap.base.extras import require
from veilcap.media.formats import pdf_text
from veilcap.media.formats.opened import Decoded, Opened, OwnLine, Sides

SUFFIXES = {".pdf"}

_DOTS_PER_POINT = 300 / 72
_LONGEST = 8000  # pixels. Some scanners give a page a point for each of its pixels
_ORIENTATIONS = {0: 1, 90: 6, 180: 3, 270: 8}  # EXIF's, by degrees clockwise
_LOCK = threading.RLock()  # PDFium must never be entered by two threads


def accepts(head: bytes) -> bool:
    return b"%PDF-" in head


def open_file(file: BinaryIO) -> Opened:
    return _Pdf(file.read()).open_page(1)


def read_properties(file: BinaryIO) -> dict[str, str]:
    """The document's title, subject, dates and so on. No page is read."""
    import pypdfium2

    with _LOCK, closing(pypdfium2.PdfDocument(file)) as document:
        return dict(document.get_metadata_dict(skip_empty=True))


class _Pdf:
    """Parsed once, and closed when the last of its pages is let go."""

    def __init__(self, data: bytes) -> None:
        require("formats", "A PDF", "pypdfium2")
        import pypdfium2

        with _LOCK:
            self._document = pypdfium2.PdfDocument(data)
            weakref.finalize(self, _close, self._document)
            self._document.init_forms()  # or what was filled in may not be drawn

    def open_page(self, page: int) -> Opened:
        with _LOCK:
            points, pages = self._document.get_page_size(page - 1), len(self._document)
        scale = min(_DOTS_PER_POINT, _LONGEST / max(points))
        size = math.ceil(points[0] * scale), math.ceil(points[1] * scale)

        def share(least: Sides) -> float:
            return min(max(least[0] / size[0], least[1] / size[1]), 1)

        def decode(least: Sides) -> Decoded:
            with _LOCK, closing(self._document[page - 1]) as loaded:
                # Drawn as it is stored, so that turning a page changes none of its pixels.
                degrees = loaded.get_rotation()
                loaded.set_rotation(0)
                try:
                    with closing(loaded.render(scale * share(least))) as bitmap:
                        return Decoded(bitmap.to_pil().copy(), _ORIENTATIONS[degrees])
                finally:
                    loaded.set_rotation(degrees)

        def own_lines() -> list[OwnLine]:
            with _LOCK, closing(self._document[page - 1]) as loaded:
                return pdf_text.own_lines(loaded)

        return Opened(
            size, decode, share, pages=pages, open_page=self.open_page, own_lines=own_lines
        )


def _close(document: Any) -> None:
    with _LOCK:
        document.close()
