"""Search by exact words. A query is only ever text: each of its terms is quoted for FTS5."""

import re
import unicodedata
from collections import defaultdict
from typing import NamedTuple

from veilcap.index.connections import Connection

# What each match adds to a cosine. True ones lie between 0.08 and 0.2.
_ANYWHERE, _EXACT, _LONE_VISIBLE_WORD, _PART = 0.015, 0.1, 0.04, 0.02
_RARE = 200  # a term in this many pictures says little by itself
_MOST_TERMS = 64
_STOP_WORDS = frozenset(
    {
        "a",
        "an",
        "and",
        "are",
        "at",
        "by",
        "for",
        "from",
        "in",
        "is",
        "of",
        "on",
        "the",
        "to",
        "with",
    }
)
# Numbers, which OCR often joins to the word before; and each letter of a script without spaces.
_APART = re.compile(
    r"\d+|[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]"
)


class Matches(NamedTuple):
    gains: dict[int, float]  # by picture
    sure: set[int]  # those that are hits, whatever they look like


def update_words(connection: Connection, picture: int) -> None:
    """Bring one picture's words up to date. A correction takes the caption's place."""
    query = (
        "SELECT caption, corrections.correction, text "
        "FROM pictures LEFT JOIN corrections USING (lineage) WHERE id = ?"
    )
    [(caption, correction, text)] = connection.execute(query, [picture])
    columns = None if correction else caption, correction, text
    connection.execute(
        "INSERT OR REPLACE INTO words (rowid, caption, correction, ocr_text) VALUES (?, ?, ?, ?)",
        [picture, *(_spaced(column or "") for column in columns)],
    )


def match_words(connection: Connection, query: str) -> Matches:
    words = [x for x in query.split() if re.search(r"[^\W_]", x) and x.lower() not in _STOP_WORDS]
    terms = {word: _phrase(word) for word in words[:_MOST_TERMS]}
    gains: dict[int, float] = defaultdict(float)
    sure: set[int] = set()

    def find(expression: str, most: int = -1) -> list[int]:
        query = "SELECT rowid FROM words WHERE words MATCH ? LIMIT ?"
        return [picture for (picture,) in connection.execute(query, [expression, most])]

    def add(pictures: list[int], gain: float, is_sure: bool) -> None:
        for picture in pictures:
            gains[picture] += gain
        sure.update(pictures if is_sure else ())

    if not terms:
        return Matches(gains, sure)
    everything = " AND ".join(terms.values())
    if matching := find(everything):
        add(matching, _ANYWHERE, True)
        exact = find(f"{{correction ocr_text}}: ({everything})")
        # A receipt that lists "chicken" must not come before every photo of one.
        is_plain = len(terms) == 1 and not _is_code(words[0])
        strong = set(find(f"correction: ({everything})") if is_plain else exact)
        add(list(strong), _EXACT, True)
        add([picture for picture in exact if picture not in strong], _LONE_VISIBLE_WORD, True)
    for word, phrase in terms.items() if len(terms) > 1 else ():
        if len(pictures := find(f"{{correction ocr_text}}: {phrase}", _RARE)) < _RARE:
            add(pictures, _EXACT if _is_code(word) else _PART / len(terms), _is_code(word))
    return Matches(gains, sure)


def _is_code(word: str) -> bool:
    """Such as the 4821 of "invoice 4821", but not a year."""
    return sum(map(str.isdigit, word)) >= 3 and not re.fullmatch(r"(19|20)\d\d\W*", word)


def _spaced(text: str) -> str:
    return _APART.sub(r" \g<0> ", unicodedata.normalize("NFKC", text))


def _phrase(word: str) -> str:
    return '"' + re.sub(r'["\0]', " ", _spaced(word)) + '"'
