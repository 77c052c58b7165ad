"""The work behind the routes, kept off the event loop."""

import logging
import math
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, Literal, Self

import numpy as np

from veilcap.base.errors import VeilcapError, WrongKeyError
from veilcap.ciphers import INPUT_SUFFIXES, OPTICAL, cipher_of, unsealed
from veilcap.ciphers.damage import Damage
from veilcap.documents.document import Document
from veilcap.documents.finding import Item
from veilcap.documents.gathering import VIDEO_SUFFIXES
from veilcap.media.decoding import Pixels, Size, Within, encode_picture, read_extent, read_photo
from veilcap.media.video.containers import reads_videos
from veilcap.models.contract import AttentionMaps
from veilcap.models.keywords.vocabulary import Vocabulary, open_vocabulary
from veilcap.serving.answers import AttentionMap, Captioned, Demonstration, ModelFacts
from veilcap.serving.batching import Batcher
from veilcap.serving.demonstration import SIZE, demonstrate
from veilcap.serving.keywords import Keywords
from veilcap.serving.limits import Limits
from veilcap.serving.metrics import Metrics
from veilcap.serving.threads import outcome_of, run_on
from veilcap.steps.caption import CaptionRunner
from veilcap.steps.runner import ReadPart, Runner
from veilcap.storage.sources import Source

log = logging.getLogger(__name__)

_NAME = "the upload"  # the service is never told a file's name
_PHOTOS_IN_A_VIDEO = 512  # of the largest size: about 9 minutes of 1080p at 30 frames a second
_PREVIEW = Within(768)


class TooManyPixelsError(VeilcapError):
    """A photo would take too much memory to decode, however small its file is."""


class Service:
    """One model for many clients. Bad input raises `VeilcapError`, and spoils nothing else."""

    def __init__(
        self, runner: CaptionRunner, limits: Limits, vocabulary: Vocabulary | None = None
    ) -> None:
        """`vocabulary` is that of the keywords. It is the built-in one by default."""
        self.limits, self.metrics = limits, Metrics()
        self._runner, config = runner, runner.config
        self.key = config.pipeline.key
        self._accepts: list[Literal["photo", "ciphertext"]] = [config.model.takes.kind]
        if config.pipeline.key:
            self._accepts.append("ciphertext")
        vocabulary = vocabulary or open_vocabulary(None, runtime=config.runtime)
        self._keywords = Keywords(vocabulary, config)
        self._throwaway_key = OPTICAL.generate_key()
        self._large_photo = threading.Lock()
        self._batcher = Batcher(runner, self.metrics.batch_size.observe)
        # A thread each, so that the page's extras cannot crowd out captioning, or each other.
        self._pools = [ThreadPoolExecutor(1) for _ in range(4)]
        self._tracer, self._demonstrator, self._previewer, self._keyworder = self._pools

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for pool in self._pools:
            pool.shutdown(cancel_futures=True)
        self._batcher.close()

    def facts(self, *, library: bool) -> ModelFacts:
        return ModelFacts(
            model=self._runner.config.model.name,
            accepts=self._accepts,
            max_upload_bytes=self.limits.upload_bytes,
            max_pixels=self.limits.pixels,
            suffixes=sorted(INPUT_SUFFIXES | VIDEO_SUFFIXES if reads_videos() else INPUT_SUFFIXES),
            library=library,
        )

    async def caption(
        self, upload: bytes | Pixels, *, attention: bool = False, keywords: bool = False
    ) -> Captioned:
        read = partial(self._read, upload)
        outcome = await outcome_of(self._batcher.submit(partial(read, self._runner)))
        found, trace = outcome.caption, outcome.results["caption"].attention
        answer = Captioned(caption=found.caption or "", confidence=round(found.confidence or 0, 4))
        if found.uncertain:
            answer.uncertain = True
        if outcome.scan:
            answer.time = outcome.scan.outline.time_of(1)
            if damage := outcome.scan.outline.damage:
                answer.warning = f"{_NAME} {damage}"
        elif outcome.pages > 1:
            answer.pages = outcome.pages
        if found.text is not None:
            answer.text = found.text
        if keywords:
            choose = partial(self._keywords.choose, outcome, read)
            answer.keywords = await run_on(self._keyworder, choose)
        try:
            if attention and trace and (maps := await run_on(self._tracer, partial(_maps, trace))):
                answer.attention = maps
        except VeilcapError as error:  # the model's files are at fault, and no business of clients
            log.warning("warning: attention cannot be shown. %s", error)
            answer.attention_failed = True
        return answer

    async def demonstrate(self, upload: bytes, damage: Damage, repair: bool) -> Demonstration:
        def work() -> tuple[Demonstration, Pixels]:
            return demonstrate(self._read_plain(upload, SIZE), self._throwaway_key, damage, repair)

        answer, decrypted = await run_on(self._demonstrator, work)
        if "photo" in self._accepts:
            answer.result = await self.caption(decrypted)
        return answer

    async def preview(self, upload: bytes) -> bytes:
        return await run_on(
            self._previewer, lambda: encode_picture(self._read_plain(upload, _PREVIEW), "JPEG")
        )

    def _read_plain(self, upload: bytes, size: Size) -> Pixels:
        """For pixels that go back to the client, so the server's own key plays no part."""
        if cipher_of(Source.holding(_NAME, upload)):
            raise VeilcapError(f"{_NAME}: is a ciphertext already, and this takes a photo")
        with self._room_for(upload):
            document = Document(_NAME, upload)
            return (
                document.part().pixels(size)
                if document.video()
                else read_photo(upload, _NAME, size)
            )

    def _read(self, upload: bytes | Pixels, runner: Runner) -> ReadPart:
        try:
            # First, so that the limit on pixels holds for what is sealed.
            content = self._unsealed(upload) if isinstance(upload, bytes) else upload
            with self._room_for(content):
                return runner.read(Item(_NAME, content))
        except WrongKeyError:  # its own message is for the command line, and names the key
            pipeline = self._runner.config.pipeline
            ours = "lens" if pipeline.lens else "key" if pipeline.key else "model"
            cause = "another key or size" if pipeline.lens else "another key"
            raise WrongKeyError(
                f"{_NAME}: was encrypted with {cause}, so this server's {ours} cannot read it"
            ) from None

    def _unsealed(self, upload: bytes) -> bytes:
        source, key = Source.holding(_NAME, upload), self._runner.config.pipeline.key
        cipher = cipher_of(source)
        if cipher and not key and (cipher.seals_files or "ciphertext" not in self._accepts):
            raise VeilcapError(
                f"{_NAME}: is encrypted, and this server has no key. Decrypt it first, or start "
                "the server with its key."
            )
        return unsealed(source, key).read()

    def _room_for(self, upload: bytes | Pixels) -> AbstractContextManager[Any]:
        """A ciphertext's memory is bound by its size. A photo's is not."""
        if not isinstance(upload, bytes) or cipher_of(Source.holding(_NAME, upload)):
            return nullcontext()
        if video := Document(_NAME, upload).video():
            most = self.limits.pixels * _PHOTOS_IN_A_VIDEO
            if video.has_more_pixels(most):
                raise TooManyPixelsError(
                    f"{_NAME}: its frames together are past the service's limit of {most:,} pixels"
                )
            return self._large_photo  # its decoder holds several frames
        height, width, _ = read_extent(Source.holding(_NAME, upload))
        if (pixels := height * width) > self.limits.pixels:
            raise TooManyPixelsError(
                f"{_NAME}: {pixels:,} pixels is past the service's limit of {self.limits.pixels:,}"
            )
        return self._large_photo if pixels > self.limits.shared_pixels else nullcontext()


def _maps(trace: Callable[[], AttentionMaps | None]) -> list[AttentionMap]:
    if (maps := trace()) is None:
        return []
    side = math.isqrt(maps.weights.shape[1])
    grids = np.nan_to_num(maps.weights).astype(float).round(5).reshape(-1, side, side).tolist()
    return [
        AttentionMap(word=word, weights=grid) for word, grid in zip(maps.words, grids, strict=False)
    ]
