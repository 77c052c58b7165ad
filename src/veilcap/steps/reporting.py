"""What a user is told while captions are being written."""

import logging
from collections.abc import Iterable, Iterator
from time import monotonic

from veilcap.base.progress import progress
from veilcap.base.wording import counted
from veilcap.steps.outcomes import Outcome

log = logging.getLogger(__name__)

# In seconds: when the expected time is told, and from what length a job counts as long.
_SETTLING, _LONG, _VERY_LONG = 45, 300, 3600


def reported(
    outcomes: Iterable[Outcome],
    total: int,
    is_slow: bool,
    names_doubts: bool = False,
    label: str = "captioning",
    takes_all_pages: bool = False,
) -> Iterator[Outcome]:
    """`timed`, with errors logged and doubts counted. `names_doubts` where no output marks them."""
    uncertain = 0
    for outcome in timed(outcomes, total, is_slow, label):
        if outcome.error:
            log.error("error: %s", outcome.error)
        is_uncertain = "caption" in outcome.results and outcome.caption.uncertain
        if is_uncertain and names_doubts:
            log.info("uncertain: %s", outcome.name)
        if outcome.scan and outcome.scan.outline.damage:
            log.warning(
                f"warning: {outcome.name}: {outcome.scan.outline.damage}. "
                "What could be decoded is used."
            )
        if outcome.pages > 1 and not (takes_all_pages or outcome.scan):
            log.warning(
                f"warning: {outcome.name}: only the first of its {outcome.pages:,} pages "
                "is captioned. `veilcap index` takes them all."
            )
        uncertain += is_uncertain
        yield outcome
    if uncertain:
        captions = counted(total, "caption")
        log.info(f"Uncertain: {uncertain:,} of {captions} may not fit the picture.")


def timed(
    outcomes: Iterable[Outcome], total: int, is_slow: bool, label: str = "captioning"
) -> Iterator[Outcome]:
    """With progress shown, and a long job's expected time. `is_slow` is the model's."""
    first = last = 0.0
    announced = False
    with progress(label, total, "photo") as bar:
        for done, outcome in enumerate(outcomes):
            bar.update()
            # Results come in bursts. From the start of one to the start of another is a fair rate.
            now = monotonic()
            first = first if done else now
            if not announced and now - first > _SETTLING and (now - last > 0.5 or done > 1000):
                announced = True
                _announce((now - first) / done * (total - done), is_slow)
            last = now
            yield outcome


def _announce(seconds: float, is_slow: bool) -> None:
    if seconds < _LONG:
        return
    hours, minutes = divmod(round(seconds / 60), 60)
    expected = f"{hours:,} h {minutes} min" if hours else f"{minutes} min"
    advice = " --model balanced is several times as fast, and wrong more often."
    log.info(f"\nAbout {expected} to go.{advice if is_slow and seconds > _VERY_LONG else ''}")
