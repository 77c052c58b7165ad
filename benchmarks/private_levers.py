"""What makes the private mode cheaper, and how near its smaller ring comes to overflow.

    python benchmarks/private_levers.py cost [--rounds 2]
    python benchmarks/private_levers.py range FOLDER...

`cost` pulls each lever alone on private-1, and exits 1 if `private` misses a target.
"""

import argparse
import pickle
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from machine import describe_machine
from private import load_pixels

from veilcap.base.progress import progress
from veilcap.base.threads import chunks
from veilcap.private import encoder, engine
from veilcap.private.decoder import Program
from veilcap.private.local import local_cluster
from veilcap.private.offer import Prepared

MOST_TIME, MOST_MEGABYTES = 0.5, 200


@dataclass
class Variant:
    program: Program
    receipts: bool = True
    max_pooling: bool = True

    def __setstate__(self, state):
        """A worker unpickles this before it makes its links."""
        vars(self).update(state)
        engine.RECEIPTS = self.receipts

    def __call__(self, *arguments):
        with patch.object(encoder, "pool", encoder.pool if self.max_pooling else every_other):
            return self.program(*arguments)


def every_other(_, maps, axis):
    return maps.take(range(0, maps.shape[axis], 2), axis)


def variants(model):
    """Only their cost means anything: some levers would need training to give a caption."""
    from veilcap.models.folder import StoredModel
    from veilcap.private.folding import fold

    def opened(name, ring=None):
        computation, offer = fold(StoredModel(name), ring)
        return pickle.loads(computation), offer

    (old, offer), (half, _) = (opened("private-1", x) for x in (encoder.FULL, encoder.HALF))
    new, its = opened(model)

    def row(program=old, *, receipts=True, max_pooling=True, **changes):
        computation = pickle.dumps(Variant(program, receipts, max_pooling))
        return Prepared(computation, offer.model_copy(update=changes))

    shorter = old._replace(decoder=replace(old.decoder, steps=its.steps))
    tokens, fewer = len(offer.vocabulary), len(its.vocabulary)
    cut = {
        name: x[tuple(slice(fewer if side == tokens else side) for side in x.shape)].copy()
        for name, x in old.decoder.weights.items()
    }
    reworded = old._replace(decoder=replace(old.decoder, weights=cut))
    return {
        "private-1, with no lever": row(),
        "Comparisons in a 32-bit ring": row(half),
        "No receipts": row(receipts=False),
        f"{its.size} px for {offer.size}": row(size=its.size),
        f"{its.steps} steps for {offer.steps}": row(shorter, steps=its.steps),
        f"{len(its.words):,} words for {len(offer.words):,}": row(reworded, words=its.words),
        "A stride for the max pooling (not taken)": row(max_pooling=False),
        "private-1, with the first two": row(half, receipts=False),
        its.model: Prepared(pickle.dumps(new), its),
    }


def cost(args):
    with ExitStack() as stack:
        rows = variants(args.model)
        clients = {name: stack.enter_context(local_cluster(x)) for name, x in rows.items()}
        seconds, traffic = {name: [] for name in rows}, {}
        with progress("timing", len(rows) * (args.rounds + 1), "request") as bar:
            for _ in range(args.rounds + 1):  # in the first, the servers compile
                for name, client in clients.items():
                    pixels, began = load_pixels(1, client.offer.size), time.perf_counter()
                    traffic[name] = np.sum(client.request(pixels).traffic, axis=0)
                    seconds[name].append(time.perf_counter() - began)
                    bar.update()
    best = {name: min(times[1:]) for name, times in seconds.items()}
    print(f"{describe_machine()}\n\n| Lever | Seconds | Ratio | MB | Messages |")
    print("| --- | ---: | ---: | ---: | ---: |")
    first, *_, today, last = rows
    for name, (messages, size) in traffic.items():
        ratio = best[name] / best[first]
        print(f"| {name} | {best[name]:.1f} | {ratio:.2f} | {size / 1e6:.0f} | {messages:,} |")
    print(f"\nTargets: a ratio of at most {MOST_TIME}, and {MOST_MEGABYTES} MB.")
    print(f"Against {today}, the ratio is {best[last] / best[today]:.2f}.")
    sys.exit(best[last] / best[first] > MOST_TIME or int(traffic[last][1]) / 1e6 > MOST_MEGABYTES)


def overflow(args):
    from veilcap.models.folder import StoredModel
    from veilcap.pictures.decoding import as_pixels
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
    costing.add_argument("--rounds", type=int, default=2)
    costing.set_defaults(run=cost)
    ranging.add_argument("folders", type=Path, nargs="+")
    ranging.set_defaults(run=overflow)
    args = parser.parse_args()
    args.run(args)


if __name__ == "__main__":
    main()
