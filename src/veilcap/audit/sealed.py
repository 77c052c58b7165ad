"""What age files show with no key: their names and sizes, and nothing of their content."""

import logging
import random
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath

from veilcap.audit.groups import MOST_HEADERS
from veilcap.audit.measures import Json
from veilcap.base.errors import VeilcapError
from veilcap.base.progress import progress
from veilcap.ciphers import plain_name
from veilcap.ciphers.age.cipher import SUFFIX
from veilcap.ciphers.age.sealed import inspect
from veilcap.storage.sources import Source
from veilcap.vault.layout import PART

log = logging.getLogger(__name__)

SEALED_SUFFIXES = frozenset({SUFFIX})
VERDICT = (
    "age is authenticated encryption, and no attack on it is tried. The files' names show, and so "
    "do their exact sizes, by which a known file can be recognised."
)
_VAULT_VERDICT = (
    "age is authenticated encryption, and no attack on it is tried. This is a vault, so only the "
    "number of its files and their rough sizes show."
)


def is_sealed(source: Source) -> bool:
    return source.name.lower().endswith(SUFFIX)


def examine_sealed(sources: Sequence[Source], limit: int, errors: dict[str, str]) -> Json | None:
    """Of a fixed random choice, with `limit` of them named. None if none can be read."""
    found: list[Json] = []
    chosen = random.Random(0).sample(sources, min(len(sources), MOST_HEADERS))
    with progress("reading", len(chosen), "file") as bar:
        for source in sorted(chosen, key=lambda x: x.name):
            bar.update()
            try:
                length, recipients = inspect(source)
                found.append({"file": source.name, "bytes": length, "recipients": recipients})
            except VeilcapError as error:
                log.error("error: %s", error)
                errors[source.name] = str(error)
    if not found:
        return None
    kinds = Counter(PurePosixPath(plain_name(x["file"])).suffix.lower() or "none" for x in found)
    return {
        "cipher": "age",
        "verdict": _VAULT_VERDICT if all(PART.fullmatch(x.name) for x in sources) else VERDICT,
        "files": len(sources),
        "examined": len(found),
        "bytes": sum(x["bytes"] for x in found),
        "suffixes": dict(kinds.most_common(10)),
        "shown": found[:limit],
    }
