"""The processes that train one run together. Without torchrun, the world is this one alone."""

import dataclasses
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from veilcap.base.errors import VeilcapError
from veilcap.models.backends.runtime import Runtime
from veilcap.models.encoder_decoder.encoder import Features
from veilcap.storage.sources import Source
from veilcap.training.features import CachedFeatures, FeatureStore, PhotoView

T = TypeVar("T")

# One process may wait for another's share of a large data set. torchrun notices any that dies.
_LONGEST_WAIT = timedelta(days=1)


@dataclass(frozen=True)
class World:
    rank: int = 0
    size: int = 1

    @property
    def is_rank_zero(self) -> bool:
        """Rank zero alone touches the run folder."""
        return self.rank == 0

    def share(self, items: Sequence[T]) -> Sequence[T]:
        """This process's part. The parts hold each item once, with no padding."""
        return items[self.rank :: self.size]

    def gather(self, value: T) -> list[T]:
        """Every process's value, by rank."""
        values: list[Any] = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def total(self, values: Sequence[float]) -> list[float]:
        sums = torch.tensor(values, dtype=torch.float64)
        if self.size > 1:
            dist.all_reduce(sums)
        return sums.tolist()

    def on_rank_zero(self, work: Callable[[], T]) -> T:
        """Rank zero does `work`, and all get its result or its refusal."""
        if self.size == 1:
            return work()
        outcome: list[Any] = [None]
        if self.is_rank_zero:
            try:
                outcome = [work()]
            except (VeilcapError, OSError) as error:
                outcome = [error]
        dist.broadcast_object_list(outcome)
        if isinstance(outcome[0], VeilcapError | OSError):
            raise outcome[0]
        result: T = outcome[0]
        return result


ALONE = World()


@contextmanager
def join(runtime: Runtime) -> Iterator[tuple[World, Runtime]]:
    """Meet the other processes that torchrun started, and take this one's GPU."""
    if not (dist.is_available() and dist.is_torchelastic_launched()):
        yield ALONE, runtime
        return
    backend = "gloo"
    if runtime.device == "cuda":
        index, count = int(os.environ["LOCAL_RANK"]), torch.cuda.device_count()
        if index >= count:
            raise VeilcapError(
                f"torchrun started more processes than this machine has GPUs ({count}). "
                "Lower --nproc-per-node, or pass --device cpu."
            )
        torch.cuda.set_device(index)
        runtime, backend = (
            dataclasses.replace(runtime, device=f"cuda:{index}"),
            "cpu:gloo,cuda:nccl",
        )
    elif runtime.device != "cpu":
        raise VeilcapError(f"torchrun needs --device cuda or cpu, not {runtime.device}")
    logger = logging.getLogger("veilcap")
    level = logger.level
    dist.init_process_group(backend, timeout=_LONGEST_WAIT)
    try:
        world = World(dist.get_rank(), dist.get_world_size())
        if not world.is_rank_zero:  # it would say all that rank zero says
            logger.setLevel(logging.ERROR)
        if len(used := set(world.gather(runtime.precision))) > 1:
            raise VeilcapError(
                f"The machines chose {' and '.join(sorted(used))}. Pass --precision."
            )
        yield world, runtime
    finally:
        logger.setLevel(level)
        dist.destroy_process_group()


class SharedFeatures:
    """A store whose work is shared out. All processes must `prepare` the same requests."""

    def __init__(self, store: FeatureStore, world: World) -> None:
        self.store, self.world = store, world

    def prepare(self, requests: Iterable[PhotoView]) -> dict[Source, VeilcapError]:
        wanted = list(dict.fromkeys(requests))
        failures = self._merged(wanted, self.store.prepare(self.world.share(wanted)))
        if isinstance(self.store, CachedFeatures):
            # This finds the others' shares in the cache. It encodes only if that is not shared.
            rest = [request for request in wanted if request.source not in failures]
            failures |= self._merged(wanted, self.store.prepare(rest))
        return failures

    def get(self, requests: Sequence[PhotoView], with_grid: bool) -> Features:
        return self.store.get(requests, with_grid)

    def _merged(
        self, wanted: Sequence[PhotoView], own: dict[Source, VeilcapError]
    ) -> dict[Source, VeilcapError]:
        # By place in the list, since the machines may have the files at different paths.
        places = {index: own[x.source] for index, x in enumerate(wanted) if x.source in own}
        merged = {
            index: error for part in self.world.gather(places) for index, error in part.items()
        }
        return {wanted[index].source: merged[index] for index in sorted(merged)}
