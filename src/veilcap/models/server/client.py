"""Requests to the chat API, and their faults in our words."""

import errno
import json
import re
import socket
import time
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from fsspec.asyn import get_loop, sync
from pydantic import BaseModel, Field, ValidationError

from veilcap.base.errors import FatalError, VeilcapError
from veilcap.models.server.endpoint import API_KEY_VARIABLE, Endpoint
from veilcap.storage.web import ATTEMPTS, RetryMiddleware
from veilcap.text.printing import printable

_LONGEST_WAIT = 600  # seconds; a request may wait its turn while a large model loads
_SILENT_FOR = 10  # seconds after a timeout in which no request is sent
_MAX_ANSWER_BYTES = 2**24
_ABOUT_THE_REQUEST = (400, 413, 415, 422, 500)
_CUT_OFF = (aiohttp.ServerDisconnectedError, aiohttp.ClientPayloadError, aiohttp.ClientOSError)


class _Token(BaseModel):
    token: str = ""
    logprob: float | None = None


class _Logprobs(BaseModel):
    content: list[_Token] | None = None


class _Message(BaseModel):
    content: str | None = None  # reasoning that the server has split off is in another field


class Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None
    logprobs: _Logprobs | None = None


class _Completion(BaseModel):
    choices: list[Choice] = Field(min_length=1)


class RefusalError(VeilcapError):
    """The server did not take this request, but might take another."""

    status = 0


class _LoopbackResolver(AbstractResolver):
    """Makes `localhost` this machine, whatever a name server would say."""

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        addresses = {socket.AF_INET: "127.0.0.1", socket.AF_INET6: "::1"}
        return [
            ResolveResult(hostname=host, host=address, port=port, family=kind, proto=0, flags=0)
            for kind, address in addresses.items()
        ]

    async def close(self) -> None:
        pass


class ChatClient:
    """Threads may share it. It raises `FatalError` for a fault that every request would meet."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint, self._proxy = endpoint, endpoint.proxy()
        self._retry = RetryMiddleware()
        self._silent_until = 0.0

    def complete(self, request: dict[str, Any]) -> Choice:
        status, body = sync(get_loop(), self._exchange, json.dumps(request).encode())
        if status != HTTPStatus.OK:
            raise self._explain(status, body)
        try:
            return _Completion.model_validate_json(body).choices[0]
        except ValidationError:
            cause = f"does not answer as the OpenAI chat API does{self._reason_in(body)}"
            raise self._fatal(cause) from None

    async def _exchange(self, request: bytes) -> tuple[int, bytes]:
        silence = f"gave no answer in {_LONGEST_WAIT // 60} minutes"
        if time.monotonic() < self._silent_until:  # or each picture in line would wait as long
            raise self._fatal(silence)
        for _ in range(ATTEMPTS):
            try:
                return await self._post(request)
            except aiohttp.SocketTimeoutError:
                self._silent_until = time.monotonic() + _SILENT_FOR
                raise self._fatal(silence) from None
            except aiohttp.ClientHttpProxyError as error:  # its text may hold the proxy's password
                raise self._fatal(f"cannot be reached (the proxy answers {error.status})") from None
            except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
                if error.errno == errno.ECONNREFUSED:
                    cause = "cannot be reached. Start it, or check the port."
                    raise self._fatal(cause) from None
                raise self._fatal(f"cannot be reached ({self._quoted(str(error))})") from None
            except _CUT_OFF:
                continue
            except aiohttp.ClientError:
                raise self._fatal("does not answer in HTTP") from None
        raise self._fatal("closed the connection before it had answered")

    async def _post(self, request: bytes) -> tuple[int, bytes]:
        """A connection costs little beside a caption, so none is kept open."""
        endpoint = self._endpoint
        headers = {"Content-Type": "application/json"}
        if endpoint.api_key:
            headers["Authorization"] = f"Bearer {endpoint.api_key}"
        resolver = _LoopbackResolver() if endpoint.is_loopback else None
        async with (
            aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(resolver=resolver),
                middlewares=[self._retry],
                timeout=aiohttp.ClientTimeout(sock_connect=20, sock_read=_LONGEST_WAIT),
                proxy=self._proxy,
            ) as session,
            session.post(
                endpoint.chat_url, data=request, headers=headers, allow_redirects=False
            ) as response,
        ):
            body = bytearray()
            async for piece in response.content.iter_any():
                body += piece
                if len(body) > _MAX_ANSWER_BYTES:
                    raise self._fatal(f"gave an answer of more than {_MAX_ANSWER_BYTES:,} bytes")
            return response.status, bytes(body)

    def _explain(self, status: int, body: bytes) -> VeilcapError:
        cause = f"answers {status}{self._reason_in(body)}"
        if status in _ABOUT_THE_REQUEST:
            refusal = RefusalError(self._about(cause))
            refusal.status = status
            return refusal
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            cause += f". Give its API key with --api-key-file or ${API_KEY_VARIABLE}."
        elif status == HTTPStatus.NOT_FOUND:
            cause += ". Check the model's name and the address."
        elif HTTPStatus.MULTIPLE_CHOICES <= status < HTTPStatus.BAD_REQUEST:
            cause += ", a redirect, which is never followed. Give --server the final address."
        return self._fatal(cause)

    def _reason_in(self, body: bytes) -> str:
        """In brackets, if the server gave one. Each kind of server has its own place for it."""
        with suppress(ValueError, RecursionError):
            reason = json.loads(body)
            for field in ("error", "message", "detail"):
                if isinstance(reason, dict):
                    reason = reason.get(field, reason)
            if isinstance(reason, str) and reason:
                return f" ({self._quoted(reason)})"
        return ""

    def _quoted(self, text: str) -> str:
        """A server may repeat the request, with its picture and its API key."""
        if self._endpoint.api_key:
            text = text.replace(self._endpoint.api_key, "***")
        text = re.sub(r"[A-Za-z0-9+/=]{64,}", "***", text)
        return printable(" ".join(text.split())[:300])

    def _about(self, cause: str) -> str:
        return f"the model server at {self._endpoint.base} {cause}"

    def _fatal(self, cause: str) -> FatalError:
        return FatalError(self._about(cause))
