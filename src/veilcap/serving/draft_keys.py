"""The keys under which the page seals unsaved work, so that it can be opened after a restart."""

import logging
import secrets

from veilcap.base.errors import VeilcapError
from veilcap.base.files import cache_folder, write_atomic
from veilcap.ciphers.contract import CipherKey
from veilcap.serving.tickets import derived

log = logging.getLogger(__name__)

_PURPOSE = "veilcap drafts"


def draft_keys(key: CipherKey | None, given_token: str | None) -> list[str]:
    """The page seals with the first, and opens with any. Each is 32 bytes, in hex.

    The others open what was sealed before a restart that added `--key` or a token. A token that
    the server made itself is of no use here, since the next start makes another.
    """
    keys = [key.secret_for(_PURPOSE).hex()] if key else []
    if given_token:
        keys.append(derived(given_token, _PURPOSE))
    try:
        file = cache_folder("serve") / "draft-secret"
        if not keys and not file.exists():
            write_atomic(file, secrets.token_hex(), overwrite=False, private=True)
        if file.exists():
            keys.append(derived(file.read_bytes().hex(), _PURPOSE))
    except (OSError, VeilcapError) as error:
        if not keys:
            log.warning("warning: the page's sealed work will not outlive a restart. %s", error)
    return keys or [secrets.token_hex()]
