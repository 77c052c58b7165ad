"""SigLIP 2, which puts pictures and sentences in one space."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np

from veilcap.base.errors import FatalError, VeilcapError
from veilcap.base.files import StrPath
from veilcap.base.threads import side_by_side
from veilcap.media.decoding import Pixels, as_pixels, as_planes
from veilcap.models.backends.graphs import read_tokenizer
from veilcap.models.backends.runtime import Runtime
from veilcap.models.contract import Floats, unit
from veilcap.models.hub import ENCODER_FILE
from veilcap.models.search import Indices
from veilcap.models.siglip.onnx_towers import OnnxTowers
from veilcap.models.siglip.spec import SIGLIP_2, SiglipSpec


@dataclass(frozen=True)
class Embedder:
    """A model that is not loaded yet. It can be pickled."""

    spec: SiglipSpec
    encoder_data: Path | None = None

    @classmethod
    def bundled(cls, encoder_data: StrPath | None = None) -> Self:
        return cls(SIGLIP_2, None if encoder_data is None else Path(encoder_data).absolute())

    @property
    def embedding_space(self) -> str:
        """The hash of its weights. Embeddings can be compared if this is the same."""
        return self.spec.snapshot.files[ENCODER_FILE]

    @property
    def size(self) -> int:
        """The side of the square that it squashes a picture to."""
        return self.spec.size

    def keep_in_cache(self) -> None:
        """Put what it needs from the hub where an offline machine will find it."""
        self.spec.snapshot.keep_in_cache(self.encoder_data)

    def load(
        self,
        device: str = "auto",
        backend: str = "auto",
        precision: str = "auto",
        *,
        two_batches: bool = False,
    ) -> "LoadedEmbedder":
        runtime = Runtime.choose(device, backend, precision, int8=True)
        return LoadedEmbedder(self, runtime, two_batches=two_batches)


class Towers(Protocol):
    """A back end. Each tower maps a batch to (batch, width)."""

    def load_image_tower(self) -> Callable[[Floats], Floats]: ...

    def load_text_tower(self) -> Callable[[Indices], Floats]: ...


class LoadedEmbedder:
    """Embeddings have unit length, so their products are cosines. Threads may share it.

    Each tower is loaded when it is first used, since indexing and searching need one each.
    """

    def __init__(self, embedder: Embedder, runtime: Runtime, *, two_batches: bool = False) -> None:
        """`two_batches` suits a job, whose two workers then run at once, on half of the cores each.

        Otherwise, and always on torch, a tower uses every core, and its callers take turns.
        """
        self.runtime = runtime
        self._spec, self._data = embedder.spec, embedder.encoder_data
        self._loading, self._reads_texts = threading.Lock(), False
        takes_turns = runtime.backend == "torch" or not two_batches
        self.turn: AbstractContextManager[Any] = threading.RLock() if takes_turns else nullcontext()
        self._towers: Towers
        if runtime.backend == "torch":
            from veilcap.models.siglip.torch_towers import TorchTowers

            self._towers = TorchTowers(self._spec, runtime, self._data)
        else:
            self._towers = OnnxTowers(self._spec, runtime.precision, self._data, two_batches)

    @property
    def batch_size(self) -> int:
        return 8 if self.runtime.device == "cpu" else 64

    def embed_images(self, pictures: Sequence[Pixels]) -> Floats:
        """(pictures, width), for one or more pictures of any size."""
        pixels = as_batch(pictures, self._spec.size)
        self.prepare(texts=False)
        with self.turn:
            return unit(self._image_tower(pixels))

    def embed_texts(self, texts: Sequence[str]) -> Floats:
        """(texts, width), for one or more texts. A long text is cut."""
        self.prepare(images=False)
        with self.turn:
            return unit(self._text_tower(self._tokenize(texts)))

    def prepare(self, *, images: bool = True, texts: bool = True) -> None:
        """Load towers now, so that their first use need not wait."""
        with self._loading:
            if images:
                _ = self._image_tower
            if texts and not self._reads_texts:
                side_by_side(lambda: self._text_tower, lambda: self._tokenizer)
                self._reads_texts = True

    def _tokenize(self, texts: Sequence[str]) -> Indices:
        # It was trained on lower case, padded to the full length.
        tokenizer, length = self._tokenizer, self._spec.text_tokens
        tokens = np.full((len(texts), length), tokenizer.pad_id(), np.int64)
        for row, text in zip(tokens, texts, strict=True):
            ids = [*tokenizer.encode(text.lower())[: length - 1], tokenizer.eos_id()]
            row[: len(ids)] = ids
        return tokens

    @cached_property
    def _image_tower(self) -> Callable[[Floats], Floats]:
        with _fatal():
            return self._towers.load_image_tower()

    @cached_property
    def _text_tower(self) -> Callable[[Indices], Floats]:
        with _fatal():
            return self._towers.load_text_tower()

    @cached_property
    def _tokenizer(self) -> Any:
        from sentencepiece import SentencePieceProcessor

        with _fatal():
            model = read_tokenizer(self._spec.snapshot, "tokenizer.model", self._data)
        return SentencePieceProcessor(model_proto=model)


def as_batch(pictures: Sequence[Pixels], size: int) -> Floats:
    """(photos, 3, size, size) in -1 to 1."""
    return np.stack([as_planes(as_pixels(picture, size)) * 2 - 1 for picture in pictures])


@contextmanager
def _fatal() -> Iterator[None]:
    """Weights that cannot be loaded stop a job. They are no fault of the batch at hand."""
    try:
        yield
    except VeilcapError as error:
        raise FatalError(str(error)) from error
