"""The choices that make a captioning job what it is."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from veilcap.backends.runtime import check_names
from veilcap.cipher.batch import ChangedSettingsError
from veilcap.features.reader import Reader, Route
from veilcap.inference.formats import Caption
from veilcap.inference.job import CaptionJob, Engine, Item
from veilcap.models.folder import StoredModel

# Gives one caption for each item, in order: in this process, or on a cluster.
Runner = Callable[[list[Item]], Iterator[Caption]]


@dataclass(frozen=True)
class Order:
    """Quick to make and to check, since the model is not loaded before `start`."""

    stored: StoredModel
    route: Route
    beam: int | None = None
    length_penalty: float | None = None
    device: str = "auto"
    backend: str = "auto"
    precision: str = "auto"

    def __post_init__(self) -> None:
        check_names(self.backend, self.precision)
        description = self.stored.description
        Reader(description.input, description.encoder.size, self.route)  # refuses a misfit

    def start(self) -> CaptionJob:
        engine = Engine(self.stored, self.device, self.backend, self.precision)
        return CaptionJob(engine, self.route, self.beam, self.length_penalty)

    def settings(self) -> dict[str, Any]:
        """What a resumed job must keep, all of it public. The machine may change."""
        search = self.stored.description.search
        search = search.changed(beam=self.beam, length_penalty=self.length_penalty)
        return {
            "model": self.stored.name,
            "weights": self.stored.identity,
            **search.model_dump(mode="json"),
            "precision": self.precision,
            "key or lens": self.route.key.id if self.route.key else None,
        }


def require_same(place: object, before: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    if changes := [
        f"{name} was {before.get(name)}, and is {value}"
        for name, value in now.items()
        if before.get(name) != value
    ]:
        raise ChangedSettingsError(
            f"{place}: was made with other settings ({'; '.join(changes)}). Resume with the same "
            "settings, choose another output, or pass --overwrite instead."
        )
