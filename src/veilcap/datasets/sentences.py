"""Sentences that have no photos, for a decoder to learn the language from."""

from pathlib import Path

from veilcap.base.errors import FormatError
from veilcap.datasets.layouts.listing import NoCaptionsError
from veilcap.datasets.options import ReadOptions
from veilcap.datasets.reading import read_dataset
from veilcap.media.formats import PHOTO_SUFFIXES
from veilcap.metrics.checks import MAX_CAPTION_CHARACTERS
from veilcap.text.reading import read_text


def read_sentences(path: Path, encoding: str | None = None) -> list[str]:
    """The captions of a data set in any layout, or the lines of a `.txt` that names no photos."""
    lines = read_text(path, encoding).split("\n") if path.suffix.lower() == ".txt" else []
    if not lines or any(suffix in line.lower() for line in lines[:9] for suffix in PHOTO_SUFFIXES):
        dataset = read_dataset(path, need_photos=False, options=ReadOptions(encoding=encoding))
        lines = [caption for example in dataset.examples for caption in example.captions]
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_CAPTION_CHARACTERS:
            raise FormatError(
                f"{path}, line {number}: past the limit of {MAX_CAPTION_CHARACTERS:,} characters"
            )
    if not (sentences := [" ".join(line.split()) for line in lines if line.strip()]):
        raise NoCaptionsError(f"{path}: there is no sentence in it")
    return sentences
