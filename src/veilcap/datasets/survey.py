"""What `veilcap data` shows: a data set with every photo opened, counted and compared."""

import hashlib
import os
import statistics
from collections import Counter
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

from veilcap.base.errors import VeilcapError
from veilcap.base.files import StrPath
from veilcap.base.progress import progress
from veilcap.base.threads import prefetch
from veilcap.base.wording import counted
from veilcap.ciphers import OPTICAL, as_key, cipher_of, unsealed
from veilcap.ciphers.array_cipher import ArrayCipher
from veilcap.ciphers.contract import CipherKey
from veilcap.datasets.dataset import SPLITS, Dataset, Example, Kind, Problem, summarise
from veilcap.datasets.options import ReadOptions
from veilcap.datasets.reading import gather
from veilcap.media.decoding import Picture, as_pixels
from veilcap.text.printing import printable_lines
from veilcap.text.vocabulary import Unit, Vocabulary

MIN_COUNT = 3
LOW_COVERAGE = 0.9

# These leave nothing out by accident, so they are shown without failing the command.
_HARMLESS = (Kind.NO_CAPTION, Kind.NO_SPLIT, Kind.DUPLICATE)


@dataclass(frozen=True)
class Survey:
    """What a data set holds, and what is wrong with it. Read it with `to_json` or `to_text`."""

    dataset: Dataset  # without the photos that cannot be read
    inputs: dict[str, int]  # by kind: photos, or ciphertexts under one key
    unit: Unit
    lengths: dict[str, float]  # of captions, in that unit
    vocabulary: int
    coverage: dict[str, float]  # for each split, the share of its tokens in the vocabulary

    @property
    def has_failures(self) -> bool:
        """Whether no photo is usable, or some problem is not a harmless one."""
        problems = self.dataset.problems
        return not self.dataset.examples or any(p.kind not in _HARMLESS for p in problems)

    def to_json(self) -> dict[str, Any]:
        """Return the figures and every problem, as `veilcap data --json` prints them."""
        dataset = self.dataset
        return {
            "path": str(dataset.path),
            "layout": dataset.layout,
            "files": dataset.files,
            "images": len(dataset.examples),
            "captions": sum(len(example.captions) for example in dataset.examples),
            "listed": dict(zip(("images", "captions"), dataset.listed, strict=True)),
            "splits": {split: len(dataset.split(split)) for split in SPLITS},
            "seeded": dataset.seeded,
            "inputs": self.inputs,
            "caption_length": {"unit": self.unit, **self.lengths},
            "vocabulary": {
                "size": self.vocabulary,
                "min_count": MIN_COUNT,
                "coverage": self.coverage,
            },
            "problems": [asdict(problem) for problem in dataset.problems],
            "notices": dataset.notices,
        }

    def to_text(self) -> str:
        """Return the summary that `veilcap data` prints."""
        dataset, facts = self.dataset, self.to_json()
        splits = (
            f"{split} {count:,}{' (seeded)' * (split in dataset.seeded)}"
            for split, count in facts["splits"].items()
        )
        rows = {
            "Layout": dataset.layout,
            "Files": ", ".join(dataset.files),
            "Images": f"{facts['images']:,} usable of {dataset.listed[0]:,} listed",
            "Captions": f"{facts['captions']:,} usable of {dataset.listed[1]:,} listed",
            "Splits": ", ".join(splits),
            "Inputs": ", ".join(f"{count:,} {kind}" for kind, count in self.inputs.items()),
            f"{self.unit.capitalize()}s": ", ".join(f"{k} {v:g}" for k, v in self.lengths.items()),
            "Vocabulary": f"{counted(self.vocabulary, self.unit)} seen {MIN_COUNT} times or more",
            "Coverage": ", ".join(f"{split} {share:.1%}" for split, share in self.coverage.items()),
            "Problems": f"{len(dataset.problems):,}" if dataset.problems else "none",
        }
        lines = [f"{label:<12}{value}" for label, value in rows.items() if value]
        lines += (f"  {line}" for line in summarise(dataset.problems, each=10))
        lines += (f"Note: {notice}" for notice in dataset.notices)
        return "\n".join(map(printable_lines, lines))


def survey_dataset(
    path: StrPath,
    *,
    images: StrPath | None = None,
    read: ReadOptions | None = None,
    key: CipherKey | StrPath | None = None,
) -> Survey:
    """Read a data set as training would, and open every photo or ciphertext in it."""
    loaded = as_key(key)
    dataset = gather(path, images, need_photos=True, options=read or ReadOptions(), key=loaded)
    dataset, inputs = _open_all(dataset, loaded)
    notices = []
    if len(inputs) > 1:
        notices.append("the inputs are of several kinds or keys, but one model reads only one")

    captions = {s: [text for e in dataset.split(s) for text in e.captions] for s in SPLITS}
    unit = _unit([text for texts in captions.values() for text in texts])
    if unit == "character":
        notices.append("the captions have few spaces: train with --set data.unit=character")
    vocabulary = Vocabulary.build(captions["train"], MIN_COUNT, unit)
    lengths = []
    coverage: dict[str, float] = {}
    for split, texts in captions.items():
        counts: Counter[str] = Counter()
        for tokens in map(vocabulary.split, texts):
            lengths.append(len(tokens))
            counts.update(tokens)
        if counts and captions["train"]:
            known = sum(count for token, count in counts.items() if token in vocabulary)
            coverage[split] = round(known / counts.total(), 4)
    if low := [split for split, share in coverage.items() if share < LOW_COVERAGE]:
        notices.append(
            f"{1 - coverage[low[-1]]:.0%} of the {unit}s in {low[-1]} are unknown to the "
            "vocabulary. Add captions, or train with --set data.min_count=1."
        )
    dataset = replace(dataset, notices=(*dataset.notices, *notices))
    return Survey(dataset, inputs, unit, _spread(lengths), len(vocabulary.words), coverage)


def _open_all(dataset: Dataset, key: CipherKey | None) -> tuple[Dataset, dict[str, int]]:
    usable, problems = [], list(dataset.problems)
    kinds: Counter[str] = Counter()
    first: dict[bytes, Example] = {}
    # Decoders release the GIL. Each thread holds one whole photo, so there are few.
    opened = prefetch(partial(_open, key), dataset.examples, min(4, os.cpu_count() or 1), queued=4)
    with progress("Opening", len(dataset.examples), "photo") as bar:
        for example, result in opened:
            bar.update()
            name = example.source.name
            try:
                kind, digest = result()
            except VeilcapError as error:
                problems.append(Problem(Kind.UNREADABLE_PHOTO, name, str(error)))
                continue
            usable.append(example)
            kinds[kind] += 1
            if (twin := first.setdefault(digest, example)).split != example.split:
                message = (
                    f"{name} ({example.split}) is the same picture as {twin.source.name} "
                    f"({twin.split})"
                )
                problems.append(Problem(Kind.DUPLICATE, name, message))
    return replace(dataset, examples=tuple(usable), problems=tuple(problems)), dict(kinds)


def _open(key: CipherKey | None, example: Example) -> tuple[str, bytes]:
    """The kind of input, and a digest of its content that metadata does not change."""
    source = unsealed(example.source.loaded(), key)
    named_so = example.source.size is None and source.path.suffix == OPTICAL.suffix
    content: Picture
    if isinstance(cipher := cipher_of(source) or (OPTICAL if named_so else None), ArrayCipher):
        kind = f"ciphertexts under key {cipher.read_header(source).key_id}"
        content = cipher.read(source).array
    else:
        kind, content = "photos", as_pixels(source)
    digest = hashlib.sha256(repr(content.shape).encode())
    digest.update(content.data)
    return kind, digest.digest()


def _unit(captions: list[str]) -> Unit:
    """Characters for a language that is written without spaces, such as Chinese or Thai."""
    sample = captions[:1000]
    unspaced = sum(
        not text.isascii() and len(text) > 6 and text.count(" ") < len(text) / 20 for text in sample
    )
    return "character" if 2 * unspaced > len(sample) else "word"


def _spread(lengths: list[int]) -> dict[str, float]:
    if not lengths:
        return {}
    return {
        "min": min(lengths),
        "median": statistics.median(lengths),
        "mean": round(statistics.fmean(lengths), 1),
        "max": max(lengths),
    }
