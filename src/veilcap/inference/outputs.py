"""Captions to standard output, or to one file that a stopped job can go on with."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

from veilcap.cipher.batch import Report, refuse_inputs
from veilcap.errors import FormatError, VeilcapError
from veilcap.inference.formats import FORMATS, Caption
from veilcap.inference.job import Item, named_apart
from veilcap.inference.journal import Journal, Mark, Receipt, address, digest
from veilcap.inference.order import Runner, require_same
from veilcap.sources import Source
from veilcap.storage import Place, existing, in_order, require_writable

log = logging.getLogger(__name__)

Entries = list[tuple[Mark, str]]


def _tally(report: Report, captions: Iterable[Caption]) -> Iterator[Caption]:
    for caption in captions:
        report.count(caption.error)
        yield caption


def to_stream(
    sources: list[Source], run: Runner, stream: TextIO, output_format: str, model: str
) -> Report:
    report = Report()
    captions = run(_items(sources))
    for line in FORMATS[output_format](_tally(report, captions), model):
        stream.write(line)
        stream.flush()
    return report


class CaptionFile:
    """The file appears when the job ends, with each input once and in order."""

    def __init__(
        self, place: Place, inputs: Iterable[Place], *, overwrite: bool, resume: bool
    ) -> None:
        """Refuse a bad place before the work, and not after it."""
        require_writable(place)
        if place.is_dir() if isinstance(place, Path) else str(place).endswith("/"):
            raise VeilcapError(f"{place}: is a folder, and the output is one file")
        if isinstance(place, Path) and place.exists() and not place.is_file():
            raise VeilcapError(f"{place}: is a device or a pipe. Leave out -o, and redirect.")
        self._exists = bool(existing([place]))
        if self._exists and not (overwrite or resume):
            raise VeilcapError(
                f"{place}: already exists. Choose another name, or pass --overwrite. "
                "--resume adds what is missing."
            )
        if self._exists:
            refuse_inputs([place], inputs)
        self._place, self._overwrite, self._resume = place, overwrite, resume
        self._journal = Journal(place)

    def write(self, sources: list[Source], run: Runner, settings: dict[str, Any]) -> Report:
        journal, layout = self._journal, FORMATS[settings["format"]]
        items = _items(sources)
        marks = [_mark(item.name, source) for item, source in zip(items, sources, strict=True)]
        with journal.held():
            before = None
            if self._exists:
                with suppress(FileNotFoundError):  # a link that leads nowhere
                    before = self._place.read_bytes()
            entries, others = self._recall(marks, settings, before)
            todo = [index for index, entry in enumerate(entries) if entry is None]
            report = Report(skipped=len(sources) - len(todo))
            if report.skipped:
                log.info(f"Resuming: {report.skipped:,} of {len(sources):,} are done.")
            failed = set()
            try:
                captions = _tally(report, run([items[index] for index in todo]) if todo else ())
                for index, caption in zip(todo, captions, strict=True):
                    entries[index] = entry = layout.entry(caption, settings["model"])
                    if entry is None or caption.error is not None:
                        failed.add(index)
                    else:
                        journal.add(marks[index], entry)
                if not (report.written or report.skipped):
                    raise VeilcapError("nothing was captioned")
                lines: list[tuple[Mark | None, str]] = [
                    (None if index in failed else marks[index], entry)
                    for index, entry in enumerate(entries)
                    if entry is not None
                ]
                lines += others
                journal.publish(
                    "".join(layout.frame(entry for _, entry in lines)).encode(),
                    Receipt.model_construct(settings=settings, marks=[mark for mark, _ in lines]),
                    extends=before if self._resume else None,
                    overwrite=self._exists or self._overwrite,
                    # A plain job leaves nothing beside its output. Others may go on elsewhere.
                    beside=self._resume or bool(failed),
                )
            except BaseException:
                journal.pause()
                raise
        return report

    def _recall(
        self, marks: list[Mark], settings: dict[str, Any], output: bytes | None
    ) -> tuple[list[str | None], Entries]:
        """Start or resume. Gives each input's entry, and the output's entries for other files."""
        journal, place = self._journal, self._place
        header, parts = (None, []) if self._overwrite else journal.unfinished()
        if parts and not self._resume and not isinstance(place, Path):  # a store has no locks
            raise VeilcapError(
                f"{place}: a job that writes it was stopped, or still runs. Pass --resume to go on "
                "with it, or --overwrite to start again."
            )
        # There is no output yet, so a plain command may be given again. It loses no work.
        is_repeated = bool(parts and header and header.settings == settings)
        if not (self._resume or is_repeated):
            if parts:
                log.info(f"{place}: starting again, since the stopped job had other settings.")
            journal.begin(settings, None if output is None else digest(output))
            return [None] * len(marks), []
        published: Entries = []
        if header:
            require_same(place, header.settings, settings)
        if output is not None and not (header and header.replaces == digest(output)):
            published = self._published(output, settings)
        reads = in_order(journal.entries, parts, remote=not isinstance(place, Path))
        saved = [entry for _, read in reads for entry in read()]
        result = self._match(marks, published, saved)
        if header:
            journal.go_on(header, parts)
        else:
            journal.begin(settings, None)
        return result

    def _published(self, output: bytes, settings: dict[str, Any]) -> Entries:
        if (receipt := self._journal.receipt(digest(output))) is None:
            raise VeilcapError(
                f"{self._place}: cannot be resumed. It was edited, or there is no record here of "
                "the job that wrote it. Choose another name, or pass --overwrite instead."
            )
        require_same(self._place, receipt.settings, settings)
        entries = FORMATS[settings["format"]].split(output.decode())
        if len(entries) != len(receipt.marks):
            raise FormatError(f"{self._journal.folder}: is damaged")
        return [(mark, entry) for mark, entry in zip(receipt.marks, entries, strict=True) if mark]

    def _match(
        self, marks: list[Mark], published: Entries, saved: Entries
    ) -> tuple[list[str | None], Entries]:
        done = {mark[:2]: (mark[2], entry) for mark, entry in (*published, *saved)}
        places, names = {mark[0] for mark in marks}, {mark[1] for mark in marks}
        if self._resume and done and not any(place in places for place, _ in done):
            raise VeilcapError(
                f"{self._place}: none of the files that it has captions for is among the inputs. "
                "Resume with the same inputs, at the same paths, or choose another output."
            )

        def recalled(mark: Mark) -> str | None:
            length, entry = done.get(mark[:2], (None, None))
            return entry if None in (length, mark[2]) or length == mark[2] else None

        # What the user has had in the output is never taken from it.
        others = [(m, entry) for m, entry in published if m[0] not in places and m[1] not in names]
        if others:
            log.info(f"Keeping {len(others):,} captions of files that are no longer inputs.")
        return [recalled(mark) for mark in marks], others


def _items(sources: list[Source]) -> list[Item]:
    return named_apart([Item(source.name, source) for source in sources])


def _mark(name: str, source: Source) -> Mark:
    return digest(address(source.path)), digest(name), source.known_length()
