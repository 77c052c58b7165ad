"""A teacher's captions of photos that have none. Each is written once, and kept in the run."""

import json
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import ConfigDict, SkipValidation

from veilcap.base.files import write_atomic
from veilcap.base.settings import Settings
from veilcap.base.wording import counted
from veilcap.documents.finding import Item
from veilcap.steps.caption import CaptionRunner
from veilcap.steps.config import CaptionConfig
from veilcap.steps.outcomes import Outcome
from veilcap.steps.reporting import timed
from veilcap.text.reading import json_values, read_text
from veilcap.training.distributed import World

log = logging.getLogger(__name__)

_QUOTATION = re.compile(r'["“].+["”]|^A receipt from (?!an? |the )')


class Label(Settings):
    """A line of a run's labels, or of `caption --format jsonl`, which has no hash."""

    model_config = ConfigDict(extra="ignore")

    file: SkipValidation[str] = ""  # a name need not be valid Unicode
    sha256: str = ""
    caption: str | None = None
    uncertain: bool = False
    teacher: str = ""  # changes whenever its captions could

    @property
    def is_usable(self) -> bool:
        """A student cannot read, so from a quotation it would learn to invent one."""
        return bool(self.caption and not self.uncertain and not _QUOTATION.search(self.caption))


def read_labels(file: Path) -> Iterator[Label]:
    for line, record in json_values(read_text(file, has_option=False), str(file)):
        if (label := Label.parse(record, f"{file}, line {line}")).caption is not None:
            yield label


class Labeller:
    def __init__(self, teacher: CaptionConfig, file: Path, world: World) -> None:
        self._teacher = replace(teacher, may_quote=False)
        self._file, self._world = file, world
        settings = teacher.settings()
        self._identity = "-".join(filter(None, map(settings.get, ["weights", "the prompt's hash"])))

    def label(
        self, photos: dict[str, Item], given: Sequence[Path]
    ) -> tuple[dict[str, Label], dict[str, str]]:
        """The labels by each photo's hash, and the errors by name. `given` files come first."""
        labels, errors = self._world.on_rank_zero(lambda: self._existing(photos, given)), {}
        todo = [digest for digest in photos if digest not in labels]
        name = self._teacher.model.name
        known = counted(len(labels), "photo has a label", "photos have labels")
        log.info(f"{known} already. The model {name} will label {len(todo):,} more.")
        outcomes = timed(self._caption([photos[digest] for digest in todo]), len(todo), False)
        for digest, outcome in zip(todo, outcomes, strict=True):
            said = outcome.caption
            if said.error is not None:
                log.warning("skipped %s", said.error)
                errors[said.file] = said.error
                continue
            labels[digest] = label = Label(**vars(said), sha256=digest, teacher=self._identity)
            if self._world.is_rank_zero:
                with self._file.open("a", encoding="ascii") as output:
                    output.write(json.dumps(label.model_dump()) + "\n")
        return labels, errors

    def _existing(self, photos: dict[str, Item], given: Sequence[Path]) -> dict[str, Label]:
        written = self._file.read_bytes() if self._file.exists() else b""
        whole_lines = written[: written.rfind(b"\n") + 1]  # a kill may have cut the last
        write_atomic(self._file, whole_lines, overwrite=True)
        labels = {x.sha256: x for x in read_labels(self._file) if x.teacher == self._identity}
        named = {item.name: digest for digest, item in photos.items()}
        for file in reversed(given):
            found = {x.sha256 or named.get(str(x.file), ""): x for x in read_labels(file)}
            if found.keys().isdisjoint(photos):
                log.warning("warning: %s: labels none of these photos", file)
            labels |= found
        return {digest: labels[digest] for digest in photos if digest in labels}

    def _caption(self, items: Sequence[Item]) -> Iterator[Outcome]:
        """Each process captions its share, and all get every outcome, in order."""
        share = self._world.share(items)
        own = CaptionRunner(self._teacher).run(share) if share else iter(())
        for _ in range(0, len(items), self._world.size):
            outcome = next(own, None)
            yield from filter(None, self._world.gather(outcome and outcome.portable()))
