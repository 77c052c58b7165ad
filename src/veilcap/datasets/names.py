"""Photo names as people write them: cleaned for results, and folded for comparison."""

import re
import unicodedata

from veilcap.ciphers import INPUT_SUFFIXES, plain_name
from veilcap.media.formats import ORIGINAL_SUFFIXES
from veilcap.media.video.containers import SUFFIXES as VIDEO_SUFFIXES

# For building patterns: ".jpg" and its kin.
_ENDINGS = tuple(sorted(INPUT_SUFFIXES, reverse=True))
SUFFIX_PATTERN = rf"\.(?i:{'|'.join(re.escape(suffix[1:]) for suffix in _ENDINGS)})"
_LEADING = re.compile(r"^(?:[a-zA-Z]+:/)+")  # a drive, or a URL's scheme
_PART = re.compile(r"#(page=\d+|t=[\d.]+)$")  # a later page, or a later shot


def safe_name(written: str) -> str:
    """A relative name with `/`, which cannot lead out of a folder that it is joined to."""
    if "/" not in written and "\\" not in written and written != "..":
        return written
    parts = _LEADING.sub("", written.replace("\\", "/")).split("/")
    return "/".join(part for part in parts if part not in ("", ".", ".."))


def is_photo_name(name: str) -> bool:
    """Whether a name ends as a photo's or a ciphertext's does."""
    return name.lower().endswith(_ENDINGS)


def is_document_name(name: str) -> bool:
    """Whether it is a photo's or a video's, or that of a page or a shot in an export."""
    file = _PART.sub("", name) if "#" in name else name
    return is_photo_name(file) or file.lower().endswith(tuple(VIDEO_SUFFIXES))


def is_original(name: str) -> bool:
    """A RAW file or a PDF, which often lies among a set's photos without being one of them."""
    return plain_name(name).lower().endswith(tuple(ORIGINAL_SUFFIXES))


def split_suffixes(name: str) -> tuple[str, str]:
    """`a.b.JPG.drpe` → (`a.b`, `.JPG.drpe`)."""
    stem = name
    while is_photo_name(stem):
        stem = stem[: stem.rfind(".")]
    return stem, name[len(stem) :]


def fold(text: str) -> str:
    """Equal for spellings that differ only in case, or in how accents or spaces are stored."""
    return unicodedata.normalize("NFC", text).casefold().replace("\N{NO-BREAK SPACE}", " ")


def name_key(name: str) -> str:
    """Equal for a photo, its ciphertext, and its name without an extension."""
    return fold(split_suffixes(name)[0])


def words(label: str) -> list[str]:
    """The words of a heading or a file name: `Flickr_8k.devImages` → flickr, k, dev, images."""
    return re.findall(r"[^\W\d_]+", fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label)))
