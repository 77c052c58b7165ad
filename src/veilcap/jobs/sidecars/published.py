"""The sidecars that `publish` writes, which carry no private words to a place that lacks them."""

from collections.abc import Collection, Mapping
from contextlib import suppress

from veilcap.base.errors import VeilcapError
from veilcap.documents.sidecar_names import OtherSidecar, decrypted_name
from veilcap.jobs.contract import Policy
from veilcap.jobs.file_per_input import Task
from veilcap.jobs.sidecars.job import Sidecars
from veilcap.media.metadata.xmp_fields import only_fields
from veilcap.media.xmp import Properties
from veilcap.storage.places import inside
from veilcap.storage.sources import Source
from veilcap.storage.url import Place


class PublishedSidecars(Sidecars):
    """A sidecar repeats all that it would hide, but it hides only what lies beside it.

    Of a photo or a sidecar that lies elsewhere, it gets only the credits and `fields`.
    """

    def __init__(
        self,
        contents: Mapping[Source, str],
        folder: Place | None,
        policy: Policy,
        keep_uncertain: bool,
        fields: Collection[str],
    ) -> None:
        """`contents` has the SHA-256 of each plain file."""
        super().__init__(list(contents), folder, policy, keep_uncertain)
        self._contents, self._fields = contents, fields

    def _to_copy(self, task: Task, other: OtherSidecar | None, found: Properties) -> Properties:
        found = super()._to_copy(task, other, found)
        if found and not self._lies_beside(task, other):
            return only_fields(found, self._fields)
        return found

    def _lies_beside(self, task: Task, other: OtherSidecar | None) -> bool:
        if self.folder is None:
            return True
        if other is not None:
            beside = task.output.path.with_name(other.place.name)
            return not other.is_sealed and str(beside) == str(other.place)
        # A copy for the web has the photo's name, but may have been stripped of its words.
        photo = inside(self.folder, decrypted_name(task.source.name))
        with suppress(VeilcapError):
            return Source(str(photo), photo).digest() == self._contents[task.source]
        return False
