"""The job behind `correct`: from a caption file, only what a person wrote goes into an index."""

import logging
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from veilcap.base.errors import VeilcapError
from veilcap.base.wording import counted
from veilcap.datasets import Dataset, Example
from veilcap.datasets.dataset import ExportedRow
from veilcap.datasets.matching import NameIndex
from veilcap.index import exports
from veilcap.index.corrections import Corrections
from veilcap.index.database import Database
from veilcap.index.entries import one_line
from veilcap.index.exports import Captions
from veilcap.index.hashes import Kind, add_hash, caption_hash
from veilcap.jobs.contract import Report
from veilcap.jobs.formats import image_ids
from veilcap.jobs.row_check import RowCheck, name_hash
from veilcap.text.spreadsheets import may_be_damaged

log = logging.getLogger(__name__)


class _Change(NamedTuple):
    lineage: int
    caption: str
    is_restored: bool = False  # a correction that the index has lost, and nobody has edited
    edited_from: str = ""  # the hash of the caption that its row was exported with


class Correcting:
    def __init__(self, database: Database, go_back: bool, take_unverified: bool) -> None:
        """`go_back` also takes corrections that were replaced since the file was written."""
        self._database, self._go_back, self._take_unverified = database, go_back, take_unverified
        self._files = {row.hit.file: row for row in exports.exported(database)}
        self._listed = {row.lineage for row in self._files.values()}
        self._names = NameIndex(self._files)
        self._numbered = {str(id): name for name, id in image_ids(self._files).items()}
        self._all_captions = exports.caption_hashes(database)
        self._seen: dict[int, Captions] = {}
        self._repeats_index, self._unverified = False, 0
        self._were_exported: set[str] = set()  # the captions of edited rows, before and after
        self._are_written: set[str] = set()

    def run(self, dataset: Dataset) -> Report:
        report = Report(errors=[problem.message for problem in dataset.problems])
        # The text format has no column that marks an export, but most of its captions are known.
        hashes = [caption_hash(x) for example in dataset.examples for x in example.captions]
        self._repeats_index = 2 * sum(x in self._all_captions for x in hashes) > len(hashes)

        checks = [(row, RowCheck.parse(row.check)) for x in dataset.examples for row in x.exported]
        moved = {(x.caption, caption_hash(row.caption)) for row, x in checks if x}
        self._were_exported = {before for before, now in moved if before != now}
        self._are_written = {now for before, now in moved if before != now}

        changes: dict[int, dict[_Change, Example]] = {}
        for example in dataset.examples:
            try:
                found = list(self._changes(example))
            except VeilcapError as error:
                report.fail(example.source, error)
                continue
            report.skipped += not found
            for change in found:
                changes.setdefault(change.lineage, {})[change] = example
        chosen: dict[int, _Change] = {}
        for lineage, rows in changes.items():
            edits = [change for change in rows if not change.is_restored] or list(rows)
            if len({change.caption for change in edits}) == 1:
                chosen[lineage] = edits[0]
                continue
            for example in dict.fromkeys(rows[change] for change in edits):
                cause = "its picture has several new captions in this file, and the index keeps one"
                report.fail(example.source, VeilcapError(cause))

        self._store(chosen)
        report.written, report.kept_words = len(chosen), bool(self._unverified)
        if self._unverified:
            log.warning(
                f"{counted(self._unverified, 'row')} could not be verified. Remove any that are "
                "wrong from the file, and pass --take-unverified to store the others. A correction "
                "that is replaced stays in its history."
            )
        return report

    def _store(self, changes: dict[int, _Change]) -> None:
        captions = {lineage: change.caption for lineage, change in changes.items()}
        expected = {lineage: self._seen[lineage].correction for lineage in changes}
        with self._database.writing() as connection:
            Corrections(self._database).store(captions, expected)
            for lineage, caption, _, edited_from in changes.values():
                if edited_from:
                    add_hash(connection, lineage, Kind.EDIT, edited_from + caption_hash(caption))

    def _changes(self, example: Example) -> Iterator[_Change]:
        exported = {row.caption for row in example.exported}
        for row in example.exported:
            check = RowCheck.parse(row.check)
            if check:
                yield from self._checked(example, row.caption, check)
            else:
                yield from self._unchecked(example, row.caption, row)
        for caption in example.captions:
            if caption not in exported:
                yield from self._unchecked(example, caption, None)

    def _checked(self, example: Example, caption: str, check: RowCheck) -> Iterator[_Change]:
        """The check says which picture the row is about, whatever its file is called by now."""
        if caption_hash(composed := unicodedata.normalize("NFC", caption)) == check.caption:
            caption = composed
        hash = caption_hash(caption)
        is_edited = hash != check.caption
        if not one_line(caption) or not (is_edited or check.is_correction):
            return
        lineage = self._by_check(example, check)
        known = self._known(lineage)
        current = caption_hash(known.correction) if known.correction else None
        if hash == current:
            return
        if not is_edited:
            if hash in known.earlier_hashes and not self._go_back:
                return
            if current and hash not in known.earlier_hashes:
                self._doubt("the index has another correction, and has never had this one")
            yield _Change(lineage, one_line(caption), is_restored=True)
            return
        originals = [*filter(None, [known.correction]), *known.earlier, *known.by_models]
        original = next((x for x in originals if caption_hash(x) == check.caption), None)
        # A model writes nothing that a spreadsheet would change.
        self._refuse_damage(caption, original if check.is_correction else original or "")
        if hash in self._were_exported and check.caption in self._are_written:
            self._doubt("its caption is another row's, as if that column alone was sorted")
        if current != check.caption:
            # The same export may be edited and given back several times.
            if current and check.caption + current not in known.edits:
                self._doubt("was corrected in the index as well, since this file was written")
            elif hash in known.earlier_hashes and not self._go_back:
                self._doubt("this caption was stored before, and has been replaced since")
        yield _Change(lineage, one_line(caption), edited_from=check.caption)

    def _unchecked(
        self, example: Example, caption: str, row: ExportedRow | None
    ) -> Iterator[_Change]:
        """A person's own list, or an export that has no checks."""
        lineage, hash = self._by_name(example), caption_hash(caption)
        known = self._known(lineage)
        was_correction = row is not None and _was_correction(row)
        if hash in (caption_hash(known.correction), caption_hash(None)):
            return
        if hash in known.model_hashes and not (was_correction and known.correction is None):
            return
        is_anothers = hash in self._all_captions and hash not in known.model_hashes
        if hash in known.earlier_hashes:
            if not self._go_back:
                raise VeilcapError(
                    "has been corrected again since this caption was written. To go back to this "
                    "one, pass --overwrite."
                )
        elif row and not was_correction:
            # The model's confidence shows that the row was written for this very picture.
            if _confidence(row) not in known.confidences:
                self._doubt("its caption may be another model's, or another picture's")
            if known.correction:
                self._doubt("was corrected in the index as well, since this file was written")
        elif (row or self._repeats_index) and is_anothers:
            self._doubt("its caption is another picture's, so the files may have been renamed")
        elif was_correction and known.correction and not _builds_on(caption, known.correction):
            self._doubt("the index has another correction, which may be the newer one")
        if row or self._repeats_index or (known.correction and "?" in caption):
            self._refuse_damage(caption, known.correction or "")
        yield _Change(lineage, one_line(caption))

    def _by_check(self, example: Example, check: RowCheck) -> int:
        lineages, named = exports.lineages_of(self._database, check.picture), None
        with suppress(VeilcapError):
            named = self._by_name(example)
        if named is not None and named in lineages:
            return named
        candidates = [lineage for lineage in lineages if lineage in self._listed] or lineages
        name = example.source.name
        is_misspelt = named is None and ("?" in name or not name.isascii())  # by a code page
        if name_hash(name) != check.name and not is_misspelt:
            cause = "its name was changed in the file, and its check is another picture's"
        elif len(candidates) == 1:
            return candidates[0]
        else:
            cause = "could be several pictures" if candidates else "its picture is not in the index"
        if named is None:
            raise VeilcapError(cause)
        self._doubt(f"{cause}. The file that has this name now shows another")
        return named

    def _by_name(self, example: Example) -> int:
        if (name := example.source.name) in self._files:
            return self._files[name].lineage
        found = [  # any further folders of the written name must be the file's own
            other
            for other in self._names.same_photo(name)
            if other.count("/") >= name.count("/")
            or NameIndex([self._files[other].location]).same_photo(name)
        ]
        if not found and example.id in self._numbered:
            found = [self._numbered[example.id]]
        if len(found) != 1:
            cause = f"could be {' or '.join(found[:3])}" if found else "is not in the index"
            raise VeilcapError(cause)
        return self._files[found[0]].lineage

    def _known(self, lineage: int) -> Captions:
        if lineage not in self._seen:
            self._seen[lineage] = exports.captions_of(self._database, lineage)
        return self._seen[lineage]

    def _refuse_damage(self, caption: str, original: str | None) -> None:
        if may_be_damaged(one_line(caption), original):
            self._doubt(
                "a spreadsheet may have changed its letters or numbers. Keep the captions as text, "
                "and save the file as CSV UTF-8 or as xlsx"
            )

    def _doubt(self, cause: str) -> None:
        if not self._take_unverified:
            self._unverified += 1
            raise VeilcapError(f"is not stored: {cause}.")


def _builds_on(caption: str, correction: str) -> bool:
    """Whether it keeps half of the correction's words, and brings one of its own."""
    words, before = set(caption.split()), set(correction.split())
    return 2 * len(words & before) >= len(before) and not words <= before


def _was_correction(row: ExportedRow) -> bool:
    """A spreadsheet may translate "true", but a person's caption also has no confidence."""
    return row.edited.lower() in ("true", "1") or row.confidence == ""


def _confidence(row: ExportedRow) -> str | None:
    with suppress(ValueError):
        return f"{float((row.confidence or '').replace(',', '.')):.4f}"
    return None
