"""An index's captions of shots, with people's corrections, as WebVTT tracks."""

from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

from veilcap.base.errors import FatalError, VeilcapError
from veilcap.ciphers.contract import CipherKey
from veilcap.datasets.names import safe_name
from veilcap.documents.document import at_page
from veilcap.documents.finding import Item
from veilcap.documents.videos import Scan
from veilcap.index.database import Database
from veilcap.index.entries import Hit
from veilcap.index.originals import Originals
from veilcap.index.videos import outline_of
from veilcap.jobs.contract import Captioning, Policy, Report
from veilcap.jobs.tracks import Tracks
from veilcap.media.video.outline import Outline, Shot
from veilcap.steps.outcomes import CaptionResult, Outcome
from veilcap.steps.reporting import reported
from veilcap.storage.sources import Fingerprint, Source
from veilcap.storage.url import Place
from veilcap.vault.locating import VaultLocator


def publish_tracks(
    database: Database,
    captioned: Sequence[Hit],
    corrections: Sequence[str],
    folder: Place | None,
    policy: Policy,
    key: CipherKey | None,
) -> Report:
    """A video of which some shot has no caption yet is left out."""
    locator, originals = VaultLocator(key), Originals(database, key)
    by_content = {hit.content: hit for hit in captioned}
    corrected = {hit.content for hit in captioned if hit.edited}
    videos: dict[Source, tuple[Hit, Scan]] = {}
    unfinished = 0
    for hit in (x for x in captioned if x.is_first and x.time is not None):
        outline = outline_of(database, hit.content)
        if outline and all(at_page(hit.content, x.page) in by_content for x in outline.shots):
            pages = range(1, len(outline.times) + 1)
            outline = _divided(outline, {x for x in pages if at_page(hit.content, x) in corrected})
            source = Source(safe_name(hit.file), locator.locate(hit.path))
            videos[source] = hit, Scan(outline, hit.content, Fingerprint())
        else:
            unfinished += 1
    if not (videos or unfinished):
        raise VeilcapError(
            f"--format vtt describes only videos, and {database.path} has no video with captions."
        )

    def look_up(item: Item) -> Outcome:
        assert isinstance(item.content, Source)
        video, scan = videos[item.content]
        try:
            if item.page == 1:
                originals.of(video)  # refuses a file that has changed
        except FatalError:
            raise
        except VeilcapError as error:
            return Outcome(item.name, error=error)
        hit = by_content[at_page(video.content, item.page)]
        caption = CaptionResult(hit.caption or "", None, hit.uncertain, edited=hit.edited)
        return Outcome(item.name, {"caption": caption}, content=hit.content, scan=scan)

    def run(items: list[Item]) -> Iterator[Outcome]:
        return reported(map(look_up, items), len(items), False, label="publishing")

    captions = {source: hit.caption or "" for source, (hit, _) in videos.items()}
    report = Tracks(list(videos), folder, policy).run(
        Captioning(run, {}, key, captions, corrections)
    )
    report.left_out += unfinished
    return report


def _divided(outline: Outline, corrected: Collection[int]) -> Outline:
    """A search may find any frame of a shot, and people correct the one that they are shown.

    Such frames, given by their pages, then stand for the shot, each for the stretch nearest to it.
    """
    times = {page: outline.time_of(page) for page in corrected}
    shots = []
    for shot in outline.shots:
        within = {page: time for page, time in times.items() if shot.start <= time < shot.end}
        if not within or shot.page in corrected:
            within.setdefault(shot.page, shot.start)  # a shot that comes again has no own frame
        pages = sorted(within, key=within.__getitem__)
        middles = [(within[a] + within[b]) / 2 for a, b in pairwise(pages)]
        stretches = pairwise([shot.start, *middles, shot.end])
        shots += [Shot(*stretch, page) for stretch, page in zip(stretches, pages, strict=True)]
    return outline._replace(shots=tuple(shots))
