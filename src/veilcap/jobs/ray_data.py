"""Steps on Ray Data: an actor for each core or GPU, and the outcomes in order.

Ray's object store may spill to disk, so the key, the names and the captions are sealed in it. The
job's secret is a task's result, which is so small that Ray keeps it in the driver's memory.
"""

import logging
import math
import os
import pickle
import secrets
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from veilcap.base.errors import VeilcapError
from veilcap.base.sealing import Sealer
from veilcap.base.threads import chunks
from veilcap.documents.finding import Item
from veilcap.jobs.ray_cluster import connected, last_line
from veilcap.steps.caption import CaptionStep
from veilcap.steps.config import CaptionConfig
from veilcap.steps.contract import Step
from veilcap.steps.outcomes import Outcome
from veilcap.steps.pipeline import InputPipeline
from veilcap.steps.runner import Runner
from veilcap.storage.sources import Source

_FEWEST, _MOST = 16, 256  # inputs in a task, which is what a dying worker takes with it
_TASKS_EACH = 32  # for each worker in a round


@dataclass(frozen=True, repr=False)
class _WorkerSpec:
    """All that a worker needs, but what the hub supplies."""

    work: bytes  # the steps and the input pipeline, sealed
    model_files: dict[str, bytes]
    threads: int


class Worker:
    def __init__(self, references: list[Any]) -> None:
        import ray

        self._runner: Runner | VeilcapError
        spec, secret = ray.get(references)
        self._sealer = Sealer(secret)
        try:
            self._runner = _unpack(spec, *_load(spec.work, self._sealer))
        except VeilcapError as error:  # raised here, it would reach the user inside a traceback
            self._runner = VeilcapError(f"on a Ray worker: {error}")

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        sealer = self._sealer
        results = [_dump(self._run(_load(task, sealer)), sealer) for task in batch["task"]]
        return {"result": np.array(results, object)}

    def _run(self, items: list[Item]) -> list[Outcome] | VeilcapError:
        if isinstance(self._runner, VeilcapError):
            return self._runner
        try:
            return [x.portable() for x in self._runner.run(items)]
        except VeilcapError as error:
            return error


def _dump(value: object, sealer: Sealer) -> bytes:
    return sealer.seal(pickle.dumps(value))


def _load(sealed: bytes, sealer: Sealer) -> Any:
    return pickle.loads(sealer.open(sealed))


def _unpack(spec: _WorkerSpec, steps: Sequence[Step], pipeline: InputPipeline) -> Runner:
    os.environ["OMP_NUM_THREADS"] = str(spec.threads)
    with tempfile.TemporaryDirectory() as folder:
        for name, data in spec.model_files.items():
            Path(folder, name).write_bytes(data)
        return Runner(_with_model_in(steps, Path(folder) if spec.model_files else None), pipeline)


def _with_model_in(steps: Sequence[Step], folder: Path | None) -> list[Step]:
    """The caption step gets a fresh copy of its model, which is not loaded and can be pickled."""
    return [
        CaptionStep(replace(step.config, model=replace(step.config.model, folder=folder)))
        if isinstance(step, CaptionStep)
        else step
        for step in steps
    ]


def run_on_ray(
    steps: Sequence[Step], config: CaptionConfig, address: str, items: list[Item]
) -> Iterator[Outcome]:
    """`config` gives the key and the device. The steps must not be loaded yet."""
    with connected(address):
        yield from _outcomes(steps, config, items)


def _outcomes(steps: Sequence[Step], config: CaptionConfig, items: list[Item]) -> Iterator[Outcome]:
    """In rounds, each sized to the cluster as it is by then.

    The task of a lost node waits for a free core, and holds back all results behind it. That may
    last until its round ends, so rounds bound the work that is done but not yet saved.
    """
    import ray.data

    _configure(ray.data.DataContext.get_current())
    model = config.model
    captions = any(isinstance(step, CaptionStep) for step in steps)
    names = model.own_files() if captions else []
    files = {name: Path(model.folder or "", name).read_bytes() for name in names}
    secret = ray.remote(num_cpus=0)(lambda: secrets.token_bytes(32)).remote()
    sealer = Sealer(ray.get(secret))
    work = _with_model_in(steps, model.folder), config.pipeline
    spec = _WorkerSpec(_dump(work, sealer), files, threads=1)
    done = 0
    while done < len(items):
        resources = ray.cluster_resources()
        cpus = max(int(resources.get("CPU", 0)), 1)
        gpus = int(resources.get("GPU", 0)) if config.device.startswith(("auto", "cuda")) else 0
        # Never more than a node has, or the job would wait without end.
        largest = max(node["Resources"].get("memory", 0) for node in ray.nodes())
        memory = min(model.memory, largest) if captions else 0
        workers = gpus or min(cpus, max(int(resources["memory"] // memory), 1) if memory else cpus)
        # A GPU needs several cores to decode its photos, and a large model takes those left over.
        spec = replace(spec, threads=min(max(cpus // workers, 1), 8))
        share = items[done : done + workers * _TASKS_EACH * _MOST]
        try:
            yield from _round(
                spec, secret, share, workers, num_gpus=min(gpus, 1), memory=memory or None
            )
        except ray.exceptions.RayError as error:
            raise VeilcapError(f"the Ray job failed: {last_line(error)}") from None
        done += len(share)


def _round(
    spec: _WorkerSpec, secret: Any, items: list[Item], workers: int, **needs: Any
) -> Iterator[Outcome]:
    import ray.data

    size = max(math.ceil(len(items) / (workers * _TASKS_EACH)), _FEWEST)
    sealer = Sealer(ray.get(secret))
    tasks = [{"task": _dump(chunk, sealer)} for chunk in chunks(map(_portable, items), size)]
    results = ray.data.from_items(tasks, override_num_blocks=len(tasks)).map_batches(
        Worker,
        fn_constructor_args=([ray.put(spec), secret],),  # in a list, they stay references
        batch_size=None,
        compute=ray.data.ActorPoolStrategy(
            min_size=1, initial_size=min(workers, len(tasks)), max_size=len(tasks)
        ),
        num_cpus=1,
        **needs,
    )
    for batch in results.iter_batches(batch_size=None, prefetch_batches=0):
        for result in (_load(sealed, sealer) for sealed in batch["result"]):
            if isinstance(result, VeilcapError):
                raise result
            yield from result


def _configure(context: Any) -> None:
    context.execution_options.preserve_order = True
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    # Its console handler would put notices and tracebacks among our messages.
    logger = logging.getLogger("ray.data")
    logger.handlers = [h for h in logger.handlers if isinstance(h, logging.FileHandler)]


def _portable(item: Item) -> Item:
    """A worker has its own working folder."""
    if isinstance(source := item.content, Source) and isinstance(source.path, Path):
        return item._replace(content=replace(source, path=source.path.absolute()))
    return item
