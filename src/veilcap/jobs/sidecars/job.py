"""Planning and saving sidecars. They themselves say how far a job has come."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NoReturn

from veilcap.base.errors import VeilcapError
from veilcap.base.secrecy import secret
from veilcap.base.threads import Value
from veilcap.ciphers import cipher_of, plain_name
from veilcap.documents.document import Document
from veilcap.documents.finding import Item, items_of
from veilcap.documents.sidecar_names import OtherSidecar, SidecarFinder, decrypted_name, short_form
from veilcap.jobs.contract import Captioning, Policy
from veilcap.jobs.file_per_input import FilePerInput, Task, new_task
from veilcap.jobs.sidecars.alt_text import AltTextWriter, Result
from veilcap.jobs.sidecars.checks import require_not_read_only
from veilcap.jobs.sidecars.copies import Copier
from veilcap.jobs.sidecars.keywords import KeywordWriter
from veilcap.media.metadata import OwnWords
from veilcap.media.xmp import ALT_TEXT, Packet, Properties
from veilcap.media.xmp.copies import takes_copies
from veilcap.steps.outcomes import Outcome
from veilcap.storage.placeholders import is_placeholder
from veilcap.storage.places import existing, inside, require_writable, save, update
from veilcap.storage.sources import Fingerprint, Source
from veilcap.storage.url import Place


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
        self._copier = copier = Copier(work, self._others, self._to_copy)
        self._keywords = KeywordWriter(work.keywords, copier, self._still_holds)
        self._alt_text = AltTextWriter(
            work, self.policy, self.report, copier, self._still_holds, self._keep_uncertain
        )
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
        if not self._alt_text.stays(task, packet):
            require_not_read_only(task.output.path)
            return False
        if not self._keywords.are_current(task, packet):
            self._lack_keywords[task] = None
        if not packet.is_ours and takes_copies(packet) and self._alt_text.has_changed(task, packet):
            self._outdated[task] = None
            return False  # or the ledger would have it as done before it is renewed
        if has_others:
            self._finished[task] = None
        return task not in self._lack_keywords

    def _write(self, work: Captioning, pending: list[Task]) -> None:
        for _, result in self._with_outcomes(self._store, work.run, pending):
            self.report.written += result == "written"
            self.report.skipped += result == "skipped"
            self.report.left_out += result == "left out"
        changed: set[Task] = set()
        failed = set(self._lack_keywords)
        if work.keywords:
            store, run = self._store_keywords, work.keywords.run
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

    def _store(self, task: Task, outcome: Outcome) -> Result:
        # Read again, since hours may have passed in which someone edited it.
        packet = Packet.read(task.output) if task.exists else Packet(b"", task.output.path)
        result, packet, was_withdrawn = self._alt_text.describe(task, packet, outcome)
        has_new_keywords = self._keywords.put(task, packet, outcome)
        if result == "written":
            self._save(task, packet)
        elif was_withdrawn or has_new_keywords:
            self._save(task, packet, is_done=False)
        if has_new_keywords or (was_withdrawn and result == "skipped"):
            return "written"
        return result

    def _store_keywords(self, task: Task, outcome: Outcome) -> bool:
        """In a sidecar whose alt text stays. True if it changed."""
        packet = Packet.read(task.output)
        if not self._keywords.put(task, packet, outcome):
            return False
        self._save(task, packet, is_done=task not in self._outdated)
        return True

    def _save(self, task: Task, packet: Packet, is_done: bool = True) -> None:
        place, data = task.output.path, packet.to_bytes()
        if task.exists:
            require_not_read_only(place)
        written = update(place, data) if task.exists else save(place, data, overwrite=False)
        if is_done:
            self._record(task, written)

    def _renew(self, work: Captioning, task: Task) -> bool:
        """Bring a finished sidecar's copies up to date with their originals. No model runs."""
        packet = Packet.read(task.output)
        if not takes_copies(packet):
            return False
        others = self._copier.read_others(task)
        for theirs in others.values():
            theirs.remove(ALT_TEXT)
        trial = Packet(packet.to_bytes(), task.output.name)  # it spares reading most photos
        if task not in self._outdated and not self._copier.copy(task, trial, others, OwnWords()):
            return False
        words = Document(task.source.name, task.source, work.key).own_words()
        if not self._copier.copy(task, packet, others, words):
            self._ledger.add(task.source, task.fingerprint, task.output)
            return False
        if words.has_description and not (packet.settings or {}).get("edited"):
            packet.remove_our_description()
        self._save(task, packet)
        return True

    def _to_copy(self, task: Task, other: OtherSidecar | None, found: Properties) -> Properties:
        """Sealed words go only to a folder that was named."""
        is_sealed = other is not None and other.is_sealed
        return {} if is_sealed and self.folder is None else found

    def _still_holds(self, task: Task, digest: str | None) -> bool:
        """Whether the photo has that digest. One that is offloaded counts as unchanged."""
        if self._ledger.is_current(task.source, task.output):
            return True
        return bool(Fingerprint(digest=digest).renewed(task.source)) or is_placeholder(task.source)


def _is_ciphertext(source: Source) -> bool:
    with suppress(VeilcapError):  # reading it for its caption will report the cause
        return cipher_of(source) is not None
    return False


def _refuse_ciphertext(source: Source) -> NoReturn:
    raise VeilcapError(
        f"{source.name}: is encrypted, and a sidecar beside it would be readable. "
        "Pass -o with a folder for the sidecars, such as the one that you decrypt into."
    )
