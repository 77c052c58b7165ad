"""Alt text and keywords in XMP sidecars. The sidecars themselves say how far a job has come."""

import logging
import stat
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, NoReturn

from veilcap.base.errors import FatalError, VeilcapError
from veilcap.base.secrecy import secret
from veilcap.base.threads import Value
from veilcap.ciphers import cipher_of, plain_name, unsealed
from veilcap.documents.document import Document
from veilcap.documents.finding import Item, items_of
from veilcap.documents.sidecar_names import OtherSidecar, SidecarFinder, decrypted_name, short_form
from veilcap.jobs.contract import Captioning, Keywording, Policy
from veilcap.jobs.file_per_input import FilePerInput, Task, new_task
from veilcap.media.metadata import OwnWords
from veilcap.media.xmp import ALT_TEXT, Packet, Properties, written_forms
from veilcap.media.xmp_copies import copy_into, of_the_subject, takes_copies
from veilcap.media.xmp_keywords import remove_our_keywords, show_their_keywords, write_keywords
from veilcap.steps.outcomes import Outcome
from veilcap.storage.placeholders import is_placeholder
from veilcap.storage.places import existing, inside, require_writable, save, update
from veilcap.storage.sources import Fingerprint, Source
from veilcap.storage.url import Place

log = logging.getLogger(__name__)

_Result = Literal["written", "skipped", "left out"]


class _Described(NamedTuple):
    """What has become of a sidecar's caption, before anything is saved."""

    result: _Result
    packet: Packet
    was_withdrawn: bool = False  # an outdated caption was removed, and none took its place


class Sidecars(FilePerInput[Captioning]):
    """Beside the inputs, or under `folder`: a/b.jpg gets a/b.jpg.xmp, unless it has a/b.xmp."""

    def __init__(
        self, sources: Sequence[Source], folder: Place | None, policy: Policy, keep_uncertain: bool
    ) -> None:
        super().__init__(sources, folder, policy)
        self._keep_uncertain = keep_uncertain
        self._others: dict[Place, list[OtherSidecar]] = {}  # by output
        self._finished: dict[Task, None] = {}  # of those whose photos have other sidecars
        self._outdated: dict[Task, None] = {}  # a person's alt text stays, but the photo changed
        self._lack_keywords: dict[Task, None] = {}  # their alt text stays
        self._in_index: set[str] = set()  # its corrections, as sidecars would hold them
        for source in sources:
            is_sealed = source.is_secret or plain_name(source.path.name) != source.path.name
            if folder is None and is_sealed:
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
        self._in_index = {form for text in work.corrections for form in written_forms(text)}
        pending = super()._plan(work)
        for source in (task.source for task in pending if self.folder is None):
            # A ciphertext may have any name. Without a key, a remote head is not worth a request.
            if (work.key or not source.remote) and _is_ciphertext(source):
                _refuse_ciphertext(source)
        described = self._outdated | self._lack_keywords
        self.report.skipped += len(described)  # until `_write` changes them
        return [task for task in pending if task not in described]

    def _trusts_ledger(self, work: Captioning) -> bool:
        return self.policy.resume and not work.known  # a caption may have been corrected since

    def _is_done(self, work: Captioning, task: Task) -> bool:
        has_others = task in self._finished
        self._finished.pop(task, None)
        packet = Packet.read(task.output)
        if not self._keeps_alt_text(work, task, packet):
            _require_not_read_only(task.output.path)
            return False
        if work.keywords and not self._has_keywords(work.keywords, task, packet):
            self._lack_keywords[task] = None
        if not packet.is_ours and takes_copies(packet) and self._has_changed(task, packet):
            self._outdated[task] = None
            return False  # or the ledger would have it as done before it is renewed
        if has_others:
            self._finished[task] = None
        return task not in self._lack_keywords

    def _has_keywords(self, keywording: Keywording, task: Task, packet: Packet) -> bool:
        """Whether they are current, in a sidecar whose alt text is."""
        marks = packet.keyword_marks
        if marks.vocabulary != keywording.identity(task.source):
            return False
        if packet.is_ours and marks.photo == (packet.settings or {}).get("input"):
            return True
        return self._still_holds(task, marks.photo)

    def _write(self, work: Captioning, pending: list[Task]) -> None:
        for _, result in self._with_outcomes(partial(self._store, work), work.run, pending):
            self.report.written += result == "written"
            self.report.skipped += result == "skipped"
            self.report.left_out += result == "left out"
        changed: set[Task] = set()
        failed = set(self._lack_keywords)
        if work.keywords:
            store, run = partial(self._store_keywords, work), work.keywords.run
            for task, is_written in self._with_outcomes(store, run, list(self._lack_keywords)):
                failed.remove(task)
                if is_written:
                    changed.add(task)
        finished = [task for task in [*self._finished, *self._outdated] if task not in failed]
        for task, is_written in self._attempt(partial(self._renew, work), finished):
            if is_written:
                changed.add(task)
        self.report.written += len(changed)
        self.report.skipped -= len(changed) + len(failed)

    def _with_outcomes(
        self,
        store: Callable[[Task, Outcome], Value],
        run: Callable[[list[Item]], Iterator[Outcome]],
        tasks: list[Task],
    ) -> Iterator[tuple[Task, Value]]:
        """The tasks that fail neither in `run` nor in `store`, with the values of `store`."""
        outcomes: dict[Task, Outcome] = {}

        def succeeded() -> Iterator[Task]:
            found = run(items_of(task.source for task in tasks)) if tasks else ()
            for task, outcome in zip(tasks, found, strict=True):
                if outcome.error is not None:
                    self.report.count(outcome)
                else:
                    outcomes[task] = outcome
                    yield task

        def store_outcome(task: Task) -> Value:
            outcome = outcomes.pop(task)
            with secret(outcome.is_secret):
                return store(task, outcome)

        return self._attempt(store_outcome, succeeded())

    def _store(self, work: Captioning, task: Task, outcome: Outcome) -> _Result:
        # Read again, since hours may have passed in which someone edited it.
        packet = Packet.read(task.output) if task.exists else Packet(b"", task.output.path)
        result, packet, was_withdrawn = self._describe(work, task, packet, outcome)
        has_new_keywords = self._put_keywords(work, task, packet, outcome)
        if result == "written":
            self._save(task, packet)
        elif was_withdrawn or has_new_keywords:
            self._save(task, packet, is_done=False)
        if has_new_keywords or (was_withdrawn and result == "skipped"):
            return "written"
        return result

    def _describe(
        self, work: Captioning, task: Task, packet: Packet, outcome: Outcome
    ) -> _Described:
        if self._keeps_alt_text(work, task, packet):
            return _Described("skipped", packet)
        if task.exists:
            _require_not_read_only(task.output.path)
        is_written_already = packet.is_ours and _holds(packet, outcome.caption.caption or "")
        if outcome.caption.uncertain and not (self._keep_uncertain or is_written_already):
            name = outcome.caption.file
            what = "its caption is left out" if work.keywords else "left out"
            log.info(f"{name}: {what} as uncertain; --keep-uncertain writes it")
            is_outdated = packet.is_correction or self._has_changed(task, packet)
            was_withdrawn = is_outdated and self._withdraw(work, task, packet, outcome)
            return _Described("left out", packet, was_withdrawn)
        if not outcome.caption.caption:
            return _Described("skipped", packet)
        is_same_correction = is_written_already and outcome.caption.edited
        others = self._read_others(work, task)
        if not (self.policy.overwrite or is_same_correction):
            holders = [x for x, theirs in others.items() if _outranks(theirs, outcome)]
            if holders or outcome.results["own words"].has_alt_text:
                self._require_resume(holders[0].place if holders else "the photo itself")
                if task.exists:
                    return _Described(
                        "skipped", packet, self._withdraw(work, task, packet, outcome)
                    )
                if not (holders and holders[0].is_named_for_ciphertext):
                    return _Described("skipped", packet)
                # No program finds it under that name, so its content goes to the right one.
                packet = others.pop(holders[0])
                self._copy(task, packet, others, outcome.results["own words"])
                return _Described("written", packet)
            if self._is_only_copy(packet) and not outcome.caption.edited:
                log.info(f"{task.output.name}: holds a correction that the index lacks. It stays.")
                return _Described("skipped", packet)
        self._fill(work, task, packet, others, outcome)
        return _Described("written", packet)

    def _withdraw(self, work: Captioning, task: Task, packet: Packet, outcome: Outcome) -> bool:
        """Remove an outdated caption of ours, where no new one takes its place. True if it did."""
        if not (self.policy.resume and packet.is_ours) or self._is_only_copy(packet):
            return False
        is_ours_to_fill = takes_copies(packet)
        packet.remove_our_caption()
        if is_ours_to_fill:
            self._copy(task, packet, self._read_others(work, task), outcome.results["own words"])
        return True

    def _store_keywords(self, work: Captioning, task: Task, outcome: Outcome) -> bool:
        """In a sidecar whose alt text stays. True if it changed."""
        packet = Packet.read(task.output)
        if not self._put_keywords(work, task, packet, outcome):
            return False
        self._save(task, packet, is_done=task not in self._outdated)
        return True

    def _put_keywords(self, work: Captioning, task: Task, packet: Packet, outcome: Outcome) -> bool:
        """True if that changes `packet`."""
        marks = packet.keyword_marks
        if work.keywords is None:
            is_outdated = bool(marks.ours) and marks.photo != outcome.digest
            if is_outdated:  # they may be of another picture
                remove_our_keywords(packet)
            return is_outdated
        keywords, vocabulary = outcome.results["keywords"], work.keywords.identity(task.source)
        if (marks.vocabulary, marks.photo) == (vocabulary, outcome.digest):
            return False
        if not (keywords or task.exists or packet.alt_text):
            return False  # a sidecar would hold nothing
        others, words = self._read_others(work, task), outcome.results["own words"]
        if not takes_copies(packet):
            self._show_their_keywords(task, packet, others, words)
        elif not packet.alt_text:  # else it has its copies, and `_renew` keeps them up to date
            self._copy(task, packet, others, words)
        write_keywords(packet, keywords, vocabulary, outcome.digest)
        return True

    def _show_their_keywords(
        self, task: Task, packet: Packet, others: dict[OtherSidecar, Packet], words: OwnWords
    ) -> None:
        elsewhere = Packet(b"", "")
        self._copy(task, elsewhere, others, words)
        show_their_keywords(packet, elsewhere.keywords)

    def _save(self, task: Task, packet: Packet, is_done: bool = True) -> None:
        place, data = task.output.path, packet.to_bytes()
        if task.exists:
            _require_not_read_only(place)
        written = update(place, data) if task.exists else save(place, data, overwrite=False)
        if is_done:
            self._record(task, written)

    def _renew(self, work: Captioning, task: Task) -> bool:
        """Bring a finished sidecar's copies up to date with their originals. No model runs."""
        packet = Packet.read(task.output)
        if not takes_copies(packet):
            return False
        others = self._read_others(work, task)
        for theirs in others.values():
            theirs.remove(ALT_TEXT)
        trial = Packet(packet.to_bytes(), task.output.name)  # it spares reading most photos
        if task not in self._outdated and not self._copy(task, trial, others, OwnWords()):
            return False
        words = Document(task.source.name, task.source, work.key).own_words()
        if not self._copy(task, packet, others, words):
            self._ledger.add(task.source, task.fingerprint, task.output)
            return False
        if words.has_description and not (packet.settings or {}).get("edited"):
            packet.remove_our_description()
        self._save(task, packet)
        return True

    def _read_others(self, work: Captioning, task: Task) -> dict[OtherSidecar, Packet]:
        return {
            other: Packet.read(unsealed(Source(str(other.place), other.place), work.key))
            for other in self._others.get(task.output.path, ())
        }

    def _fill(
        self,
        work: Captioning,
        task: Task,
        packet: Packet,
        others: dict[OtherSidecar, Packet],
        outcome: Outcome,
    ) -> None:
        if takes_copies(packet):
            self._copy(task, packet, others, outcome.results["own words"])
        settings = _of_the_caption(work.settings) | {"input": outcome.digest}
        settings |= {"edited": True} if outcome.caption.edited else {}
        has_description = any(theirs.description for theirs in others.values())
        has_description |= outcome.results["own words"].has_description
        packet.describe(outcome.caption.caption or "", settings, has_description)

    def _copy(
        self, task: Task, packet: Packet, others: dict[OtherSidecar, Packet], words: OwnWords
    ) -> bool:
        """Give `packet` what it would hide. Sealed words go only to a folder that was named."""
        sources = []
        for other, theirs in others.items():
            if self.folder is not None or not other.is_sealed:
                found = theirs.properties()
                found = of_the_subject(found) if other.is_shared else found
                sources.append(self._to_copy(task, other, found))
        sources.append(self._to_copy(task, None, Packet(words.xmp, "").properties()))
        return copy_into(packet, sources)

    def _to_copy(self, task: Task, other: OtherSidecar | None, found: Properties) -> Properties:
        """Of what was found in another sidecar, or with no `other` in the photo."""
        return found

    def _require_resume(self, holder: object) -> None:
        """No message names --overwrite: it would also replace people's alt text in other files."""
        if not self.policy.resume:
            self.report.kept_words = True
            raise VeilcapError(f"{holder} has alt text already. Pass --resume to keep it.")

    def _keeps_alt_text(self, work: Captioning, task: Task, packet: Packet) -> bool:
        """Whether the sidecar has alt text that stays, and so needs no caption."""
        if not packet.alt_text or self.policy.overwrite:
            return False
        self._require_resume(task.output.path)
        if work.known or not packet.is_correction:
            settings = _of_the_caption(work.settings)
            _require_same(task.output.path, packet.settings or settings, settings)
        if not packet.is_ours:
            return True
        if not self._has_changed(task, packet):
            return not work.known or _holds(packet, work.known[task.source])
        if self._is_only_copy(packet):
            self.report.kept_words = True
            raise VeilcapError(
                f"has changed since {task.output.name} got a person's correction, which may be of "
                "another picture. The sidecar stays as it is. If its text still fits, publish "
                "from an index that has that correction. If not, move the sidecar away."
            )
        return False

    def _has_changed(self, task: Task, packet: Packet) -> bool:
        """Whether the photo has, since a job wrote `packet`'s caption."""
        return not self._still_holds(task, (packet.settings or {}).get("input"))

    def _still_holds(self, task: Task, digest: str | None) -> bool:
        """Whether the photo has that digest. One that is offloaded counts as unchanged."""
        if self._ledger.is_current(task.source, task.output):
            return True
        return bool(Fingerprint(digest=digest).renewed(task.source)) or is_placeholder(task.source)

    def _is_only_copy(self, packet: Packet) -> bool:
        """Whether it holds a correction that no index is known to have."""
        return packet.is_correction and packet.caption not in self._in_index


def _of_the_caption(settings: dict[str, Any]) -> dict[str, Any]:
    """Keywords have marks of their own, so that they can be added or replaced later."""
    return {name: value for name, value in settings.items() if name != "keywords"}


def _holds(packet: Packet, caption: str) -> bool:
    return packet.caption in written_forms(caption)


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
