"""Decoding as few of a video's frames as will show every shot.

A packet's size says much about it before it is decoded. One of a few bytes repeats the frame
before it, and one that holds a cut is nearly as large as a key frame.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import av

from veilcap.media.video.track import Packet, Track

INTERVAL = 0.25  # seconds between the frames that are looked at, where all are decoded
CLOSE_KEY_FRAMES = 1.1  # seconds. Phones write one each second, and these then suffice
_PIXELS_PER_IDLE_BYTE = 8192  # so in 1080p, a packet of up to 253 bytes shows nothing new
_IDLE_SHARE = 0.02  # of its key frame's size, which an idle packet stays under too
_BARE_BYTES = 150  # unless it is this small: little more than its headers
_CUT_SHARE = 0.3  # of a key frame's size, which a packet with a cut reaches
_CUT_FACTOR = 2.5  # and it is so many times as large as its neighbours
_EARLY = 0.5  # of the longest run between key frames, before which one is not merely due
_BRIEF_FRAME = 0.06  # seconds. Of such frames, those that no other builds on are skipped
_MOST_BETWEEN = 512  # packets between close key frames, whatever their times are said to be
_MOST_HELD = 2**15  # idle packets that wait to see whether anything builds on them


class Skimmed(NamedTuple):
    frame: av.VideoFrame
    time: float
    since: float  # if a cut lies between the one before and this one, it is most likely here


def skim(track: Track) -> Iterator[Skimmed]:
    """The last frame of each interval; and key frames, which are quick to find again."""
    waiting: Skimmed | None = None
    largest, since, key_time = -1, 0.0, -math.inf
    for frame, size in _decoded(track):
        time = track.time_of(frame)
        if waiting and time // INTERVAL > waiting.time // INTERVAL:
            yield waiting
            largest = -1
        if size > largest:
            largest, since = size, time
        waiting = Skimmed(frame, time, min(since, time))
        if frame.key_frame and abs(time - key_time) >= INTERVAL:
            key_time = time
            yield waiting
            waiting, largest = None, -1
    if waiting:
        yield waiting


def _decoded(track: Track) -> Iterator[tuple[av.VideoFrame, int]]:
    """Sound frames, each with the size of its packet."""
    sizes: dict[int | None, int] = {}

    def sized(frames: list[av.VideoFrame]) -> Iterator[tuple[av.VideoFrame, int]]:
        for frame in frames:
            size = sizes.pop(frame.pts, 0)
            if frame.is_corrupt:
                track.has_faults = True
            else:
                yield frame, size

    # The filter that hides the edges of blocks takes a fifth of the time, and is not missed here.
    track.decoder.options["skip_loop_filter"] = "all"
    is_fluent = (track.stream.average_rate or 0) * _BRIEF_FRAME >= 1
    for packet in _needed(track):
        if packet is None:
            yield from sized(track.drain())
            continue
        is_brief = is_fluent and track.duration_of(packet) <= _BRIEF_FRAME
        track.decoder.skip_frame = "NONREF" if is_brief else "DEFAULT"
        sizes[packet.pts] = packet.size
        if len(sizes) > 256:  # those of skipped frames are never asked for
            del sizes[next(iter(sizes))]
        yield from sized(track.decode(packet))
    yield from sized(track.drain())


def _spaced(track: Track) -> Iterator[Packet]:
    """All packets; but one for each interval where every frame is a key frame, as in ProRes."""
    for packet, following in pairwise(chain(track.packets(), [None])):
        assert packet is not None
        is_replaced = (
            following is not None
            and packet.is_keyframe
            and following.is_keyframe
            and track.time_of(packet) // INTERVAL == track.time_of(following) // INTERVAL
        )
        if not is_replaced:
            yield packet


def _needed(track: Track) -> Iterator["Packet | None"]:
    """The packets to decode, with None where some are left out before a key frame.

    Packets are held back until the next key frame shows whether they can be done without.
    """
    key: Packet | None = None
    held: list[Packet] = []
    needed = 0  # how many of those lead up to the last one that shows something new
    has_gap = False  # before `key`
    can_restart: bool | None = None  # at this video's key frames, once that has been tried
    idle_bytes = 0.0
    since_key = longest = 0  # in packets: since `key`, and the most between any two key frames
    for packet in _spaced(track):
        if packet.is_keyframe:
            if key and 0 < track.time_of(packet) - track.time_of(key) <= CLOSE_KEY_FRAMES:
                # An early key frame marks a cut. Without the frames before it, a series of brief
                # shots would look like a camera that swings.
                if since_key < _EARLY * longest:
                    needed = len(held)
                elif not _may_hold_cut(key, held, packet):
                    needed = 0
            since_key, longest = 0, max(longest, since_key)
            if needed < len(held):
                can_restart = track.stands_alone(packet) if can_restart is None else can_restart
                needed = needed if can_restart else len(held)
            yield from held[:needed]
            if has_gap := needed < len(held):
                yield None
            yield packet
            key, held, needed = packet, [], 0
            pixels = track.decoder.width * track.decoder.height
            beside_key = max(key.size * _IDLE_SHARE, _BARE_BYTES)
            idle_bytes = min(pixels / _PIXELS_PER_IDLE_BYTE, beside_key)
            continue
        if key is None or key.is_discard:  # trimming has left this key frame out of the picture
            yield packet
            continue
        age = track.time_of(packet) - track.time_of(key)
        if has_gap and age < 0:  # it builds on frames that were left out
            continue
        held.append(packet)
        since_key += 1
        if packet.size > idle_bytes or len(held) > _MOST_HELD:
            needed = len(held)
        if needed and (age > CLOSE_KEY_FRAMES or len(held) > _MOST_BETWEEN):
            yield from held[:needed]
            held, needed = held[needed:], 0
    yield from held[:needed]


def _may_hold_cut(first: Packet, between: Sequence[Packet], last: Packet) -> bool:
    """Whether any of the packets between two key frames is large enough for one."""
    if not between:
        return False
    sizes = sorted(packet.size for packet in between)
    usual = sizes[(len(sizes) - 1) * 5 // 6]  # among the larger ones, on which the others build
    return sizes[-1] >= max(_CUT_SHARE * min(first.size, last.size), _CUT_FACTOR * usual)
