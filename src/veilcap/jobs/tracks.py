"""A WebVTT file for each video, with a description for each of its shots."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

from veilcap.base.errors import VeilcapError
from veilcap.base.secrecy import secret
from veilcap.base.threads import chunks
from veilcap.base.wording import counted
from veilcap.ciphers import plain_name
from veilcap.ciphers.contract import CipherKey
from veilcap.documents.document import Document, at_page
from veilcap.documents.finding import Item, items_of
from veilcap.documents.sidecar_names import decrypted_name
from veilcap.jobs.contract import Captioning, Policy, require_same
from veilcap.jobs.file_per_input import FilePerInput, Task
from veilcap.jobs.journal import digest
from veilcap.jobs.webvtt import Cue, record_of, to_webvtt
from veilcap.media.formats import PHOTO_SUFFIXES
from veilcap.media.video.containers import require_video
from veilcap.steps.outcomes import Outcome
from veilcap.storage.places import inside, save, update
from veilcap.storage.sources import Source
from veilcap.storage.url import Place

log = logging.getLogger(__name__)

_TOGETHER = 64  # videos for which the model is started, and whose scans a kill can lose
_LARGEST_BYTES = 2**26  # of a track that may be ours


def videos_among(sources: Sequence[Source], key: CipherKey | None) -> list[Source]:
    """Without the photos. Only a GIF has to be opened to tell."""

    def may_be_video(source: Source) -> bool:
        name = plain_name(source.path.name).lower()
        if not name.endswith(".gif"):
            return not name.endswith(tuple(PHOTO_SUFFIXES))
        with suppress(VeilcapError):  # reading it for its captions will report the cause
            return Document(source.name, source, key).video() is not None
        return True

    if not (videos := list(filter(may_be_video, sources))):
        require_video("--format vtt")
        raise VeilcapError("--format vtt describes only videos, and none of the inputs is a video.")
    if photos := len(sources) - len(videos):
        log.info(f"Passed over {counted(photos, 'photo')}, since --format vtt is only for videos.")
    return videos


class Tracks(FilePerInput[Captioning]):
    """Under `folder`, a/b.mp4 gets a/b.mp4.vtt."""

    def __init__(self, sources: Sequence[Source], folder: Place | None, policy: Policy) -> None:
        if folder is None:
            raise VeilcapError("--format vtt writes a file for each video. Pass -o with a folder.")
        super().__init__(sources, folder, policy)
        self._folder = folder

    def _target(self, work: Captioning, source: Source) -> Place:
        return inside(self._folder, f"{decrypted_name(source.name)}.vtt")

    def _trusts_ledger(self, work: Captioning) -> bool:
        return self.policy.resume and not work.known  # a caption may have been corrected since

    def _is_done(self, work: Captioning, task: Task) -> bool:
        if self.policy.overwrite:
            return False
        if not self.policy.resume:
            raise VeilcapError(
                f"{task.output.name}: already exists. Pass --resume to keep it, or choose another "
                "folder with -o."
            )
        if (record := self._replaceable(work, task)) is None:
            return True
        if work.known:
            return False
        require_same(task.output.name, record.get("settings", {}), work.settings)
        return (
            record.get("input") == Document(task.source.name, task.source, work.key).content_hash()
        )

    def _replaceable(self, work: Captioning, task: Task) -> dict[str, Any] | None:
        """Its record, unless it holds a person's words that nothing else is known to have."""
        output = Source(task.output.name, task.output.path)
        record = record_of(output.read(_LARGEST_BYTES))
        if record and set(record.get("corrections", ())) <= set(map(digest, work.corrections)):
            return record
        log.info(f"{output.name}: was not replaced, since it holds text that a person wrote.")
        return None

    def _write(self, work: Captioning, pending: list[Task]) -> None:
        for tasks in chunks(pending, _TOGETHER):
            for task, outcomes in self._described(work, tasks):
                if failed := next((x for x in outcomes.values() if x.error), None):
                    self.report.count(failed)
                    continue
                with secret(outcomes[1].is_secret):
                    for _, is_written in self._attempt(partial(self._save, work, outcomes), [task]):
                        self.report.written += is_written
                        self.report.skipped += not is_written

    def _described(
        self, work: Captioning, tasks: list[Task]
    ) -> Iterator[tuple[Task, dict[int, Outcome]]]:
        """Each with the outcomes of its shots' frames, by page. The first one brings the scan."""
        items = items_of(task.source for task in tasks)
        waiting: list[tuple[Task, Outcome, list[int]]] = []
        later: list[Item] = []
        for task, item, first in zip(tasks, items, work.run(items), strict=True):
            pages = sorted(first.scan.outline.described_pages() - {1}) if first.scan else []
            later += [Item(at_page(item.name, x), item.content, x, scan=first.scan) for x in pages]
            if pages:
                waiting.append((task, first, pages))
            else:
                yield task, {1: first}
        outcomes = work.run(later) if later else iter(())
        for task, first, pages in waiting:
            yield task, {1: first, **dict(zip(pages, islice(outcomes, len(pages)), strict=True))}
        next(outcomes, None)  # so that it ends, and says how many are uncertain

    def _save(self, work: Captioning, outcomes: dict[int, Outcome], task: Task) -> bool:
        """False if the file that is there stays."""
        if (scan := outcomes[1].scan) is None:
            raise VeilcapError("is not a video, and --format vtt describes only videos")
        if any(x.content != at_page(scan.content_hash, page) for page, x in outcomes.items()):
            raise VeilcapError("changed while it was read. Try again with --resume.")
        captions = {page: outcome.caption for page, outcome in outcomes.items()}
        cues = [
            Cue(start, end, text, captions[page].uncertain)
            for start, end, page in scan.outline.shots
            if (text := captions[page].caption)
        ]
        corrections = sorted(digest(x.caption or "") for x in captions.values() if x.edited)
        record = {"input": scan.content_hash, "settings": work.settings, "corrections": corrections}
        data, place = to_webvtt(cues, record), task.output.path
        if not task.exists:
            written = save(place, data, overwrite=self.policy.overwrite)
        # It is read again, since hours may have passed in which someone edited it.
        elif self.policy.overwrite or self._replaceable(work, task) not in (None, record_of(data)):
            written = update(place, data)
        else:
            return False
        self._record(task, written)
        return True
