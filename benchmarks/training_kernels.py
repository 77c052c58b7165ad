"""What each hand-written training kernel saves of a whole run, against the plain torch call.

    python benchmarks/training_kernels.py FLICKR8K_FOLDER

A whole run is feature extraction and the recipe's epochs, with validation and checkpoints. Each is
timed on a share of the photos and scaled. The kernels take turns step by step, since a machine's
speed drifts by more than they save.
"""

import argparse
import itertools
import logging
import os
import statistics
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from unittest.mock import patch

import torch.nn.functional as F
from machine import describe_machine
from training import sample_of, time_epoch

from veilcap.datasets import read_dataset
from veilcap.models.backends.runtime import Runtime
from veilcap.models.encoder_decoder.decoders import attention, recurrent, transformer
from veilcap.training.loop import Trainer
from veilcap.training.recipe import load_recipe


def plain_linear(weight):
    return partial(F.linear, weight=weight)


def plain_dropout(module, inputs):
    return F.dropout(inputs, module.cut / 256, module.training)


PLAIN = {
    "step_linear": [(module, "step_linear", plain_linear) for module in (attention, recurrent)],
    "ByteDropout": [(transformer.ByteDropout, "forward", plain_dropout)],
}
RUNS = [("attention", "cpu", ["step_linear"]), ("fast", None, ["ByteDropout"])]


def time_steps(kernels, *run):
    """Each step's kernel that was left out, tokens and seconds; and the epoch's times."""
    turns, real, steps = itertools.cycle(kernels), Trainer.step, []

    def step(*arguments):
        with ExitStack() as patches:
            for owner, name, plain in PLAIN.get(kernel := next(turns), ()):
                patches.enter_context(patch.object(owner, name, plain))
            began = time.perf_counter()
            loss, tokens = real(*arguments)
        steps.append((kernel, tokens, time.perf_counter() - began))
        return loss, tokens

    with patch.object(Trainer, "step", step):
        return steps, time_epoch(*run)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--share", type=float, default=0.08, help="of the photos")
    parser.add_argument("--repeats", type=int, default=1)
    args = parser.parse_args()
    logging.disable()
    sample = sample_of(read_dataset(args.data), args.share)
    runtime = Runtime.choose("cpu", training=True)
    print(f"{describe_machine()}\n\n| Recipe | Kernel | Saved, of a step | Of a whole run |")
    print("| --- | --- | ---: | ---: |")
    for name, budget, kernels in RUNS:
        epochs = load_recipe(name, budget).training.epochs
        changes = {"training.epochs": 1, "data.min_count": 1, "encoder.int8": False}
        run = load_recipe(name, budget, changes), sample, runtime
        with tempfile.TemporaryDirectory() as cache:
            os.environ["VEILCAP_CACHE"] = cache
            cold, _ = time_epoch(*run)
            turns = [None, *kernels]  # rotated, so that each gets every batch
            orders = (turns[n:] + turns[:n] for n in range(len(turns)))
            rounds = [time_steps(order, *run) for order in orders for _ in range(args.repeats)]
        steps, (overhead, epoch) = rounds[-1]
        validation = epoch - sum(seconds for *_, seconds in steps)
        fixed = (cold - overhead + validation * epochs) / args.share + overhead * epochs
        tokens = sum(count for _, count, _ in steps) / args.share * epochs
        every = [step for steps, _ in rounds for step in steps]
        ours, *others = (
            tokens * statistics.median(s / count for k, count, s in every if k == kernel)
            for kernel in (None, *kernels)
        )
        for kernel, theirs in zip(kernels, others, strict=True):
            shares = f"{1 - ours / theirs:.0%} | {1 - (fixed + ours) / (fixed + theirs):.0%}"
            print(f"| {name}, {runtime.precision} | {kernel} | {shares} |", flush=True)


if __name__ == "__main__":
    main()
