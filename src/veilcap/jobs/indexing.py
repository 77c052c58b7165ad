"""The job behind `index`: embeddings first, so that search works early, and then the words."""

import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from veilcap.base.errors import FatalError, VeilcapError
from veilcap.base.progress import progress
from veilcap.base.secrecy import secret
from veilcap.base.threads import prefetch
from veilcap.ciphers.age import AgeKey
from veilcap.documents.document import Document, at_page
from veilcap.documents.finding import Item, items_of
from veilcap.documents.videos import Scan
from veilcap.index import pruning, sharing
from veilcap.index.catalogue import Catalogue, File, Finding, Known
from veilcap.index.corrections import Corrections
from veilcap.index.database import Database
from veilcap.index.file_metadata import FileMetadata
from veilcap.index.keywords import remember_terms, update_keywords
from veilcap.index.results import read_results
from veilcap.index.videos import outlines
from veilcap.jobs.contract import Job, Policy, Report
from veilcap.jobs.index_steps import Indexing, IndexSteps
from veilcap.jobs.index_vocabulary import vocabulary_for
from veilcap.jobs.ray_data import run_on_ray
from veilcap.steps.caption import CaptionStep
from veilcap.steps.contract import Step
from veilcap.steps.metadata import MetadataStep
from veilcap.steps.outcomes import Outcome
from veilcap.steps.pipeline import InputPipeline
from veilcap.steps.reporting import reported
from veilcap.steps.runner import Runner
from veilcap.storage.sources import Source
from veilcap.storage.url import CONNECTIONS

log = logging.getLogger(__name__)

_BATCH, _BATCH_SECONDS = 64, 2.0  # what a kill can lose


@dataclass
class IndexReport(Report):
    """What `build_index` did."""

    dropped: int = 0  # by `prune` or `forget`
    keyworded: int = 0  # pictures whose keywords were chosen, or chosen again


class IndexJob(Job[Indexing]):
    report: IndexReport

    def __init__(self, sources: Sequence[Source], path: Path, policy: Policy) -> None:
        super().__init__(sources, policy)
        replace(policy, resume=True).check_file(path, sources)
        self._path, self.report = path, IndexReport()
        files = (File.of(item.name, x) for item, x in zip(items_of(sources), sources, strict=True))
        self._files = {file.place: file for file in files}  # later pages join them when found
        self._done: set[str] = set()
        self._failed: set[str] = set()

    def run(self, work: Indexing) -> IndexReport:
        self._share(work)  # before, so that nobody reads what is added and not theirs
        self._fill(work)
        if readers := self._share(work):
            readers.warn(self._path)
        listed, done, failed = map(_whole_files, (self._files, self._done, self._failed))
        self.report.written = len(done - failed)
        self.report.skipped = len(listed - done - failed)
        return self.report

    def _share(self, work: Indexing) -> sharing.Readers | None:
        key = work.pipeline.key
        if not (isinstance(key, AgeKey) and self.sources):
            if work.recipients:
                raise VeilcapError("--recipient: needs a shared vault to index, and its --key.")
            return None
        vault = sharing.shared_vault(self.sources, key, work.recipients)
        return sharing.share(self._path, key, vault, work.recipients, self.sources)

    def _fill(self, work: Indexing) -> None:
        key = work.pipeline.key
        with secret(key), closing(Database(self._path, key, create=True)) as database:
            if key and not database.is_encrypted:
                raise self._not_encrypted()
            self._catalogue = catalogue = Catalogue(database, key)
            self._vocabulary = None
            if work.keywords and (self._files or work.vocabulary):
                self._vocabulary = vocabulary_for(
                    database, work.vocabulary, work.encoder_data, work.runtime
                )
            if work.forget:
                self.report.dropped += pruning.forget(catalogue, work.forget)
            if self._files:
                super().run(work)
            elif work.prune:
                self.report.dropped += pruning.prune(catalogue, ())
            self._choose_keywords()

    def _choose_keywords(self) -> None:
        if self._vocabulary:
            database = self._catalogue.database
            remember_terms(database, self._vocabulary.own_terms)
            self.report.keyworded += update_keywords(database, self._vocabulary)

    def _plan(self, work: Indexing) -> list[File]:
        """Take in the files whose pictures are known, and return the others."""
        catalogue = self._catalogue
        self._steps = IndexSteps(work, catalogue.database)
        self._set_facts()
        self._known = known = catalogue.known()
        self._kept_before = {kept.lineage for kept in Corrections(catalogue.database).kept()}
        changed = [
            file
            for place, file in self._files.items()
            if not (place in known and known[place].is_current(file))
        ]
        self._has_changed = bool(changed)
        self._missing = pruning.missing_locations(
            known, self._files.values(), work.folders, bool(changed), catalogue.locator
        )
        if not changed:
            return []
        displaced = self._missing | {file.location for file in changed}
        catalogue.look_for({x.lineage for x in known.values() if x.location in displaced})

        linked = list(self._recognise(self._perhaps_known(changed), work.pipeline))
        if linked:
            catalogue.link(linked)
        places = {file.place for file, _ in linked}
        return [file for file in changed if file.place not in places]

    def _set_facts(self) -> None:
        self._steps.remember(self._catalogue.database)
        if self._vocabulary:
            remember_terms(self._catalogue.database, self._vocabulary.own_terms)

    def _perhaps_known(self, changed: list[File]) -> list[File]:
        """Only a file of a size that the index has is read twice, in the hope of a known one."""
        sizes = {known.size for known in self._known.values()}
        if None in sizes or (not sizes and self._catalogue.has_pictures_without_files()):
            return changed
        return [
            x for x in changed if sizes and (x.fingerprint.size in sizes or not x.fingerprint.size)
        ]

    def _recognise(self, files: list[File], pipeline: InputPipeline) -> Iterator[tuple[File, int]]:
        def content(file: File) -> str:
            return Document(file.name, file.source, pipeline.key).content_hash()

        remote = any(file.source.remote for file in files)
        with progress("Checking", len(files), "file") as bar:
            for file, digest in prefetch(content, files, CONNECTIONS * remote):
                try:
                    if (picture := self._catalogue.picture_with(digest())) is not None:
                        yield file, picture
                except FatalError:
                    raise
                except (VeilcapError, MemoryError):
                    pass  # named when it is read again
                bar.update()

    def _write(self, work: Indexing, pending: list[File]) -> None:
        catalogue = self._catalogue
        self._run(work, self._steps.first, pending)
        self._run(work, self._steps.first, self._later_pages())
        if self._has_changed:
            catalogue.drop_replaced()
            Corrections(catalogue.database).note_files()
        metadata = FileMetadata(catalogue.database, work.pipeline.key)
        self._done.update(metadata.refresh(self._files.values()))
        if work.prune:
            present = [file for file in self._files.values() if file.place not in self._failed]
            self.report.dropped += pruning.prune(catalogue, present)
        known = catalogue.known() if self._has_changed else self._known
        if not work.prune:
            missing = (x for x in known.values() if x.location in self._missing)
            pruning.name_missing(missing, catalogue.locator)
            pruning.name_kept(catalogue, self._kept_before)

        passes = self._remaining_passes(known)
        if passes:
            self._choose_keywords()  # now, since the captions may take hours
        if pending and passes:
            log.info("The index can be searched now, while captions and visible text are added.")
        for steps, files in passes:
            self._run(work, steps, files, known)
            if any(step.name == MetadataStep.name for step in steps):
                metadata.refresh(self._files.values())

    def _later_pages(self) -> list[File]:
        """Count them among the files, take in those that are known, and return the others."""
        catalogue, linked, new = self._catalogue, [], []
        displaced = set()
        known = catalogue.known() if self._has_changed else self._known
        videos = outlines(catalogue.database)
        for document in list(self._files.values()):
            if document.place in self._failed or not (first := known.get(document.place)):
                continue
            if outline := videos.get(first.picture):
                scan = Scan(outline, first.content, document.fingerprint)
                self._files[document.place] = document = document._replace(scan=scan)
            for file in document.later_parts(first.pages):
                self._files[file.place], content = file, at_page(first.content, file.page)
                if before := known.get(file.place):
                    if before.content == content:
                        continue
                    displaced.add(before.lineage)
                if picture := catalogue.picture_with(content):
                    linked.append((file, picture))
                else:
                    new.append(file)
        if linked or new:  # perhaps in a later run than the one that took the first pages
            self._has_changed = True
            displaced |= {x.lineage for x in known.values() if x.location in self._missing}
            catalogue.look_for(displaced)
            catalogue.link(linked)
        return new

    def _remaining_passes(self, known: dict[str, Known]) -> list[tuple[list[Step], list[File]]]:
        """The pictures that lack the same steps' results go through those steps together."""
        is_current = cache(lambda step, identity: step.is_current(identity))
        for_every_frame = {step.name for step in self._steps.first}
        passes: dict[tuple[Step, ...], dict[int, File]] = {}
        for place, file in self._files.items():
            if place in self._failed or not (stored := known.get(place)):
                continue
            lacking = [x for x in self._steps.all if not is_current(x, stored.steps.get(x.name))]
            if not file.is_described:
                lacking = [step for step in lacking if step.name in for_every_frame]
            if lacking:
                passes.setdefault(tuple(lacking), {})[stored.picture] = file
        return [(list(steps), list(files.values())) for steps, files in passes.items()]

    def _run(
        self,
        work: Indexing,
        steps: list[Step],
        files: list[File],
        known: dict[str, Known] | None = None,
    ) -> None:
        """One pass. With no `known`, it is the first, which adds the files to the index."""
        if not files:
            return
        identities = {step.name: step.identity for step in steps}
        batch: list[Finding] = []
        due = time.monotonic() + _BATCH_SECONDS
        try:
            for file, outcome in zip(files, self._outcomes(work, steps, files, known), strict=True):
                if outcome.error:
                    self.report.errors.append(str(outcome.error))
                    self._failed.add(file.place)
                elif known is None or outcome.content == known[file.place].content:
                    # Otherwise it has changed since the first pass, and waits for the next run.
                    self._admit(outcome)
                    results = {name: outcome.results[name] for name in identities}
                    content = outcome.content or ""
                    batch.append(Finding(file, content, outcome.pages, results, outcome.scan))
                    self._done.add(file.place)
                if len(batch) >= _BATCH or time.monotonic() > due:
                    whole, batch, due = batch, [], time.monotonic() + _BATCH_SECONDS
                    self._store(whole, identities, is_first=known is None)
        finally:
            self._store(batch, identities, is_first=known is None)

    def _outcomes(
        self, work: Indexing, steps: list[Step], files: list[File], known: dict[str, Known] | None
    ) -> Iterator[Outcome]:
        names = [step.name for step in steps]
        items = [Item(file.name, file.source, file.page, scan=file.scan) for file in files]
        if known and (earlier := {name for step in steps for name in step.uses} - set(names)):
            database = self._catalogue.database
            items = [
                item._replace(known=read_results(database, known[file.place].picture, earlier))
                for item, file in zip(items, files, strict=True)
            ]
        if work.ray:
            outcomes = run_on_ray(steps, self._steps.config, work.ray, items)
        else:
            outcomes = Runner(steps, work.pipeline).run(items)
        captions = CaptionStep.name in names
        label = "captioning" if captions else "reading" if known else "embedding"
        is_slow = captions and self._steps.config.model.is_slow
        return reported(outcomes, len(items), is_slow, label=label, takes_all_pages=True)

    def _admit(self, outcome: Outcome) -> None:
        """A new index appears with its first picture, so a job that fails leaves nothing."""
        database = self._catalogue.database
        if not database.is_on_disk:
            database.put_on_disk()
            self._set_facts()
        if outcome.is_secret and not database.is_encrypted:  # another job has made it meanwhile
            raise self._not_encrypted()

    def _store(self, batch: list[Finding], identities: dict[str, str], is_first: bool) -> None:
        if batch:
            (self._catalogue.add if is_first else self._catalogue.update)(batch, identities)

    def _not_encrypted(self) -> VeilcapError:
        return VeilcapError(
            f"{self._path}: is not encrypted, and with --key it must be. Choose a new file. "
            "`publish --format csv` and `correct` carry corrections over."
        )


def _whole_files(places: Iterable[str]) -> set[str]:
    """A later page or frame counts as its file."""
    return {place.partition("#")[0] for place in places}
