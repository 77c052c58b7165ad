"""The steps that take what a file says of itself."""

from veilcap.documents.document import Part
from veilcap.media.metadata import Metadata, OwnWords
from veilcap.steps.contract import Step


class MetadataStep(Step):
    """Gives the description, keywords, people, place and date that the file itself holds."""

    name, identity = "metadata", "1"

    def prepare(self, part: Part) -> Metadata:
        return part.document.metadata()


class OwnWordsStep(Step):
    """Gives what people have written into the file, which a sidecar must not hide."""

    name, identity = "own words", "1"

    def prepare(self, part: Part) -> OwnWords:
        return part.document.own_words()
