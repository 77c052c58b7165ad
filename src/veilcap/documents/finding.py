"""Inputs of any kind, each with the name that its result will bear."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from veilcap.ciphers.contract import CipherKey
from veilcap.ciphers.optical import SealedField
from veilcap.documents.document import Content
from veilcap.documents.gathering import find_documents
from veilcap.documents.videos import Scan
from veilcap.media.decoding import Photo
from veilcap.storage.sources import Source
from veilcap.vault.locating import VaultLocator

Inputs = Photo | SealedField | Iterable[Photo | SealedField]


class Item(NamedTuple):
    """A part of a document that is not opened yet."""

    name: str
    content: Content
    page: int = 1
    known: Mapping[str, Any] | None = None  # the results of steps that ran earlier, by their names
    scan: Scan | None = None  # of a video, from an earlier pass


def as_items(inputs: Inputs, key: CipherKey | None = None, videos: bool = True) -> list[Item]:
    """An item for each input, and for each file in a folder, or in a vault that `key` opens."""
    locator = VaultLocator(key)
    single = (str, os.PathLike, bytes, Image.Image, np.ndarray, SealedField)
    items: list[Item] = []
    for index, given in enumerate([inputs] if isinstance(inputs, single) else inputs):
        if isinstance(given, str | os.PathLike):
            items += [Item(x.name, x) for x in find_documents(given, locator, key, videos)]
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
