"""The routes. Words, names and captions travel in bodies, since proxies log addresses."""

from asyncio import Semaphore
from typing import Annotated

from fastapi import FastAPI, Path, Query, Request, Response

from veilcap.serving.describing import AnyFile, Jpeg, described, json_body
from veilcap.serving.library.downloads import Download
from veilcap.serving.library.messages import (
    Correction,
    Counts,
    Entry,
    Folders,
    History,
    Link,
    Listing,
    Parts,
    Question,
    Scope,
    SearchRequest,
    Timeline,
)
from veilcap.serving.library.service import LibraryService
from veilcap.serving.library.views import MOST_VIEWS, Views
from veilcap.serving.limits import Limits
from veilcap.serving.tickets import issue_link_ticket
from veilcap.serving.uploads import Uploads

Id = Annotated[int, Path(description="A picture's id.")]
Side = Annotated[int, Query(ge=1, le=8192, description="The most pixels along its longer side.")]
ViewName = Annotated[
    str, Path(pattern="^[0-9a-f]{32}$", description="32 random hexadecimal digits.")
]

_FAILURES = {
    404: "The index has no such picture.",
    422: "A field or a parameter is wrong.",
    500: "The index, or the model that searches it, cannot be used.",
    503: "Too many requests wait. Try again after the seconds in the header Retry-After.",
}
_WITHOUT_INPUT = {status: _FAILURES[status] for status in (500, 503)}


def add_library(app: FastAPI, library: LibraryService, limits: Limits, token: str) -> None:
    queue = Uploads(limits.for_small_requests())
    too_large = {413: f"The body is past {limits.json_bytes:,} bytes."}
    _add_listings(app, library, queue, too_large)
    _add_views(app, queue, too_large)
    _add_pictures(app, library, queue, too_large)
    _add_originals(app, library, queue, limits, token)


def _add_listings(
    app: FastAPI, library: LibraryService, queue: Uploads, too_large: dict[int, str]
) -> None:
    search_body = json_body(SearchRequest, {"query": "a dog on a beach"})
    scope_body = json_body(Scope, {"folder": "trips"})
    timeline_failures = too_large | {422: _FAILURES[422]} | _WITHOUT_INPUT

    @app.get("/v1/library", **described(True, _WITHOUT_INPUT))
    async def count(request: Request) -> Counts:
        """Count the library's files."""
        return await queue.handle(request, lambda _: library.count())

    @app.post("/v1/library/search", **described(True, _FAILURES | too_large, search_body))
    async def search(request: Request) -> Listing:
        """Find files by words or by likeness, or list them. If nothing fits, none is given."""

        async def find(body: bytes) -> Listing:
            return await library.search(SearchRequest.model_validate_json(body))

        return await queue.handle(request, find)

    @app.post("/v1/library/timeline", **described(True, timeline_failures, scope_body))
    async def timeline(request: Request) -> Timeline:
        """Count the files of each month."""

        async def count_months(body: bytes) -> Timeline:
            return await library.timeline(Scope.model_validate_json(body))

        return await queue.handle(request, count_months)

    @app.get("/v1/library/folders", **described(True, _WITHOUT_INPUT))
    async def folders(request: Request) -> Folders:
        """Count the files of each folder."""
        return await queue.handle(request, lambda _: library.folders())


def _add_views(app: FastAPI, queue: Uploads, too_large: dict[int, str]) -> None:
    views = Views()
    body = json_body(Question, {"query": "a dog on a beach"})
    keeping = too_large | {status: _FAILURES[status] for status in (422, 503)}
    recalling = {
        404: f"The server has started again, or the view is not among its last {MOST_VIEWS:,}.",
        422: _FAILURES[422],
    }

    @app.put("/v1/library/views/{name}", **described(True, keeping, body))
    async def keep_view(request: Request, name: ViewName) -> Question:
        """For the page: keep a question in the server's memory, and not in a browser's history."""

        async def keep(body: bytes) -> Question:
            views.keep(name, Question.model_validate_json(body))
            return views.recall(name)

        return await queue.handle(request, keep, outlives_client=True)

    @app.get("/v1/library/views/{name}", **described(True, recalling))
    async def recall_view(name: ViewName) -> Question:
        """For the page: the question that is kept under that name."""
        return views.recall(name)


def _add_pictures(
    app: FastAPI, library: LibraryService, queue: Uploads, too_large: dict[int, str]
) -> None:
    conflict = {409: "The index holds another correction than `expected`. Nothing was stored."}
    correction_body = json_body(Correction, {"caption": "Rex at the sea"})
    correcting = described(True, _FAILURES | too_large | conflict, correction_body)
    showing = described(True, _FAILURES, gives=Jpeg)

    @app.get("/v1/library/{id:int}", **described(True, _FAILURES))
    async def entry(request: Request, id: Id) -> Entry:
        """What the index now holds of a picture."""
        return await queue.handle(request, lambda _: library.entry(id))

    @app.get("/v1/library/{id}/history", **described(True, _FAILURES))
    async def history(request: Request, id: Id) -> History:
        """The earlier versions of a person's caption."""
        return await queue.handle(request, lambda _: library.history(id))

    @app.get("/v1/library/{id}/parts", **described(True, _FAILURES))
    async def parts(request: Request, id: Id) -> Parts:
        """All pages or frames of the file that holds a picture."""
        return await queue.handle(request, lambda _: library.parts(id))

    @app.get("/v1/library/{id}/thumbnail", **showing)
    async def thumbnail(request: Request, id: Id) -> Jpeg:
        """A picture, small."""
        return Jpeg(await queue.handle(request, lambda _: library.thumbnail(id)))

    @app.get("/v1/library/{id}/picture", **showing)
    async def picture(request: Request, id: Id, side: Side = 1600) -> Jpeg:
        """A picture, large. If its file is out of reach, its thumbnail."""
        return Jpeg(await queue.handle(request, lambda _: library.picture(id, side)))

    @app.put("/v1/library/{id}/caption", **correcting)
    async def correct(request: Request, id: Id) -> Entry:
        """Store a person's caption, or give the model's back."""

        async def store(body: bytes) -> Entry:
            return await library.correct(id, Correction.model_validate_json(body))

        # The page sends its last edit as it closes.
        return await queue.handle(request, store, outlives_client=True)


def _add_originals(
    app: FastAPI, library: LibraryService, queue: Uploads, limits: Limits, token: str
) -> None:
    places = Semaphore(limits.downloads)
    failures = _FAILURES | {500: "The file is out of reach, or has changed since it was indexed."}
    sending = described(True, failures | {416: "The range lies outside the file."}, gives=AnyFile)

    @app.get("/v1/library/{id}/original", **sending)
    async def original(request: Request, id: Id) -> Response:
        """The whole file that holds a picture, decrypted. The header Range asks for a part."""
        # We give no validator, so an If-Range cannot match, and the whole file is due.
        part = None if "if-range" in request.headers else request.headers.get("range")
        opened = await queue.handle(request, lambda _: library.open_original(id, afresh=not part))
        return Download(opened, part, library.read_original, places)

    @app.post("/v1/library/{id}/link", **described(True, failures))
    async def link(request: Request, id: Id) -> Link:
        """An address of the original that works without the token, for a short while."""
        opened = await queue.handle(request, lambda _: library.open_original(id, afresh=True))
        path = f"v1/library/{id}/original"
        ticket = issue_link_ticket(token, f"/{path}")
        return Link(url=f"{path}?ticket={ticket}", is_secret=opened.is_secret)
