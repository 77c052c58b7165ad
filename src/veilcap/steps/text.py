"""The step that reads the words which are visible in a picture."""

from collections.abc import Callable, Iterable, Iterator

from veilcap.documents.document import Part
from veilcap.media.decoding import Pixels, Within, explained
from veilcap.media.formats.opened import OwnLine
from veilcap.media.ocr import LONGEST_SIDE, Page, PageText, TextReader
from veilcap.models.backends import hardware
from veilcap.models.contract import Floats
from veilcap.steps.contract import Prepared, Step
from veilcap.steps.embedding import EmbeddingStep

OCR_SIZE = Within(LONGEST_SIDE)


class TextStep(Step):
    """Gives a `PageText`."""

    name, identity = "text", "rapidocr-2"

    def __init__(self, wanted: Callable[[Floats], bool] | None = None) -> None:
        """With `wanted`, OCR reads only the pictures of whose embedding that is true.

        A PDF's own text is always taken.
        """
        self._wanted = wanted

    @property
    def uses(self) -> tuple[str, ...]:
        return () if self._wanted is None else (EmbeddingStep.name,)

    def load(self) -> None:
        self._reader = TextReader(hardware.cores())

    def prepare(self, part: Part) -> PageText | Part:
        if self._wanted is None:
            return self._read(part)
        return part.document.part(part.page)  # a new one, which holds no pixels while it waits

    def run(self, batch: Iterable[Prepared]) -> Iterator[PageText]:
        for value, results in batch:
            if self._wanted is None:
                yield value
                continue
            embedding = results[EmbeddingStep.name]  # a blank picture has none
            is_wanted = embedding is not None and self._wanted(embedding)
            yield self._read(value) if is_wanted else PageText.of(_own_lines(value))

    def _read(self, part: Part) -> PageText:
        def pixels(longest: int) -> Pixels:
            return part.pixels(Within(longest), [Within(longest)])

        page = Page(part.opened.size, pixels, _own_lines(part))
        return self._reader(page, part.document.name)


def _own_lines(part: Part) -> list[OwnLine]:
    with explained(part.document.name):
        return part.opened.own_lines()
