"""The step that makes the small picture which the Library view shows."""

from veilcap.documents.document import Part
from veilcap.media.decoding import Within, encode_picture
from veilcap.steps.contract import OVERVIEW, Step

_SIZE, _QUALITY = Within(256), 75


class ThumbnailStep(Step):
    """Gives a JPEG file."""

    name, identity = "thumbnail", "1"

    def prepare(self, part: Part) -> bytes:
        return encode_picture(part.pixels(_SIZE, OVERVIEW), "JPEG", quality=_QUALITY)
