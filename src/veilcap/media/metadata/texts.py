"""Text from a file's fields, made fit to store and to show."""

import re
import unicodedata
from collections.abc import Iterable

from veilcap.media.metadata.stock import is_stock

MAX_TEXT, MAX_ITEMS = 20_000, 1000  # characters of a text, and items of a list, that are kept
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufeff]")


def tidy(text: str) -> str:
    text = re.sub(r"\r\n?", "\n", text[:MAX_TEXT])
    return unicodedata.normalize("NFC", _UNPRINTABLE.sub("", text)).strip()


def own_text(text: str) -> str | None:
    """None if it is blank, or if a camera or a program writes it into every file."""
    return None if is_stock(text[:MAX_TEXT].strip()) else tidy(text) or None


def distinct(texts: Iterable[str]) -> tuple[str, ...]:
    """In their order, without blank ones, and without repeats in another letter case."""
    found: dict[str, str] = {}
    for text in filter(None, map(tidy, texts)):
        found.setdefault(text.casefold(), text)
    return tuple(found.values())[:MAX_ITEMS]


def decoded(text: bytes) -> str:
    """By the Metadata Working Group's rule, since these fields seldom state their encoding."""
    try:
        return text.decode()
    except UnicodeDecodeError:
        return text.decode("cp1252", "replace")
