"""The job behind `index`: embeddings first, so that search works early, and then the words."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from veilcap.base.errors import FatalError, VeilcapError
from veilcap.base.progress import progress
from veilcap.base.secrecy import secret
from veilcap.base.threads import prefetch
from veilcap.captioning.config import CaptionConfig
from veilcap.captioning.items import Item, at_page, items_of
from veilcap.captioning.pipeline import InputPipeline
from veilcap.captioning.predictor import Outcome, Predictor
from veilcap.captioning.reporting import reported
from veilcap.ciphers import unsealed
from veilcap.index import pruning
from veilcap.index.catalogue import Catalogue, File
from veilcap.index.database import Database
from veilcap.index.library import require_same_space
from veilcap.jobs.contract import Job, Policy, Report
from veilcap.jobs.ray_data import run_on_ray
from veilcap.media.ocr import require_ocr
from veilcap.models.contract import CaptionModel
from veilcap.models.names import lasting_name, open_model
from veilcap.models.smolvlm.embedder import Embedder, NoModel
from veilcap.storage.sources import Source
from veilcap.storage.url import CONNECTIONS

log = logging.getLogger(__name__)

_BATCH, _BATCH_SECONDS = 64, 2.0  # what a kill can lose


class Indexing(NamedTuple):
    """The work of the job. With no `model`, the index keeps the one that it has."""

    model: str | None = None
    pipeline: InputPipeline = InputPipeline()
    ocr: bool = True
    prune: bool = False
    forget: Sequence[str] = ()  # folders that are gone for good
    ray: str | None = None
    runtime: tuple[str, str, str] = ("auto", "auto", "auto")
    encoder_data: Path | None = None

    @property
    def settings(self) -> object:
        return self.model, self.ocr


class IndexJob(Job[Indexing]):
    def __init__(self, sources: Sequence[Source], path: Path, policy: Policy) -> None:
        super().__init__(sources, policy)
        self._is_new = not replace(policy, resume=True).check_file(path, sources)
        self._path, self.dropped = path, 0
        files = (File.of(item.name, x) for item, x in zip(items_of(sources), sources, strict=True))
        self._files = {file.place: file for file in files}
        self._done: set[str] = set()
        self._failed: set[str] = set()

    def run(self, work: Indexing) -> Report:
        if work.ocr:
            try:
                require_ocr()
            except VeilcapError as error:
                log.warning(f"warning: visible text is not read. {error}")
                work = work._replace(ocr=False)
        key = work.pipeline.key
        with secret(key), closing(Database(self._path, key, create=True)) as database:
            if key and not database.is_encrypted:
                raise VeilcapError(
                    f"{self._path}: is not encrypted, and with --key it must be. Choose a new "
                    "file. `publish` and `correct` carry corrections over."
                )
            self._catalogue = Catalogue(database)
            try:
                if work.forget:
                    self.dropped += pruning.forget(self._catalogue, work.forget)
                if self._files:
                    super().run(work)
                elif work.prune:
                    self.dropped += pruning.prune(self._catalogue, ())
            finally:
                if self._is_new and not database.rows("SELECT 1 FROM pictures LIMIT 1"):
                    database.close()
                    self._path.unlink()  # or a vault's index, tried without --key, would stay plain
        self.report.written = len(self._done - self._failed)
        self.report.skipped = len(self._files.keys() - self._done - self._failed)
        return self.report

    def _plan(self, work: Indexing) -> list[File]:
        """Take in the files whose pictures are known, and return the others."""
        database, catalogue = self._catalogue.database, self._catalogue
        self._embedder = Embedder.bundled(work.encoder_data)
        require_same_space(database, self._embedder)
        name = work.model or database.fact("model") or "default"
        self._model = open_model(name, work.encoder_data)
        if self._model.takes.kind != "photo":
            raise VeilcapError(
                f"{self._model.name}: reads only ciphertexts, and cannot fill an index"
            )
        self._config(work, self._model, ocr=False)  # refuses bad options before anything changes
        database.note("space", self._embedder.embedding_space)
        database.note("model", lasting_name(name))

        self._known = known = catalogue.known()
        changed = [
            file
            for place, file in self._files.items()
            if not (
                file.fingerprint.stamp
                and place in known
                and known[place][1:3] == file.fingerprint[:2]
            )
        ]
        # Only a file of a size that the index has is read twice, in the hope of a known picture.
        sizes = catalogue.sizes() if changed else set()
        maybe = [
            x
            for x in changed
            if sizes and (None in sizes or x.fingerprint.size in sizes or not x.fingerprint.size)
        ]
        linked = list(self._recognise(maybe, work.pipeline))
        self._has_changed = bool(changed)
        if linked:
            catalogue.link(linked)
        places = {file.place for file, _ in linked}
        return [file for file in changed if file.place not in places]

    def _recognise(self, files: list[File], pipeline: InputPipeline) -> Iterator[tuple[File, int]]:
        def content(file: File) -> str:
            return unsealed(file.source.loaded(), pipeline.key).digest()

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
        model, embedder, catalogue = self._model, self._embedder, self._catalogue
        first = model if model.embedding_space == embedder.embedding_space else embedder
        self._run(work, pending, first, ocr=False)
        self._run(work, self._later_pages(), first, ocr=False)
        if self._has_changed:
            catalogue.drop()
        if work.prune:
            present = [file for file in self._files.values() if file.place not in self._failed]
            self.dropped += pruning.prune(catalogue, present)
        known, weights = catalogue.known() if self._has_changed else self._known, model.identity
        lacking: dict[tuple[bool, bool], dict[int, File]] = {}  # by (caption, text), then picture
        for place, file in self._files.items():
            if (has := known.get(place)) and place not in self._failed:
                lacks = has.weights != weights, work.ocr and not has.is_read
                if any(lacks):
                    lacking.setdefault(lacks, {})[has.picture] = file
        if pending and lacking:
            log.info("The index can be searched now. Captions and visible text follow.")
        for (caption, text), files in sorted(lacking.items()):
            self._run(work, list(files.values()), model if caption else NoModel("", None), ocr=text)

    def _later_pages(self) -> list[File]:
        """Count them among the files, take in those that are known, and return the others."""
        catalogue, linked, new = self._catalogue, [], []
        known = catalogue.known() if self._has_changed else self._known
        for document in list(self._files.values()):
            if document.place in self._failed or not (first := known.get(document.place)):
                continue
            for file in map(document.at, range(2, first.pages + 1)):
                self._files[file.place], content = file, at_page(first.content, file.page)
                if file.place in known and known[file.place].content == content:
                    continue
                if picture := catalogue.picture_with(content):
                    linked.append((file, picture))
                else:
                    new.append(file)
        if linked:
            catalogue.link(linked)
        self._has_changed |= bool(linked or new)
        return new

    def _config(self, work: Indexing, model: CaptionModel, ocr: bool) -> CaptionConfig:
        return CaptionConfig(model, work.pipeline, *work.runtime, ocr=ocr, finds_details=True)

    def _run(self, work: Indexing, files: list[File], model: CaptionModel, ocr: bool) -> None:
        if not files:
            return
        config, items = (
            self._config(work, model, ocr),
            [Item(x.name, x.source, x.page) for x in files],
        )
        found = (
            run_on_ray(config, work.ray, items) if work.ray else Predictor(config).predict(items)
        )
        writer = (model.name, model.identity) if model is self._model else None
        label = "captioning" if writer else "reading text" if ocr else "embedding"
        embeds = model.embedding_space == self._embedder.embedding_space
        batch: list[tuple[File, Outcome]] = []
        due = time.monotonic() + _BATCH_SECONDS
        try:
            for file, outcome in zip(
                files, reported(found, len(files), model.is_slow, label=label), strict=True
            ):
                if outcome.caption.error is None:
                    batch.append((file, outcome))
                    self._done.add(file.place)
                else:
                    self.report.errors.append(outcome.caption.error)
                    self._failed.add(file.place)
                if len(batch) >= _BATCH or time.monotonic() > due:
                    whole, batch, due = batch, [], time.monotonic() + _BATCH_SECONDS
                    self._catalogue.store(whole, writer, embeds)
        finally:
            self._catalogue.store(batch, writer, embeds)
