"""Choosing a video's frames: one for each shot, and more where a long shot changes."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from av.video.reformatter import VideoReformatter
from PIL import Image

from veilcap.base.errors import FormatError
from veilcap.base.progress import progress
from veilcap.media.video.outline import Outline, Shot
from veilcap.media.video.pictures import to_rgb
from veilcap.media.video.samples import SIZE, Sample
from veilcap.media.video.shots import View, views_of
from veilcap.media.video.skimming import skim
from veilcap.media.video.track import Track
from veilcap.storage.sources import Source

MAX_FRAMES = 10_000

# In seconds:
_SHORTEST_SHOT = 0.5  # anything briefer is a flash, or part of a transition
_RESTING = 1.5  # a view that lasts this long was meant to be seen
_PASSING = 3.0  # between the frames that are taken of briefer views
_MEANT_SOFT = 5.0  # a blurred view that lasts this long shows mist or a sky

_DIM = 64  # the highest level, of 255, in a brief view that is part of a fade
_BLURRED = 0.15  # a sample's focus
_BLURRED_BESIDE = 0.4  # as a share of the sharpness of the next or the previous view
# As distances: see `Grid`.
_REPEATED = 0.15
_OTHER_SUBJECT = 1.0
_RECALLED = 256  # the latest frames, among which a repeated one is looked for
_VOTERS = 200  # the longest views, among which the most typical is looked for


class _Frame(NamedTuple):
    sample: Sample
    seconds: float  # for which it stands


def scan(source: Source) -> Outline:
    """Read the video once, from its start to its end."""
    return _Scan(Track(source)).outline()


class _Scan:
    def __init__(self, track: Track) -> None:
        self._track = track
        self._frames: list[_Frame] = []
        self._shots: list[tuple[float, float, int]] = []  # each with its frame's index
        self._sharpest: Sample | None = None

    def outline(self) -> Outline:
        track = self._track
        for views in self._shots_of(views_of(self._samples())):
            self._add_shot(views)
        if self._sharpest is None:
            raise FormatError(
                f"{track.name}: not a readable video (no frame of it can be decoded). It is "
                "damaged, or refers to other files for its picture, and those are never opened."
            )
        if not self._frames:  # all of it is brief, blurred or blank, and a caption should say so
            self._frames.append(_Frame(self._sharpest, track.reached))
            self._shots.append((0, max(track.reached, self._sharpest.time), 0))

        first = _most_typical(self._frames, sorted({index for _, _, index in self._shots}))
        order = [first, *(index for index in range(len(self._frames)) if index != first)]
        pages = {index: page for page, index in enumerate(order, 1)}
        times = tuple(_rounded(self._frames[index].sample.time) for index in order)
        shots = tuple(Shot(_rounded(a), _rounded(b), pages[index]) for a, b, index in self._shots)
        return Outline(times, shots, track.damage())

    def _samples(self) -> Iterator[Sample]:
        track, scaler = self._track, VideoReformatter()
        length = track.stated_end
        with progress("Choosing frames", round(length) if length else None, "s") as bar:
            for frame, time, since in skim(track):
                if time < 0 < track.reached:  # trimmed away, so no player shows it
                    continue
                small = to_rgb(frame, SIZE, "rgb24", scaler, "POINT")
                sample = Sample.of(Image.fromarray(small), time, since)
                if self._sharpest is None or sample.sharpness > self._sharpest.sharpness:
                    self._sharpest = sample
                bar.update(max(int(time) - bar.n, 0))
                yield sample
        if self._sharpest:  # the last frame stays on the screen until the end
            end = max(track.reached, sample.time)
            yield sample._replace(time=end, since=end)

    def _shots_of(self, views: Iterable[View]) -> Iterator[list[View]]:
        """A shot also ends where a dissolve, or the camera, comes to rest on another subject."""
        shot: list[View] = []
        subject: Sample | None = None  # the first that the shot has rested on
        for view in views:
            is_resting = view.seconds >= _RESTING
            is_other = subject and view.best.coarse.distance(subject.coarse) > _OTHER_SUBJECT
            if shot and (view.follows_cut or (is_resting and is_other)):
                yield shot
                shot, subject = [], None
            shot.append(view)
            if subject is None and is_resting:
                subject = view.best
            if len(shot) > MAX_FRAMES * _PASSING:
                raise self._too_many_frames()
        if shot:
            yield shot

    def _add_shot(self, views: list[View]) -> None:
        start, end = views[0].start, views[-1].end
        if end - start < _SHORTEST_SHOT:
            return
        if not (taken := [self._take(view) for view in _worth_taking(views)]):
            return
        seconds = dict.fromkeys((index for index, _ in taken), 0.0)
        for index, lasting in taken:
            seconds[index] += lasting
        own = [_Frame(self._frames[index].sample, lasting) for index, lasting in seconds.items()]
        typical = list(seconds)[_most_typical(own, range(len(own)))]
        if self._shots and self._shots[-1][2] == typical and start - self._shots[-1][1] < _RESTING:
            start = self._shots.pop()[0]  # a flash has interrupted it
        self._shots.append((start, end, typical))

    def _take(self, view: View) -> tuple[int, float]:
        """The index of its frame, which is an earlier one if it only repeats that."""
        frames = self._frames
        for index in reversed(range(max(len(frames) - _RECALLED, 0), len(frames))):
            earlier = frames[index]
            if view.best.fine.distance(earlier.sample.fine) < _REPEATED:
                frames[index] = earlier._replace(seconds=earlier.seconds + view.seconds)
                return index, view.seconds
        if len(frames) == MAX_FRAMES:
            raise self._too_many_frames()
        frames.append(_Frame(view.best, view.seconds))
        return len(frames) - 1, view.seconds

    def _too_many_frames(self) -> FormatError:
        return FormatError(
            f"{self._track.name}: has more different frames than the limit of {MAX_FRAMES:,}. "
            "Split it into shorter videos."
        )


def _worth_taking(views: Sequence[View]) -> Iterator[View]:
    """Of one shot: those that are sharp, and only some of those that the camera passes over."""
    latest = -math.inf
    for index, view in enumerate(views):
        if view.best.focus < _BLURRED and view.seconds < _MEANT_SOFT:
            continue
        if view.seconds < _RESTING:
            sharpest = max(x.best.sharpness for x in views[max(index - 1, 0) : index + 2])
            is_dim = view.best.fine.colours.max() < _DIM
            if is_dim or view.best.sharpness < _BLURRED_BESIDE * sharpest:
                continue
            if view.best.time - latest < _PASSING:
                continue
        latest = view.best.time
        yield view


def _most_typical(frames: Sequence[_Frame], candidates: Iterable[int]) -> int:
    """The index of the candidate that resembles what is on the screen for the longest time."""
    voters = sorted(frames, key=lambda frame: -frame.seconds)[:_VOTERS]

    def votes(index: int) -> float:
        grid = frames[index].sample.coarse
        distances = np.array([grid.distance(voter.sample.coarse) for voter in voters])
        return float(np.maximum(1 - distances, 0) @ [voter.seconds for voter in voters])

    return max(sorted(candidates, key=lambda index: -frames[index].seconds)[:_VOTERS], key=votes)


def _rounded(time: float) -> float:
    """Up to a millisecond, so that a player which seeks there shows this frame."""
    return max(math.ceil(round(time * 1000, 3)), 0) / 1000
