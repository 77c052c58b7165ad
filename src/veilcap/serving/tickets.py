"""What lets the page outlive a reload, although the token is never put in a browser's storage."""

import hashlib
import hmac
import time

LIFETIME = 12 * 3600  # seconds


def issue_ticket(token: str) -> str:
    """It stands in for the token until it ends, on any server that has that token."""
    return _signed(token, str(int(time.time()) + LIFETIME))


def is_ticket(given: str, token: str) -> bool:
    end = given.partition(".")[0]
    is_ours = hmac.compare_digest(given.encode(), _signed(token, end).encode())
    return is_ours and time.time() < int(end)


def _signed(token: str, end: str) -> str:
    return f"{end}.{derived(token, f'veilcap ticket {end}')}"


def derived(secret: str, purpose: str) -> str:
    """32 bytes, in hex, that tell nothing of the secret."""
    return hmac.new(secret.encode(), purpose.encode(), hashlib.sha256).hexdigest()
