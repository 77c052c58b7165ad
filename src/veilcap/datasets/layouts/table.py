"""Rows of cells, from CSV or from a workbook: the header is found, and the rest become entries."""

import ast
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

from veilcap.base.wording import counted
from veilcap.datasets.layouts.columns import (
    SAMPLE_ROWS,
    Columns,
    choose_columns,
    heading_score,
    photo_in,
)
from veilcap.datasets.layouts.listing import Listing, NoCaptionsError
from veilcap.text.printing import unguard_formulas

HEADER_ROWS = 50  # the header is among this many rows that are not empty

_QUOTED = r"""(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')"""
_LIST = re.compile(rf"\[\s*(?:{_QUOTED}[\s,]*)++\]")
_NUMBER_AND_CAPTION = re.compile(r"\d+\s+(\S.*)")
# Only our tables lose the guard against formulas: elsewhere, `'+' on a sign` means what it says.
_OUR_HEADINGS = {"file", "caption", "edited"}, {"file", "caption", "check"}


class Row(NamedTuple):
    number: int
    cells: list[str]  # stripped
    text: str = ""  # the line as it was written, if no quotes in it were interpreted


def find_header(rows: Sequence[Row], listing: Listing) -> tuple[int | None, int]:
    """The index of the header row, if there is one, and that of the first row of data."""
    rows = rows[:HEADER_ROWS]
    wide = [i for i, row in enumerate(rows) if len(row.cells) > 1]
    first = next((i for i in wide if any(map(photo_in, rows[i].cells))), None)
    above = [i for i in wide if first is None or i < first]
    scores = {i: heading_score(rows[i].cells, listing) for i in above}
    # A header is the last such row above the data. Without photo names to mark where the data
    # starts, rows below it may look as good.
    header = max(above if first is None else reversed(above), key=scores.__getitem__, default=None)
    if header is None or (first is not None and not scores[header] and header < first - 1):
        return None, first or 0
    if first is not None and not scores[header] and sum(map(bool, rows[header].cells)) < 2:
        return None, first  # a title over a table that has no header
    return header, header + 1


def read_table(all_rows: Iterator[Row], listing: Listing, delimiter: str = "") -> None:
    rows = (row for row in all_rows if any(row.cells))
    head = list(islice(rows, SAMPLE_ROWS))
    header, start = find_header(head, listing)
    sample = [row.cells for row in head[start:]]
    widths = [len(cells) for cells in sample if len(cells) > 1]
    if header is not None:
        headings = head[header].cells
    elif widths:
        # Ragged rows hold more captions, except that a comma is likelier to be part of one.
        headings = [""] * (min(widths) if delimiter == "," else max(widths))
    else:
        raise NoCaptionsError(f"{listing.label}: no rows with both a photo's name and a caption")
    if not delimiter:  # a workbook's rows stop at their last cell
        headings = headings + [""] * (max(widths, default=0) - len(headings))
    top = start if header is None else header
    if top:
        listing.notices.append(f"{listing.at(head[top].number)}: what is above is taken as a title")
    keys = [heading.lower() for heading in headings]
    is_ours = any(ours.issubset(keys) for ours in _OUR_HEADINGS)
    notices = len(listing.notices)
    columns = choose_columns(headings, sample, listing, head[top].number)
    if is_ours:  # its column `text` is what OCR read, so there was no choice to tell of
        del listing.notices[notices:]

    if header is None and delimiter == "\t" and _has_visible_text(sample, columns, listing):
        columns = replace(columns, captions=[1])
        listing.notices[-1:] = [
            f"{listing.label}: column 3 is taken for the words that --ocr read. "
            "--read caption_column=2,3 takes it for captions."
        ]
    elif header is None and delimiter == "\t" and _has_keywords(sample, columns, listing):
        columns = replace(columns, captions=[1])
        listing.notices[-1:] = [
            f"{listing.label}: its last column is taken for keywords, and only column 2 for "
            "captions. --read caption_column=2,3 changes that."
        ]
    rejoined = []
    for row in chain(head[start:], rows):
        cells = row.cells
        if cells == headings:  # files that were joined repeat it
            continue
        if len(cells) < len(headings):
            cells = _fill(cells, len(headings), columns)
        elif delimiter and any(cells[len(headings) :]):
            if not row.text or columns.captions != [len(headings) - 1]:
                listing.reject(
                    row.number,
                    f"{counted(len(cells), 'cell')}, but {counted(len(headings), 'column')}. "
                    f"Put quotes around a caption that holds {delimiter!r}.",
                )
                continue
            cells = row.text.split(delimiter, len(headings) - 1)
            cells = [cell.strip() for cell in cells]
            rejoined.append(row.number)
        if is_ours:
            cells = list(map(unguard_formulas, cells))
        name = photo_in(cells[columns.image]) or cells[columns.image]
        captions = [cells[i] for i in columns.captions if cells[i]]
        if not is_ours:  # which writes no lists
            captions = [caption for cell in captions for caption in _captions_in(cell)]
        split = "" if columns.split is None else cells[columns.split]
        exported = dict(zip(keys, cells, strict=False)) if is_ours else None
        listing.add(row.number, name, captions or [None], split, exported)
        if columns.alias is not None and name in listing.entries:
            listing.entries[name].alias = cells[columns.alias]
    if rejoined:
        listing.notices.append(
            f"{listing.at(rejoined[0])}: a {delimiter!r} without quotes is read as part of the "
            f"caption (rows like it: {len(rejoined):,})"
        )


def _has_visible_text(sample: list[list[str]], columns: Columns, listing: Listing) -> bool:
    """Whether this is the output of `caption --ocr`, whose line breaks are written as \\n."""
    is_open = listing.context.options.caption_column is None and columns.captions == [1, 2]
    last = [cells[2] for cells in sample if len(cells) == 3]
    return is_open and len(last) == len(sample) and any(not x or "\\n" in x for x in last)


def _has_keywords(sample: list[list[str]], columns: Columns, listing: Listing) -> bool:
    """Whether this is the output of `caption --keywords`, whose last column lists short terms."""
    if listing.context.options.caption_column or columns.captions[0] != 1:
        return False
    last = [cells[-1] for cells in sample if len(cells) in (3, 4)]
    terms = [term for cell in last for term in cell.split("; ")]
    is_listed = len(terms) > len(last) or "" in last
    are_short = sum(len(term.split()) for term in terms) <= 2 * len(terms)
    return len(columns.captions) > 1 and len(last) == len(sample) and is_listed and are_short


def _fill(cells: list[str], width: int, columns: Columns) -> list[str]:
    """Pad a short row. One row of Flickr30k lacks the bar between its number and its caption."""
    lacks_caption = columns.captions == [len(cells)] and columns.image < len(cells) - 1
    if lacks_caption and (match := _NUMBER_AND_CAPTION.fullmatch(cells[-1])):
        cells = [*cells, match[1]]
    return cells + [""] * (width - len(cells))


def _captions_in(cell: str) -> list[str]:
    """A cell's caption, or those of a list that JSON, pandas or NumPy wrote into it."""
    if cell.startswith("[") and _LIST.fullmatch(cell):
        with suppress(ValueError):
            return list(json.loads(cell))
        with suppress(ValueError, SyntaxError):
            return [ast.literal_eval(item) for item in re.findall(_QUOTED, cell)]
    return [] if cell == "[]" else [cell]
