"""The step that notes what a picture can be recognised by, once its file has changed."""

from veilcap.documents.document import Part
from veilcap.media.decoding import explained
from veilcap.media.signature import Signature
from veilcap.steps.contract import OVERVIEW, Step


class SignatureStep(Step):
    name, identity = "signature", "1"

    def prepare(self, part: Part) -> Signature:
        decoded = part.decoded(None, OVERVIEW)
        with explained(part.document.name):
            return Signature.of(part.opened, decoded)
