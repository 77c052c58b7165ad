"""Who may use the service: whoever has the token or, without one, programs on this machine."""

import hashlib
import hmac
import os
import re
from pathlib import Path

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

from veilcap.base.errors import VeilcapError
from veilcap.serving.tickets import is_link_ticket, is_ticket
from veilcap.storage.web import is_loopback
from veilcap.text.reading import decode_text

TOKEN_VARIABLE = "VEILCAP_TOKEN"
MAKE_TOKEN = 'python -c "import secrets; print(secrets.token_urlsafe())"'
_SHORTEST_TOKEN = 16
_FORWARDED = re.compile(r"forwarded|via|x-forwarded-.*|x-real-ip|cf-connecting-ip")
_HOST = re.compile(r"(?:\[(.+)\]|([^:]+))(?::\d*)?")


def read_token(file: Path | None) -> str | None:
    """Never an argument, since other users of the machine can see those."""
    text = os.environ.get(TOKEN_VARIABLE)
    if file:
        with file.open("rb") as stream:  # it may be a pipe, from a store of secrets
            text = decode_text(stream.read(8192), str(file), has_option=False)
    if text is None:
        return None
    if not re.fullmatch(rf"[!-~]{{{_SHORTEST_TOKEN},1024}}", token := text.strip()):
        raise VeilcapError(
            f"{file or TOKEN_VARIABLE}: a token is {_SHORTEST_TOKEN} to 1,024 ASCII characters, "
            f"with no spaces. Make one with: {MAKE_TOKEN}"
        )
    return token


def check_access(
    path: str, headers: Headers, token: str | None, protocol: str = "1.1", link_ticket: str = ""
) -> None:
    """The page, the API's description and the health check are open: they hold no one's data."""
    if token is None:
        _check_local(headers)
        # nginx adds no header unless told to, but it speaks HTTP/1.0.
        if path != "/healthz" and (protocol == "1.0" or any(map(_FORWARDED.fullmatch, headers))):
            raise HTTPException(
                403,
                "without a token, the server takes no request that a proxy forwarded, or in "
                f"HTTP/1.0. Start it with {TOKEN_VARIABLE} or --token-file.",
            )
    elif path.startswith(("/v1/", "/metrics")) and not is_link_ticket(link_ticket, token, path):
        given = bearer_of(headers)
        if given is None or not (_is_same(given, token) or is_ticket(given, token)):
            cause = "a token is needed" if given is None else "the token is wrong"
            raise HTTPException(
                401,
                f"{cause}: send the header `Authorization: Bearer TOKEN`",
                {"WWW-Authenticate": "Bearer"},
            )


def bearer_of(headers: Headers) -> str | None:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    return given.strip() if scheme.lower() == "bearer" else None


def _is_same(given: str, token: str) -> bool:
    # Digests have one length, so the time taken does not tell the token's either.
    return hmac.compare_digest(*(hashlib.sha256(x.encode()).digest() for x in (given, token)))


def _check_local(headers: Headers) -> None:
    """Any web site can make its visitor's browser post to loopback, or point a name at it."""
    host = headers.get("host", "localhost")
    if not ((name := _HOST.fullmatch(host)) and is_loopback(name[1] or name[2])):
        raise HTTPException(
            403, "without a token, the server answers only to localhost and loopback addresses"
        )
    if headers.get("origin") not in (None, f"http://{host}"):
        raise HTTPException(403, "without a token, the server takes no request from another site")
