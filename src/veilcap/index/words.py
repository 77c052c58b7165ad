"""The table `words`: all that is known of each file or page, spelled for searching.

A column holds its text line for line, once in each spelling, so a match leads back to its line.
"""

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from veilcap.index.connections import Connection
from veilcap.index.entries import COLUMNS, FILES, Hit
from veilcap.index.spelling import (
    BARRIER,
    LINE_BREAK_HYPHENS,
    closed_up,
    code_tokens,
    name_tokens,
    opened_up,
    tokens,
)

# A row's key is its picture's id, followed by this many bits for its file's number. A search
# thus learns both without a look at `files`. The trigger in schema.sql relies on it too.
NUMBER_BITS = 32
PAGED = "\ue003"  # the one token of the column `paged`, for a file of several pages

_LONGEST_LINE = 120
_NEXT_SPELLING = f" {BARRIER}\f"
_MARKED = re.compile("\x02([^\x03]*)\x03")


class Texts(NamedTuple):
    """The columns, each as a list of separate texts. A snippet comes from the first that fits."""

    people: list[str]
    own: list[str]  # what else people have written, and the place and the year
    visible: list[str]
    model: list[str]
    name: list[str]

    @classmethod
    def of(cls, hit: Hit) -> "Texts":
        correction, caption = (hit.caption, None) if hit.edited else (None, hit.caption)
        visible, model = _present([hit.text]), _present([caption, *hit.model_keywords])
        # A document's name would list each of its pages. A video is listed once in any case.
        if not hit.is_first and hit.time is None:
            return cls([], _present([correction]), visible, model, [])
        keywords = hit.keywords[: len(hit.keywords) - len(hit.model_keywords)]
        year = hit.taken and hit.taken[:4]
        own = _present([correction, hit.description, hit.title, *keywords, hit.place, year])
        name = hit.file if hit.is_first else hit.file.rpartition("#page=")[0]
        return cls(list(hit.people), own, visible, model, [name])


TEXT_COLUMNS = ", ".join(Texts._fields)


def update_words(connection: Connection, picture: int) -> None:
    """Of each file that holds the picture."""
    _update(connection, "picture = ?", picture)


def update_file_words(connection: Connection, place: str) -> None:
    """Of a video, also those of its later frames, which hold its name and metadata too."""
    _update(connection, "place BETWEEN ?1 AND ?1 || '$' AND (place = ?1 OR time NOT NULL)", place)


def drop_file_words(connection: Connection, place: str) -> None:
    """Before the file holds another picture, which gives its row another key."""
    key = f"SELECT picture << {NUMBER_BITS} | number FROM files WHERE place = ?"
    connection.execute(f"DELETE FROM words WHERE rowid = ({key})", [place])


def snippet(connection: Connection, key: int, hit: Hit, expression: str) -> str | None:
    """The line that holds the most of what `expression` matches."""
    columns = (f"highlight(words, {x}, char(2), char(3))" for x in range(len(Texts._fields)))
    query = f"SELECT {', '.join(columns)} FROM words WHERE words MATCH ? AND rowid = ?"
    best, most = None, 0
    for row in connection.execute(query, [expression, key]).fetchall():
        for marked, texts in zip(row, Texts.of(hit), strict=True):
            matches = _matches_by_line(marked)
            lines = [line for text in texts for line in _lines(text)] if matches else []
            for place, count in sorted(matches.items()):
                if count > most and place < len(lines):
                    is_broken = lines[place][-1] in LINE_BREAK_HYPHENS
                    best, most = " ".join(lines[place : place + 1 + is_broken]), count
    return best


def _matches_by_line(column: str) -> dict[int, int]:
    """How many different tokens are marked, in the spelling that has the most."""
    counts: dict[int, int] = defaultdict(int)
    for spelling in column.split(_NEXT_SPELLING):
        found: dict[int, set[str]] = defaultdict(set)
        line, position = 0, 0
        for match in _MARKED.finditer(spelling):
            line += spelling.count("\n", position, match.start())
            position = match.start()
            found[line].update(match[1].split())
        for line, marked in found.items():
            counts[line] = max(counts[line], len(marked))
    return counts


def _update(connection: Connection, which: str, value: object) -> None:
    query = f"SELECT number, {COLUMNS} FROM {FILES} WHERE {which}"
    insert = f"REPLACE INTO words (rowid, {TEXT_COLUMNS}, paged) VALUES (?, ?, ?, ?, ?, ?, ?)"
    for number, *row in connection.execute(query, [value]).fetchall():
        hit = Hit.of(row)
        columns = [_spelled(name, texts) for name, texts in Texts.of(hit)._asdict().items()]
        # Pages make one text. Words of a video's different shots do not belong together.
        paged = "" if hit.page is None else PAGED
        connection.execute(insert, [hit.id << NUMBER_BITS | number, *columns, paged])


def _spelled(column: str, texts: list[str]) -> str:
    """As it is written, then closed up if that differs, and then its codes and names."""
    texts = ["\n".join(lines) for lines in map(_lines, texts) if lines]
    spellings = [_line_for_line(texts), _line_for_line(map(closed_up, texts))]
    if column == "name":
        spellings.append(_line_for_line(map(opened_up, texts)))
    lines = [line for text in texts for line in text.split("\n")]
    codes = [" ".join(code_tokens(line, forgiving=column == "visible")) for line in lines]
    if any(codes):
        spellings.append("\n".join(codes))
    text = "\n".join(lines)
    if column == "name":  # people write names in small letters there
        text = opened_up(text).upper()
    if names := name_tokens(text):
        spellings.append(" ".join(names))
    return _NEXT_SPELLING.join(dict.fromkeys(spellings))


def _line_for_line(texts: Iterable[str]) -> str:
    spelled = ("\n".join(map(tokens, text.split("\n"))) for text in texts)
    return f" {BARRIER}\n".join(spelled)


def _lines(text: str) -> list[str]:
    """Without empty ones, and short enough to be shown."""
    lines = []
    for line in filter(None, map(str.strip, text.splitlines())):
        if len(line) <= _LONGEST_LINE:
            lines.append(line)
        else:
            lines += textwrap.wrap(line, _LONGEST_LINE, break_on_hyphens=False)
    return lines


def _present(texts: Iterable[str | None]) -> list[str]:
    return [text for text in texts if text]
