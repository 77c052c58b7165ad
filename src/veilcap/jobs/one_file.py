"""Captions to standard output, or to one file that a stopped job can go on with."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

from veilcap.base.errors import FormatError, VeilcapError
from veilcap.base.progress import progress
from veilcap.base.threads import prefetch
from veilcap.base.wording import counted
from veilcap.documents.finding import Item, items_of
from veilcap.jobs.contract import Captioning, Job, Policy, Report, require_same
from veilcap.jobs.formats import FORMATS, Format, format_for
from veilcap.jobs.journal import InputRecord, Journal, Manifest, digest
from veilcap.storage.places import address
from veilcap.storage.sources import Fingerprint, Source
from veilcap.storage.url import CONNECTIONS, Place

log = logging.getLogger(__name__)

Entries = list[tuple[InputRecord, str]]


class CaptionStream(Job[Captioning]):
    def __init__(self, sources: Sequence[Source], stream: TextIO, policy: Policy) -> None:
        super().__init__(sources, policy)
        if policy.resume:
            raise VeilcapError("--resume needs -o, since standard output cannot be read back")
        self._stream = stream

    def _plan(self, work: Captioning) -> list[Item]:
        return items_of(self.sources)

    def _write(self, work: Captioning, pending: list[Item]) -> None:
        captions = (self.report.count(outcome).caption for outcome in work.run(pending))
        layout = _format(work, pending)
        for line in layout(captions, work.settings["model"]):
            self._stream.write(line)
            self._stream.flush()


class CaptionFile(Job[Captioning]):
    """The file appears when the job ends, with each input once and in order."""

    def __init__(self, sources: Sequence[Source], place: Place, policy: Policy) -> None:
        super().__init__(sources, policy)
        self._exists = policy.check_file(place, sources, " --resume adds what is missing.")
        self._place, self._journal, self._items = place, Journal(place), items_of(sources)
        self._before: bytes | None = None  # what the output held
        self._records = [
            InputRecord(digest(address(source.path)), digest(item.name), *source.fingerprint())
            for item, source in zip(self._items, sources, strict=True)
        ]
        self._entries: list[str | None] = [None] * len(sources)
        self._others: Entries = []  # of files that are no longer inputs

    def run(self, work: Captioning) -> Report:
        with self._journal.held():
            return super().run(work)

    def _plan(self, work: Captioning) -> list[int]:
        if self._exists:
            with suppress(FileNotFoundError):  # a link that leads nowhere
                self._before = self._place.read_bytes()
        self._recall(work.settings, self._before)
        pending = [index for index, entry in enumerate(self._entries) if entry is None]
        if done := len(self.sources) - len(pending):
            self.report.skipped = done
            log.info(f"Resuming, with {done:,} of {counted(len(self.sources), 'input')} done.")
        return pending

    def _write(self, work: Captioning, pending: list[int]) -> None:
        journal, records, settings = self._journal, self._records, work.settings
        layout, failed = _format(work, self._items), set()
        try:
            outcomes = work.run([self._items[index] for index in pending]) if pending else ()
            for index, outcome in zip(pending, map(self.report.count, outcomes), strict=True):
                self._entries[index] = entry = layout.entry(outcome.caption, settings["model"])
                if entry is None or outcome.caption.error is not None:
                    failed.add(index)
                else:
                    records[index] = records[index]._replace(digest=outcome.digest)
                    journal.add(records[index], entry)
            if self.report.is_empty:
                raise VeilcapError("nothing was captioned")
            lines: list[tuple[InputRecord | None, str]] = [
                (None if index in failed else records[index], entry)
                for index, entry in enumerate(self._entries)
                if entry is not None
            ]
            lines += self._others
            journal.publish(
                layout.to_bytes(entry for _, entry in lines),
                Manifest.model_construct(settings=settings, inputs=[record for record, _ in lines]),
                extends=self._before if self.policy.resume else None,
                overwrite=self._exists or self.policy.overwrite,
                # A plain job leaves nothing beside its output. Others may go on elsewhere.
                beside=self.policy.resume or bool(failed),
            )
        except BaseException:
            journal.pause()
            raise

    def _recall(self, settings: dict[str, Any], output: bytes | None) -> None:
        """Start, or take over the entries of an earlier run."""
        journal, place = self._journal, self._place
        header, parts = (None, []) if self.policy.overwrite else journal.unfinished()
        if parts and not self.policy.resume and not isinstance(place, Path):  # a store has no locks
            raise VeilcapError(
                f"{place}: a job that writes it was stopped, or still runs. Pass --resume to go on "
                "with it, or --overwrite to start again."
            )
        # There is no output yet, so a plain command may be given again. It loses no work.
        is_repeated = bool(parts and header and _given(header.settings) == _given(settings))
        if not (self.policy.resume or is_repeated):
            if parts:
                log.info(f"{place}: starting again, since the stopped job had other settings.")
            journal.begin(settings, None if output is None else digest(output))
            return
        published: Entries = []
        if header:
            require_same(place, header.settings, settings)
        if output is not None and not (header and header.replaces == digest(output)):
            published = self._published(output, settings)
        reads = prefetch(journal.entries, parts, 0 if isinstance(place, Path) else CONNECTIONS)
        saved = [entry for _, read in reads for entry in read()]
        self._match(published, saved)
        if header:
            journal.go_on(header, parts)
        else:
            journal.begin(settings, None)

    def _published(self, output: bytes, settings: dict[str, Any]) -> Entries:
        if (manifest := self._journal.manifest(digest(output))) is None:
            raise VeilcapError(
                f"{self._place}: cannot be resumed. It was edited, or there is no record here of "
                "the job that wrote it. Choose another name."
            )
        require_same(self._place, manifest.settings, settings)
        entries = FORMATS[settings["format"]].split(output.decode())
        if len(entries) != len(manifest.inputs):
            raise FormatError(f"{self._journal.folder}: is damaged")
        return [(x, entry) for x, entry in zip(manifest.inputs, entries, strict=True) if x]

    def _match(self, published: Entries, saved: Entries) -> None:
        records = self._records
        done = {record[:2]: (record, entry) for record, entry in (*published, *saved)}
        places, names = {x.place for x in records}, {x.name for x in records}
        if self.policy.resume and done and not any(place in places for place, _ in done):
            raise VeilcapError(
                f"{self._place}: none of the files that it has captions for is among the inputs. "
                "Resume with the same inputs, at the same paths, or choose another output."
            )

        def keep_if_unchanged(index: int) -> None:
            old, entry = done[records[index][:2]]
            if now := Fingerprint(*old[2:]).renewed(self.sources[index]):
                records[index], self._entries[index] = old._replace(**now._asdict()), entry

        known = [index for index, record in enumerate(records) if record[:2] in done]
        remote = any(self.sources[index].remote for index in known)
        with progress("Checking", len(known), "file") as bar:
            for _, check in prefetch(keep_if_unchanged, known, CONNECTIONS * remote):
                check()
                bar.update()
        # What the user has had in the output is never taken from it.
        self._others = [x for x in published if x[0].place not in places and x[0].name not in names]
        if self._others:
            kept = counted(len(self._others), "caption whose file is", "captions whose files are")
            log.info(f"Keeping {kept} no longer among the inputs.")


def _format(work: Captioning, items: Sequence[Item]) -> Format:
    names = (item.name for item in items)
    return format_for(work.settings["format"], names, has_keywords=work.keywords is not None)


def _given(settings: dict[str, Any]) -> dict[str, Any]:
    """An earlier release stored nothing for an option that it did not have."""
    return {name: value for name, value in settings.items() if value is not None}
