"""What every job does: it plans, does what is left, and reports."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from veilcap.base.errors import FatalError, VeilcapError
from veilcap.base.files import require_writable_folder
from veilcap.base.wording import counted
from veilcap.ciphers.contract import CipherKey
from veilcap.documents.finding import Item
from veilcap.steps.outcomes import Outcome
from veilcap.storage.places import existing, identity, require_writable
from veilcap.storage.sources import Source
from veilcap.storage.url import Place

log = logging.getLogger(__name__)


class Configured(Protocol):
    @property
    def settings(self) -> object:
        """What decides an output besides its input. It is public, and JSON holds it."""


Work = TypeVar("Work", bound=Configured)


class Keywording(NamedTuple):
    """The work of giving keywords to files whose sidecars have their captions already."""

    run: Callable[[list[Item]], Iterator[Outcome]]  # it writes no caption
    identity: Callable[[Source], str]  # changes whenever an unchanged file's keywords could


class Captioning(NamedTuple):
    """The work of a job that captions."""

    run: Callable[[list[Item]], Iterator[Outcome]]  # in order: in this process, or on a cluster
    settings: dict[str, Any]
    key: CipherKey | None = None
    known: Mapping[Source, str] | None = None  # the captions, if they are settled beforehand
    corrections: Sequence[str] = ()  # all that the index holds, so that no sidecar need keep them
    keywords: Keywording | None = None  # if set, `run` gives keywords too


@dataclass(frozen=True)
class Policy:
    """What becomes of outputs that exist. No input, nor `protected`, is ever replaced."""

    overwrite: bool = False
    resume: bool = False
    protected: Sequence[Place | None] = ()

    def __post_init__(self) -> None:
        if self.overwrite and self.resume:
            raise VeilcapError(
                "--resume keeps finished outputs and --overwrite replaces them: pick one"
            )

    def refuse_inputs(self, outputs: Iterable[Place], sources: Iterable[Source]) -> None:
        inputs = [*filter(None, self.protected), *(source.path for source in sources)]
        known = set(map(identity, inputs)) - {None}
        for output in outputs:
            if identity(output) in known:
                raise VeilcapError(f"{output}: is one of the inputs, which are never replaced")

    def check_file(self, place: Place, sources: Iterable[Source] = (), advice: str = "") -> bool:
        """Refuse a bad place for one file before the work, and not after. True if it exists."""
        require_writable(place)
        if place.is_dir() if isinstance(place, Path) else str(place).endswith("/"):
            raise VeilcapError(f"{place}: is a folder, and the output is one file")
        if isinstance(place, Path):
            if place.exists() and not place.is_file():
                raise VeilcapError(f"{place}: is a device or a pipe. Leave out -o, and redirect.")
            require_writable_folder(place.parent)
        if not existing([place]):
            return False
        if not (self.overwrite or self.resume):
            # Someone may have edited it, so --overwrite is not advised.
            raise VeilcapError(f"{place}: already exists. Choose another name.{advice}")
        self.refuse_inputs([place], sources)
        return True


@dataclass
class Report:
    """What a job did. Each input that failed has a message in `errors`."""

    written: int = 0
    skipped: int = 0  #: finished by an earlier run
    left_out: int = 0  #: on purpose
    errors: list[str] = field(default_factory=list)
    kept_words: bool = False  #: some input failed only because it had alt text

    @property
    def is_empty(self) -> bool:
        return not (self.written or self.skipped or self.left_out or self.kept_words)

    def count(self, outcome: Outcome) -> Outcome:
        """Note an input whose error, if it has one, was logged already."""
        if outcome.error is None:
            self.written += 1
        else:
            self.errors.append(str(outcome.error))
        return outcome

    def fail(self, source: Source, error: Exception) -> None:
        """Note that one input failed, or raise an error that the others would meet too."""
        if isinstance(error, FatalError):
            raise error
        if isinstance(error, OSError):
            message = f"{error.filename or 'its output'}: {error.strerror or error}"
        else:
            message = "not enough memory" if isinstance(error, MemoryError) else str(error)
        if not message.startswith(f"{source.name}:"):
            message = f"{source.name}: {message}"
        self.errors.append(message)
        log.error("error: %s", message)

    def summary(self, verb: str, noun: str, folder: Place | None) -> str:
        first = f"{verb} {counted(self.written, noun)}"
        rest = {"already done": self.skipped, "left out": self.left_out, "failed": len(self.errors)}
        parts = (f"{count:,} {label}" for label, count in rest.items() if count)
        return "; ".join([first if folder is None else f"{first} into {folder}", *parts])


class Job(ABC, Generic[Work]):
    """Making one refuses a bad output, before any model is loaded."""

    def __init__(self, sources: Sequence[Source], policy: Policy) -> None:
        self.sources, self.policy, self.report = sources, policy, Report()

    def run(self, work: Work) -> Report:
        self._write(work, self._plan(work))
        return self.report

    @abstractmethod
    def _plan(self, work: Work) -> list[Any]:
        """Refuse clashes, count what is done already, and return what is left."""

    @abstractmethod
    def _write(self, work: Work, pending: list[Any]) -> None: ...


def require_same(place: object, before: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    if changes := [
        f"{name} was {before.get(name)}, and is {value}"
        for name, value in now.items()
        if before.get(name) != value
    ]:
        raise FatalError(
            f"{place}: was made with other settings ({'; '.join(changes)}). Resume with the same "
            "settings, or choose another output."
        )
