"""What makes the private mode cheaper, and how near its smaller ring comes to overflow.

    python benchmarks/private_levers.py cost [--rounds 5]
    python benchmarks/private_levers.py range FOLDER...

`cost` pulls each lever alone on private-1, and exits 1 if `private` misses a target. Its times are
relative to the last release without the levers, which it takes from this repository's history.
"""

import argparse
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path
from statistics import median

import jax.numpy as jnp
import numpy as np
from machine import describe_machine
from private import load_pixels

from veilcap.base.progress import progress
from veilcap.base.threads import chunks
from veilcap.private import encoder, engine
from veilcap.private.decoder import Program
from veilcap.private.local import local_cluster, threads_each
from veilcap.private.offer import Prepared

MOST_TIME, MOST_MEGABYTES = 0.5, 200
RELEASE = "a76818b"
AS_RELEASED = """
import sys
import numpy as np
from veilcap.private.local import local_cluster
from veilcap.private.processes import prepare

with local_cluster(prepare("private-1")) as client:
    for _ in sys.stdin:
        pixels = np.zeros((1, client.offer.size, client.offer.size, 3))  # any photo costs the same
        print(*np.sum(client.request(pixels).traffic, axis=0), flush=True)
"""


@dataclass
class Variant:
    program: Program
    receipts: bool
    sliced: bool
    max_pooling: bool

    def __setstate__(self, state):
        """A worker unpickles this before it makes its links."""
        vars(self).update(state)
        engine.RECEIPTS = self.receipts
        if not self.sliced:
            encoder.relu = partial(in_spu, stock_relu)
            encoder.maximum = partial(in_spu, stock_maximum)
        if not self.max_pooling:
            encoder.pool = every_other

    def __call__(self, *arguments):
        return self.program(*arguments)


def in_spu(function, running, *maps):
    [result] = running.run(function, *(x.reshape(-1, 2) for x in maps))
    return np.asarray(result).reshape(maps[0].shape)


def stock_relu(values):
    return jnp.maximum(values, 0)


def stock_maximum(*values):
    return reduce(jnp.maximum, values)


def every_other(_, maps, axis):
    return maps.take(range(0, maps.shape[axis], 2), axis)


def variants(model):
    """Only their cost means anything: some levers would need training to give a caption."""
    from veilcap.models.encoder_decoder.folder import StoredModel
    from veilcap.private.folding import fold

    def opened(name, ring=None):
        computation, offer = fold(StoredModel(name), ring)
        return pickle.loads(computation), offer

    (old, offer), (half, _) = (opened("private-1", x) for x in (encoder.FULL, encoder.HALF))
    new, its = opened(model)

    def row(program=old, *, receipts=True, sliced=False, max_pooling=True, **changes):
        computation = pickle.dumps(Variant(program, receipts, sliced, max_pooling))
        return Prepared(computation, offer.model_copy(update=changes))

    shorter = old._replace(decoder=replace(old.decoder, steps=its.steps))
    tokens, fewer = len(offer.vocabulary), len(its.vocabulary)
    cut = {
        name: x[tuple(slice(fewer if side == tokens else side) for side in x.shape)].copy()
        for name, x in old.decoder.weights.items()
    }
    reworded = old._replace(decoder=replace(old.decoder, weights=cut))
    return {
        "private-1 today, with no lever": row(),
        "Comparisons in a 32-bit ring": row(half),
        "Comparisons of 64 values at once": row(sliced=True),
        "No receipts": row(receipts=False),
        f"{its.size} px for {offer.size}": row(size=its.size),
        f"{its.steps} steps for {offer.steps}": row(shorter, steps=its.steps),
        f"{len(its.words):,} words for {len(offer.words):,}": row(reworded, words=its.words),
        "A stride for the max pooling (not taken)": row(max_pooling=False),
        "private-1 today, with the first three": row(half, receipts=False, sliced=True),
        its.model: Prepared(pickle.dumps(new), its),
    }


@contextmanager
def released():
    """As `running`, for private-1 on that release's code, with as many threads as the others."""
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder, "release.tar")
        git = ["git", "archive", "--output", archive, RELEASE, "src"]
        subprocess.run(git, cwd=Path(__file__).parents[1], check=True)
        shutil.unpack_archive(archive, folder, filter="data")
        settings = {"PYTHONPATH": str(Path(folder, "src")), "OMP_NUM_THREADS": str(threads_each())}
        with subprocess.Popen(
            [sys.executable, "-c", AS_RELEASED],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | settings,
        ) as process:

            def request():
                print(file=process.stdin, flush=True)
                messages, size = map(int, process.stdout.readline().split())
                return messages, size

            yield request


@contextmanager
def running(prepared):
    """Gives a function that captions one photo, and returns the messages and their bytes."""
    with local_cluster(prepared) as client:
        pixels = load_pixels(1, client.offer.size)
        yield lambda: np.sum(client.request(pixels).traffic, axis=0).tolist()


def cost(args):
    with ExitStack() as stack:
        rows = {"private-1, as released": stack.enter_context(released())}
        rows |= {name: stack.enter_context(running(x)) for name, x in variants(args.model).items()}
        seconds, traffic = {name: [] for name in rows}, {}
        with progress("timing", len(rows) * (args.rounds + 1), "request") as bar:
            for _ in range(args.rounds + 1):  # in the first, the servers compile
                for name, request in rows.items():
                    began = time.perf_counter()
                    traffic[name] = request()
                    seconds[name].append(time.perf_counter() - began)
                    bar.update()
    usual = {name: median(times[1:]) for name, times in seconds.items()}
    print(f"{describe_machine()}; {threads_each()} for each server, in every row\n")
    print("| Lever | Seconds (range) | To the release | To no lever | MB | Messages |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    first, plain, *_, today, last = rows
    for name, (messages, size) in traffic.items():
        times, middle = seconds[name][1:], usual[name]
        print(
            f"| {name} | {middle:.1f} ({min(times):.1f} to {max(times):.1f}) "
            f"| {middle / usual[first]:.2f} | {middle / usual[plain]:.2f} "
            f"| {size / 1e6:.0f} | {messages:,} |"
        )
    print(f"\nTargets: at most {MOST_TIME} of the release's time, and {MOST_MEGABYTES} MB.")
    print(f"Against {today}, the ratio is {usual[last] / usual[today]:.2f}.")
    sys.exit(usual[last] / usual[first] > MOST_TIME or traffic[last][1] / 1e6 > MOST_MEGABYTES)


def overflow(args):
    from veilcap.media.decoding import as_pixels
    from veilcap.models.encoder_decoder.folder import StoredModel
    from veilcap.private.folding import largest_activation, probe_pictures

    model = StoredModel(args.model).model
    size, limit = model.description.encoder.size, encoder.HALF.largest
    print(f"| Pictures | Largest activation | Times below {limit:,} |\n| --- | ---: | ---: |")

    def row(name, batches):
        largest = max(largest_activation(model, np.stack(batch)) for batch in batches)
        print(f"| {name} | {largest:.1f} | {limit / largest:,.0f} |", flush=True)

    for name, pixels in probe_pictures(size).items():
        row(name, [[pixels]])
    for folder in args.folders:
        files = sorted(
            x for x in folder.rglob("*") if x.suffix.lower() in (".jpg", ".jpeg", ".png")
        )
        pixels = (as_pixels(file, size) / 255 for file in files)
        row(f"{len(files):,} of {folder.name}", chunks(pixels, 8))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="private")
    commands = parser.add_subparsers(required=True)
    costing, ranging = commands.add_parser("cost"), commands.add_parser("range")
    costing.add_argument("--rounds", type=int, default=5)
    costing.set_defaults(run=cost)
    ranging.add_argument("folders", type=Path, nargs="+")
    ranging.set_defaults(run=overflow)
    args = parser.parse_args()
    args.run(args)


if __name__ == "__main__":
    main()
