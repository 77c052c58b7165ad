"""Distilling: a teacher's labels become a data set, and the student is compared with them."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from veilcap.base.errors import FatalError, VeilcapError
from veilcap.base.files import StrPath
from veilcap.base.progress import progress
from veilcap.base.wording import counted
from veilcap.ciphers import INPUT_SUFFIXES, unsealed
from veilcap.datasets import Dataset, Example
from veilcap.datasets.selection import references_of
from veilcap.datasets.splits import draw_splits
from veilcap.documents.finding import Item, items_of
from veilcap.models.names import open_model
from veilcap.steps.caption import CaptionRunner
from veilcap.steps.config import CaptionConfig
from veilcap.steps.reporting import timed
from veilcap.storage.finding import find_sources
from veilcap.storage.sources import Source
from veilcap.training.distributed import World
from veilcap.training.labels import Labeller
from veilcap.training.run import Agreement, Run, RunFolder
from veilcap.vault.locating import VaultLocator

log = logging.getLogger(__name__)

_HELD_OUT = 0.05  # to choose the epoch on, and as many again to measure agreement


class Lessons(NamedTuple):
    examples: list[Example]
    doubted: int
    skipped: dict[str, str]


@dataclass(frozen=True)
class Teaching:
    teacher: CaptionConfig
    photos: Sequence[StrPath]
    labels: Sequence[Path] = ()
    overwrite: bool = False

    def run(
        self,
        folder: RunFolder,
        captioned: Dataset | None,
        learn: Callable[[Dataset], Run],
        world: World,
    ) -> Run:
        """Label, let the student `learn` from the labels and any `captioned` set, and compare."""
        with ExitStack() as held:
            world.on_rank_zero(lambda: held.enter_context(folder.locked()))
            world.on_rank_zero(lambda: folder.claim(self.overwrite))
            lessons = self._lessons(folder, captioned, world)
        dataset = captioned or Dataset(folder.labels, "labels", ())
        run = learn(replace(dataset, examples=(*lessons.examples, *dataset.examples)))
        if run.agreement is None and any(x.split == "test" for x in lessons.examples):
            world.on_rank_zero(lambda: folder.add_agreement(self._agreement(folder, lessons)))
        return world.on_rank_zero(folder.finished) or run

    def _lessons(self, folder: RunFolder, captioned: Dataset | None, world: World) -> Lessons:
        """The photos whose labels are not in doubt. Copies of one file count once."""
        locator = VaultLocator(self.teacher.pipeline.key)
        sources = find_sources(self.photos, INPUT_SUFFIXES, locator=locator)
        photos: dict[str, Item] = {}
        found: dict[str, Source] = {}
        skipped = {}
        with progress("checking files", len(sources), "file") as bar:
            for source, item in zip(sources, items_of(sources), strict=True):
                try:
                    photos.setdefault(digest := self._content(source), item)
                    found.setdefault(digest, source)
                except FatalError:
                    raise
                except VeilcapError as error:
                    log.warning("skipped %s", error)
                    skipped[item.name] = str(error)
                bar.update()
        if any(theirs != list(photos) for theirs in world.gather(list(photos))):
            raise VeilcapError("The processes were given different photos.")
        labels, errors = Labeller(self.teacher, folder.labels, world).label(photos, self.labels)
        kept = {
            digest: label.caption
            for digest in photos
            if (label := labels.get(digest)) and label.caption and label.is_usable
        }
        if len(kept) < 3:
            raise VeilcapError(
                f"--photos: {len(kept)} of {counted(len(sources), 'photo')} got a label that is "
                "not in doubt. Training needs at least 3, and learns little from fewer than a few "
                "hundred."
            )
        splits, _ = draw_splits(list(kept), with_test=True, share=_HELD_OUT)
        theirs = {}  # a photo that is in both keeps its split, so that what is held out stays so
        for example in captioned.examples if captioned else ():
            with suppress(VeilcapError):  # named when it is read
                theirs[self._content(example.source)] = example.split
        examples = [
            Example(digest, found[digest], (caption,), theirs.get(digest, split))
            for (digest, caption), split in zip(kept.items(), splits, strict=True)
        ]
        dropped = len(labels) - len(kept)
        log.info(f"Dropped {counted(dropped, 'label')} as uncertain or for quoting.")
        return Lessons(examples, dropped, skipped | errors)

    def _content(self, source: Source) -> str:
        """The same for a photo and for each of its age files."""
        return unsealed(source.loaded(), self.teacher.pipeline.key).digest()

    def _agreement(self, folder: RunFolder, lessons: Lessons) -> Agreement:
        """On the photos that played no part in learning, nor in the choice of epoch."""
        student = replace(self.teacher, model=open_model(folder.model), prompt=None)
        held_out = [x for x in lessons.examples if x.split == "test"]
        outcomes = CaptionRunner(student).run([Item(x.source.name, x.source) for x in held_out])
        units = student.model.for_scoring
        said = {
            example.id: units(outcome.caption.caption or "")
            for example, outcome in zip(
                held_out, timed(outcomes, len(held_out), False), strict=True
            )
        }
        return Agreement(
            teacher=self.teacher.model.name,
            labels=len(lessons.examples),
            doubted=lessons.doubted,
            held_out=len(held_out),
            scores=references_of(held_out, units).score(said, meteor=False).corpus,
            skipped=lessons.skipped,
        )
