"""Original files, kept open between the many ranges that a video player asks for."""

import threading
import time

from veilcap.base.errors import VeilcapError
from veilcap.index.library import Index
from veilcap.media.video.containers import media_type
from veilcap.storage.sources import HEAD_BYTES, DecodedSource, Source

_MOST_OPEN = 16
_KEPT_SECONDS = 10 * 60


class OpenOriginal:
    """A file that had the indexed content when it was opened. None of it is held in memory."""

    def __init__(self, source: Source, is_video: bool) -> None:
        self.source, self.length = source, source.length()
        # Safari plays only what is called a video. No other file is given its type, since a browser
        # might run the scripts of an SVG or HTML file as if they were ours.
        video_type = media_type(source.read(HEAD_BYTES)) if is_video else None
        self.media_type = video_type or "application/octet-stream"
        self.is_secret = source.is_secret or isinstance(source, DecodedSource)
        self.opened_at = time.monotonic()
        self._fingerprint = source.fingerprint()

    def has_changed(self) -> bool:
        return self.source.fingerprint() != self._fingerprint

    def read(self, start: int, count: int) -> bytes:
        piece = self.source.read_range(start, count)
        if self.has_changed():
            raise VeilcapError(f"{self.source.name}: has changed while it was being sent")
        return piece


class OpenOriginals:
    """Opening a file whose times have changed reads all of it, to compare its hash."""

    def __init__(self, index: Index) -> None:
        self._index, self._lock = index, threading.Lock()
        self._by_picture: dict[int, OpenOriginal] = {}

    def open(self, id: int, *, afresh: bool) -> OpenOriginal:
        """`afresh` also notices what has changed in a vault or a store, which costs requests."""
        known = self._by_picture.get(id)
        is_recent = known and time.monotonic() < known.opened_at + _KEPT_SECONDS
        if known and is_recent and not afresh and not known.has_changed():
            return known
        is_video = self._index.entry(id).time is not None
        original = OpenOriginal(self._index.open_original(id), is_video)
        with self._lock:
            self._by_picture.pop(id, None)
            self._by_picture[id] = original
            if len(self._by_picture) > _MOST_OPEN:
                del self._by_picture[next(iter(self._by_picture))]
        return original
