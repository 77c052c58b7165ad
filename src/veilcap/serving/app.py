"""The routes."""

import logging
import re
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
from veilcap.base.errors import FatalError, VeilcapError
from veilcap.ciphers import OPTICAL, cipher_of
from veilcap.ciphers.damage import Damage
from veilcap.serving.access import bearer_of
from veilcap.serving.answers import Captioned, Demonstration, Detection, Health, ModelFacts, Session
from veilcap.serving.describing import FILE_BODY, Jpeg, described
from veilcap.serving.draft_keys import draft_keys
from veilcap.serving.library.routes import add_library
from veilcap.serving.library.service import LibraryService
from veilcap.serving.limits import Limits
from veilcap.serving.middleware import AccessMiddleware, as_response
from veilcap.serving.reference import render_reference
from veilcap.serving.service import Service, TooManyPixelsError
from veilcap.serving.tickets import is_ticket, issue_ticket
from veilcap.serving.uploads import Uploads
from veilcap.storage.sources import HEAD_BYTES, Source

log = logging.getLogger(__name__)

_PAGE = Path(__file__).parent / "page"
# Our own table, since the system's may call a script plain text, which browsers refuse to run.
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_NO_TELEMETRY: Any = dict.fromkeys(("tracing", "metrics", "logs", "auto_configure"), False)
# Errors are written for the command line, and may end with advice that `serve` has no flag for.
_FOREIGN_ADVICE = re.compile(r"(?<=\.) [^.]*--(repair|allow-other-key)\b[^.]*\.")


def create_app(
    service: Service,
    token: str | None,
    library: LibraryService | None = None,
    *,
    is_token_new: bool = False,
) -> FastAPI:
    """`is_token_new`: the server made the token itself, so the next start will have another."""
    if library and not token:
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
    _add_detection(app, service.limits, bool(token))
    if library and token:
        add_library(app, library, service.limits, token)
    _add_session(app, token, draft_keys(service.key, None if is_token_new else token))
    _add_facts(app, service, bool(token), has_library=bool(library))
    _add_pages(app)
    if token:
        app.openapi()["components"]["securitySchemes"] = {
            "token": {"type": "http", "scheme": "bearer"}
        }
    return app


async def _explain(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return as_response(error)
    if isinstance(error, FatalError):  # its address and its words are no business of clients
        log.error("error: %s", error)
        return as_response(HTTPException(502, "a server that this one relies on has failed"))
    cause = _FOREIGN_ADVICE.sub("", str(error))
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
        502: "The model server has failed, if the model is a server: one.",
        503: "The queue is full. Try again after the seconds in the header Retry-After.",
    }

    @app.post("/v1/captions", **described(has_token, failures, FILE_BODY))
    async def caption(
        request: Request,
        attention: Annotated[
            bool, Query(description="Also tell where the model looked for each word.")
        ] = False,
        keywords: Annotated[bool, Query(description="Also give up to ten keywords.")] = False,
    ) -> Captioned:
        """Caption a photo or a ciphertext."""
        work = partial(service.caption, attention=attention, keywords=keywords)
        return await uploads.handle(request, work)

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

    @app.post("/v1/preview", **described(has_token, failures, FILE_BODY, gives=Jpeg))
    async def preview(request: Request) -> Jpeg:
        """A small copy of a photo, such as a TIFF, that browsers cannot show. No ciphertexts."""
        return Jpeg(await uploads.handle(request, service.preview))


def _add_detection(app: FastAPI, limits: Limits, has_token: bool) -> None:
    queue = Uploads(limits.for_small_requests())
    failures = {
        413: f"The body is past {limits.json_bytes:,} bytes.",
        503: "Too many requests wait. Try again after the seconds in the header Retry-After.",
    }
    body = FILE_BODY | {"description": f"The file's first {HEAD_BYTES:,} bytes, or more."}

    async def detect(head: bytes) -> Detection:
        cipher = cipher_of(Source.holding("the upload", head))
        return Detection(cipher=cipher.name if cipher else None)

    @app.post("/v1/cipher", **described(has_token, failures, body))
    async def detect_cipher(request: Request) -> Detection:
        """Tell which cipher a file is encrypted with, if any. It takes no key."""
        return await queue.handle(request, detect)


def _add_session(app: FastAPI, token: str | None, keys: list[str]) -> None:
    @app.post("/v1/session", **described(bool(token)))
    async def session(request: Request) -> Session:
        """For the page. Other clients need only the token."""
        ticket = bearer_of(request.headers) if token else None
        if token and not is_ticket(ticket or "", token):  # a ticket cannot prolong itself
            ticket = issue_ticket(token)
        return Session(ticket=ticket, draft_key=keys[0], other_draft_keys=keys[1:])


def _add_facts(app: FastAPI, service: Service, has_token: bool, has_library: bool) -> None:
    guarded = described(has_token)

    @app.get("/v1/model", **guarded)
    async def model() -> ModelFacts:
        """What this server takes and gives."""
        return service.facts(library=has_library)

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
