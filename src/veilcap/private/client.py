"""The client: it splits pixels into shares, and puts the caption together. It runs no model."""

import secrets
from collections.abc import Iterable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from veilcap.base.errors import FatalError, VeilcapError
from veilcap.documents.finding import Inputs
from veilcap.media.decoding import Picture, as_planes
from veilcap.models.contract import Answer, CaptionModel, Engine, Floats
from veilcap.models.description import SearchSettings
from veilcap.private.cluster import Cluster
from veilcap.private.links import HEARTBEAT_SECONDS, PROTOCOL, Link, LinkError, Member
from veilcap.private.offer import MOST_PHOTOS, Offer
from veilcap.private.shares import SERVERS, Share, join, split
from veilcap.steps.captioner import Captioner
from veilcap.steps.config import CaptionConfig
from veilcap.steps.outcomes import Caption
from veilcap.steps.pipeline import GivenKey, InputPipeline

_SECONDS_FOR_CAUSES = 2 * HEARTBEAT_SECONDS  # after one server fails, to hear from the others


class Reply(NamedTuple):
    captions: list[tuple[str, float]]
    traffic: list[tuple[int, int]]  # messages and bytes, on each one-way link between servers


class Client(Engine):
    """Making one asks the servers for their model, and checks that they agree."""

    batch_size, workers = MOST_PHOTOS, 1  # the servers run one request at a time

    def __init__(self, cluster: Cluster, key_file: Path) -> None:
        self.member = Member(cluster, key_file)
        if self.member.index < SERVERS:
            raise VeilcapError(
                f"{key_file}: is the key of {cluster.name(self.member.index)}, not of a client"
            )
        with self.member.connect(0) as link:
            self.offer = _read_offer(link)
        for rank in range(1, SERVERS):
            with self.member.connect(rank) as link:
                self._require_same_model(link)

    def caption(self, inputs: Inputs, *, key: GivenKey = None) -> list[Caption]:
        """As `Captioner.caption`. With `key`, ciphertexts are decrypted here, before they split."""
        return Captioner(self.config()).caption(inputs, key=key)

    def config(self, key: GivenKey = None) -> CaptionConfig:
        return CaptionConfig(RemoteModel(self.offer.model, None, self), InputPipeline.load(key))

    def describe(
        self,
        pictures: Iterable[Picture],
        search: SearchSettings,
        prompt: str | None,
        embeddings: Floats | None = None,
    ) -> list[Answer]:
        pixels = np.stack([as_planes(picture).transpose(1, 2, 0) for picture in pictures])
        try:
            return [Answer(*caption) for caption in self.request(pixels).captions]
        except VeilcapError as error:  # each further request would wait for the same error
            raise FatalError(str(error)) from None

    def request(self, pixels: NDArray[np.floating]) -> Reply:
        """`pixels` are (photos, size, size, 3), in 0-1."""
        return self.submit(split(pixels))

    def submit(self, shares: Sequence[Share]) -> Reply:
        request = secrets.token_hex(16)
        with ExitStack() as stack:
            links = []
            for rank, share in enumerate(shares):
                links.append(link := stack.enter_context(self.member.connect(rank)))
                self._require_same_model(link)
                link.send(request=request, photos=len(share), bytes=share.nbytes)
                link.receive()  # our turn has come
            answers, traffic = zip(*self._exchange_all(links, shares), strict=True)
        captions = [self.offer.read(answer) for answer in join(answers)]
        return Reply(captions, [tuple(link) for received in traffic for link in received])

    def _exchange_all(
        self, links: Sequence[Link], shares: Sequence[Share]
    ) -> list[tuple[Share, list[list[int]]]]:
        def exchange(link: Link, share: Share) -> tuple[Share, list[list[int]]]:
            link.write(share.tobytes())
            received = link.receive().get("received", [])
            return link.read_share(self.offer.answer_shape(len(share))), received

        with ThreadPoolExecutor(SERVERS) as pool:
            try:
                futures = [pool.submit(exchange, *pair) for pair in zip(links, shares, strict=True)]
                wait(futures, return_when=FIRST_EXCEPTION)
                wait(futures, _SECONDS_FOR_CAUSES)
                errors = [error for x in futures if x.done() and (error := x.exception())]
            finally:
                for link in links:
                    link.interrupt()
        # One failure fails all three. What we saw ourselves names the cause best.
        if causes := [error for error in errors if isinstance(error, LinkError)] or errors:
            raise VeilcapError("; ".join(map(str, causes)))
        return [future.result() for future in futures]

    def _require_same_model(self, link: Link) -> None:
        if not (offer := _read_offer(link)).same_model(self.offer):
            raise VeilcapError(
                f"{link.name} runs {offer.label}, but this job began with {self.offer.label} "
                "on server 1. All three need the same model, with the same search settings."
            )


@dataclass(frozen=True)
class RemoteModel(CaptionModel):
    client: Client

    is_remote = True

    @property
    def identity(self) -> str:
        return self.client.offer.digest

    @property
    def size(self) -> int:
        return self.client.offer.size

    @property
    def search(self) -> SearchSettings:
        return SearchSettings(beam=1, max_words=self.client.offer.steps - 1)

    def load(self, device: str = "auto", backend: str = "auto", precision: str = "auto") -> Engine:
        return self.client


def _read_offer(link: Link) -> Offer:
    greeting = link.receive()
    if greeting.get("protocol") != PROTOCOL:
        raise VeilcapError(
            f"{link.name} runs a release of veilcap that does not work with this one"
        )
    return Offer.parse(greeting.get("offer"), link.name)
