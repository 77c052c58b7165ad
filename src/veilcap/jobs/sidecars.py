"""Captions as alt text in XMP sidecars. The sidecars themselves say how far a job has come."""

import logging
import stat
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from veilcap.base.errors import FatalError, VeilcapError
from veilcap.base.secrecy import secret
from veilcap.ciphers import cipher_of, plain_name, unsealed
from veilcap.documents.finding import items_of
from veilcap.jobs.contract import Captioning, Policy
from veilcap.jobs.file_per_input import FilePerInput, Task, new_task
from veilcap.jobs.sidecar_names import OtherSidecar, SidecarFinder, decrypted_name, short_form
from veilcap.media.embedded import OwnWords, find_own_words
from veilcap.media.xmp import ALT_TEXT, Packet, shorten
from veilcap.media.xmp_copies import copy_into, of_the_subject, takes_copies
from veilcap.steps.outcomes import Outcome
from veilcap.storage.places import existing, inside, require_writable, save, update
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
        self._others: dict[Place, list[OtherSidecar]] = {}  # by output
        self._finished: dict[Task, None] = {}  # of those whose photos have other sidecars
        for source in sources:
            if folder is None and plain_name(source.path.name) != source.path.name:
                _refuse_ciphertext(source)

    def _target(self, work: Captioning, source: Source) -> Place:
        if self.folder is not None:
            return inside(self.folder, f"{decrypted_name(source.name)}.xmp")
        require_writable(source.path)
        return source.path.with_name(f"{source.path.name}.xmp")

    def _find(self, targets: dict[Place, Source]) -> list[Task]:
        found, finder, tasks = existing(targets), SidecarFinder(), []
        uses = Counter([*targets, *map(short_form, targets)])
        for target, source in targets.items():
            if target not in found:
                usable = finder.usable(source.path, target, uses[short_form(target)] == 1)
                if adopted := next((x for x in usable if x not in targets), None):
                    target = found[adopted] = adopted
            if others := finder.others(source.path, target):
                self._others[target] = others
            tasks.append(task := new_task(source, target, found))
            if others and task.exists:
                self._finished[task] = None  # until `_is_done` finds otherwise
        return tasks

    def _plan(self, work: Captioning) -> list[Task]:
        pending = super()._plan(work)
        for source in (task.source for task in pending if self.folder is None):
            # A ciphertext may have any name. Without a key, a remote head is not worth a request.
            if (work.key or not source.remote) and _is_ciphertext(source):
                _refuse_ciphertext(source)
        return pending

    def _trusts_ledger(self, work: Captioning) -> bool:
        return self.policy.resume and not work.known  # a caption may have been corrected since

    def _is_done(self, work: Captioning, task: Task) -> bool:
        has_others = task in self._finished
        self._finished.pop(task, None)
        if (is_done := self._open(work, task) is None) and has_others:
            self._finished[task] = None
        return is_done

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
            outcome = outcomes.pop(task)
            if (packet := self._filled(work, task, outcome)) is None:
                return False
            with secret(outcome.is_secret):
                self._save(task, packet)
            return True

        for _, is_written in self._attempt(store, wanted()):
            self.report.written += is_written
            self.report.skipped += not is_written
        for _, is_written in self._attempt(partial(self._renew, work), self._finished):
            self.report.written += is_written
            self.report.skipped -= is_written

    def _save(self, task: Task, packet: Packet) -> None:
        place, data = task.output.path, packet.to_bytes()
        written = update(place, data) if task.exists else save(place, data, overwrite=False)
        self._record(task, written)

    def _renew(self, work: Captioning, task: Task) -> bool:
        """Bring a finished sidecar's copies up to date with the other sidecars. No model runs."""
        packet = Packet.read(task.output)
        if not takes_copies(packet):
            return False
        others = self._read_others(work, task)
        for theirs in others.values():
            theirs.remove(ALT_TEXT)
        trial = Packet(packet.to_bytes(), task.output.name)  # it spares reading most photos
        if not self._copy(trial, others, OwnWords()):
            return False
        words = find_own_words(unsealed(task.source, work.key).read())
        if is_changed := self._copy(packet, others, words):
            _require_not_read_only(task.output.path)
            self._save(task, packet)
        return is_changed

    def _read_others(self, work: Captioning, task: Task) -> dict[OtherSidecar, Packet]:
        return {
            other: Packet.read(unsealed(Source(str(other.place), other.place), work.key))
            for other in self._others.get(task.output.path, ())
        }

    def _filled(self, work: Captioning, task: Task, outcome: Outcome) -> Packet | None:
        """What the sidecar is to hold, or None if it stays as it is."""
        # Read again, since hours may have passed in which someone edited them.
        packet = self._open(work, task)
        if packet is None or not outcome.caption.caption:
            return None
        others = self._read_others(work, task)
        if not self.policy.overwrite:
            holders = [x for x, theirs in others.items() if _outranks(theirs, outcome)]
            if holders or outcome.results["own words"].has_alt_text:
                self._require_resume(holders[0].place if holders else "the photo itself")
                if task.exists or not (holders and holders[0].is_named_for_ciphertext):
                    return None
                # No program finds it under that name, so its content goes to the right one.
                packet = others.pop(holders[0])
                self._copy(packet, others, outcome.results["own words"])
                return packet
            if _outranks(packet, outcome):
                log.info(f"{task.output.name}: holds a correction that the index lacks. It stays.")
                return None
        if takes_copies(packet):
            self._copy(packet, others, outcome.results["own words"])
        settings = work.settings | {"input": outcome.digest}
        settings |= {"edited": True} if outcome.caption.edited else {}
        has_description = any(theirs.description for theirs in others.values())
        has_description |= outcome.results["own words"].has_description
        packet.describe(outcome.caption.caption, settings, has_description)
        return packet

    def _copy(self, packet: Packet, others: dict[OtherSidecar, Packet], words: OwnWords) -> bool:
        """Give `packet` what it would hide. Sealed words go only to a folder that was named."""
        sources = [
            of_the_subject(theirs.properties()) if other.is_shared else theirs.properties()
            for other, theirs in others.items()
            if self.folder is not None or not other.is_sealed
        ]
        return copy_into(packet, [*sources, Packet(words.xmp, "").properties()])

    def _require_resume(self, holder: object) -> None:
        """No message names --overwrite: it would also replace people's alt text in other files."""
        if not self.policy.resume:
            self.report.kept_words = True
            raise VeilcapError(f"{holder} has alt text already. Pass --resume to keep it.")

    def _open(self, work: Captioning, task: Task) -> Packet | None:
        """The sidecar to add alt text to; None if it has some that stays."""
        target = task.output.path
        if not task.exists:
            return Packet(b"", target)
        packet = Packet.read(task.output)
        if packet.alt_text and self.policy.resume:
            if packet.is_correction and not work.known:
                return None
            _require_same(target, made := packet.settings or work.settings, work.settings)
            if work.known:
                is_current = packet.alt_text == shorten(work.known[task.source])
            else:
                is_current = bool(Fingerprint(digest=made.get("input")).renewed(task.source))
            if is_current or not packet.is_ours:
                return None
        elif packet.alt_text and not self.policy.overwrite:
            self._require_resume(target)
        _require_not_read_only(target)
        return packet


def _require_not_read_only(place: Place) -> None:
    if isinstance(place, Path) and not place.stat().st_mode & stat.S_IWUSR:
        raise VeilcapError(f"{place} is read-only")


def _outranks(packet: Packet, outcome: Outcome) -> bool:
    """A person's alt text does. A published correction gives way only to another correction."""
    if packet.is_correction:
        return not outcome.caption.edited
    return bool(packet.alt_text) and not packet.is_ours


def _require_same(place: Place, before: dict[str, Any], now: dict[str, Any]) -> None:
    changed = [name for name in now if before.get(name) != now[name]]
    if changes := "; ".join(f"{x} was {before.get(x)}, and is {now[x]}" for x in changed):
        raise FatalError(
            f"{place}: was made with other settings ({changes}). Resume with the same settings, "
            "or choose another folder with -o."
        )


def _is_ciphertext(source: Source) -> bool:
    with suppress(VeilcapError):  # reading it for its caption will report the cause
        return cipher_of(source) is not None
    return False


def _refuse_ciphertext(source: Source) -> NoReturn:
    raise VeilcapError(
        f"{source.name}: is encrypted, and a sidecar beside it would be readable. "
        "Pass -o with a folder for the sidecars, such as the one that you decrypt into."
    )
