"""The default model's speed against `default-2` and `transformers`, and its memory.

    python benchmarks/default_speed.py PHOTO_FOLDER [--only earlier|speed|memory]

The folder holds a few dozen JPEG files. Sides take turns, and each one's best round counts.
Exits 1 if a target is missed.
"""

import argparse
import logging
import os
import sys
import tempfile
import time
from pathlib import Path

import torch
import transformers
from captioning import VEILCAP, peak_megabytes
from distinct import copies
from machine import describe_machine
from PIL import Image

import veilcap
from veilcap.models.backends.hardware import int8_weight_limit
from veilcap.models.contract import PROMPT
from veilcap.models.names import open_model

BATCH, ROUNDS = 8, 2


def earlier(photos):
    """From file to text, after start-up."""
    photos = photos[: 4 * BATCH]
    seconds = {veilcap.load(name, device="cpu"): [] for name in ("default", "default-2")}
    for captioner in seconds:
        captioner.caption(photos[:1])
    for captioner in [*seconds] * ROUNDS:
        started = time.perf_counter()
        captioner.caption(photos)
        seconds[captioner].append(time.perf_counter() - started)
    first, second = (len(photos) / min(times) for times in seconds.values())
    figure = f"{first:.2f} photos/s against {second:.2f}: {first / second:.2f} times"
    yield "Against `default-2`", figure, "≥ 2", first / second >= 2


def speed(photos):
    """From file to text. The other side has the same prompt, stops at its first full stop, and
    does none of SigLIP's work."""
    spec, captioner = open_model("default").spec, veilcap.load(device="cpu")
    network = transformers.AutoModelForImageTextToText.from_pretrained(
        spec.generator.folder(), dtype=torch.float32
    )
    processor = transformers.AutoProcessor.from_pretrained(
        spec.generator.repository, revision=spec.generator.revision
    )
    chat = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": PROMPT}]}]
    text = processor.apply_chat_template(chat, add_generation_prompt=True)
    stops = processor.tokenizer.convert_tokens_to_ids([".", spec.end_of_turn])
    photos = photos[: 2 * BATCH]

    def generate(beam, photos):
        for start in range(0, len(photos), BATCH):
            images = [[Image.open(x).convert("RGB")] for x in photos[start : start + BATCH]]
            sizes = {"do_image_splitting": False, "size": {"longest_edge": spec.size}}
            inputs = processor(images, [text] * len(images), return_tensors="pt", **sizes)
            network.generate(
                **inputs,
                num_beams=beam,
                max_new_tokens=spec.search.max_words,
                eos_token_id=stops,
                use_cache=True,
            )

    def ours(beam, photos):
        captioner.caption(photos, beam=beam)

    target = 3 if int8_weight_limit() == 127 else 1.7
    for beam in (spec.search.beam, 1):
        seconds = {ours: [], generate: []}
        for side in seconds:
            side(beam, photos[:1])
        for side in [*seconds] * ROUNDS:
            started = time.perf_counter()
            side(beam, photos)
            seconds[side].append(time.perf_counter() - started)
        first, second = (len(photos) / min(times) for times in seconds.values())
        figure = f"{first:.2f} photos/s against {second:.2f}: {first / second:.2f} times"
        yield f"Against `generate`, beam {beam}", figure, f"≥ {target}", first / second >= target


def memory(photos):
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["VEILCAP_CACHE"] = str(Path(scratch, "cache"))
        peaks = []
        for count in (1, 48, 240):  # the first finds the cache empty
            folder = copies(photos, Path(scratch, str(count)), count)
            peaks.append(peak_megabytes([*VEILCAP, "caption", folder, "--device", "cpu"]) / 1000)
    first, short, long = peaks
    yield "Peak memory of the first preparation", f"{first:.2f} GB", "≤ 6", first <= 6
    yield "Peak memory, 240 photos", f"{long:.2f} GB", "≤ 2.5", long <= 2.5
    yield "The same, against 48 photos", f"{long / short:.2f} times", "≤ 1.1", long / short <= 1.1


def main():
    measures = {"earlier": earlier, "speed": speed, "memory": memory}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path)
    parser.add_argument("--only", action="append", choices=measures)
    args = parser.parse_args()
    logging.disable()
    print(f"{describe_machine()}\n\n| Measure | Figure | Target |\n| --- | ---: | ---: |")
    missed = False
    for name in args.only or measures:
        for *cells, is_met in measures[name](sorted(args.photos.rglob("*.jpg"))):
            print(f"| {' | '.join(cells)} |", flush=True)
            missed |= not is_met
    sys.exit(missed)


if __name__ == "__main__":
    main()
