"""Caption the public sets with the default model, for smaller models to learn from.

    python tools/label.py PICTURES --not-in COCO_SAMPLE [-o labels/default-3.jsonl]

PICTURES holds the checkouts that public_sets.py lists. Stop it at any time: the same command
goes on. Pictures that an earlier model has labelled come last.
"""

import argparse
import json
import logging
from pathlib import Path

from public_sets import in_order

from veilcap.documents.finding import Item
from veilcap.models.names import open_model
from veilcap.steps.caption import CaptionRunner
from veilcap.steps.config import CaptionConfig
from veilcap.steps.reporting import reported
from veilcap.storage.sources import Source

MODEL = "default-3"


def finished(output):
    """The labels that `output` has. A line that a kill cut short is dropped."""
    data = output.read_bytes() if output.exists() else b""
    with output.open("ab") as file:
        file.truncate(end := data.rfind(b"\n") + 1)
    return {(x["source"], x["path"]) for x in map(json.loads, data[:end].splitlines())}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pictures", type=Path)
    parser.add_argument("--not-in", type=Path, required=True, help="COCO photos kept for scoring")
    parser.add_argument("-o", "--output", type=Path, default=Path(f"labels/{MODEL}.jsonl"))
    args = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    pictures, done = in_order(args.pictures, args.not_in), finished(args.output)
    earlier = set().union(*map(finished, args.output.parent.glob("*.jsonl")))
    todo = sorted((key for key in pictures if key not in done), key=earlier.__contains__)
    print(f"{len(todo):,} of {len(pictures):,} pictures are left.", flush=True)
    items = [Item("/".join(key), Source(key[1], pictures[key])) for key in todo]
    outcomes = reported(
        CaptionRunner(CaptionConfig(open_model(MODEL), may_quote=False)).run(items),
        len(items),
        False,
    )
    with args.output.open("a", encoding="utf-8", buffering=1) as output:
        for (source, path), outcome in zip(todo, outcomes, strict=True):
            if (caption := outcome.caption).error is None:
                label = {
                    "source": source,
                    "path": path,
                    "sha256": outcome.digest,
                    "caption": caption.caption,
                    "confidence": round(caption.confidence, 3),
                    "uncertain": caption.uncertain,
                    "model_labelled_by": MODEL,
                }
                output.write(json.dumps(label) + "\n")


if __name__ == "__main__":
    main()
