"""What a vault knows of one file, and the line of a log that says it."""

import re
from typing import NamedTuple

from veilcap.base.errors import VeilcapError

NOBODY = "-"  # in place of a holder's id
MAX_PATH_BYTES = 4000
_LINE = re.compile(
    r"(?m)^([0-9a-f]{32})\t(\d{1,18})\t([0-9a-f]{64})\t(-?\d{1,19})\t([0-9a-f]{32})"
    r"\t([0-9a-f]{16}|-)\t([^\t\n]+)\n"
)
_TO_ESCAPE = re.compile(r"[\x00-\x1f\\\x7f\udc80-\udcff]")
_ESCAPED = re.compile(r"\\0([0-3][0-7]{2})")
_BAD_PARTS = ("//", "/./", "/../", "\0")


class Entry(NamedTuple):
    object: str  # the id of the age file that holds it
    size: int
    sha256: str
    modified: int  # nanoseconds since 1970
    tag: str  # its object's, by which a reader who seeks notices a swap
    holder: str  # the id of the key's holder who vouches for it
    path: str

    def to_line(self) -> str:
        """Odd bytes of the path are spelt as `printf %b` reads them."""
        path = _TO_ESCAPE.sub(lambda found: f"\\0{ord(found[0]) & 0xFF:03o}", self.path)
        return "\t".join(map(str, self[:-1])) + f"\t{path}\n"


def parse_lines(text: str) -> list[Entry]:
    """`ValueError` unless every line is an entry whose path stays within the vault."""
    entries = [
        Entry(object_id, int(size), sha256, int(modified), tag, holder, _unescaped(path))
        for object_id, size, sha256, modified, tag, holder, path in _LINE.findall(text)
    ]
    all_paths = "/".join([entry.path for entry in entries])  # one check, since there are many
    if len(entries) != text.count("\n") or (entries and not _stays_within(all_paths)):
        raise ValueError
    return entries


def checked_path(path: str) -> str:
    if not _stays_within(path):
        raise VeilcapError(f"{path}: is not a path within the vault, such as 2024/a.jpg")
    try:
        length = len(path_bytes(path))
    except UnicodeError:
        raise VeilcapError(f"{path!r}: its name is not valid Unicode. Rename it.") from None
    if length > MAX_PATH_BYTES:
        raise VeilcapError(f"{path[:80]}...: is past the limit of {MAX_PATH_BYTES:,} bytes")
    return path


def path_bytes(path: str) -> bytes:
    return path.encode(errors="surrogateescape")


def _stays_within(path: str) -> bool:
    enclosed = f"/{path}/"
    return not any(part in enclosed for part in _BAD_PARTS)


def _unescaped(path: str) -> str:
    def character(found: re.Match[str]) -> str:
        return bytes([int(found[1], 8)]).decode(errors="surrogateescape")

    return _ESCAPED.sub(character, path) if "\\" in path else path
