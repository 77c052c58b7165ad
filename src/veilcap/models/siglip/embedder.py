"""SigLIP 2, which puts pictures and sentences in one space."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np

from veilcap.base.errors import FatalError, VeilcapError
from veilcap.base.files import StrPath
from veilcap.base.threads import side_by_side
from veilcap.media.decoding import Pixels, as_pixels, as_planes
from veilcap.models.backends.graphs import prepared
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
        self, device: str = "auto", backend: str = "auto", precision: str = "auto"
    ) -> "LoadedEmbedder":
        return LoadedEmbedder(self, Runtime.choose(device, backend, precision, int8=True))


class Towers(Protocol):
    """A back end. Each tower maps a batch to (batch, width)."""

    def load_image_tower(self) -> Callable[[Floats], Floats]: ...

    def load_text_tower(self) -> Callable[[Indices], Floats]: ...


class LoadedEmbedder:
    """Embeddings have unit length, so their products are cosines. Threads may share it.

    Each tower is loaded when it is first used, since indexing and searching need one each.
    """

    def __init__(self, embedder: Embedder, runtime: Runtime) -> None:
        self.runtime = runtime
        self._spec, self._data = embedder.spec, embedder.encoder_data
        self.lock = threading.RLock()  # a tower uses every core, so callers take turns
        self._towers: Towers
        if runtime.backend == "torch":
            from veilcap.models.siglip.torch_towers import TorchTowers

            self._towers = TorchTowers(self._spec, runtime, self._data)
        else:
            self._towers = OnnxTowers(self._spec, runtime.precision, self._data)

    @property
    def batch_size(self) -> int:
        return 8 if self.runtime.device == "cpu" else 64

    def embed_images(self, pictures: Sequence[Pixels]) -> Floats:
        """(pictures, width), for one or more pictures of any size."""
        pixels = as_batch(pictures, self._spec.size)
        with self.lock:
            return unit(self._image_tower(pixels))

    def embed_texts(self, texts: Sequence[str]) -> Floats:
        """(texts, width), for one or more texts. A long text is cut."""
        with self.lock:
            return unit(self._text_tower(self._tokenize(texts)))

    def prepare(self, *, images: bool = True, texts: bool = True) -> None:
        """Load towers now, so that their first use need not wait."""
        with self.lock:
            if images:
                _ = self._image_tower
            if texts:
                side_by_side(lambda: self._text_tower, lambda: self._tokenizer)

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

        snapshot, name = self._spec.snapshot, "tokenizer.model"
        with _fatal():  # kept beside the graphs, since the hub's client is slow to import
            return prepared(
                "tokenizer",
                snapshot.files[name],
                lambda _: snapshot.file(name, self._data).read_bytes(),
                lambda model, _: SentencePieceProcessor(model_proto=model),
            )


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
