"""Ten epochs of a 512-wide attention decoder on frozen ResNet-50: veilcap against the usual loop.

    python benchmarks/training.py FLICKR8K_FOLDER

The usual loop is that of most public captioners: fp32, the encoder run for every caption, and a
14 x 14 grid that is projected again at every word. A leaner form, which projects it once, is
shown too. All are timed on a few batches and scaled. Start-up, feature extraction,
validation and checkpoints count for veilcap alone. Exits 1 if it is not 40 times as fast.
"""

import argparse
import dataclasses
import logging
import multiprocessing
import os
import random
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import timm
import torch
import torch.nn.functional as F
from machine import describe_machine
from torch import nn

from veilcap.datasets import read_dataset
from veilcap.media.decoding import as_pixels
from veilcap.models.backends.runtime import Runtime
from veilcap.steps.pipeline import InputPipeline
from veilcap.text.vocabulary import END, PAD, START, Vocabulary
from veilcap.training.recipe import load_recipe
from veilcap.training.train import train_recipe

EPOCHS, WIDTH, CHANNELS, USUAL_BATCH, TARGET = 10, 512, 2048, 32, 40


class UsualDecoder(nn.Module):
    def __init__(self, words):
        super().__init__()
        self.embedding = nn.Embedding(words, WIDTH)
        self.first_state = nn.Linear(CHANNELS, 2 * WIDTH)
        self.keys, self.query = nn.Linear(CHANNELS, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.score, self.gate = nn.Linear(WIDTH, 1), nn.Linear(WIDTH, CHANNELS)
        self.cell = nn.LSTMCell(WIDTH + CHANNELS, WIDTH)
        self.to_logits = nn.Sequential(nn.Dropout(0.5), nn.Linear(WIDTH, words))

    def forward(self, grid, tokens, lean):
        """The loss of captions that are sorted by length, with finished rows left out."""
        hidden, cell = self.first_state(grid.mean(1)).chunk(2, dim=1)
        projected, words = self.keys(grid) if lean else None, self.embedding(tokens)
        loss, visits = 0, torch.zeros(grid.shape[:2])
        for step in range(tokens.shape[1] - 1):
            rows = int((tokens[:, step + 1] != PAD).sum())
            hidden, cell = hidden[:rows], cell[:rows]
            keys = projected[:rows] if lean else self.keys(grid[:rows])
            weights = self.score((keys + self.query(hidden)[:, None]).tanh()).softmax(1)
            context = (grid[:rows] * weights).sum(1) * self.gate(hidden).sigmoid()
            hidden, cell = self.cell(torch.cat([words[:rows, step], context], 1), (hidden, cell))
            loss += F.cross_entropy(
                self.to_logits(hidden), tokens[:rows, step + 1], reduction="sum"
            )
            visits = visits + F.pad(weights[..., 0], (0, 0, 0, len(grid) - rows))
        return loss / (tokens[:, 1:] != PAD).sum() + (1 - visits).square().mean()


def usual_seconds(training, size, batches, lean):
    pairs = [(example.source.path, text) for example in training for text in example.captions]
    vocabulary = Vocabulary.build(text for _, text in pairs)
    encoder, decoder = timm.create_model("resnet50").eval(), UsualDecoder(len(vocabulary))
    optimiser, generator, times = torch.optim.Adam(decoder.parameters(), 4e-4), random.Random(0), []
    for _ in range(batches + 1):
        began = time.perf_counter()
        rows = [(p, vocabulary.encode(text)) for p, text in generator.sample(pairs, USUAL_BATCH)]
        rows.sort(key=lambda row: -len(row[1]))
        photos = torch.stack([torch.tensor(as_pixels(path, size)) for path, _ in rows])
        tokens = [torch.tensor([START, *caption, END]) for _, caption in rows]
        with torch.no_grad():
            maps = encoder.forward_features(photos.permute(0, 3, 1, 2).contiguous() / 255)
        grid = F.adaptive_avg_pool2d(maps, 14).flatten(2).transpose(1, 2).contiguous()
        optimiser.zero_grad()
        decoder(grid, nn.utils.rnn.pad_sequence(tokens, True, PAD), lean).backward()
        optimiser.step()
        times.append(time.perf_counter() - began)
    return sum(times[1:]) / batches * len(pairs) / USUAL_BATCH * EPOCHS


def sample_of(dataset, share):
    training, dev = dataset.split("train"), dataset.split("dev")
    sample = [x for split in (training, dev) for x in split[: round(share * len(split))]]
    # The other photos' words keep the output layer at its real size.
    words = Vocabulary.build(text for example in training for text in example.captions).words
    extra = tuple(" ".join(words[start : start + 11]) for start in range(0, len(words), 11))
    for index, text in enumerate(extra):
        example = sample[index % round(share * len(training))]
        replaced = dataclasses.replace(example, captions=(*example.captions[1:], text))
        sample[sample.index(example)] = replaced
    return dataclasses.replace(dataset, examples=tuple(sample))


def time_epoch(recipe, dataset, runtime):
    """The seconds of a one-epoch run: outside its epoch, and inside."""
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        epoch = train_recipe(recipe, dataset, Path(folder), InputPipeline(), runtime).log[0][
            "seconds"
        ]
        return time.perf_counter() - began - epoch, epoch


def veilcap_seconds(dataset, recipe, runtime, share):
    """Runs on `share` of the photos from an empty cache, then again from the full one."""
    sample = sample_of(dataset, share)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["VEILCAP_CACHE"] = scratch
        (cold, first), (overhead, second) = (time_epoch(recipe, sample, runtime) for _ in "12")
    return {
        "feature extraction": (cold - overhead) / share,
        "training and validation": (first + second) / 2 / share * EPOCHS,
        "start-up and checkpoints": overhead * EPOCHS,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--batches", type=int, default=2, help="timed in the usual loop")
    parser.add_argument("--share", type=float, default=0.08, help="of the photos, for veilcap")
    parser.add_argument("--precision", default="auto", help="veilcap's")
    args = parser.parse_args()
    logging.disable()
    dataset, runtime = read_dataset(args.data), Runtime.choose("cpu", precision=args.precision)
    recipe = load_recipe("attention", "cpu", {"training.epochs": 1, "data.min_count": 1})
    parts = veilcap_seconds(dataset, recipe, runtime, args.share)
    os.environ["THP_MEM_ALLOC_ENABLE"] = "0"  # torch's default, which veilcap has changed
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        timed = partial(usual_seconds, dataset.split("train"), recipe.encoder.size, args.batches)
        usual, lean = process.map(timed, (False, True))
    ours = sum(parts.values())
    print(f"{describe_machine()}\n\n| {EPOCHS} epochs | Minutes |\n| --- | ---: |")
    print(f"| The usual loop | {usual / 60:,.0f} |\n| Its leaner form | {lean / 60:,.0f} |")
    print(f"| veilcap, {runtime.precision} | {ours / 60:.1f} |")
    for name, seconds in parts.items():
        print(f"| of which {name} | {seconds / 60:.1f} |")
    print(f"\nveilcap is {usual / ours:.1f} times as fast; the target is {TARGET}.")
    print(f"Against the leaner form: {lean / ours:.1f} times.")
    sys.exit(usual / ours < TARGET)


if __name__ == "__main__":
    main()
