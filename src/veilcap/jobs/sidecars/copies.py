"""Giving a sidecar what it would hide: the fields of its photo and of its other sidecars."""

from collections.abc import Callable, Mapping

from veilcap.ciphers import unsealed
from veilcap.documents.sidecar_names import OtherSidecar
from veilcap.jobs.contract import Captioning
from veilcap.jobs.file_per_input import Task
from veilcap.media.metadata import OwnWords
from veilcap.media.xmp import Packet, Properties
from veilcap.media.xmp.copies import copy_into, of_the_subject
from veilcap.storage.sources import Source
from veilcap.storage.url import Place

Others = dict[OtherSidecar, Packet]
# What may be copied, of what was found in another sidecar, or with None in the photo.
Selection = Callable[[Task, OtherSidecar | None, Properties], Properties]


class Copier:
    def __init__(
        self, work: Captioning, others: Mapping[Place, list[OtherSidecar]], select: Selection
    ) -> None:
        """`others` has the photo's other sidecars, for each output."""
        self._work, self._others, self._select = work, others, select

    def read_others(self, task: Task) -> Others:
        return {
            other: Packet.read(unsealed(Source(str(other.place), other.place), self._work.key))
            for other in self._others.get(task.output.path, ())
        }

    def copy(self, task: Task, packet: Packet, others: Others, words: OwnWords) -> bool:
        """True if that changes `packet`."""
        sources = []
        for other, theirs in others.items():
            found = theirs.properties()
            if other.is_shared:
                found = of_the_subject(found)
            sources.append(self._select(task, other, found))
        sources.append(self._select(task, None, Packet(words.xmp, "").properties()))
        return copy_into(packet, sources)
