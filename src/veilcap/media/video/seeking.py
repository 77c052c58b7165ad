"""Decoding the frame at a given time."""

from collections.abc import Iterator

import av

from veilcap.base.errors import FormatError
from veilcap.media.video.track import Track
from veilcap.storage.sources import Source

_ROUNDING = 0.0011  # seconds: an outline's times are rounded up to milliseconds
_REORDERED = 8  # frames. In AVI files, times follow the order of decoding and not of showing
_NEAR = 2.0  # seconds, which are decoded and not sought over, if no index tells more


class FrameReader:
    """Frames that are asked for in order cost one pass at most. It is for one thread at a time."""

    def __init__(self, source: Source) -> None:
        self._source, self.track = source, Track(source)
        self._frames = self._onwards()
        self._position = -_ROUNDING * 2  # the time of the latest frame that was decoded

    def frame_at(self, time: float) -> av.VideoFrame:
        """The one that is on the screen then."""
        if self._lies_just_ahead(time) and (frame := self._decode_up_to(time)):
            return frame
        for margin in (0, 2, 30):  # without an index, a seek may land past the key frame
            if margin < time and self.track.seek(time - margin):
                self._frames = self._onwards()
                if frame := self._decode_up_to(time):
                    return frame
        self.track = Track(self._source)
        self._frames = self._onwards()
        if frame := self._decode_up_to(time, or_later=True):
            return frame
        raise FormatError(f"{self.track.name}: its frame at {time} seconds cannot be decoded")

    def _lies_just_ahead(self, time: float) -> bool:
        if time - _ROUNDING <= self._position:
            return False
        key_frame = self.track.key_frame_before(time)
        if key_frame is None:
            return time - self._position < _NEAR
        return key_frame <= self._position + _ROUNDING * 2

    def _onwards(self) -> Iterator[av.VideoFrame]:
        track, has_key_frame = self.track, False
        for packet in track.packets():
            has_key_frame |= packet.is_keyframe
            if has_key_frame:
                yield from track.decode(packet)
        yield from track.drain()

    def _decode_up_to(self, time: float, or_later: bool = False) -> av.VideoFrame | None:
        """None if the track is past `time` already, unless a later frame will do."""
        shown, first, late = None, None, 0
        for frame in self._frames:
            first = first or frame
            self._position = self.track.time_of(frame)
            if abs(self._position - time) <= _ROUNDING:
                return frame
            if self._position < time:
                shown = frame
            elif (late := late + 1) > _REORDERED:
                break
        return shown or (first if or_later else None)
