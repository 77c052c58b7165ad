"""Dividing samples into shots, and shots into views. Only a few seconds of them are held."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

from veilcap.media.video.samples import Sample
from veilcap.media.video.skimming import CLOSE_KEY_FRAMES, INTERVAL

# A cut changes the picture by more than `least + factor * motion`, where `motion` is how much it
# changes just before and just after. Changes are distances: see `Grid`.
_FINE_CUT = 0.15, 5.0
_COARSE_CUT = 0.45, 1.6
_NEW_VIEW = 0.6  # the coarse distance at which a shot has come to show something else
_SETTLING = 1.0  # seconds, in which a view takes its sharpest sample whatever that shows
_SHARPER = 1.1  # times as sharp must a sample be to take an earlier one's place


@dataclass
class View:
    """A stretch of a shot in which the picture stays much the same."""

    start: float
    end: float
    follows_cut: bool
    anchor: Sample  # what "the same" is measured from
    best: Sample

    @property
    def seconds(self) -> float:
        return self.end - self.start


def views_of(samples: Iterable[Sample]) -> Iterator[View]:
    """Blank stretches lie between views. The last view ends at its last sample."""
    view: View | None = None
    for sample, is_cut in _with_cuts(_held_on_screen(samples)):
        if view:
            is_settled = sample.time - view.start >= _SETTLING
            has_moved = is_settled and sample.coarse.distance(view.anchor.coarse) > _NEW_VIEW
            if not (is_cut or sample.is_blank or has_moved):
                view.end = max(view.end, sample.time)
                if sample.sharpness > _SHARPER * view.best.sharpness:
                    view.best = sample
                if not is_settled:
                    view.anchor = view.best
                continue
            view.end = max(view.end, sample.since)
            yield view
        if sample.is_blank:
            view = None
        else:
            view = View(sample.since, sample.time, is_cut or view is None, sample, sample)
    if view:
        yield view


def _held_on_screen(samples: Iterable[Sample]) -> Iterator[Sample]:
    """Where samples lie far apart nothing has changed, so the earlier one is repeated."""
    previous: Sample | None = None
    for sample in samples:
        if previous and sample.since - previous.time > CLOSE_KEY_FRAMES:
            for time in (previous.time + INTERVAL, sample.since - INTERVAL):
                yield previous._replace(time=time, since=time)
        yield sample
        previous = sample


def _with_cuts(samples: Iterable[Sample]) -> Iterator[tuple[Sample, bool]]:
    """Each, with whether a cut comes before it."""
    reach = round(2 * CLOSE_KEY_FRAMES / INTERVAL)  # in samples
    before: deque[Sample] = deque(maxlen=reach)  # the nearest first, in both
    after: deque[Sample] = deque()
    for arriving in chain(samples, [None]):
        if arriving:
            after.append(arriving)
        while len(after) > (reach if arriving else 0):
            yield after[0], bool(before) and _is_cut(before, after)
            before.appendleft(after.popleft())


def _is_cut(before: deque[Sample], after: deque[Sample]) -> bool:
    """Whether the change between the two sides stands out from the motion within each."""
    last, first = before[0], after[0]
    fine_change = last.fine.distance(first.fine)
    if fine_change < _FINE_CUT[0]:
        return False
    span = 0.8 * max(first.time - last.time, INTERVAL)  # motion is measured over as long a time
    pairs = []
    for side in (before, after):
        if other := next((x for x in side if abs(x.time - side[0].time) >= span), None):
            pairs.append((side[0], other))
    if not pairs:
        return False
    fine_motion = sum(a.fine.distance(b.fine) for a, b in pairs) / len(pairs)
    coarse_motion = sum(a.coarse.distance(b.coarse) for a, b in pairs) / len(pairs)
    return (
        fine_change > _FINE_CUT[0] + _FINE_CUT[1] * fine_motion
        or last.coarse.distance(first.coarse) > _COARSE_CUT[0] + _COARSE_CUT[1] * coarse_motion
    )
