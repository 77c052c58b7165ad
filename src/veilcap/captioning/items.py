"""Inputs of any kind, each with the name that its result will bear."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from veilcap.ciphers import INPUT_SUFFIXES
from veilcap.ciphers.optical import SealedField
from veilcap.media.decoding import Photo
from veilcap.storage.finding import find_sources
from veilcap.storage.sources import Source

Inputs = Photo | SealedField | Iterable[Photo | SealedField]


class Item(NamedTuple):
    name: str
    content: Source | Photo | SealedField
    page: int = 1


def at_page(text: str, page: int) -> str:
    """A document's name or hash, made that of one page. PDF viewers take the same ending."""
    return text if page == 1 else f"{text}#page={page}"


def as_items(inputs: Inputs) -> list[Item]:
    """An item for each input, and for each file in a folder."""
    single = (str, os.PathLike, bytes, Image.Image, np.ndarray, SealedField)
    items: list[Item] = []
    for index, given in enumerate([inputs] if isinstance(inputs, single) else inputs):
        if isinstance(given, str | os.PathLike):
            items += [Item(s.name, s) for s in find_sources([given], INPUT_SUFFIXES)]
        else:
            items.append(Item(f"input {index}", given))
    return named_apart(items)


def items_of(sources: Iterable[Source]) -> list[Item]:
    return named_apart([Item(source.name, source) for source in sources])


def named_apart(items: Sequence[Item]) -> list[Item]:
    """Files that share a name go by their paths instead, so that results can be told apart."""
    counts = Counter(item.name for item in items)

    def apart(source: Source) -> Item:
        path = source.path
        return Item(path.as_posix() if isinstance(path, Path) else str(path), source)

    items = [
        apart(item.content) if counts[item.name] > 1 and isinstance(item.content, Source) else item
        for item in items
    ]
    counts = Counter(item.name for item in items)  # URLs may differ only in a hidden query
    return [
        Item(f"{item.name}#{number}", item.content)
        if counts[item.name] > 1 and isinstance(item.content, Source) and item.content.remote
        else item
        for number, item in enumerate(items, 1)
    ]
