"""What every step offers. Runners and sinks know no more of a step than this."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, NamedTuple

from veilcap.documents.document import Part

# A large file is decoded once for its embedding, thumbnail and signature, with at least this many
# pixels along each side. See `Part.pixels`.
OVERVIEW = (768,)


class Prepared(NamedTuple):
    """One part, on its way through a step."""

    value: Any  # what the step's `prepare` gave
    results: Mapping[str, Any]  # of the earlier steps, by their names


class Step(ABC):
    """Turns parts of documents into one kind of result. It can be pickled until it is loaded.

    A step with no model needs only a `name`, an `identity` and `prepare`.
    """

    name: ClassVar[str]  # the key of its result

    @property
    @abstractmethod
    def identity(self) -> str:
        """Changes whenever its results could, so that stored ones are made again."""

    def is_current(self, identity: str | None) -> bool:
        """Whether a result that was stored under that identity need not be made again."""
        return identity == self.identity

    @property
    def uses(self) -> tuple[str, ...]:
        """The steps whose results it needs. They run before it, or have run in an earlier pass."""
        return ()

    @property
    def batching(self) -> tuple[int, int] | None:
        """The batch size and the number of threads that suit its model, if it has one."""
        return None

    @property
    def is_reusable(self) -> bool:
        """Whether an identical file may be given the same result, without the step running."""
        return True

    def load(self) -> None:  # noqa: B027
        """Load its model, so that a fault in that is met before any input is read."""

    @abstractmethod
    def prepare(self, part: Part) -> Any:
        """Take what it needs from a part, whose decoded pixels are let go afterwards."""

    def run(self, batch: Iterable[Prepared]) -> Iterable[Any]:
        """A result for each part of a batch, which may still be arriving."""
        return (prepared.value for prepared in batch)
