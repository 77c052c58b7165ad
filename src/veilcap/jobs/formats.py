"""Captions as text, JSON Lines, CSV or COCO results, written as they arrive."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from veilcap.ciphers import plain_name
from veilcap.steps.outcomes import Caption
from veilcap.text.printing import guard_formulas, printable

_COCO_NAME = re.compile(r"(?:^|/)(?:COCO_\w+_)?(0\d{11})\.\w+$")


@dataclass(frozen=True)
class ExportedCaption(Caption):
    """As `publish` writes it. By its `check`, `correct` can tell whether a person has edited it."""

    metadata: Mapping[str, str | Sequence[str] | None] = field(default_factory=dict)  # on request
    time: float | None = None  # of its frame, in a video
    check: str = ""


@dataclass(frozen=True)
class Format:
    """Each caption is an entry of one line, or of none. A call gives the text piece by piece."""

    entry: Callable[[Caption, str], str | None]
    is_array: bool = False
    heading: str = ""  # a line before the entries

    def __call__(self, captions: Iterable[Caption], model: str) -> Iterator[str]:
        entries = (self.entry(caption, model) for caption in captions)
        return self.frame(entry for entry in entries if entry is not None)

    def frame(self, entries: Iterable[str]) -> Iterator[str]:
        if self.heading:
            yield f"{self.heading}\n"
        if not self.is_array:
            yield from (f"{entry}\n" for entry in entries)
            return
        yield "["
        for index, entry in enumerate(entries):
            yield f"{',' if index else ''}\n{entry}"
        yield "\n]\n"

    def to_bytes(self, entries: Iterable[str]) -> bytes:
        text = "".join(self.frame(entries))
        # Without a byte-order mark, Excel takes UTF-8 for a local encoding.
        return text.encode("utf-8-sig" if self.heading and not text.isascii() else "utf-8")

    def split(self, text: str) -> list[str]:
        """The entries that `frame` made `text` from."""
        lines = text.split("\n")[bool(self.heading) : -1]
        return [line.removesuffix(",") for line in lines[1:-1]] if self.is_array else lines


def _text(caption: Caption, model: str) -> str | None:
    if caption.caption is None:
        return None
    columns = caption.file, caption.caption, caption.text, _in_one_cell(caption.keywords)
    return "\t".join(printable(column) for column in columns if column is not None)


def _jsonl(caption: Caption, model: str) -> str:
    fields = _present(vars(caption))
    if caption.confidence is not None:
        fields |= {"confidence": round(caption.confidence, 4), "model": model}
    if isinstance(caption, ExportedCaption):
        del fields["metadata"]
        fields |= _present(caption.metadata)
        fields["check"] = fields.pop("check")  # last, as in every format
    return json.dumps(fields)


def _csv(caption: Caption, model: str, has_times: bool = False) -> str | None:
    """With the web page's columns, by which the readers know to take the formula guard off."""
    if caption.caption is None:
        return None

    def quoted(text: str) -> str:
        return '"' + guard_formulas(printable(text)).replace('"', '""') + '"'

    file = re.sub(r"^\s", r"./\g<0>", caption.file)  # readers trim a name
    confidence = "" if caption.confidence is None else f"{caption.confidence:.4f}"
    marks = (str(mark).lower() for mark in (caption.edited, caption.uncertain))
    cells = [quoted(file), quoted(caption.caption), confidence, *marks, quoted(caption.text or "")]
    if (keywords := _in_one_cell(caption.keywords)) is not None:
        cells.append(quoted(keywords))
    if isinstance(caption, ExportedCaption):
        for value in caption.metadata.values():
            cells.append(quoted(value if isinstance(value, str) else _in_one_cell(value) or ""))
        if has_times:
            cells.append("" if caption.time is None else f"{caption.time:.3f}")
        cells.append(caption.check)
    return ",".join(cells)


def _in_one_cell(keywords: Sequence[str] | None) -> str | None:
    """A keyword may hold a comma, but no semicolon."""
    return None if keywords is None else "; ".join(keywords)


def image_ids(files: Iterable[str]) -> dict[str, int | str]:
    """A photo named as COCO names them gets its number, and any other its name. None share one."""
    choices: dict[str, list[int | str]] = {}
    for file in files:
        number = _COCO_NAME.search(name := plain_name(file))
        choices[file] = [int(number[1]), name] if number else [name]
    uses = Counter(id for ids in choices.values() for id in ids)
    return {file: next((x for x in ids if uses[x] == 1), file) for file, ids in choices.items()}


def _coco(caption: Caption, model: str, ids: Mapping[str, int | str] | None = None) -> str | None:
    if caption.caption is None:
        return None
    image_id = (ids or image_ids([caption.file]))[caption.file]
    fields = {
        "caption": caption.caption,
        "uncertain": caption.uncertain,
        "text": caption.text,
        "edited": caption.edited,
        "keywords": caption.keywords,
    }
    if isinstance(caption, ExportedCaption):
        fields |= {**caption.metadata, "time": caption.time, "check": caption.check}
    return json.dumps({"image_id": image_id} | _present(fields))


def _present(fields: Mapping[str, object]) -> dict[str, object]:
    return {name: x for name, x in fields.items() if x is not None and x is not False}


as_text, as_jsonl, as_coco = Format(_text), Format(_jsonl), Format(_coco, is_array=True)
as_csv = Format(_csv, heading="file,caption,confidence,edited,uncertain,text")
FORMATS = {"text": as_text, "jsonl": as_jsonl, "csv": as_csv, "coco": as_coco}


def format_for(
    name: str,
    files: Iterable[str],
    is_export: bool = False,
    has_keywords: bool = False,
    metadata: Sequence[str] = (),
    has_times: bool = False,
) -> Format:
    """For a job with these inputs. An export is made of `ExportedCaption`s with that `metadata`."""
    if FORMATS[name] is as_csv:
        further = ["keywords"] * has_keywords + list(metadata)
        further += ["time"] * has_times + ["check"] * is_export
        heading = ",".join([as_csv.heading, *further])
        return Format(partial(_csv, has_times=has_times), heading=heading)
    if FORMATS[name] is as_coco:
        return Format(partial(_coco, ids=image_ids(files)), is_array=True)
    return FORMATS[name]
