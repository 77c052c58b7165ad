"""A data set's features on demand: from the cache, or from an encoder that is learning."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from veilcap.base.errors import VeilcapError
from veilcap.base.files import require_space
from veilcap.base.progress import progress
from veilcap.base.threads import chunks, prefetch
from veilcap.media.decoding import Picture, as_planes
from veilcap.media.views import ORIGINAL
from veilcap.models.backends.runtime import Runtime
from veilcap.models.encoder_decoder.encoder import Encoder, Features
from veilcap.models.encoder_decoder.frozen_encoder import FrozenEncoder
from veilcap.steps.batching import in_batches
from veilcap.steps.experiment import Reader
from veilcap.storage.sources import Source
from veilcap.training.feature_cache import FeatureCache, LostShardError

_SHARD_PHOTOS = 128
_HALF_MAX = float(np.finfo(np.float16).max)
_Halved = tuple[NDArray[np.float16], ...]  # one photo's pooled features and grid


class PhotoView(NamedTuple):
    source: Source
    view: str = ORIGINAL


class FeatureStore(Protocol):
    def prepare(self, requests: Iterable[PhotoView]) -> dict[Source, VeilcapError]:
        """Make these ready for `get`, and return the sources that cannot be used."""

    def get(self, requests: Sequence[PhotoView], with_grid: bool) -> Features: ...


class CachedFeatures:
    """Runs a frozen encoder once for each photo and view, whichever run asks first."""

    def __init__(self, encoder: FrozenEncoder, reader: Reader) -> None:
        self.encoder, self.reader, self.device = encoder, reader, encoder.runtime.device
        self.cache = FeatureCache(self.encoder.identity, reader.pipeline.key)
        self._entries: dict[PhotoView, bytes] = {}

    def prepare(self, requests: Iterable[PhotoView]) -> dict[Source, VeilcapError]:
        self.cache.refresh()
        failures: dict[Source, VeilcapError] = {}
        missing: list[PhotoView] = []
        wanted = dict.fromkeys(requests)
        with progress("checking files", len(wanted), "file") as bar:
            for request in wanted:
                bar.update()
                try:
                    if request not in self._entries:
                        self._entries[request] = self.reader.identify(*request)
                except VeilcapError as error:
                    failures[request.source] = error
                    continue
                if self._entries[request] not in self.cache:
                    missing.append(request)
        if missing:
            self.encoder.prepare()
        for shard in chunks(self._encode(missing, failures), _SHARD_PHOTOS):
            entries, encoded = zip(*shard, strict=True)
            self.cache.add(entries, *map(np.stack, zip(*encoded, strict=True)))
        return failures

    def _encode(
        self, requests: list[PhotoView], failures: dict[Source, VeilcapError]
    ) -> Iterable[tuple[bytes, _Halved]]:
        space_checked = False
        read = partial(_read, self.reader)
        results = in_batches(requests, len(requests), read, self._halved, self.encoder)
        with progress("encoding", len(requests), "photo") as bar:
            for request, result in zip(requests, results, strict=True):
                bar.update()
                if isinstance(result, VeilcapError):
                    failures[request.source] = result
                    continue
                if not space_checked:
                    needed = len(requests) * sum(part.nbytes for part in result)
                    purpose = "the feature cache (VEILCAP_CACHE moves it)"
                    require_space(self.cache.folder, needed, purpose)
                    space_checked = True
                yield self._entries[request], result

    def _halved(self, pictures: Iterable[Picture]) -> list[_Halved]:
        parts = map(torch.from_numpy, self.encoder(map(as_planes, pictures)))
        return list(
            zip(*(x.clamp(-_HALF_MAX, _HALF_MAX).half().numpy() for x in parts), strict=True)
        )

    def get(self, requests: Sequence[PhotoView], with_grid: bool) -> Features:
        for _ in requests:  # each may lie in a damaged shard of its own
            try:
                return self._get(requests, with_grid)
            except LostShardError:
                for failure in self.prepare(self._entries).values():
                    if any(self._entries[request] not in self.cache for request in requests):
                        raise failure from None
        return self._get(requests, with_grid)

    def _get(self, requests: Sequence[PhotoView], with_grid: bool) -> Features:
        entries = [self._entries[request] for request in requests]
        pooled = torch.from_numpy(self.cache.read(entries, "pooled"))
        grid = (
            torch.from_numpy(self.cache.read(entries, "grid"))
            if with_grid
            else pooled[:, None][:, :0]
        )
        return Features(pooled.to(self.device).float(), grid.to(self.device).float())


class LiveFeatures:
    """Runs the encoder on every request, with gradients where they are on."""

    def __init__(self, encoder: Encoder, reader: Reader, runtime: Runtime) -> None:
        self.encoder, self.reader, self.runtime = encoder, reader, runtime
        self._readable: set[Source] = set()

    def prepare(self, requests: Iterable[PhotoView]) -> dict[Source, VeilcapError]:
        unseen = {request.source: request for request in requests}
        unseen = {source: unseen[source] for source in unseen if source not in self._readable}
        failures = {}
        with progress("checking files", len(unseen), "file") as bar:
            for source, request in unseen.items():
                try:
                    _read(self.reader, request)
                    self._readable.add(source)
                except VeilcapError as error:
                    failures[source] = error
                bar.update()
        return failures

    def get(self, requests: Sequence[PhotoView], with_grid: bool) -> Features:
        reads = prefetch(partial(_read, self.reader), requests, min(8, torch.get_num_threads()))
        inputs = np.stack([as_planes(read()) for _, read in reads])
        with self.runtime.autocast():
            pooled, grid = self.encoder(torch.from_numpy(inputs).to(self.runtime.device))
        return Features(pooled.float(), (grid if with_grid else grid[:, :0]).float())


def _read(reader: Reader, request: PhotoView) -> Picture:
    try:
        return reader.read(request.source, request.source.name, request.view)
    except MemoryError:
        raise VeilcapError(f"{request.source.name}: not enough memory") from None
