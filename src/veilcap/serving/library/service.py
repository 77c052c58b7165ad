"""The index's work, kept off the event loop."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Self

from starlette.exceptions import HTTPException

from veilcap.base.errors import VeilcapError
from veilcap.base.threads import Value
from veilcap.index.entries import Filter
from veilcap.index.library import ConflictError, Index, UnknownPictureError
from veilcap.serving.library.messages import (
    MOST_FILES,
    Correction,
    Counts,
    Entry,
    Folders,
    Group,
    History,
    Listing,
    Parts,
    Scope,
    SearchRequest,
    Timeline,
    Version,
    as_json_text,
)
from veilcap.serving.library.originals import OpenOriginal, OpenOriginals
from veilcap.serving.threads import run_on

_READERS = 4  # threads that read originals, which mostly wait for a disk or a store


class LibraryService:
    def __init__(self, index: Index) -> None:
        self._index, self._originals = index, OpenOriginals(index)
        # Each has its own threads, so that no search, large photo or download holds up an edit.
        self._pools = [ThreadPoolExecutor(threads) for threads in (1, 1, 1, _READERS)]
        self._database_pool, self._search_pool, self._decoding_pool, self._file_pool = self._pools

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for pool in self._pools:
            pool.shutdown(cancel_futures=True)

    async def count(self) -> Counts:
        counts = await _run(self._database_pool, self._index.count)
        return Counts(**counts._asdict())

    async def search(self, request: SearchRequest) -> Listing:
        only = Filter(request.after, request.before, request.folder, request.uncertain)
        try:
            only.as_sql()
        except VeilcapError as error:  # which names the command line's flag
            raise HTTPException(422, str(error).removeprefix("--")) from None
        words = request.query.strip()
        if words and request.like is not None:
            raise HTTPException(422, "give `query` or `like`, not both")

        def search() -> Listing:
            asked: dict[str, Any] = {"like": request.like, **only._asdict()}
            hits = self._index.search(words, MOST_FILES, sort=request.sort, **asked)
            page = hits[request.offset : request.offset + request.limit]
            undated = self._index.undated(words, **asked)
            return Listing(total=len(hits), undated=undated, entries=list(map(Entry.of, page)))

        def browse() -> Listing:
            hits, total = self._index.browse(request.offset, request.limit, only)
            undated = self._index.undated(**only._asdict())
            return Listing(total=total, undated=undated, entries=list(map(Entry.of, hits)))

        if words or request.like is not None:
            return await _run(self._search_pool, search)
        return await _run(self._database_pool, browse)

    async def timeline(self, scope: Scope) -> Timeline:
        only = Filter(folder=scope.folder, uncertain=scope.uncertain)
        counts = await _run(self._search_pool, partial(self._index.months, only))
        months = [Group(name=month, files=files) for month, files in counts.items() if month]
        return Timeline(months=months, undated=counts.get(None, 0))

    async def folders(self) -> Folders:
        counts = await _run(self._search_pool, self._index.folders)
        # A folder whose name is not UTF-8 could not be asked for.
        named = {name: files for name, files in counts.items() if as_json_text(name) == name}
        return Folders(folders=[Group(name=name, files=files) for name, files in named.items()])

    async def parts(self, id: int) -> Parts:
        hits = await _run(self._database_pool, partial(self._index.parts, id))
        return Parts(entries=list(map(Entry.of, hits)))

    async def open_original(self, id: int, *, afresh: bool) -> OpenOriginal:
        return await _run(self._file_pool, partial(self._originals.open, id, afresh=afresh))

    async def read_original(self, original: OpenOriginal, start: int, count: int) -> bytes:
        return await _run(self._file_pool, partial(original.read, start, count))

    async def entry(self, id: int) -> Entry:
        return await _run(self._database_pool, partial(self._entry, id))

    async def history(self, id: int) -> History:
        found = await _run(self._database_pool, partial(self._index.history, id))
        return History(versions=[Version(caption=x.caption, replaced=x.replaced) for x in found])

    async def thumbnail(self, id: int) -> bytes:
        return await _run(self._database_pool, partial(self._index.thumbnail, id))

    async def picture(self, id: int, side: int) -> bytes:
        return await _run(self._decoding_pool, partial(self._index.picture, id, side))

    async def correct(self, id: int, correction: Correction) -> Entry:
        expected = None
        if "expected" in correction.model_fields_set:  # null is a value: no correction was seen
            expected = {id: correction.expected or None}

        def store() -> Entry:
            if correction.content not in (None, self._entry(id).content):
                raise UnknownPictureError(f"picture {id} of this index has other content")
            self._index.correct({id: correction.caption}, expected=expected)
            return self._entry(id)

        return await _run(self._database_pool, store)

    def _entry(self, id: int) -> Entry:
        return Entry.of(self._index.entry(id))


async def _run(pool: ThreadPoolExecutor, work: Callable[[], Value]) -> Value:
    """Errors are told to the token's holder alone, and not to the log."""
    try:
        return await run_on(pool, work)
    except UnknownPictureError as error:
        raise HTTPException(404, str(error)) from None
    except ConflictError as error:
        raise HTTPException(409, str(error)) from None
    except VeilcapError as error:
        raise HTTPException(500, str(error)) from None
