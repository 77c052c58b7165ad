"""Whether a sidecar's alt text stays, is replaced or is withdrawn. People's own comes first."""

import logging
from typing import Any, Literal, NamedTuple

from veilcap.base.errors import FatalError, VeilcapError
from veilcap.jobs.contract import Captioning, Policy, Report
from veilcap.jobs.file_per_input import Task
from veilcap.jobs.sidecars.checks import StillHolds, require_not_read_only
from veilcap.jobs.sidecars.copies import Copier, Others
from veilcap.media.xmp import Packet, written_forms
from veilcap.media.xmp.copies import takes_copies
from veilcap.steps.outcomes import Outcome
from veilcap.storage.url import Place

log = logging.getLogger(__name__)

Result = Literal["written", "skipped", "left out"]


class Described(NamedTuple):
    """What has become of a sidecar's caption, before anything is saved."""

    result: Result
    packet: Packet
    was_withdrawn: bool = False  # an outdated caption was removed, and none took its place


class AltTextWriter:
    def __init__(
        self,
        work: Captioning,
        policy: Policy,
        report: Report,
        copier: Copier,
        still_holds: StillHolds,
        keep_uncertain: bool,
    ) -> None:
        self._work, self._policy, self._report = work, policy, report
        self._copier, self._still_holds = copier, still_holds
        self._keep_uncertain = keep_uncertain
        # The index's corrections, as sidecars would hold them.
        self._in_index = {form for text in work.corrections for form in written_forms(text)}

    def stays(self, task: Task, packet: Packet) -> bool:
        """Whether the sidecar has alt text that stays, and so needs no caption."""
        if not packet.alt_text or self._policy.overwrite:
            return False
        self._require_resume(task.output.path)
        if self._work.known or not packet.is_correction:
            settings = _of_the_caption(self._work.settings)
            _require_same(task.output.path, packet.settings or settings, settings)
        if not packet.is_ours:
            return True
        if not self.has_changed(task, packet):
            return not self._work.known or _holds(packet, self._work.known[task.source])
        if self._is_only_copy(packet):
            self._report.kept_words = True
            raise VeilcapError(
                f"has changed since {task.output.name} got a person's correction, which may be of "
                "another picture. The sidecar stays as it is. If its text still fits, publish "
                "from an index that has that correction. If not, move the sidecar away."
            )
        return False

    def has_changed(self, task: Task, packet: Packet) -> bool:
        """Whether the photo has, since a job wrote `packet`'s caption."""
        return not self._still_holds(task, (packet.settings or {}).get("input"))

    def describe(self, task: Task, packet: Packet, outcome: Outcome) -> Described:
        if self.stays(task, packet):
            return Described("skipped", packet)
        if task.exists:
            require_not_read_only(task.output.path)
        is_written_already = packet.is_ours and _holds(packet, outcome.caption.caption or "")
        if outcome.caption.uncertain and not (self._keep_uncertain or is_written_already):
            name = outcome.caption.file
            what = "its caption is left out" if self._work.keywords else "left out"
            log.info(f"{name}: {what} as uncertain; --keep-uncertain writes it")
            is_outdated = packet.is_correction or self.has_changed(task, packet)
            was_withdrawn = is_outdated and self._withdraw(task, packet, outcome)
            return Described("left out", packet, was_withdrawn)
        if not outcome.caption.caption:
            return Described("skipped", packet)
        is_same_correction = is_written_already and outcome.caption.edited
        others = self._copier.read_others(task)
        if not (self._policy.overwrite or is_same_correction):
            holders = [x for x, theirs in others.items() if _outranks(theirs, outcome)]
            if holders or outcome.results["own words"].has_alt_text:
                self._require_resume(holders[0].place if holders else "the photo itself")
                if task.exists:
                    return Described("skipped", packet, self._withdraw(task, packet, outcome))
                if not (holders and holders[0].is_named_for_ciphertext):
                    return Described("skipped", packet)
                # No program finds it under that name, so its content goes to the right one.
                packet = others.pop(holders[0])
                self._copier.copy(task, packet, others, outcome.results["own words"])
                return Described("written", packet)
            if self._is_only_copy(packet) and not outcome.caption.edited:
                log.info(f"{task.output.name}: holds a correction that the index lacks. It stays.")
                return Described("skipped", packet)
        self._fill(task, packet, others, outcome)
        return Described("written", packet)

    def _withdraw(self, task: Task, packet: Packet, outcome: Outcome) -> bool:
        """Remove an outdated caption of ours, where no new one takes its place. True if it did."""
        if not (self._policy.resume and packet.is_ours) or self._is_only_copy(packet):
            return False
        is_ours_to_fill = takes_copies(packet)
        packet.remove_our_caption()
        if is_ours_to_fill:
            others = self._copier.read_others(task)
            self._copier.copy(task, packet, others, outcome.results["own words"])
        return True

    def _fill(self, task: Task, packet: Packet, others: Others, outcome: Outcome) -> None:
        if takes_copies(packet):
            self._copier.copy(task, packet, others, outcome.results["own words"])
        settings = _of_the_caption(self._work.settings) | {"input": outcome.digest}
        settings |= {"edited": True} if outcome.caption.edited else {}
        has_description = any(theirs.description for theirs in others.values())
        has_description |= outcome.results["own words"].has_description
        packet.describe(outcome.caption.caption or "", settings, has_description)

    def _require_resume(self, holder: object) -> None:
        """No message names --overwrite: it would also replace people's alt text in other files."""
        if not self._policy.resume:
            self._report.kept_words = True
            raise VeilcapError(f"{holder} has alt text already. Pass --resume to keep it.")

    def _is_only_copy(self, packet: Packet) -> bool:
        """Whether it holds a correction that no index is known to have."""
        return packet.is_correction and packet.caption not in self._in_index


def _of_the_caption(settings: dict[str, Any]) -> dict[str, Any]:
    """Keywords have marks of their own, so that they can be added or replaced later."""
    return {name: value for name, value in settings.items() if name != "keywords"}


def _holds(packet: Packet, caption: str) -> bool:
    return packet.caption in written_forms(caption)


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
