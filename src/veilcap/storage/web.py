"""How requests go to web servers: as written, by a proxy, and again when asked to wait."""

import asyncio
import ipaddress
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import quote
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from veilcap.base.errors import FatalError

ATTEMPTS = 3
_SCHEMES = ("http", "https")
_BUSY = (429, 502, 503, 504)
_LONGEST_WAIT, _DEAD_FOR = 300, 60  # seconds
_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=20, sock_read=120)


class _Request(aiohttp.ClientRequest):
    def __init__(self, method: str, url: URL, **options: Any) -> None:
        # A signature covers the spelling, so only what no request could hold is escaped.
        target = re.sub(r"%(?![0-9a-fA-F]{2})", "%25", url.raw_path_qs)
        target = quote(target, safe="%/:?[]@!$&'()*+,;=", errors="surrogateescape")
        url = URL(f"{URL(str(url.origin()))}{target}", encoded=True)
        options["proxy"] = proxy_for(url)
        super().__init__(method, url, **options)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower().removesuffix(".") == "localhost"


def proxy_for(url: URL) -> URL | None:
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("http")
    if not proxy or proxy_bypass(f"{url.host}:{url.port}"):
        return None
    with suppress(ValueError):
        if (parsed := URL(proxy if "://" in proxy else f"http://{proxy}")).scheme in _SCHEMES:
            return parsed
    raise FatalError("HTTPS_PROXY or HTTP_PROXY: expected an address such as http://HOST:PORT")


class RetryMiddleware:
    """Waits as a busy host asks. What one request learns of a host holds for the others."""

    def __init__(self) -> None:
        self._busy: dict[URL, float] = {}  # until when
        self._dead: dict[URL, tuple[float, Exception]] = {}

    async def __call__(
        self,
        request: aiohttp.ClientRequest,
        send: Callable[[aiohttp.ClientRequest], Awaitable[aiohttp.ClientResponse]],
    ) -> aiohttp.ClientResponse:
        host, attempt = request.url.origin(), 0
        while True:
            if host in self._dead and time.monotonic() < self._dead[host][0]:
                raise self._dead[host][1].with_traceback(None)
            await asyncio.sleep(self._busy.get(host, 0) - time.monotonic())
            try:
                response = await send(request)
            except aiohttp.ConnectionTimeoutError as error:  # each input would wait as long
                self._dead[host] = time.monotonic() + _DEAD_FOR, error
                raise
            wait = _wait(response.headers.get("Retry-After", ""), 2**attempt)
            attempt += 1
            if response.status not in _BUSY or attempt == ATTEMPTS or wait > _LONGEST_WAIT:
                return response
            response.release()
            self._busy[host] = time.monotonic() + wait


def _wait(asked: str, otherwise: float) -> float:
    with suppress(ValueError):
        return (
            int(asked)
            if asked.isdigit()
            else parsedate_to_datetime(asked).timestamp() - time.time()
        )
    return otherwise


async def _client(**options: Any) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        request_class=_Request,
        middlewares=[RetryMiddleware()],
        timeout=_TIMEOUT,
        requote_redirect_url=False,
        **options,
    )


OPTIONS = {"encoded": True, "get_client": _client}  # for fsspec
