"""The routes. Words, names and captions travel in bodies, since proxies log addresses."""

from typing import Annotated

from fastapi import FastAPI, Path, Request

from veilcap.serving.describing import Jpeg, described, json_body
from veilcap.serving.library.messages import (
    Correction,
    Counts,
    Entry,
    History,
    Listing,
    SearchRequest,
)
from veilcap.serving.library.service import LibraryService
from veilcap.serving.limits import Limits
from veilcap.serving.uploads import Uploads

Id = Annotated[int, Path(description="A picture's id.")]


def add_library(app: FastAPI, library: LibraryService, limits: Limits) -> None:
    queue = Uploads(limits.for_small_requests())
    failures = {
        404: "The index has no such picture.",
        422: "A field or a parameter is wrong.",
        500: "The index, or the model that searches it, cannot be used.",
        503: "Too many requests wait. Try again after the seconds in the header Retry-After.",
    }
    with_body = failures | {413: f"The body is past {limits.json_bytes:,} bytes."}
    conflict = {409: "The index holds another correction than `expected`. Nothing was stored."}
    search_body = json_body(SearchRequest, {"query": "a dog on a beach"})
    correction_body = json_body(Correction, {"caption": "Rex at the sea"})
    searching = described(True, with_body, search_body)
    correcting = described(True, dict(sorted((with_body | conflict).items())), correction_body)
    showing = described(True, failures, gives_jpeg=True)

    @app.get("/v1/library", **described(True, {x: failures[x] for x in (500, 503)}))
    async def count(request: Request) -> Counts:
        """Count the library's files."""
        return await queue.handle(request, lambda _: library.count())

    @app.post("/v1/library/search", **searching)
    async def search(request: Request) -> Listing:
        """Find files by words or by likeness, or list them. If nothing fits, none is given."""

        async def find(body: bytes) -> Listing:
            return await library.search(SearchRequest.model_validate_json(body))

        return await queue.handle(request, find)

    @app.get("/v1/library/{id:int}", **described(True, failures))
    async def entry(request: Request, id: Id) -> Entry:
        """What the index now holds of a picture."""
        return await queue.handle(request, lambda _: library.entry(id))

    @app.get("/v1/library/{id}/history", **described(True, failures))
    async def history(request: Request, id: Id) -> History:
        """The earlier versions of a person's caption."""
        return await queue.handle(request, lambda _: library.history(id))

    @app.get("/v1/library/{id}/thumbnail", **showing)
    async def thumbnail(request: Request, id: Id) -> Jpeg:
        """A picture, small."""
        return Jpeg(await queue.handle(request, lambda _: library.thumbnail(id)))

    @app.get("/v1/library/{id}/picture", **showing)
    async def picture(request: Request, id: Id) -> Jpeg:
        """A picture, large. If its file is out of reach, its thumbnail."""
        return Jpeg(await queue.handle(request, lambda _: library.picture(id)))

    @app.put("/v1/library/{id}/caption", **correcting)
    async def correct(request: Request, id: Id) -> Entry:
        """Store a person's caption, or give the model's back."""

        async def store(body: bytes) -> Entry:
            return await library.correct(id, Correction.model_validate_json(body))

        # The page sends its last edit as it closes.
        return await queue.handle(request, store, outlives_client=True)
