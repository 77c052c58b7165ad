"""One input, opened once for all the steps that need something of it."""

import os
import threading
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar, cast

from veilcap.base.errors import VeilcapError
from veilcap.ciphers import OPTICAL, as_array_cipher, check_key, cipher_of, unsealed
from veilcap.ciphers.contract import CipherKey
from veilcap.ciphers.optical import SealedField
from veilcap.documents.videos import Scan, has_video_name, metadata_of, own_words_of, scan_video
from veilcap.media.decoding import (
    Photo,
    Pixels,
    Size,
    explained,
    least_sides,
    open_file,
    open_in_memory,
    to_pixels,
    unread_file,
)
from veilcap.media.formats.opened import Decoded, Opened
from veilcap.media.metadata import Metadata, OwnWords, find_own_words, read_metadata
from veilcap.media.video import Video, is_video
from veilcap.storage.sources import Source

Content = Source | Photo | SealedField
Value = TypeVar("Value")


def at_page(text: str, page: int) -> str:
    """A document's name or hash, made that of one page. PDF viewers take the same ending."""
    return text if page == 1 else f"{text}#page={page}"


def _once(method: Callable[["Document"], Value]) -> Callable[["Document"], Value]:
    """As `cached_property`, which before Python 3.12 has one lock for all documents."""

    @wraps(method)
    def cached(self: "Document") -> Value:
        with self.lock:
            if method not in self._cached:
                self._cached[method] = method(self)
            return cast(Value, self._cached[method])

    return cached


class Document:
    """Nothing is read until it is asked for, and nothing twice. Threads may share it."""

    def __init__(
        self,
        name: str,
        content: Content,
        key: CipherKey | None = None,
        repair: bool = False,
        scan: Scan | None = None,
        videos: bool = True,
    ) -> None:
        """`key` opens a ciphertext in memory. `repair` first undoes damage to an optical one.

        `scan` is an earlier one of this video. It counts only if the file has not changed.
        Without `videos` or a `scan`, the file is read as a picture, as suits an animated GIF.
        """
        self.name, self.lock = name, threading.RLock()
        self._key, self._repair = key, repair
        self._may_be_video = videos or scan is not None
        self._unchecked_scan = scan
        self._scan: Scan | None = None
        self._cached: dict[object, Any] = {}
        self._streams = ExitStack()
        if isinstance(content, str | os.PathLike):
            content = Source(name, Path(content))
        self.is_stored = isinstance(content, Source)  # on a disk or in a store
        if isinstance(content, SealedField):
            content = content.to_bytes()
        content = unread_file(content) or content
        self._content = Source.holding(name, content) if isinstance(content, bytes) else content

    def __del__(self) -> None:
        self._streams.close()

    @property
    def is_file(self) -> bool:
        """False for a Pillow image or an array, which have no bytes, hash or metadata."""
        return isinstance(self._content, Source)

    @property
    def is_secret(self) -> bool:
        """Whether a key opens it. All that is made from it is then secret too."""
        if isinstance(self._content, Source) and self._content.is_secret:
            return True
        return self._key is not None and self.is_file and cipher_of(self.stored()) is not None

    def fetch(self, under: int) -> None:
        """Bring a remote file into memory ahead of its turn, if it is that small."""
        with self.lock:
            content = self._content
            if isinstance(content, Source) and content.remote and not has_video_name(content):
                self._content = content.loaded(under)

    @_once
    def stored(self) -> Source:
        """The file as it is stored. It is held in memory, unless it is very large or a video."""
        assert isinstance(self._content, Source)
        return self._content if has_video_name(self._content) else self._content.loaded()

    @_once
    def plain(self) -> Source:
        """The file within, if age sealed it. A large one or a video is decrypted as it is read."""
        return self._unsealed() if self.video() else self._unsealed().loaded()

    @_once
    def video(self) -> Video | None:
        """None for any other kind of document."""
        if self._may_be_video and self.is_file and is_video(self._unsealed()):
            return Video(self._unsealed())
        return None

    @_once
    def scan(self) -> Scan | None:
        """Of a video. The first time, this reads all of it."""
        if not self.video():
            return None
        with explained(self.name):
            self._scan = self._known_scan() or scan_video(self.stored(), self._key)
        return self._scan

    def plain_content(self) -> Source | Photo:
        """`plain()`, or the Pillow image or array that was given."""
        return self.plain() if self.is_file else self._content

    @_once
    def stored_hash(self) -> str:
        scan = self._known_scan()
        return (scan and scan.stored_hash) or self.stored().digest()

    @_once
    def content_hash(self) -> str:
        """Of the plain file, so that sealing it again does not change it."""
        if scan := self._known_scan():
            return scan.content_hash
        return self.stored_hash() if self.plain() is self.stored() else self.plain().digest()

    @_once
    def own_words(self) -> OwnWords:
        """What people have written into its metadata."""
        if (video := self.video()) and not video.is_gif:
            return own_words_of(video.tags())
        return find_own_words(self.plain()) if self.is_file else OwnWords()

    @_once
    def metadata(self) -> Metadata:
        """What the file itself says. `documents.sidecars` adds its sidecars and its name."""
        if (video := self.video()) and not video.is_gif:
            return metadata_of(video.tags())
        return read_metadata(self.plain()) if self.is_file else Metadata()

    def pages(self) -> int:
        """How many parts it has. A video's are its chosen frames."""
        if scan := self.scan():
            return len(scan.outline.times)
        return self._opened().pages if self.is_file and not cipher_of(self.plain()) else 1

    def part(self, page: int = 1) -> "Part":
        return Part(self, page)

    def open_page(self, page: int) -> Opened:
        if (video := self.video()) and (scan := self.scan()):
            with explained(self.name):
                return video.frame_at(scan.outline.time_of(page))
        first = self._opened()
        with self.lock, explained(self.name):
            return first.at_page(page)

    @_once
    def _unsealed(self) -> Source:
        return unsealed(self.stored(), self._key)

    def _known_scan(self) -> Scan | None:
        """Without scanning: the one that was made, or the one that was given if it still holds."""
        given, self._unchecked_scan = self._unchecked_scan, None
        if given and given.is_of(self.stored()):
            self._scan = given
        elif given and given.content_hash == self._unsealed().digest():  # touched, or sealed again
            self._scan = given._replace(stored_hash=None)
        return self._scan

    @_once
    def _opened(self) -> Opened:
        if not isinstance(self._content, Source):
            return open_in_memory(self._content)
        if cipher_of(self.plain()):
            return open_in_memory(self._decrypted_picture())
        return open_file(self._streams.enter_context(self.plain().open()), self.name)

    def _decrypted_picture(self) -> Pixels:
        """Of a cipher that encrypts pixels, as DRPE does, and not a file."""
        source, key = self.plain(), self._key
        if key is None:
            raise VeilcapError(
                f"{self.name}: is a ciphertext, and this model reads photos. "
                "Pass --key or --lens to decrypt it in memory."
            )
        cipher = cipher_of(source)
        assert cipher is not None
        if self._repair and cipher is OPTICAL:
            source = OPTICAL.mended(source)
        check_key(cipher, source, key)
        if self._repair:
            return OPTICAL.repair(OPTICAL.read(source), key)
        return as_array_cipher(cipher, self.name).open_pixels(source, key)


class Part:
    """A photo, a page or a frame. It keeps what it has decoded, so let go of it soon."""

    def __init__(self, document: Document, page: int) -> None:
        self.document, self.page = document, page
        self._opened: Opened | None = None
        self._decoded: dict[Hashable, Decoded] = {}

    @property
    def opened(self) -> Opened:
        self._opened = self._opened or self.document.open_page(self.page)
        return self._opened

    def pixels(self, size: Size, decoded_at: Sequence[Size] = ()) -> Pixels:
        """Upright sRGB at `size`.

        A large JPEG or RAW file, or a PDF, is decoded only as large as `size` needs, or else as
        the sizes in `decoded_at`. Steps that name the same sizes share one decoding. The pixels
        never depend on what another step has asked for.
        """
        decoded = self.decoded(size, decoded_at)
        with explained(self.document.name):
            return to_pixels(decoded, size)

    def decoded(self, size: Size, decoded_at: Sequence[Size] = ()) -> Decoded:
        """As it is stored, before it is turned or resized."""
        least = least_sides(self.opened, size, decoded_at)
        reduction = self.opened.reduction(least)
        if reduction not in self._decoded:
            with self.document.lock, explained(self.document.name):  # its pages share one stream
                self._decoded[reduction] = self.opened.decode(least)
        return self._decoded[reduction]
