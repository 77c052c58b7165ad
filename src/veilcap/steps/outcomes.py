"""What the steps have made of one input."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from veilcap.base.errors import VeilcapError
from veilcap.documents.videos import Scan
from veilcap.models.contract import AttentionMaps, Floats


@dataclass(frozen=True)
class Caption:
    """The outcome for one input: a caption and its confidence, or else an error."""

    file: str
    caption: str | None = None
    confidence: float | None = None  #: the geometric mean of the tokens' probabilities
    error: str | None = None
    uncertain: bool = False  #: a check found that the caption may not fit the picture
    text: str | None = None  #: the words that OCR read, if it was asked for
    edited: bool = False  #: a person wrote it, in an index
    keywords: tuple[str, ...] | None = None  #: if they were asked for


class CaptionResult(NamedTuple):
    """What the caption step gives."""

    caption: str
    confidence: float | None
    uncertain: bool = False
    model: str = ""
    edited: bool = False
    attention: Callable[[], AttentionMaps | None] | None = None  # traced only if it is called
    embedding: Floats | None = None  # if the model makes one on its way


@dataclass(frozen=True)
class Outcome:
    name: str
    results: Mapping[str, Any] = field(default_factory=dict)  # by the names of their steps
    error: VeilcapError | None = None
    digest: str | None = None  # of the file as it is stored
    content: str | None = None  # the hash of the plain file, with the page's number after the first
    pages: int = 1  # of the whole document
    is_secret: bool = False  # a key has opened the document, so its results are secret too
    scan: Scan | None = None  # of a video, unless the item has brought an earlier one

    def portable(self) -> Self:
        """Without what only the process that holds the model can use, so that it can be pickled."""
        if "caption" not in self.results:
            return self
        caption = self.results["caption"]._replace(attention=None)
        return replace(self, results={**self.results, "caption": caption})

    @property
    def caption(self) -> Caption:
        """As the Python API and the output formats give it."""
        if self.error is not None:
            return Caption(self.name, error=str(self.error))
        result: CaptionResult = self.results["caption"]
        return Caption(
            self.name,
            result.caption,
            result.confidence,
            uncertain=result.uncertain,
            text=self.results["text"].text if "text" in self.results else None,
            edited=result.edited,
            keywords=tuple(self.results["keywords"]) if "keywords" in self.results else None,
        )
