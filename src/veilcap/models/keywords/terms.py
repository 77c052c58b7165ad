"""The terms of the built-in vocabulary, and those of a user's file."""

import re
import unicodedata
from functools import cache
from pathlib import Path
from typing import NamedTuple

from veilcap.base.errors import FormatError
from veilcap.storage.sources import Source
from veilcap.text.printing import printable
from veilcap.text.reading import decode_text, read_within

BUILT_IN_FILE = Path(__file__).with_name("terms.txt")
MAX_TERMS, MAX_TERM_LENGTH, _MAX_BYTES = 20_000, 100, 2**23
# In the lists that Lightroom and Bridge export, these are categories and synonyms.
_NOT_A_KEYWORD = re.compile(r"\[.*\]|\{.*\}")


class Term(NamedTuple):
    text: str  # what the model reads
    keyword: str | None  # None if only its broader keywords are given
    broader: tuple[str, ...] = ()
    is_sensitive: bool = False  # it would be a guess at a person's ethnicity, religion or health
    is_foreign: bool = False  # it is not English
    synonym: str | None = None  # given with the keyword

    @property
    def keywords(self) -> tuple[str, ...]:
        return (self.keyword, *self.broader) if self.keyword else self.broader


@cache
def built_in_terms() -> tuple[Term, ...]:
    """The file explains its own notation."""
    terms: list[Term] = []
    broader: tuple[str, ...] = ()
    for line in BUILT_IN_FILE.read_text("utf-8").splitlines():
        if line.startswith("["):
            broader = tuple(filter(None, line.strip("[]").split(", ")))
        elif line and not line.startswith("#"):
            terms += [_built_in_term(entry, broader) for entry in line.split(", ")]
    return tuple(terms)


def _built_in_term(entry: str, broader: tuple[str, ...]) -> Term:
    entry, _, synonym = entry.partition("=")
    keyword = None if entry.startswith(("~", "!")) else entry.partition(" (")[0]
    text = re.sub(r"[~!()]", "", entry)
    return Term(
        text, keyword, broader, entry.startswith("!"), entry.startswith("!!"), synonym or None
    )


def read_terms(path: Path) -> tuple[str, ...]:
    """One a line, as they are spelled there. Of those that differ only in case, the first."""
    data = read_within(Source(str(path), path), _MAX_BYTES)
    terms: dict[str, str] = {}
    for number, line in enumerate(decode_text(data, str(path), has_option=False).split("\n"), 1):
        if term := _term_in(line, f"{path}, line {number}"):
            terms.setdefault(term.casefold(), term)
        if len(terms) > MAX_TERMS:
            raise FormatError(f"{path}: is past the limit of {MAX_TERMS:,} terms")
    if not terms:
        raise FormatError(f"{path}: holds no terms. Write one on each line.")
    if len(terms) == 1 and "," in next(iter(terms)):
        raise FormatError(f"{path}: seems to list its terms with commas. Write one on each line.")
    return tuple(terms.values())


def _term_in(line: str, where: str) -> str | None:
    cell = line.strip().strip(",;\t ")  # a spreadsheet may add empty columns
    if re.fullmatch(r'"(?:[^"]|"")*"', cell):
        cell = cell[1:-1].replace('""', '"')
    term = unicodedata.normalize("NFC", " ".join(cell.split()))
    if term.startswith("# ") or _NOT_A_KEYWORD.fullmatch(term):
        return None
    if printable(term) != term or re.search("[\ufffe\uffff]", term):
        raise FormatError(f"{where}: is not plain text. Save the list as a text file in UTF-8.")
    if re.search(r'[;\t]|,.*,|","', cell):
        raise FormatError(f"{where}: seems to hold several terms. Write one on each line.")
    if len(term) > MAX_TERM_LENGTH:
        raise FormatError(f"{where}: a term may have at most {MAX_TERM_LENGTH} characters")
    return term if any(map(str.isalnum, term)) else None
