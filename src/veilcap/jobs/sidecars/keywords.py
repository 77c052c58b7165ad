"""When a sidecar's keywords are written, replaced or removed."""

from veilcap.jobs.contract import Keywording
from veilcap.jobs.file_per_input import Task
from veilcap.jobs.sidecars.checks import StillHolds
from veilcap.jobs.sidecars.copies import Copier, Others
from veilcap.media.metadata import OwnWords
from veilcap.media.xmp import Packet
from veilcap.media.xmp.copies import takes_copies
from veilcap.media.xmp.keywords import remove_our_keywords, show_their_keywords, write_keywords
from veilcap.steps.outcomes import Outcome


class KeywordWriter:
    def __init__(
        self, keywording: Keywording | None, copier: Copier, still_holds: StillHolds
    ) -> None:
        self._keywording, self._copier, self._still_holds = keywording, copier, still_holds

    def are_current(self, task: Task, packet: Packet) -> bool:
        """In a sidecar whose alt text is. A job without keywords asks for none."""
        if self._keywording is None:
            return True
        marks = packet.keyword_marks
        if marks.vocabulary != self._keywording.identity(task.source):
            return False
        if packet.is_ours and marks.photo == (packet.settings or {}).get("input"):
            return True
        return self._still_holds(task, marks.photo)

    def put(self, task: Task, packet: Packet, outcome: Outcome) -> bool:
        """True if that changes `packet`."""
        marks = packet.keyword_marks
        if self._keywording is None:
            is_outdated = bool(marks.ours) and marks.photo != outcome.digest
            if is_outdated:  # they may be of another picture
                remove_our_keywords(packet)
            return is_outdated
        keywords, vocabulary = outcome.results["keywords"], self._keywording.identity(task.source)
        if (marks.vocabulary, marks.photo) == (vocabulary, outcome.digest):
            return False
        if not (keywords or task.exists or packet.alt_text):
            return False  # a sidecar would hold nothing
        others, words = self._copier.read_others(task), outcome.results["own words"]
        if not takes_copies(packet):
            self._show_their_keywords(task, packet, others, words)
        elif not packet.alt_text:  # else it has its copies, and the job keeps them up to date
            self._copier.copy(task, packet, others, words)
        write_keywords(packet, keywords, vocabulary, outcome.digest)
        return True

    def _show_their_keywords(
        self, task: Task, packet: Packet, others: Others, words: OwnWords
    ) -> None:
        elsewhere = Packet(b"", "")
        self._copier.copy(task, elsewhere, others, words)
        show_their_keywords(packet, elsewhere.keywords)
