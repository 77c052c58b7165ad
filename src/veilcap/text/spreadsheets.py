"""Telling what a spreadsheet did to a cell from what a person did."""

import re
from contextlib import suppress

_MONTH = r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
# What spreadsheets read as a number, a date, a time or a truth value, and write back otherwise.
_VALUE = re.compile(rf"(?i)(?=.*\d)(?:[\d\W]|(?:{_MONTH})[a-z]*+|[ap]m|e)++|true|false")
_FORMULA_ERROR = re.compile(r"#[A-Z/0]+[?!]|#N/A|Err:\d+")
_LOST_LETTER = re.compile(r"\?(?=[^\W\d]|\?)")  # no question ends so
_LOST = "?\N{REPLACEMENT CHARACTER}"


def may_be_damaged(cell: str, original: str | None) -> bool:
    """Whether saving alone could have changed `original` into this. It is None if it is unknown."""
    if _FORMULA_ERROR.fullmatch(cell) or _is_misread_utf8(cell):
        return True
    if len(_LOST_LETTER.findall(cell)) > len(_LOST_LETTER.findall(original or "")):
        return True
    if original is None:
        return bool(_VALUE.fullmatch(cell)) or _count_lost(cell) > 0
    if _VALUE.fullmatch(cell) and _VALUE.fullmatch(original):
        return True
    if cell in _in_other_code_pages(original):
        return True
    # A code page has no room for some letters. They become ? or, at best, the nearest it has.
    missing = {letter for letter in original if not letter.isascii()} - set(cell)
    if missing and _count_lost(cell) > _count_lost(original):
        return True
    return len(cell) == len(original) and all(
        before == after or (before in missing and after.isascii())
        for before, after in zip(original, cell, strict=True)
    )


def _in_other_code_pages(text: str) -> set[str]:
    """As it reads if it was saved in one of Windows' code pages, and read in the Western one."""
    saved = (text.encode(f"cp{number}", "replace") for number in range(1250, 1259))
    return {data.decode("cp1252", "replace") for data in saved}


def _count_lost(text: str) -> int:
    return sum(map(text.count, _LOST))


def _is_misread_utf8(cell: str) -> bool:
    """As in "cafÃ©": UTF-8 that was opened in Windows' Western code page."""
    with suppress(UnicodeError):
        return not cell.isascii() and bool(cell.encode("cp1252").decode())
    return False
