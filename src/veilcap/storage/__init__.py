"""Files on a local disk or behind an fsspec URL, handled alike."""

from veilcap.storage.faults import UnreachableError
from veilcap.storage.places import (
    Place,
    existing,
    identity,
    inside,
    locate,
    names_beside,
    require_writable,
    save,
    update,
)
from veilcap.storage.threads import in_order
from veilcap.storage.url import Url

__all__ = [
    "Place",
    "UnreachableError",
    "Url",
    "existing",
    "identity",
    "in_order",
    "inside",
    "locate",
    "names_beside",
    "require_writable",
    "save",
    "update",
]
