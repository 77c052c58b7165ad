"""What every request passes through: access, errors, safety headers and counting."""

import asyncio
import logging
import time
import traceback
from contextlib import suppress

from starlette.datastructures import Headers, MutableHeaders, QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from veilcap.serving.access import check_access
from veilcap.serving.limits import Limits
from veilcap.serving.metrics import Metrics
from veilcap.serving.uploads import RETRY_AFTER

log = logging.getLogger(__name__)

_CLIENT_LEFT = 499  # as nginx counts it
_SAFETY_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        b"img-src 'self' blob: data:; media-src 'self'; base-uri 'none'; form-action 'none'; "
        b"frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


def as_response(error: HTTPException) -> JSONResponse:
    return JSONResponse({"error": error.detail}, error.status_code, error.headers)


class AccessMiddleware:
    def __init__(self, app: ASGIApp, token: str | None, limits: Limits, metrics: Metrics) -> None:
        self._app, self._token, self._limits, self._metrics = app, token, limits, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path, headers, began = scope["path"], Headers(scope=scope), time.perf_counter()
        exchange = _Exchange(headers, receive, send, self._limits)
        failure = None
        try:
            link_ticket = QueryParams(scope["query_string"]).get("ticket", "")
            check_access(path, headers, self._token, scope["http_version"], link_ticket)
            await self._app(scope, exchange.receive, exchange.send)
        except HTTPException as error:
            failure = as_response(error)
        except ClientDisconnect:
            pass
        except asyncio.CancelledError:  # a forced stop, which uvicorn would log as a crash
            failure = as_response(HTTPException(503, "the server is stopping", RETRY_AFTER))
            exchange.linger = 0
        except Exception as error:
            # Not its message, which might quote the upload.
            frames = "".join(traceback.format_tb(error.__traceback__)).rstrip()
            log.error("error: a request failed with %s\n%s", type(error).__name__, frames)
            failure = as_response(HTTPException(500, "the server failed: its log says where"))
        if failure and not exchange.status:
            await failure(scope, exchange.receive, exchange.send)
        self._metrics.count(path, exchange.status or _CLIENT_LEFT, time.perf_counter() - began)
        await exchange.finish()


class _Exchange:
    """One request's messages, watched so that an answer given before the body still arrives.

    Many clients send the whole body before they read. Closing on them resets the connection, and
    they would see that in place of a 413 or a 503.
    """

    def __init__(self, headers: Headers, receive: Receive, send: Send, limits: Limits) -> None:
        self._receive, self._send, self.linger = receive, send, limits.linger
        length, chunked = int(headers.get("content-length", 0)), "transfer-encoding" in headers
        self._unread = chunked or length > 0
        self._held_back = "expect" in headers  # the client sends its body only when asked
        self._unbounded = chunked or length > limits.upload_bytes
        self._left_open = False
        self.status = 0

    async def receive(self) -> Message:
        self._held_back = False
        message = await self._receive()
        self._unread = message.get("more_body", False)
        return message

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            message["headers"] = [*message["headers"], *_SAFETY_HEADERS]
            if self._unread and (self._held_back or self._unbounded):
                MutableHeaders(scope=message)["connection"] = "close"
        elif self._unread and not message.get("more_body"):
            message["more_body"] = self._left_open = True
        await self._send(message)

    async def finish(self) -> None:
        if self._left_open:
            with suppress(TimeoutError, asyncio.CancelledError):
                async with asyncio.timeout(self.linger):
                    while self._unread:
                        await self.receive()
            await self._send({"type": "http.response.body"})
