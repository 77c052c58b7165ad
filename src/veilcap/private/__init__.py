"""Captioning on secret shares, by three servers. `connect` is the public part."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from veilcap.base.errors import VeilcapError
from veilcap.base.extras import require_torch
from veilcap.base.files import StrPath

if TYPE_CHECKING:
    from veilcap.private.client import Client

__all__ = ["connect"]


def connect(cluster: StrPath, identity: StrPath | None = None) -> "Client":
    """A client of the servers in the file `cluster`. Call its `caption`.

    `identity` is the client's private key; if left out, `client.key` beside the cluster file.
    """
    from veilcap.private.client import Client
    from veilcap.private.cluster import CLIENT_KEY, Cluster

    file = Path(cluster)
    return Client(Cluster.load(file), Path(identity or file.with_name(CLIENT_KEY)))


def require_spu(purpose: str) -> None:
    """A client needs no SPU, and so runs where SPU does not."""
    if find_spec("spu") is None:
        raise VeilcapError(
            f"{purpose} needs SPU, which exists only for Python 3.11 on Linux and Arm Macs. There, "
            "in veilcap's folder, run pip install '.[private]'"
        )
    require_torch(purpose)
