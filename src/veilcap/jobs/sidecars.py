"""Captions as alt text in XMP sidecars. The sidecars themselves say how far a job has come."""

import logging
import stat
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from veilcap.base.errors import VeilcapError
from veilcap.captioning.items import items_of
from veilcap.captioning.predictor import Outcome
from veilcap.ciphers import plain_name, unsealed
from veilcap.jobs.contract import Captioning, Policy, require_same
from veilcap.jobs.file_per_input import FilePerInput, Task, new_task
from veilcap.media.embedded import OwnWords
from veilcap.media.xmp import Packet, shorten
from veilcap.storage.places import Neighbours, existing, inside, require_writable, save, update
from veilcap.storage.sources import Fingerprint, Source
from veilcap.storage.url import Place

log = logging.getLogger(__name__)


class Sidecars(FilePerInput[Captioning]):
    """Beside the inputs, or under `folder`: a/b.jpg gets a/b.jpg.xmp, unless it has a/b.xmp."""

    def __init__(
        self, sources: Sequence[Source], folder: Place | None, policy: Policy, keep_uncertain: bool
    ) -> None:
        super().__init__(sources, folder, policy)
        self._keep_uncertain = keep_uncertain
        self._others: dict[Place, list[Place]] = {}  # by output: its photo's further sidecars

    def _target(self, work: Captioning, source: Source) -> Place:
        if self.folder is not None:
            return inside(self.folder, f"{source.name}.xmp")
        require_writable(source.path)
        return source.path.with_name(f"{source.path.name}.xmp")

    def _find(self, targets: dict[Place, Source]) -> list[Task]:
        if self.folder is None and any(plain_name(x.name) != x.name for x in self.sources):
            log.warning("warning: the sidecars lie in the vault, and are not encrypted. See -o.")
        found, neighbours, tasks = existing(targets), Neighbours(), []
        uses = Counter([*targets, *map(_short_form, targets)])

        def sidecars(beside: Place, name: str) -> list[Place]:
            """All that some program reads for the photo `name`, sealed or not."""
            stems = {x.casefold() for x in (name, plain_name(name), _stem(plain_name(name)))}
            files = neighbours.named(beside, _stem(plain_name(name)))
            return [
                x for x in files if plain_name(x.name).casefold() in {f"{s}.xmp" for s in stems}
            ]

        def is_alone(photo: Place) -> bool:  # b.xmp is not b.jpg's if there is a b.png or a b.cr2
            files = neighbours.named(photo, stem := _stem(photo.name))
            names = (x.name.casefold() for x in files)
            return sum(_stem(x) == stem.casefold() and not x.endswith(".xmp") for x in names) <= 1

        for target, source in targets.items():
            name, short = source.path.name, _short_form(target)
            near = sidecars(target, name)
            if target not in found:
                forms = [target, short] if uses[short] == 1 and is_alone(source.path) else [target]
                same = (x for y in forms for x in near if x.name.casefold() == y.name.casefold())
                if adopted := next((x for x in same if x not in targets), None):
                    target = found[adopted] = adopted
            if others := {*near, *sidecars(source.path, name)} - {target}:
                self._others[target] = sorted(others, key=str)
            tasks.append(new_task(source, target, found))
        return tasks

    def _trusts_ledger(self, work: Captioning) -> bool:
        return self.policy.resume and not work.known  # a caption may have been corrected since

    def _is_done(self, work: Captioning, task: Task) -> bool:
        return self._open(work, task) is None

    def _write(self, work: Captioning, pending: list[Task]) -> None:
        outcomes: dict[Task, Outcome] = {}

        def wanted() -> Iterator[Task]:
            found = work.run(items_of(task.source for task in pending)) if pending else ()
            for task, outcome in zip(pending, found, strict=True):
                if outcome.caption.error is not None:
                    self.report.count(outcome)
                elif outcome.caption.uncertain and not self._keep_uncertain:
                    self.report.left_out += 1
                    name = outcome.caption.file
                    log.info(f"{name}: left out as uncertain; --keep-uncertain writes it")
                else:
                    outcomes[task] = outcome
                    yield task

        def store(task: Task) -> bool:
            outcome, place = outcomes.pop(task), task.output.path
            # Read again, since hours may have passed in which someone edited them.
            packet, words = self._open(work, task), outcome.own_words
            holder = "the photo itself" if words.has_alt_text else None
            for other in self._others.get(place, ()):
                theirs = Packet.read(unsealed(Source(str(other), other), work.key))
                holder = holder or (str(other) if theirs.alt_text and not theirs.is_ours else None)
                words = OwnWords(words.has_description or bool(theirs.description))
            if holder and not self.policy.overwrite:
                self._require_resume(holder)
            elif packet and (caption := outcome.caption.caption):
                settings = work.settings | {"input": outcome.digest}
                settings |= {"edited": True} if outcome.caption.edited else {}
                packet.describe(caption, settings, words.has_description)
                data = packet.to_bytes()
                written = update(place, data) if task.exists else save(place, data, overwrite=False)
                self._record(task, written)
                return True
            return False

        for _, is_written in self._attempt(store, wanted()):
            self.report.written += is_written
            self.report.skipped += not is_written

    def _require_resume(self, holder: object) -> None:
        if not self.policy.resume:
            self.report.kept_words = True
            raise VeilcapError(
                f"{holder} has alt text already. --resume keeps it, and --overwrite replaces it."
            )

    def _open(self, work: Captioning, task: Task) -> Packet | None:
        """The sidecar to add alt text to; None if it has some that stays."""
        target = task.output.path
        if not task.exists:
            return Packet(b"", target)
        packet = Packet.read(task.output)
        if packet.alt_text and self.policy.resume:
            require_same(target, made := packet.settings or work.settings, work.settings)
            if work.known:
                is_current = packet.alt_text == shorten(work.known[task.source])
            else:
                is_current = bool(Fingerprint(digest=made.get("input")).renewed(task.source))
            if is_current or not packet.is_ours:
                return None
        elif packet.alt_text and not self.policy.overwrite:
            self._require_resume(target)
        if isinstance(target, Path) and not target.stat().st_mode & stat.S_IWUSR:
            raise VeilcapError(f"{target} is read-only")
        return packet


def _short_form(sidecar: Place) -> Place:
    """b.xmp, as Adobe's programs name the sidecar of b.jpg."""
    return sidecar.with_name(f"{_stem(sidecar.name.removesuffix('.xmp'))}.xmp")


def _stem(name: str) -> str:
    return name.rpartition(".")[0] or name
