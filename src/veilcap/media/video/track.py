"""A video's picture track, read through a seekable stream and never as a whole."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn, TypeAlias, cast

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video.codeccontext import VideoCodecContext
from av.video.frame import PictureType
from av.video.stream import VideoStream

from veilcap.base.errors import FormatError, VeilcapError
from veilcap.media.video.containers import container_of
from veilcap.media.video.endings import is_cut_off
from veilcap.storage.sources import HEAD_BYTES, Source
from veilcap.storage.streams import open_ranges

Packet: TypeAlias = "av.Packet[VideoStream]"  # one coded frame

MAX_FRAME_PIXELS = 8192 * 4352  # 8K
THREADS = min(os.cpu_count() or 1, 4)  # each holds frames of its own, and other files wait too
_PIECE_BYTES, _REMOTE_PIECE_BYTES = 2**19, 2**22
_HEADER_PIECE_BYTES = 2**16
_MOST_MISSING = 1.0  # seconds by which a whole track may fall short of its stated length
_UNKNOWN_AVI_FRAMES = 2**30  # what FFmpeg states when it writes to a pipe


class _Bytes:
    """What FFmpeg reads. It would take a store's fault for a damaged video, so that is kept."""

    def __init__(self, source: Source, piece_bytes: int) -> None:
        self._stream = open_ranges(source.read_range, source.length(), piece_bytes)
        self._fault: Exception | None = None

    def read(self, count: int) -> bytes:
        if self._fault is None:
            try:
                return self._stream.read(count)
            except Exception as error:
                self._fault = error
        return b""

    def seek(self, offset: int, whence: int) -> int:
        try:
            return self._stream.seek(offset, whence)
        except (OSError, OverflowError, ValueError):  # where a damaged index points
            return -1

    def tell(self) -> int:
        return self._stream.tell()

    def raise_fault(self) -> None:
        if self._fault is not None:
            raise self._fault


def _refuse_reference(*_: object) -> NoReturn:
    raise VeilcapError("it refers to another file or address, which is never followed")


def _limits() -> dict[str, str]:
    return {"max_pixels": str(MAX_FRAME_PIXELS)}


def _open(source: Source, file: _Bytes, options: dict[str, str]) -> InputContainer:
    container = container_of(source.read(HEAD_BYTES))
    if container is None:
        raise FormatError(f"{source.name}: is in no video format that veilcap reads")
    try:
        opened: InputContainer = av.open(
            file,
            mode="r",
            format=container.demuxer,
            options={"protocol_whitelist": "none", **_limits(), **options},
            metadata_errors="replace",
            io_open=_refuse_reference,
        )
    except (av.FFmpegError, VeilcapError) as error:
        file.raise_fault()
        cause = error.strerror if isinstance(error, av.FFmpegError) else error
        raise FormatError(
            f"{source.name}: not a readable video ({cause}). It is damaged, or was cut off "
            "before the index at its end."
        ) from None
    file.raise_fault()
    return opened


@contextmanager
def open_header(source: Source) -> Iterator[InputContainer]:
    """For its tags and its length. No frame is decoded, and little is read."""
    options = {"codec_whitelist": "none", "probesize": "2048", "export_xmp": "1"}
    with _open(source, _Bytes(source, _HEADER_PIECE_BYTES), options) as container:
        yield container


class Track:
    """One position in a video, with its decoder. It is for one thread at a time."""

    def __init__(self, source: Source) -> None:
        self.name, self._source = source.name, source
        self._file = _Bytes(source, _REMOTE_PIECE_BYTES if source.remote else _PIECE_BYTES)
        self._container = _open(source, self._file, {})
        self.stream = self._main_stream()
        self.decoder = self.stream.codec_context
        if self.decoder.width * self.decoder.height > MAX_FRAME_PIXELS:
            raise self.too_large()
        self.decoder.options = _limits()  # a later frame may be larger
        self.decoder.thread_type = "AUTO"
        self.decoder.thread_count = THREADS

        self._tick = float(self.stream.time_base or 0)
        self._origin = (self._container.start_time or 0) / av.time_base
        self.reached = 0.0  # the end of the latest packet, in seconds
        self.has_faults = False
        self._ends_in_fault = False

    def seconds(self, timestamp: int) -> float:
        """From the start, as a player counts them."""
        return timestamp * self._tick - self._origin

    def time_of(self, timed: "Packet | av.VideoFrame") -> float:
        timestamp = timed.dts if timed.pts is None else timed.pts
        return self.reached if timestamp is None else self.seconds(timestamp)

    def duration_of(self, packet: Packet) -> float:
        return (packet.duration or 0) * self._tick

    @property
    def stated_end(self) -> float | None:
        """Where the header says that the picture ends."""
        if self._container.format.name == "avi":  # FFmpeg scales a cut one's duration down
            frames = self.stream.frames
            return self.seconds(frames) if frames < _UNKNOWN_AVI_FRAMES else None
        if self.stream.duration:
            return self.seconds((self.stream.start_time or 0) + self.stream.duration)
        # Matroska states the whole file's length, and the sound may last longer than the picture.
        if self._container.duration and len(self._container.streams) == 1:
            return self._container.duration / av.time_base - self._origin
        return _tagged_length(self.stream.metadata.get("DURATION", ""))

    def packets(self) -> Iterator[Packet]:
        """In the order of decoding, from the present position to the end or to a fault."""
        try:
            for packet in self._container.demux(self.stream):
                self._file.raise_fault()
                if packet.size:
                    self._ends_in_fault = packet.is_corrupt
                    self.has_faults |= packet.is_corrupt
                    end = self.time_of(packet) + self.duration_of(packet)
                    self.reached = max(self.reached, end)
                    yield packet
        except av.FFmpegError:
            self.has_faults = self._ends_in_fault = True
        self._file.raise_fault()

    def decode(self, packet: Packet) -> list[av.VideoFrame]:
        """The frames that are ready by now. A damaged packet gives none."""
        try:
            return self.decoder.decode(packet)
        except av.FFmpegError:
            self.has_faults = True
            return []

    def drain(self) -> list[av.VideoFrame]:
        """The frames that the decoder still holds. It must be given a key frame next."""
        try:
            return self.decoder.decode(None)
        except av.FFmpegError:
            self.has_faults = True
            return []
        finally:
            self.decoder.flush_buffers()

    def stands_alone(self, key_frame: Packet) -> bool:
        """Whether it is a whole picture. Live streams renew theirs strip by strip instead."""
        decoder = cast(VideoCodecContext, av.CodecContext.create(self.decoder.codec, "r"))
        decoder.extradata, decoder.options = self.decoder.extradata, _limits()
        decoder.width, decoder.height = self.decoder.width, self.decoder.height
        try:
            frames = decoder.decode(key_frame) + decoder.decode(None)
        except av.FFmpegError:
            return False
        return any(frame.pict_type == PictureType.I for frame in frames)

    def seek(self, time: float) -> bool:
        """To a key frame at or before `time`. Some containers only come near, or cannot at all."""
        try:
            self._container.seek(self._timestamp(time), stream=self.stream)
        except av.FFmpegError:
            self._file.raise_fault()
            return False
        return True

    def key_frame_before(self, time: float) -> float | None:
        """Its time, if the container has an index that tells."""
        entries = self.stream.index_entries
        found = entries.search_timestamp(self._timestamp(time))
        return None if found < 0 else self.seconds(entries[found].timestamp)

    def damage(self) -> str | None:
        """What was found wrong, once all packets have been read."""
        stated = self.stated_end
        if stated and self.reached < stated - _MOST_MISSING:
            return f"is cut short: it ends after {self.reached:.1f} of its {stated:.1f} seconds"
        if self._ends_in_fault or is_cut_off(self._source):
            return f"is cut short or damaged after {self.reached:.1f} seconds"
        return "is damaged in places" if self.has_faults else None

    def too_large(self) -> FormatError:
        return FormatError(
            f"{self.name}: its frames are past the limit of {MAX_FRAME_PIXELS:,} pixels"
        )

    def _timestamp(self, time: float) -> int:
        return math.floor((time + self._origin) / self._tick)

    def _main_stream(self) -> VideoStream:
        """Not an album's cover, nor the still or the depth map that a phone has put beside it."""
        streams = self._container.streams.video
        moving = [x for x in streams if Disposition.attached_pic not in x.disposition]
        if not moving:
            raise FormatError(f"{self.name}: has no picture")
        known = [x for x in moving if x.codec_context is not None and x.time_base]
        if not known:
            raise FormatError(f"{self.name}: its picture is in a codec that FFmpeg cannot decode")
        return max(
            known,
            key=lambda x: (x.frames != 1, Disposition.default in x.disposition, x.width * x.height),
        )


def _tagged_length(tag: str) -> float | None:
    """From 00:01:02.500000000."""
    try:
        hours, minutes, seconds = map(float, tag.split(":"))
    except ValueError:
        return None
    return hours * 3600 + minutes * 60 + seconds
