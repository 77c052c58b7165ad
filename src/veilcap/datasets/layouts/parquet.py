"""Parquet, as the model hub stores data sets. Photos within are read when they are needed."""

import hashlib
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from veilcap.base.errors import FormatError, VeilcapError
from veilcap.base.extras import require
from veilcap.ciphers import cipher_of
from veilcap.datasets.layouts.listing import Listing, NoCaptionsError, ReadContext
from veilcap.datasets.layouts.records import read_records, with_photo
from veilcap.datasets.names import is_photo_name, safe_name
from veilcap.datasets.splits import split_named
from veilcap.media.formats import is_picture
from veilcap.storage.sources import Source


@dataclass(frozen=True, eq=False)
class _Group:
    """The photos of one row group, which is the least that can be unpacked."""

    file: Source
    number: int
    column: str


@dataclass(frozen=True, slots=True)
class _Cell(Source):
    """`offset` is the number of its row in the file."""

    group: _Group | None = field(default=None, compare=False)
    row: int = 0  # in the group

    def read(self, at_most: int | None = None) -> bytes:
        return _photos(self.group)[self.row][:at_most]

    def pieces(self, unit: int = 1, start: int = 0) -> Iterator[bytes]:
        yield self.read()[start:]


def is_parquet(head: bytes) -> bool:
    return head.startswith(b"PAR1")


def read_parquet(files: list[str], context: ReadContext) -> list[Listing]:
    """One listing for all files that hold photos, since a photo may repeat among them."""
    joint, apart = Listing(context, "", "parquet"), []
    names: dict[bytes, str] = {}  # by content
    lacking = []
    for file in files:
        try:
            apart += _read_file(file, joint, names)
        except NoCaptionsError as error:
            lacking.append(error)
    if not (listings := [joint] * bool(joint.entries) + apart):
        raise (lacking or [NoCaptionsError(f"{files[0]}: has no rows")])[0]
    listings[0].notices += [f"passed over {error}" for error in lacking]
    return listings


def _read_file(file: str, joint: Listing, names: dict[bytes, str]) -> list[Listing]:
    """Into `joint`, if it holds photos. Otherwise into a listing of its own."""
    source = joint.context.source(file)
    with _opened(source) as table:
        binary = [column.name for column in table.schema_arrow if _holds_files(column.type)]
        groups = [_Group(source, number, "") for number in range(table.num_row_groups)]
        rows = table.read([x for x in table.schema_arrow.names if x not in binary]).to_pylist()
    if not (columns := [x for x in binary if rows and _holds_photos(replace(groups[0], column=x))]):
        listing = Listing(joint.context, file, "parquet")
        if len(binary) == 1:  # the hub's column of photos may only name them
            paths = (x for group in groups for _, x in _values(replace(group, column=binary[0])))
            rows = [with_photo(row, x) if x else row for row, x in zip(rows, paths, strict=True)]
        read_records([(f"row {n}", row) for n, row in enumerate(rows, 1)], listing)
        return [listing]
    column, records, cells = _chosen(file, columns, joint), [], dict[str, Source]()
    groups = [replace(group, column=column) for group in groups]
    found = ((group, row, *x) for group in groups for row, x in enumerate(_values(group)))
    for number, (record, (group, row, data, path)) in enumerate(zip(rows, found, strict=True)):
        place = f"{file}, row {number + 1}"
        if not data:
            joint.reject(place, "it holds no photo, or several", file)
            continue
        written = (x for x in (path, *record.values()) if isinstance(x, str))
        name = safe_name(next(filter(is_photo_name, written), f"{file}/{number}"))
        if name in joint.entries or name in cells:
            name = f"{file}/{number}/{posixpath.basename(name)}"
        name = names.setdefault(hashlib.sha256(data).digest(), name)
        cells.setdefault(name, _Cell(name, source.path, number, len(data), group, row))
        records.append((place, with_photo(record, name)))
    read_records(records, joint, split_named(file) or "")
    for name in cells.keys() & joint.entries.keys():
        joint.entries[name].source = joint.entries[name].source or cells[name]
    return []


def _holds_photos(group: _Group) -> bool:
    """And not hashes or embeddings."""
    files = (Source.holding("", data) for data, _ in _values(group))
    return any(is_picture(file) or cipher_of(file) for file in files)


def _chosen(file: str, columns: list[str], listing: Listing) -> str:
    wanted = listing.context.options.image_column or "image"
    if len(columns) > 1 and wanted not in columns:
        raise FormatError(
            f"{file}: any of {', '.join(columns)} could hold the photo. "
            f"Choose, as in --read 'image_column={columns[0]}'."
        )
    return wanted if wanted in columns else columns[0]


def _holds_files(kind: Any) -> bool:
    from pyarrow import types

    if types.is_list(kind) or types.is_large_list(kind):
        return _holds_files(kind.value_type)
    if types.is_struct(kind):
        return bool(kind.get_field_index("bytes") >= 0)
    return bool(types.is_binary(kind) or types.is_large_binary(kind))


def _values(group: _Group) -> Iterator[tuple[bytes, str | None]]:
    """Each row's photo and the name that it had. A row with several photos has none."""
    with _opened(group.file) as table:
        values = table.read_row_group(group.number, [group.column])[0].to_pylist()
    for value in values:
        if isinstance(value, list):
            value = value[0] if len(value) == 1 else None
        value = value if isinstance(value, dict) else {"bytes": value}
        yield value["bytes"] or b"", value.get("path")


@lru_cache(maxsize=4)
def _photos(group: _Group) -> list[bytes]:
    return [data for data, _ in _values(group)]


@contextmanager
def _opened(source: Source) -> Iterator[Any]:
    require("formats", f"{source.name}: Parquet", "pyarrow")
    from pyarrow.parquet import ParquetFile

    try:
        with source.open() as file:
            yield ParquetFile(file)
    except VeilcapError:
        raise
    except Exception as error:  # Arrow has errors of many kinds
        raise FormatError(f"{source.name}: not a readable Parquet file ({error})") from error
