"""The photos and videos that a job takes of what it was given."""

import logging
from collections.abc import Sequence
from pathlib import Path

from veilcap.base.errors import VeilcapError
from veilcap.base.extras import how_to_install
from veilcap.base.files import StrPath
from veilcap.base.wording import counted
from veilcap.ciphers import DEFAULT, INPUT_SUFFIXES
from veilcap.ciphers.contract import CipherKey
from veilcap.documents.live_photos import live_videos
from veilcap.documents.videos import has_video_name
from veilcap.media.video import containers
from veilcap.storage.finding import find_sources, gather_inputs
from veilcap.storage.places import Locator, address
from veilcap.storage.sources import Source
from veilcap.vault.locating import VaultLocator

log = logging.getLogger(__name__)

VIDEO_SUFFIXES = containers.SUFFIXES | {x + DEFAULT.suffix for x in containers.SUFFIXES}
_ALL_SUFFIXES = INPUT_SUFFIXES | VIDEO_SUFFIXES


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
        left_out = live_videos(sources, key)
        reason = "since a Live Photo's still stands for its video."
    else:  # one that was named itself stays, and fails with the same advice
        named = {address(locator.locate(given)) for given in inputs}
        left_out = {source for source in left_out if address(source.path) not in named}
        reason = f"since reading videos needs PyAV. {how_to_install('video')}"
    if count := len(left_out):
        log.info(f"Passed over {counted(count, 'video')}, {reason}")
    return [source for source in sources if source not in left_out]
