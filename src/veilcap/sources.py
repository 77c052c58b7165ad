"""Where a photo's or a ciphertext's bytes are, and how a user's inputs become a list of them."""

import codecs
import hashlib
import logging
import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from veilcap.errors import FormatError, VeilcapError
from veilcap.files import StrPath
from veilcap.storage import Place, Url, locate

logger = logging.getLogger("veilcap")

CIPHERTEXT_SUFFIX = ".drpe"
PHOTO_SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jpe", ".jpeg", ".jpg"}
    | {".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"}
)
INPUT_SUFFIXES = PHOTO_SUFFIXES | {CIPHERTEXT_SUFFIX}
MAX_FILE_BYTES = 8 * 2**30
MAX_FETCH_BYTES = 2**27
_PIECE = 2**24


@dataclass(frozen=True, slots=True)
class Source:
    """A whole file, or `size` bytes of one from `offset` on (a member of a tar shard)."""

    name: str  # for results and messages; relative to the folder that was given, with `/`
    path: Place
    offset: int = 0
    size: int | None = None

    @property
    def remote(self) -> bool:
        return isinstance(self.path, Url)

    def length(self) -> int:
        if self.size is not None:
            return self.size
        return self.path.length() if isinstance(self.path, Url) else self.path.stat().st_size

    def known_length(self) -> int | None:
        """The length, if it can be had without a request."""
        try:
            return self.path.size if isinstance(self.path, Url) else self.length()
        except (OSError, ValueError):
            return None

    def fetched(self) -> "Source":
        """A remote file in memory, so that one request serves all its reads. A huge one stays."""
        if not self.remote or (self.known_length() or 0) >= MAX_FETCH_BYTES:
            return self
        data = self.read(MAX_FETCH_BYTES)
        if len(data) == MAX_FETCH_BYTES:
            return self
        return _Fetched(self.name, self.path, 0, len(data), data)

    def digest(self) -> str:
        """SHA-256, read piece by piece."""
        self.read(at_most=0)  # explains a file that is missing, locked or too large
        total, end = hashlib.sha256(), self.offset + self.length()
        for start in range(self.offset, end, _PIECE):
            total.update(Source(self.name, self.path, start, min(_PIECE, end - start)).read())
        return total.hexdigest()

    def read(self, at_most: int | None = None) -> bytes:
        try:
            if isinstance(self.path, Url):
                whole = at_most is None or self.size is not None
                count = self._count(self.length(), at_most) if whole else at_most
                return self.path.read(self.offset, count or 0)
            with self.path.open("rb") as file:
                size = os.fstat(file.fileno()).st_size if self.size is None else self.size
                count = self._count(size, at_most)
                file.seek(self.offset)
                return file.read(count)
        except OSError as error:
            cause = error.strerror or error
            raise VeilcapError(f"{self.name}: cannot be read ({cause})") from error

    def _count(self, size: int, at_most: int | None) -> int:
        if size > MAX_FILE_BYTES:
            raise FormatError(
                f"{self.name}: {size:,} bytes is past the limit of {MAX_FILE_BYTES:,}"
            )
        return size if at_most is None else min(size, at_most)


@dataclass(frozen=True, slots=True)
class _Fetched(Source):
    data: bytes = field(default=b"", repr=False, compare=False)

    def read(self, at_most: int | None = None) -> bytes:
        return self.data[:at_most]


def is_litter(name: str) -> bool:
    """Whether a file or folder name is one that systems leave beside photos."""
    return name.startswith(".") or name.lower() in {"thumbs.db", "desktop.ini", "__macosx"}


def walk(folder: Path) -> Iterator[Path]:
    """Every file under `folder` but litter, in a fixed order, following links to folders.

    A folder that cannot be listed comes last, like a file, so that reading it reports the cause.
    """
    unreadable: list[OSError] = []
    above: dict[Path, set[Path]] = {}
    for name, folders, files in os.walk(folder, onerror=unreadable.append, followlinks=True):
        parent = Path(name)
        above[parent] = real = above.get(parent.parent, set()) | {parent.resolve()}
        # A link to a folder that we are already inside would repeat it without end.
        folders[:] = sorted(
            child
            for child in folders
            if not is_litter(child)
            and not any(path.is_relative_to(os.path.realpath(parent / child)) for path in real)
        )
        yield from (parent / file for file in sorted(files) if not is_litter(file))
    yield from (Path(error.filename) for error in unreadable)


def find_sources(inputs: Iterable[StrPath], suffixes: frozenset[str]) -> list[Source]:
    """Files as given, and each folder's files that end in one of `suffixes`."""
    return [source for given in inputs for source in _find(locate(given), suffixes)]


def _find(place: Place, suffixes: frozenset[str]) -> list[Source]:
    if isinstance(place, Url):
        return _find_remote(place, suffixes)
    if not _is_folder(place):
        return [Source(place.name, place)]
    found = (
        Source(place.name if path == place else path.relative_to(place).as_posix(), path)
        for path in walk(place)
    )
    return _pick(found, place, suffixes)


def _find_remote(url: Url, suffixes: frozenset[str]) -> list[Source]:
    # A URL with an input's suffix is taken at its word, so a long list of them costs no requests.
    files = [] if url.on_web or url.suffix.lower() in INPUT_SUFFIXES else url.files()
    if not (below := [file for file in files if file.below]):
        return [Source(url.name, url)]  # a file, or nothing at all, which reading will report

    def place_in_walk(file: Url) -> tuple[list[str], str]:
        *folders, name = file.below.split("/")
        return folders, name

    found = (
        Source(file.below, file)
        for file in sorted(below, key=place_in_walk)
        if not any(is_litter(part) for part in file.below.split("/") if part not in (".", ".."))
    )
    return _pick(found, url, suffixes)


def find_listed(listing: Path, suffixes: frozenset[str]) -> list[Source]:
    """`find_sources` for a list of inputs, one a line; `-` is standard input.

    A file listed by a relative path keeps that path as its name, so that a list can pick photos
    of one name from several folders.
    """
    try:
        data = sys.stdin.buffer.read() if str(listing) == "-" else listing.read_bytes()
    except OSError as error:
        raise VeilcapError(f"{listing}: cannot be read ({error.strerror})") from error
    if b"\0" in data:
        raise FormatError(f"{listing}: not a list of inputs. Save it as UTF-8, one name a line.")
    sources = []
    for raw in data.removeprefix(codecs.BOM_UTF8).splitlines():
        line = raw.decode(sys.getfilesystemencoding(), "surrogateescape")
        # Spreadsheets and "Copy as path" add spaces and quotes, but a real name may have them too.
        text = line if os.path.lexists(line) else line.strip().strip('"')
        if not text:
            continue
        path = locate(text)
        if isinstance(path, Url) or _is_folder(path) or path.anchor or ".." in path.parts:
            sources += _find(path, suffixes)
        else:
            sources.append(Source(path.as_posix(), path))
    return sources


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112  (`Path.is_dir` raises where access is denied)


def _pick(found: Iterable[Source], folder: Place, suffixes: frozenset[str]) -> list[Source]:
    sources = []
    others: Counter[str] = Counter()
    for source in found:
        path = source.path
        if path.suffix.lower() in suffixes or (isinstance(path, Path) and _is_folder(path)):
            sources.append(source)
        else:
            others[path.suffix.lower() or "with no suffix"] += 1
    if others:
        kinds = ", ".join(f"{count:,} {suffix}" for suffix, count in others.most_common(5))
        more = ", and more" if len(others) > 5 else ""
        logger.info("%s: passed over files of other kinds: %s%s", folder, kinds, more)
    return sources
