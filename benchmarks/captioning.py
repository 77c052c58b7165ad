"""The bundled models' speed and memory, each as a ratio to something measured in the same run.

    python benchmarks/captioning.py PHOTO_FOLDER [--only NAME]...

The folder holds a few dozen JPEG files. Sides take
turns, and each one's best round counts. Exits 1 if a target is missed.
"""

import argparse
import logging
import math
import multiprocessing
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import timm
import torch
import transformers
from distinct import copies
from machine import describe_machine
from PIL import Image

import veilcap
from veilcap.base.threads import chunks
from veilcap.media.decoding import as_pixels
from veilcap.models.backends.hardware import has_bf16
from veilcap.models.backends.runtime import Runtime
from veilcap.models.encoder_decoder.folder import StoredModel
from veilcap.models.encoder_decoder.frozen_encoder import FrozenEncoder

BATCH, SIZE, ROUNDS = 16, 224, 3
SHARES = {"balanced": 0.9, "fast": 0.85}  # of its encoder's speed, that each must keep
VEILCAP = [sys.executable, "-m", "veilcap"]


def best_seconds(jobs, rounds=ROUNDS):
    times = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            began = time.perf_counter()
            job()
            times[name].append(time.perf_counter() - began)
    return {name: min(seconds) for name, seconds in times.items()}


def repeated(photos, number):
    """Files that last until the benchmark ends."""
    return sorted(copies(photos, Path(tempfile.mkdtemp()), number).iterdir())


def planes(photos, size=SIZE):
    return [
        np.ascontiguousarray(as_pixels(x, size).transpose(2, 0, 1)) / np.float32(255)
        for x in photos
    ]


def encoder_forms(model, photos):
    """The encoder alone on decoded photos, in each form that could be the fastest."""
    stored, forms = StoredModel(model), {}
    inputs = planes(photos, stored.description.encoder.size)
    choices = [("onnx", "int8"), ("torch", "bf16") if has_bf16("cpu") else ("onnx", "fp32")]
    for backend, precision in choices:
        runtime = Runtime("cpu", backend, precision)
        encoder = FrozenEncoder(
            stored.description.encoder_spec, lambda: stored.model.encoder, runtime
        )
        encoder.prepare()

        def run(encoder=encoder, on_onnx=backend == "onnx"):
            with ThreadPoolExecutor(encoder.workers if on_onnx else 1) as pool:
                list(pool.map(encoder, chunks(inputs, 1 if on_onnx else BATCH)))

        forms[f"{backend} {precision}"] = run
    return forms


def with_transformers(photos, length):
    """Random weights of `balanced`'s sizes, which cost the same as trained ones."""
    stored = StoredModel("balanced")
    sizes = stored.description.decoder
    decoder = transformers.BartConfig(
        vocab_size=len(stored.vocabulary),
        d_model=sizes.width,
        decoder_layers=sizes.layers,
        decoder_attention_heads=sizes.heads,
        decoder_ffn_dim=sizes.feed_forward,
        is_decoder=True,
        add_cross_attention=True,
    )
    model = transformers.VisionEncoderDecoderModel(
        encoder=transformers.SiglipVisionModel(transformers.SiglipVisionConfig()),
        decoder=transformers.BartForCausalLM(decoder),
    ).eval()
    options = {"num_beams": 3, "min_new_tokens": length, "max_new_tokens": length}

    def run():
        for batch in chunks(photos, BATCH):
            pixels = torch.from_numpy(np.stack(planes(batch)))
            ids = model.generate(pixels, decoder_start_token_id=1, pad_token_id=0, **options)
            list(map(stored.vocabulary.decode, ids.tolist()))

    return run


def throughput(model, photos):
    captioner = veilcap.load(model, device="cpu")
    words = statistics.mean(len(x.caption.split()) for x in captioner.caption(photos))
    if model == "balanced":
        label, target = "`transformers` in fp32", 3
        rival = with_transformers(photos, round(words) + 1)
    else:
        label, target = "eager fp32 ResNet-50 alone", 3.5
        resnet, inputs = (
            timm.create_model("resnet50").eval(),
            torch.from_numpy(np.stack(planes(photos))),
        )

        def rival():
            with torch.inference_mode():
                list(map(resnet, inputs.split(8)))

    # The quick sides repeat the photos, so that a round is long enough to time.
    many = repeated(photos, len(photos) * (3 if model == "balanced" else 8))
    forms = encoder_forms(model, photos)
    rate = {name: len(photos) / x for name, x in best_seconds({"rival": rival} | forms, 2).items()}
    fastest = max(forms, key=rate.get)
    alone = encoder_forms(model, many)[fastest]
    seconds = best_seconds({"job": lambda: captioner.caption(many), fastest: alone})
    rate |= {name: len(many) / value for name, value in seconds.items()}
    for other, name, least in (
        (label, "rival", target),
        (f"its encoder alone, {fastest}", fastest, SHARES[model]),
    ):
        yield f"`{model}` against {other}", rate["job"], rate[name], "photos/s", least, math.inf


def all_models(photos):
    """Each one's speed, and that of `balanced` as a multiple of it."""
    counts = {"default": 8, "balanced": 48, "fast": 192, "private": 96}
    jobs = {}
    for name, count in counts.items():
        (captioner := veilcap.load(name, device="cpu")).caption(photos[0])
        jobs[name] = partial(captioner.caption, repeated(photos, count))
    rates = {name: counts[name] / seconds for name, seconds in best_seconds(jobs, 2).items()}
    for name in ("default", "fast", "private"):
        least = 20 if name == "default" else 0
        label = f"`balanced` against `{name}`"
        yield label, rates["balanced"], rates[name], "photos/s", least, math.inf


def loading(photos):
    with tempfile.TemporaryDirectory() as scratch:
        large = [Path(scratch, f"{index}.jpg") for index in range(6)]
        for index, path in enumerate(
            large
        ):  # mosaics, since an enlarged photo has too little detail
            sheet = Image.new("RGB", (4000, 3000))
            for tile in range(16):
                with Image.open(photos[(index + tile) % len(photos)]) as image:
                    sheet.paste(image.resize((1000, 750)), (tile % 4 * 1000, tile // 4 * 750))
            sheet.save(path, quality=90)

        def plainly():
            for path in large:
                with Image.open(path) as image:
                    image.convert("RGB").resize((SIZE, SIZE), Image.Resampling.BILINEAR)

        seconds = best_seconds(
            {"ours": lambda: [as_pixels(x, SIZE) for x in large], "plain": plainly}
        )
    rates = (len(large) / value for value in seconds.values())
    yield "Loading 12-megapixel JPEGs against plain Pillow", *rates, "photos/s", 3, math.inf


def peak_megabytes(command):
    """Through a small go-between, since a child's peak starts from its parent's size."""
    wrapper = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=-3); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    peak = int(subprocess.check_output([sys.executable, "-c", wrapper, *command]))
    return peak / (1e6 if sys.platform == "darwin" else 1e3)


def start_up(photos):
    def running(*command):
        return lambda: subprocess.run(command, check=True, capture_output=True)

    ours = running(*VEILCAP, "caption", photos[0], "--model", "fast")
    seconds = best_seconds({"ours": ours, "timm": running(sys.executable, "-c", "import timm")})
    yield "One photo with `fast`, new process, against `import timm`", *seconds.values(), "s", 0, 1


def memory(photos):
    peaks = []
    for count in (10_000, 1000):
        with tempfile.TemporaryDirectory() as scratch:
            copies(photos, Path(scratch), count, (160, 120))
            peaks.append(peak_megabytes([*VEILCAP, "caption", scratch, "--model", "fast"]))
    yield "Peak memory of `fast`, 10,000 photos against 1,000", *peaks, "MB", 0, 1.1


MEASURES = {
    "balanced": lambda photos: throughput("balanced", photos),
    "fast": lambda photos: throughput("fast", photos),
    "models": all_models,
    "loading": loading,
    "start-up": start_up,
    "memory": memory,
}


def measure(name, photos):
    logging.disable()
    with tempfile.TemporaryDirectory() as tempfile.tempdir:
        return list(MEASURES[name](photos))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path)
    parser.add_argument("--only", action="append", choices=MEASURES)
    args = parser.parse_args()
    logging.disable()
    photos, missed = sorted(args.photos.rglob("*.jpg")), False
    veilcap.load("fast", device="cpu").caption(photos[0])  # warms the cache
    print(f"{describe_machine()}\n\n| Measure | veilcap | The other | Ratio | Target |")
    print("| --- | ---: | ---: | ---: | ---: |")
    for name in args.only or MEASURES:
        # A process each, so that none inherits the memory that another has freed.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            rows = process.submit(measure, name, photos).result()
        for label, ours, theirs, unit, least, most in rows:
            target = f"≥ {least}" if least else f"≤ {most}" if most < math.inf else ""
            missed |= not least <= ours / theirs <= most
            cells = f"{ours:.3g} {unit} | {theirs:.3g} {unit} | {ours / theirs:.2f} | {target}"
            print(f"| {label} | {cells} |", flush=True)
    sys.exit(missed)


if __name__ == "__main__":
    main()
