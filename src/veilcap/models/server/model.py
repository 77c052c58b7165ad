"""A model that the user's own server runs."""

import hashlib
import json
import logging
from dataclasses import dataclass
from typing import Self

from veilcap.base.errors import VeilcapError
from veilcap.models.contract import PROMPT, CaptionModel, Engine
from veilcap.models.description import SearchSettings
from veilcap.models.server.client import ChatClient
from veilcap.models.server.endpoint import Endpoint
from veilcap.models.server.engine import MAX_TOKENS, SIZE, ServerEngine
from veilcap.models.server.options import ServerOptions

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ServerModel(CaptionModel):
    served_name: str  # what the server calls it
    endpoint: Endpoint
    is_trusted: bool

    keeps_shape = takes_prompt = is_slow = True
    takes_search = False

    @classmethod
    def of(cls, name: str, options: ServerOptions) -> Self:
        served_name = name.partition(":")[2]
        if not served_name.strip() or "://" in served_name:
            raise VeilcapError(
                "Give the model as server:NAME, where NAME is what the server calls the model. "
                "Its address goes in --server."
            )
        if options.url is None:
            raise VeilcapError(
                f"{name}: needs its server's address, each time. Give --server URL, which the "
                "commands caption, index, evaluate, serve and train take."
            )
        endpoint = Endpoint.parse(options.url, options.api_key_file)
        _announce(endpoint)
        return cls(name, None, served_name, endpoint, options.is_trusted)

    @property
    def identity(self) -> str:
        """Without the address, which is never stored, and may change while a job is stopped."""
        parts = [self.name, PROMPT, SIZE, MAX_TOKENS]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]

    @property
    def size(self) -> int:
        return SIZE

    @property
    def search(self) -> SearchSettings:
        return SearchSettings(beam=1)

    def check_secret_pictures(self) -> None:
        endpoint = self.endpoint
        if endpoint.is_loopback or (self.is_trusted and endpoint.has_tls):
            return
        if endpoint.has_tls:
            remedy = "If that server may see them, add --trust-server."
        else:
            remedy = "That needs an https address and --trust-server."
        raise VeilcapError(
            f"{endpoint.base}: pictures that are opened with a key or a lens would leave this "
            f"machine. {remedy}"
        )

    def load(self, device: str = "auto", backend: str = "auto", precision: str = "auto") -> Engine:
        """The server chooses its own device and precision."""
        return ServerEngine(ChatClient(self.endpoint), self.served_name)


def _announce(endpoint: Endpoint) -> None:
    proxy = endpoint.proxy()
    route = f", through the proxy {proxy.host}" if proxy else ""
    log.info(f"The model server is {endpoint.base}{route}")
    if not (endpoint.is_loopback or endpoint.has_tls):
        exposed = "the pictures and the API key" if endpoint.api_key else "the pictures"
        log.warning(f"warning: HTTP shows {exposed} to the network. Use an https address.")
