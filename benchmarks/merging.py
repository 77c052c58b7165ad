"""What merging more or fewer patches does to the default model's speed and truth.

    python benchmarks/merging.py PICTURES COCO [--photos PHOTOS] [--strength S]...

Two patches merge if the cosine of their keys is within some distance of 1. A strength multiplies
the default model's distances, so 0 merges nothing and 1 is the default model. Truth is measured as
trust.py does, on its dev split, and captions are kept under --work. Speed is measured only if
PHOTOS, a folder of everyday JPEG files, is given.
"""

import argparse
import logging
import sys
import time
from dataclasses import replace
from pathlib import Path

from machine import describe_machine
from trust import captions_of, cider, coco_photos, names_class, share

from veilcap.documents.finding import as_items
from veilcap.models.names import open_model
from veilcap.models.smolvlm.spec import Merging
from veilcap.steps.caption import CaptionRunner
from veilcap.steps.config import CaptionConfig

sys.path.append(str(Path(__file__).parents[1] / "tools"))
import public_sets

STRENGTHS = (0, 1, 1.5, 2.5)
TIMED_PHOTOS = 32


def with_strength(strength):
    model = open_model("default")
    thresholds = [round(1 - strength * (1 - x), 4) for x in model.spec.merging.everyday]
    merging = Merging(everyday=thresholds, with_print=model.spec.merging.with_print)
    return replace(
        model, spec=model.spec.model_copy(update={"merging": merging if strength else None})
    )


def truth(model, coco, objects, work):
    records = captions_of(model, "auto", [*coco, *objects], work)
    named, _ = share(names_class(records[file]["caption"], name) for file, name in objects.items())
    return f"{cider(records, coco):.1f} | {named:.0f}%"


def photos_per_second(model, folder):
    items = as_items(sorted(folder.rglob("*.jpg"))[:TIMED_PHOTOS])
    runner = CaptionRunner(CaptionConfig(model, device="cpu"))
    list(runner.run(items[:1]))
    started = time.perf_counter()
    list(runner.run(items))
    return len(items) / (time.perf_counter() - started)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pictures", type=Path)
    parser.add_argument("coco", type=Path)
    parser.add_argument("--photos", type=Path)
    parser.add_argument("--strength", type=float, action="append")
    parser.add_argument("--work", type=Path, default=Path("runs/trust"))
    args = parser.parse_args()
    logging.disable()
    args.work.mkdir(parents=True, exist_ok=True)
    coco, objects = coco_photos(args.coco), public_sets.objects(args.pictures.resolve(), "dev")

    print(f"{describe_machine()}\n\n| Strength | CIDEr on COCO photos | Objects named | Photos/s |")
    print("| ---: | ---: | ---: | ---: |")
    for strength in args.strength or STRENGTHS:
        model = with_strength(strength)
        scores = truth(model, coco, objects, args.work)
        speed = f"{photos_per_second(model, args.photos):.2f}" if args.photos else ""
        print(f"| {strength:g} | {scores} | {speed} |", flush=True)


if __name__ == "__main__":
    main()
