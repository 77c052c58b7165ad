"""Until the sidecar job calls `media.metadata` itself."""

from veilcap.media import metadata
from veilcap.media.metadata import OwnWords
from veilcap.storage.sources import Source

__all__ = ["OwnWords", "find_own_words"]


def find_own_words(data: bytes) -> OwnWords:
    return metadata.find_own_words(Source.holding("", data))
