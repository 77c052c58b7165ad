"""The routes."""

import secrets
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from veilcap import __version__
from veilcap.base.errors import VeilcapError
from veilcap.ciphers import OPTICAL
from veilcap.ciphers.damage import Damage
from veilcap.serving.access import bearer_of
from veilcap.serving.answers import Captioned, Demonstration, Health, ModelFacts, Session
from veilcap.serving.describing import FILE_BODY, Jpeg, described
from veilcap.serving.library.routes import add_library
from veilcap.serving.library.shelf import Shelf
from veilcap.serving.middleware import AccessMiddleware, as_response
from veilcap.serving.reference import render_reference
from veilcap.serving.service import Service, TooManyPixelsError
from veilcap.serving.tickets import draft_key, is_ticket, issue_ticket
from veilcap.serving.uploads import Uploads

_PAGE = Path(__file__).parent / "page"
# Our own table, since the system's may call a script plain text, which browsers refuse to run.
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_NO_TELEMETRY: Any = dict.fromkeys(("tracing", "metrics", "logs", "auto_configure"), False)


def create_app(service: Service, token: str | None, shelf: Shelf | None = None) -> FastAPI:
    if shelf and not token:
        raise ValueError("a library needs a token")
    app = FastAPI(
        title="veilcap",
        summary="Captions photos and ciphertexts.",
        version=__version__,
        docs_url=None,  # FastAPI's own pages load their scripts from another site
        redoc_url=None,
        redirect_slashes=False,
        telemetry=_NO_TELEMETRY,
    )
    app.add_middleware(
        AccessMiddleware, token=token, limits=service.limits, metrics=service.metrics
    )
    for kind in (HTTPException, RequestValidationError, ValidationError, VeilcapError):
        app.add_exception_handler(kind, _explain)
    _add_uploads(app, service, bool(token))
    if shelf:
        add_library(app, shelf, service.limits)
    _add_facts(app, service, token, has_library=bool(shelf))
    _add_pages(app)
    if token:
        app.openapi()["components"]["securitySchemes"] = {
            "token": {"type": "http", "scheme": "bearer"}
        }
    return app


async def _explain(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return as_response(error)
    cause = str(error)
    if isinstance(error, RequestValidationError | ValidationError):  # which repeat what was sent
        cause = "; ".join(f"{('body', *x['loc'])[-1]}: {x['msg']}" for x in error.errors())
    return as_response(HTTPException(413 if isinstance(error, TooManyPixelsError) else 422, cause))


def _add_uploads(app: FastAPI, service: Service, has_token: bool) -> None:
    limits, uploads = service.limits, Uploads(service.limits)
    service.metrics.queue_limit.set(limits.queue)
    service.metrics.queue_length.set_function(lambda: uploads.held)
    failures = {
        408: "The upload stalled, or came too slowly.",
        413: f"The body is past {limits.upload_bytes:,} bytes, or the photo past "
        f"{limits.pixels:,} pixels.",
        415: "The body is a form.",
        422: "The file is damaged, of the wrong kind or of another key, or a parameter is wrong.",
        503: "The queue is full. Try again after the seconds in the header Retry-After.",
    }

    @app.post("/v1/captions", **described(has_token, failures, FILE_BODY))
    async def caption(
        request: Request,
        attention: Annotated[
            bool, Query(description="Also tell where the model looked for each word.")
        ] = False,
    ) -> Captioned:
        """Caption a photo or a ciphertext."""
        return await uploads.handle(request, partial(service.caption, attention=attention))

    @app.post(f"/v1/{OPTICAL.name}", **described(has_token, failures, FILE_BODY))
    async def demonstrate(
        request: Request,
        noise: Annotated[
            float,
            Query(ge=0, le=100, description="n in E·(1 + n·m), with m uniform from 0 to 1."),
        ] = 0,
        pixel_loss: Annotated[
            float, Query(ge=0, le=1, description="The share of the ciphertext that is set to zero.")
        ] = 0,
        repair: Annotated[bool, Query(description="Undo what can be of the damage.")] = False,
    ) -> Demonstration:
        """Encrypt a photo under a throwaway key, damage it, decrypt it and caption it."""
        damage = Damage(pixel_loss=pixel_loss, noise=noise)
        return await uploads.handle(
            request, partial(service.demonstrate, damage=damage, repair=repair)
        )

    @app.post("/v1/preview", **described(has_token, failures, FILE_BODY, gives_jpeg=True))
    async def preview(request: Request) -> Jpeg:
        """A small copy of a photo, such as a TIFF, that browsers cannot show. No ciphertexts."""
        return Jpeg(await uploads.handle(request, service.preview))


def _add_facts(app: FastAPI, service: Service, token: str | None, has_library: bool) -> None:
    guarded, key = described(bool(token)), draft_key(token or secrets.token_hex())

    @app.get("/v1/model", **guarded)
    async def model() -> ModelFacts:
        """What this server takes and gives."""
        return service.facts(library=has_library)

    @app.post("/v1/session", **guarded)
    async def session(request: Request) -> Session:
        """For the page. Other clients need only the token."""
        ticket = bearer_of(request.headers) if token else None
        if token and not is_ticket(ticket or "", token):  # a ticket cannot prolong itself
            ticket = issue_ticket(token)
        return Session(ticket=ticket, draft_key=key)

    @app.head("/healthz", include_in_schema=False)
    @app.get("/healthz")
    async def health() -> Health:
        """Answers once the model is ready, however full the queue is. It needs no token."""
        return Health(status="ok")

    @app.get("/metrics", response_class=Response, response_description="Text.", **guarded)
    async def metrics() -> Response:
        """Requests, latency, batches, the queue and memory, in Prometheus' text format."""
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)


def _add_pages(app: FastAPI) -> None:
    async def reference(request: Request) -> Response:
        return HTMLResponse(render_reference(app.openapi(), str(request.base_url)))

    def add_file(path: str, content: bytes, media_type: str) -> None:
        async def send(_: Request) -> Response:
            return Response(content, media_type=media_type)

        app.add_route(path, send, include_in_schema=False)

    app.add_route("/docs", reference, include_in_schema=False)
    for file in _PAGE.rglob("*"):
        if media_type := _MEDIA_TYPES.get(file.suffix):
            name = file.relative_to(_PAGE).as_posix()
            path = "/" if name == "index.html" else f"/page/{name}"
            add_file(path, file.read_bytes(), media_type)
