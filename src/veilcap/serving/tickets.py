"""Tickets stand in for the token, which is never put in a browser's storage or in an address."""

import hashlib
import hmac
import time

LIFETIME = 12 * 3600  # seconds
LINK_LIFETIME = 10 * 60  # short, since browsers and proxies keep addresses


def issue_ticket(token: str) -> str:
    """It stands in for the token until it ends, on any server that has that token."""
    return _signed(token, str(int(time.time()) + LIFETIME), "ticket")


def is_ticket(given: str, token: str) -> bool:
    return _is_valid(given, token, "ticket")


def issue_link_ticket(token: str, path: str) -> str:
    """It opens one address alone. A video element or a download cannot send a header."""
    return _signed(token, str(int(time.time()) + LINK_LIFETIME), f"link {path}")


def is_link_ticket(given: str, token: str, path: str) -> bool:
    return _is_valid(given, token, f"link {path}")


def _is_valid(given: str, token: str, scope: str) -> bool:
    end = given.partition(".")[0]
    is_ours = hmac.compare_digest(given.encode(), _signed(token, end, scope).encode())
    return is_ours and time.time() < int(end)


def _signed(token: str, end: str, scope: str) -> str:
    return f"{end}.{derived(token, f'veilcap {scope} {end}')}"


def derived(secret: str, purpose: str) -> str:
    """32 bytes, in hex, that tell nothing of the secret."""
    return hmac.new(secret.encode(), purpose.encode(), hashlib.sha256).hexdigest()
