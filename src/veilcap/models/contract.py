"""What every caption model offers. Jobs, the service and evaluation know no more than this."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from veilcap.media.decoding import Picture
from veilcap.models.description import InputSettings, SearchSettings

if TYPE_CHECKING:
    from veilcap.media.ocr import PageText
    from veilcap.models.siglip.embedder import Embedder, LoadedEmbedder

Floats = NDArray[np.float32]

PROMPT = "Describe this image in one short sentence."  # for a chat model, if the user gives none


def unit(rows: Floats) -> Floats:
    """Each embedding at length 1, so that their products are cosines."""
    return np.asarray(rows / np.linalg.norm(rows, axis=-1, keepdims=True), np.float32)


class AttentionMaps(NamedTuple):
    words: list[str]
    weights: Floats  # (words, cells) of a square grid


class Answer(NamedTuple):
    """What a model says of one picture."""

    caption: str
    confidence: float  # the geometric mean of the tokens' probabilities
    uncertain: bool = False
    attention: Callable[[], AttentionMaps | None] | None = None  # traced only if it is called
    embedding: Floats | None = None  # of length 1, in the model's `embedding_space`


@dataclass(frozen=True)
class CaptionModel(ABC):
    """A model that is not loaded yet. A fresh copy, by `dataclasses.replace`, can be pickled."""

    name: str
    folder: Path | None  # holds `own_files`

    keeps_shape = False  # whether it takes a picture within `size`, and not squashed to it
    takes_prompt = False
    takes_search = True  # whether its beam and its length penalty can be changed
    is_slow = False  # whether `balanced` is several times as fast
    is_remote = False  # whether servers run it, and so choose its search and precision

    @property
    @abstractmethod
    def identity(self) -> str:
        """Changes whenever its captions could."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The side of the pictures that it takes, so that a large JPEG is decoded reduced."""

    @property
    @abstractmethod
    def search(self) -> SearchSettings: ...

    @abstractmethod
    def load(
        self, device: str = "auto", backend: str = "auto", precision: str = "auto"
    ) -> "Engine": ...

    def check_secret_pictures(self) -> None:  # noqa: B027
        """Raise an error if it may not be shown pictures that a key or a lens has opened."""

    def keep_in_cache(self) -> None:  # noqa: B027
        """Put what it needs from the hub where an offline machine will find it."""

    @property
    def takes(self) -> InputSettings:
        return InputSettings()

    @property
    def embedder(self) -> "Embedder | None":
        """What makes the embeddings that its engine uses, if it uses any."""
        return None

    @property
    def can_quote(self) -> bool:
        """Whether its engine's `quote` may add a picture's own words. That needs an `embedder`."""
        return False

    @property
    def embedding_space(self) -> str | None:
        """The hash of the weights that give its answers' embeddings, if they cost it nothing."""
        return None

    @property
    def memory(self) -> int:
        """About what a loaded copy takes, in bytes, if that could limit the copies on a machine."""
        return 0

    def own_files(self) -> list[str]:
        """Those in `folder` that the hub cannot supply, so that a Ray worker must be sent them."""
        return []

    def for_scoring(self, text: str) -> str:
        """`text` with spaces between the units that the metrics should count."""
        return text


class Engine(ABC):
    """A loaded model. `workers` threads may caption at once."""

    @property
    @abstractmethod
    def batch_size(self) -> int: ...

    @property
    def workers(self) -> int:
        """Two suit a large model. Each has half of the cores, or reads while the other has all."""
        return 2

    @property
    def embedder(self) -> "LoadedEmbedder | None":
        """The model's, so that whoever brings the embeddings need not load it again."""
        return None

    @property
    def has_attention(self) -> bool:
        return False

    @abstractmethod
    def describe(
        self,
        pictures: Iterable[Picture],
        search: SearchSettings,
        prompt: str | None,
        embeddings: Floats | None = None,
    ) -> list[Answer]:
        """One batch, of at least one picture. Its pictures may still be arriving.

        `embeddings`, (pictures, width), come from the model's `embedder`. A model that has one
        computes them if they are not given, and any other ignores them.
        """

    def quote(
        self, caption: str, picture: Picture, embedding: Floats, read: Callable[[], "PageText"]
    ) -> str:
        """A caption from `describe`, with those words of its picture that are worth quoting.

        `read` gives the picture's text. It is slow, so it is called only where there may be some.
        """
        return caption
