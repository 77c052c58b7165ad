"""A split's examples and references, for training and for `evaluate`."""

import hashlib
import json
import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from veilcap.base.errors import VeilcapError
from veilcap.base.progress import progress
from veilcap.datasets.dataset import Dataset, Example
from veilcap.metrics import References
from veilcap.storage.sources import HEAD_BYTES, Source

log = logging.getLogger(__name__)


def take_split(dataset: Dataset, name: str, most: int = 0) -> list[Example]:
    """A split, or "all". With `most`, only that many of its first photos."""
    examples = list(dataset.examples) if name == "all" else dataset.split(name)
    if not examples:
        present = ", ".join(sorted({example.split for example in dataset.examples})) or "none"
        raise VeilcapError(f"{dataset.path}: has no photos in a {name} split (it has: {present})")
    return examples[: most or None]


def usable(
    examples: Sequence[Example], failures: Mapping[Source, VeilcapError]
) -> tuple[list[Example], dict[str, str]]:
    """The examples that the model can read, and why not for each of the others."""
    kept = [example for example in examples if example.source not in failures]
    if not kept:
        first = failures[examples[0].source]
        if len(examples) == 1:
            raise first
        raise type(first)(f"none of the {len(examples):,} files could be used. The first: {first}")
    for failure in failures.values():
        log.warning("skipped %s", failure)
    return kept, {source.name: str(failure) for source, failure in failures.items()}


def references_of(examples: Sequence[Example], for_scoring: Callable[[str], str]) -> References:
    """The captions as written: never through the vocabulary, where <unk> would match <unk>."""
    return References({e.id: list(map(for_scoring, e.captions)) for e in examples})


def digest_examples(examples: Sequence[Example], version: int = 2) -> str:
    """Of the captions and the files. Version 1 of runs and studies took only a file's start."""
    total = hashlib.sha256()
    with progress("checking files", len(examples), "file") as bar:
        for example in examples:
            source = example.source
            total.update(json.dumps([example.id, example.split, example.captions]).encode())
            with suppress(VeilcapError):  # named later, with the other unreadable files
                if version == 1:
                    total.update(b"%d " % source.length() + source.read(HEAD_BYTES))
                else:
                    total.update(source.digest().encode())
            bar.update()
    return total.hexdigest()
