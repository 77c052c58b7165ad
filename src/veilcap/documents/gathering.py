"""The photos and videos that a job takes of what it was given."""

import logging
from collections.abc import Sequence
from pathlib import Path

from veilcap.base.errors import FatalError, VeilcapError
from veilcap.base.extras import how_to_install
from veilcap.base.files import StrPath
from veilcap.base.progress import progress
from veilcap.base.threads import prefetch
from veilcap.base.wording import counted
from veilcap.ciphers import DEFAULT, INPUT_SUFFIXES, plain_name, unsealed
from veilcap.ciphers.contract import CipherKey
from veilcap.documents.videos import has_video_name
from veilcap.media.video import Video, containers
from veilcap.storage.finding import find_sources, gather_inputs
from veilcap.storage.places import Locator, address
from veilcap.storage.sources import Source
from veilcap.storage.url import CONNECTIONS
from veilcap.vault.locating import VaultLocator

log = logging.getLogger(__name__)

VIDEO_SUFFIXES = containers.SUFFIXES | {x + DEFAULT.suffix for x in containers.SUFFIXES}
_ALL_SUFFIXES = INPUT_SUFFIXES | VIDEO_SUFFIXES
_LIVE_STILLS, _LIVE_VIDEOS = ("heic", "heif", "jpeg", "jpg"), ("mov", "mp4")
_LONGEST_LIVE = 4.0  # seconds. They last three, unless Apple's identifier vouches for a longer one


def gather_documents(
    inputs: Sequence[StrPath],
    files_from: Path | None,
    key: CipherKey | None,
    videos: bool = True,
) -> list[Source]:
    """`gather_inputs` for photos and videos. It refuses inputs among which there is none."""
    locator = VaultLocator(key)
    found = gather_inputs(inputs, files_from, _ALL_SUFFIXES, locator=locator)
    if not (sources := _taken(found, inputs, locator, key, videos)):
        raise VeilcapError("no input is left, since all of them are videos")
    return sources


def find_documents(
    given: StrPath, locator: Locator, key: CipherKey | None, videos: bool = True
) -> list[Source]:
    """The same for one input, which may be an empty folder."""
    found = find_sources([given], _ALL_SUFFIXES, locator=locator)
    return _taken(found, [given], locator, key, videos)


def _taken(
    sources: list[Source],
    inputs: Sequence[StrPath],
    locator: Locator,
    key: CipherKey | None,
    videos: bool,
) -> list[Source]:
    if not (left_out := set(filter(has_video_name, sources))):
        return sources
    if not videos:
        reason = "as asked."
    elif containers.reads_videos():
        left_out = _live_videos(sources, key)
        reason = "since a Live Photo's still stands for its video."
    else:  # one that was named itself stays, and fails with the same advice
        named = {address(locator.locate(given)) for given in inputs}
        left_out = {source for source in left_out if address(source.path) not in named}
        reason = f"since reading videos needs PyAV. {how_to_install('video')}"
    if count := len(left_out):
        log.info(f"Passed over {counted(count, 'video')}, {reason}")
    return [source for source in sources if source not in left_out]


def _live_videos(sources: list[Source], key: CipherKey | None) -> set[Source]:
    """The short ones that bear a still's name. A longer namesake is a video of its own."""

    def stem_if(source: Source, suffixes: tuple[str, ...]) -> str | None:
        stem, _, suffix = plain_name(source.path.name).casefold().rpartition(".")
        return address(source.path.with_name(f"{stem}._")) if suffix in suffixes else None

    def is_live(source: Source) -> bool:
        try:
            tags = Video(unsealed(source, key)).tags()
        except FatalError:
            raise
        except VeilcapError:  # it stays an input, so that the cause is reported
            return False
        return tags.is_live_photo or 0 < (tags.seconds or 0) <= _LONGEST_LIVE

    stills = {stem_if(source, _LIVE_STILLS) for source in sources} - {None}
    namesakes = [source for source in sources if stem_if(source, _LIVE_VIDEOS) in stills]
    threads, found = CONNECTIONS * any(source.remote for source in namesakes), set()
    with progress("Finding Live Photos", len(namesakes), "file") as bar:
        for source, answer in prefetch(is_live, namesakes, threads):
            if answer():
                found.add(source)
            bar.update()
    return found
