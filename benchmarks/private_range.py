"""How near the private mode's smaller ring comes to overflow.

python benchmarks/private_range.py FOLDER... [--model M]
"""

import argparse
from pathlib import Path

import numpy as np

from veilcap.base.threads import chunks
from veilcap.media.decoding import as_pixels
from veilcap.models.encoder_decoder.folder import StoredModel
from veilcap.private.encoder import HALF
from veilcap.private.folding import largest_activation, probe_pictures

SUFFIXES = (".jpg", ".jpeg", ".png")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--model", default="private")
    args = parser.parse_args()
    model = StoredModel(args.model).model
    size, limit = model.description.encoder.size, HALF.largest
    print(f"| Pictures | Largest activation | Times below {limit:,} |\n| --- | ---: | ---: |")

    def print_row(name, batches):
        largest = max(largest_activation(model, np.stack(batch)) for batch in batches)
        print(f"| {name} | {largest:.1f} | {limit / largest:,.0f} |", flush=True)

    for name, pixels in probe_pictures(size).items():
        print_row(name, [[pixels]])
    for folder in args.folders:
        files = sorted(file for file in folder.rglob("*") if file.suffix.lower() in SUFFIXES)
        pixels = (as_pixels(file, size) / 255 for file in files)
        print_row(f"{len(files):,} of {folder.name}", chunks(pixels, 8))


if __name__ == "__main__":
    main()
