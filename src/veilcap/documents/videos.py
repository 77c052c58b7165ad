"""What is particular to a document that is a video: its one scan, and its tags."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, NamedTuple

from veilcap.ciphers import plain_name, unsealed
from veilcap.ciphers.contract import CipherKey
from veilcap.media.metadata import Metadata, OwnWords, from_tags, merged
from veilcap.media.metadata.blocks import Blocks
from veilcap.media.metadata.own_words import own_words_in
from veilcap.media.video import Video
from veilcap.media.video.containers import SUFFIXES
from veilcap.media.video.outline import Outline
from veilcap.storage.digests import RunningDigest
from veilcap.storage.sources import Fingerprint, Source

if TYPE_CHECKING:
    from veilcap.media.video.tags import Tags


class Scan(NamedTuple):
    """What reading a video from end to end has found. A later pass takes it, and only seeks."""

    outline: Outline
    content_hash: str
    fingerprint: Fingerprint  # of the stored file, from before it was read
    stored_hash: str | None = None  # an index does not keep it

    def is_of(self, source: Source) -> bool:
        """Whether the file is untouched since."""
        return bool(self.fingerprint.stamp) and source.fingerprint_now() == self.fingerprint


def has_video_name(source: Source) -> bool:
    return plain_name(source.path.name).lower().endswith(tuple(SUFFIXES))


def scan_video(stored: Source, key: CipherKey | None) -> Scan:
    """Choose its frames and make both its hashes, with one reading of the stored file."""
    fingerprint, outer = stored.fingerprint(), RunningDigest(stored)
    plain = unsealed(outer.source, key)
    inner = outer if plain is outer.source else RunningDigest(plain)
    outline = Video(inner.source).scan()
    return Scan(outline, inner.finish(), fingerprint, outer.finish())


def metadata_of(tags: "Tags") -> Metadata:
    stated = from_tags(
        date=tags.local_date,
        position=tags.position,
        title=tags.title,
        description=tags.description,
        keywords=tags.keywords,
        xmp=tags.xmp,
    )
    with suppress(ValueError, OverflowError):
        made = datetime.fromisoformat(tags.universal_date or "")
        made = made if made.tzinfo else made.replace(tzinfo=UTC)
        return merged([stated, from_tags(date=made, position=tags.position)])
    return stated


def own_words_of(tags: "Tags") -> OwnWords:
    texts = {"description": tags.description, "title": tags.title}
    texts["keywords"] = ",".join(tags.keywords)
    named = {name: text.encode() for name, text in texts.items() if text}
    return own_words_in(Blocks(xmp=[tags.xmp] if tags.xmp else [], named=named))
