"""The JSON file that Google Takeout puts beside each photo: its name, and its content."""

import re
from collections.abc import Container, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count, takewhile
from typing import Any

from veilcap.ciphers.names import folded
from veilcap.media.metadata.places import Position, local_time, place_at, position_of
from veilcap.media.metadata.record import Metadata
from veilcap.media.metadata.texts import distinct, own_text

TAKEOUT_FIELDS = frozenset({"photoTakenTime", "geoData"})  # which other programs' JSON lacks
_SUPPLEMENT = ".supplemental-metadata"
_CUT_AT = 46  # characters of a name before its number and ".json"
_NUMBERED = re.compile(r"(.*)(\(\d+\))")
# What Google Photos adds to the name of an edited copy, in the account's language.
_EDITED = re.compile(
    r"-(edited|effects|smile|mix|bearbeitet|bewerkt|edytowane|editat|editado|editada|ha editado"
    r"|modificato|modifié|redigert|redigeret|redigerad|muokattu|upraveno|szerkesztve|düzenlendi"
    r"|измененный|изменено|編集済み|已修改|已編輯|수정됨)$"
)
_NOT_ALPHANUMERIC = re.compile(r"[\W_]")  # Takeout replaces some of these in a file's name
_STILLS, _VIDEOS = (".heic", ".jpg", ".jpeg"), (".mp4", ".mov", ".mp")


def takeout_names(name: str, present: Container[str]) -> Iterator[str]:
    """Those of `present` that may be the JSON of the file `name`, best first. All are folded.

    Takeout adds ".supplemental-metadata", cuts the whole short, and puts a duplicate's number
    after that: b(1).jpg has b.jpg.supplemental-metadata(1).json. An edited copy has the JSON of
    its original, and a live photo's video has that of its still.
    """
    stem, dot, suffix = name.rpartition(".")
    suffixes = [dot + suffix, *(_STILLS if dot + suffix in _VIDEOS else ())]
    for original, number in _originals(stem):
        for suffix in suffixes:
            whole = original + suffix + _SUPPLEMENT
            for length in range(len(whole), 0, -1):
                start, is_cut = whole[:length], length < len(original + suffix)
                if is_cut and len(start.encode(errors="replace")) < _CUT_AT:
                    break
                if (found := f"{start}{number}.json") in present:
                    yield found
                    if is_cut:  # several names may have been cut to this, and then numbered
                        others = (f"{start}({n}).json" for n in count(1))
                        yield from takewhile(present.__contains__, others)
        if (found := f"{original}{number}.json") in present:
            yield found


def _originals(stem: str) -> list[tuple[str, str]]:
    """What the stem may have been before it was edited or numbered, each with that number."""
    forms = [(stem, "")]
    if numbered := _NUMBERED.fullmatch(stem):
        forms.append((numbered[1], numbered[2]))
    return forms + [(_EDITED.sub("", x), number) for x, number in forms if _EDITED.search(x)]


def describes(content: object, sidecar_name: str, name: str) -> bool:
    """Where a name was cut short, only the "title" within tells whose JSON it is."""
    if not isinstance(content, dict) or TAKEOUT_FIELDS.isdisjoint(content):
        return False
    stem, _ = _originals(folded(name).rpartition(".")[0])[-1]
    if folded(sidecar_name).startswith(stem):
        return True
    title = folded(str(content.get("title", "")))
    return _NOT_ALPHANUMERIC.sub("", title).startswith(_NOT_ALPHANUMERIC.sub("", stem))


def from_takeout(content: dict[str, Any]) -> Metadata:
    """Its "title" is only the file's name, and its "creationTime" is that of the upload."""
    position = _position(content.get("geoData")) or _position(content.get("geoDataExif"))
    taken = None
    with suppress(LookupError, TypeError, ValueError, OverflowError, OSError):
        if seconds := int(content["photoTakenTime"]["timestamp"]):
            taken = local_time(datetime.fromtimestamp(seconds, UTC), position)
    description, people = content.get("description"), content.get("people")
    names = [x.get("name") for x in people if isinstance(x, dict)] if type(people) is list else []
    return Metadata(
        description=own_text(description) if isinstance(description, str) else None,
        people=distinct(name for name in names if isinstance(name, str)),
        place=place_at(position),
        taken=taken,
        date_kind="from UTC" if taken else "taken",
    )


def _position(stated: Any) -> Position | None:
    with suppress(LookupError, TypeError, ValueError, OverflowError):
        return position_of(float(stated["latitude"]), float(stated["longitude"]))
    return None
