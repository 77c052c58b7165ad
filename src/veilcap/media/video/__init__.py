"""Videos, through PyAV. It is imported only once a video is read, and need not be installed."""

import threading
from itertools import islice
from typing import TYPE_CHECKING

from veilcap.base.errors import FatalError, VeilcapError
from veilcap.media.formats import is_picture
from veilcap.media.formats.opened import Opened
from veilcap.media.video.containers import GIF, container_of, reads_videos, require_video
from veilcap.media.video.outline import Outline
from veilcap.storage.sources import HEAD_BYTES, Source

if TYPE_CHECKING:
    from veilcap.media.video.seeking import FrameReader
    from veilcap.media.video.tags import Tags

LONG_GIF = 5.0  # seconds


def is_video(source: Source) -> bool:
    """By its content. Without PyAV, every GIF is a photo."""
    head = source.read(HEAD_BYTES)
    container = container_of(head)
    if container is not GIF:
        return container is not None and not is_picture(Source.holding(source.name, head))
    if not reads_videos():
        return False
    try:
        tags = Video(source).tags()
    except FatalError:
        raise
    except VeilcapError:  # the reader of photos may still make something of it
        return False
    return tags.frames > 1 and (tags.seconds or 0) >= LONG_GIF


class Video:
    """A plain video, or one that is decrypted as it is read. Threads may share it."""

    def __init__(self, source: Source) -> None:
        require_video(f"{source.name}: is a video, and reading it")
        self._source = source
        # Each thread takes its frames in order. With one position for all, they would undo each
        # other's progress from the key frame.
        self._readers: dict[int, FrameReader] = {}

    @property
    def is_gif(self) -> bool:
        """FFmpeg passes over a GIF's XMP and comments, which the reader of photos finds."""
        return container_of(self._source.read(HEAD_BYTES)) is GIF

    def scan(self) -> Outline:
        """Read it from its start to its end, and choose its frames."""
        from veilcap.media.video.choosing import scan

        return scan(self._source)

    def has_more_pixels(self, limit: int) -> bool:
        """In all its frames together. They are counted, since a header may understate them."""
        from veilcap.media.video.track import Track

        track = Track(self._source)
        most_frames = limit // max(track.decoder.width * track.decoder.height, 1)
        return next(islice(track.packets(), most_frames, None), None) is not None

    def tags(self) -> "Tags":
        from veilcap.media.video.tags import read_tags

        return read_tags(self._source)

    def frame_at(self, time: float) -> Opened:
        from veilcap.media.video.pictures import as_opened
        from veilcap.media.video.seeking import FrameReader

        thread = threading.get_ident()
        if thread not in self._readers:
            self._readers[thread] = FrameReader(self._source)
        reader = self._readers[thread]
        return as_opened(reader.frame_at(time), reader.track.stream.sample_aspect_ratio)
