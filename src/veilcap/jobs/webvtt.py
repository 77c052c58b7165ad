"""A WebVTT track of descriptions, with a note by which a later job knows its own."""

import html
import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from veilcap.jobs.journal import digest
from veilcap.text.printing import printable

_BEGINNING = "WEBVTT\n\nNOTE veilcap "
_VERSION = 1


class Cue(NamedTuple):
    start: float  # in seconds
    end: float
    text: str
    uncertain: bool = False


def to_webvtt(cues: Iterable[Cue], record: Mapping[str, Any]) -> bytes:
    """`record` says how it was made. Players pass over notes."""
    body = "".join(map(_block, cues))
    note = json.dumps({"version": _VERSION, **record, "cues": digest(body)})
    note = re.sub(">", r"\\u003e", note)  # no note may hold an arrow
    return f"{_BEGINNING}{note}\n{body}".encode()


def record_of(data: bytes) -> dict[str, Any] | None:
    """None unless `to_webvtt` wrote this, and nobody has edited it since."""
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        note, _, body = data.decode().removeprefix(_BEGINNING).partition("\n")
        record: dict[str, Any] = json.loads(note)
        if record["version"] == _VERSION and record["cues"] == digest(body):
            return record
    return None


def _block(cue: Cue) -> str:
    """On one line and escaped, so that no caption can begin a tag or another cue."""
    text = html.escape(printable(" ".join(cue.text.split())), quote=False)
    start = round(cue.start * 1000)
    end = max(round(cue.end * 1000), start + 1)
    note = "\nNOTE The next description is uncertain.\n" if cue.uncertain else ""
    return f"{note}\n{_clock(start)} --> {_clock(end)}\n{text}\n"


def _clock(milliseconds: int) -> str:
    seconds, milliseconds = divmod(milliseconds, 1000)
    minutes, seconds = divmod(seconds, 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours:02}:{minutes:02}:{seconds:02}.{milliseconds:03}"
