"""Telling the video of a Live Photo from one that merely bears a photo's name."""

from collections.abc import Sequence

from PIL import Image

from veilcap.base.errors import FatalError, VeilcapError
from veilcap.base.progress import progress
from veilcap.base.threads import prefetch
from veilcap.ciphers import plain_name, unsealed
from veilcap.ciphers.contract import CipherKey
from veilcap.documents.document import Document
from veilcap.documents.sidecar_names import stem
from veilcap.documents.videos import has_video_name
from veilcap.media.decoding import Pixels, explained, to_pixels
from veilcap.media.video import Video
from veilcap.media.video.containers import reads_videos
from veilcap.media.video.samples import Grid
from veilcap.storage.places import Neighbours, address
from veilcap.storage.sources import Source
from veilcap.storage.url import CONNECTIONS

_STILL_SUFFIXES, _VIDEO_SUFFIXES = ("heic", "heif", "jpeg", "jpg"), ("mov", "mp4")
_LONGEST = 4.0  # seconds. They last three, unless Apple's identifier vouches for a longer one
_MOMENTS = 0.5, 0.0, 1.0  # as shares of its length. The still is usually taken in the middle
_SIDE, _CELLS = 64, 8  # so coarse that it matters little how the video is cropped
_SAME_SCENE = 0.6  # as a distance: see `Grid`


def live_videos(sources: Sequence[Source], key: CipherKey | None) -> set[Source]:
    """Those for which a still among `sources` stands."""
    stills = {name: x for x in sources if (name := _stem(x, _STILL_SUFFIXES))}
    namesakes = {x: stills[name] for x in sources if (name := _stem(x, _VIDEO_SUFFIXES)) in stills}
    if not namesakes:
        return set()

    def is_live(source: Source) -> bool:
        try:
            return _belongs_to(namesakes[source], source, key)
        except FatalError:
            raise
        except VeilcapError:  # both stay inputs, so that the cause is reported
            return False

    threads, found = CONNECTIONS * any(source.remote for source in namesakes), set()
    with progress("Finding Live Photos", len(namesakes), "file") as bar:
        for source, answer in prefetch(is_live, list(namesakes), threads):
            if answer():
                found.add(source)
            bar.update()
    return found


def live_videos_beside(
    still: Source, neighbours: Neighbours, key: CipherKey | None
) -> list[Source]:
    """Those that belong to it, each named as a sidecar of it would be."""
    if not (_stem(still, _STILL_SUFFIXES) and reads_videos()):
        return []
    folder = still.name[: still.name.rfind("/") + 1]
    places = neighbours.named(still.path, stem(plain_name(still.path.name)))
    videos = filter(has_video_name, (Source(folder + place.name, place) for place in places))
    return list(live_videos([still, *videos], key))


def _stem(source: Source, suffixes: tuple[str, ...]) -> str:
    """With its folder. Empty unless it has one of those suffixes."""
    name, _, suffix = plain_name(source.path.name).casefold().rpartition(".")
    return address(source.path.with_name(f"{name}._")) if suffix in suffixes else ""


def _belongs_to(still: Source, source: Source, key: CipherKey | None) -> bool:
    """Cameras number their files alike, so a name and a short length prove nothing."""
    video = Video(unsealed(source, key))
    tags = video.tags()
    if tags.is_live_photo:
        return True
    if not (tags.seconds and tags.seconds <= _LONGEST):
        return False
    scene = _grid(Document(still.name, still, key).part().pixels(_SIDE))
    with explained(source.name):
        for moment in _MOMENTS:
            frame = video.frame_at(moment * tags.seconds).decode((_SIDE, _SIDE))
            if scene.distance(_grid(to_pixels(frame, _SIDE))) < _SAME_SCENE:
                return True
    return False


def _grid(pixels: Pixels) -> Grid:
    return Grid.of(Image.fromarray(pixels).reduce(_SIDE // _CELLS))
