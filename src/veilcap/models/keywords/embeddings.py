"""The embeddings of terms. The built-in ones come with veilcap, and any others are cached."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from veilcap.base.files import cache_folder, write_atomic
from veilcap.base.progress import progress
from veilcap.base.sealing import InvalidTag, Sealer
from veilcap.models.contract import Floats, unit
from veilcap.models.keywords.terms import built_in_terms

if TYPE_CHECKING:  # the light client has no models
    from veilcap.models.siglip.embedder import Embedder

BUNDLED_FILE = Path(__file__).with_name("embeddings.npz")
_STORED = np.dtype("<f2")
_FEWEST_IN_GROUP = 32


def built_in_embeddings(embedder: "Embedder", runtime: tuple[str, str, str]) -> Floats:
    """(terms, width), in the order of `built_in_terms`."""
    texts = [term.text for term in built_in_terms()]
    with np.load(BUNDLED_FILE) as stored:
        if stored["made_from"].tobytes() == _digest("bundled", embedder, texts):
            return unit(stored["centre"] + stored["steps"][:, None] * stored["offsets"])
    return embed_terms(texts, embedder, runtime)


def save_built_in(embeddings: Floats, embedder: "Embedder") -> None:
    """In eight bits. Texts' embeddings lie close together, so only their offsets are rounded."""
    centre = embeddings.mean(axis=0)
    steps = np.abs(embeddings - centre).max(axis=1) / 127
    offsets = np.round((embeddings - centre) / steps[:, None]).astype(np.int8)
    digest = _digest("bundled", embedder, [term.text for term in built_in_terms()])
    made_from = np.frombuffer(digest, np.uint8)
    np.savez_compressed(
        BUNDLED_FILE, made_from=made_from, centre=centre, steps=steps, offsets=offsets
    )


def embed_terms(
    texts: Sequence[str], embedder: "Embedder", runtime: tuple[str, str, str]
) -> Floats:
    """(texts, width). The model is loaded only if the cache lacks some."""
    model = cache(lambda: embedder.load(*runtime))
    found: dict[str, Floats] = {}
    with progress("Reading the vocabulary", len(texts), "term") as bar:
        for group in _groups(texts):
            entry = _CacheEntry(embedder, group)
            if (data := entry.read()) is None:
                data = model().embed_texts(group).astype(_STORED).tobytes()
                entry.write(data)
            rows = np.frombuffer(data, _STORED).reshape(len(group), -1).astype(np.float32)
            found.update(zip(group, rows, strict=True))
            bar.update(len(group))
    return unit(np.array([found[text] for text in texts]))


class _CacheEntry:
    """An embedding gives its word away, so each entry is sealed with a key made from its terms."""

    def __init__(self, embedder: "Embedder", texts: Sequence[str]) -> None:
        self._name = _digest("name", embedder, texts).hex()[:32]
        self._sealer = Sealer(_digest("key", embedder, texts))

    def read(self) -> bytes | None:
        with suppress(OSError, ValueError, InvalidTag):
            return self._sealer.open((cache_folder("vocabularies") / self._name).read_bytes())
        return None

    def write(self, data: bytes) -> None:
        with suppress(OSError):  # a home folder that cannot be written
            file = cache_folder("vocabularies") / self._name
            write_atomic(file, self._sealer.seal(data), overwrite=True, private=True)


def _groups(texts: Sequence[str]) -> Iterator[list[str]]:
    """They end where a term's hash says so, so that an edit of a list changes few of them.

    Only a short list has a small group, since whoever guesses all of a group can confirm it.
    """
    ordered, start = sorted(texts), 0
    for end, text in enumerate(ordered, 1):
        is_large_enough = min(end - start, len(ordered) - end) >= _FEWEST_IN_GROUP
        if is_large_enough and hashlib.sha256(text.encode()).digest()[0] < 16:
            yield ordered[start:end]
            start = end
    yield ordered[start:]


def _digest(purpose: str, embedder: "Embedder", texts: Sequence[str]) -> bytes:
    return hashlib.sha256(json.dumps([purpose, embedder.embedding_space, texts]).encode()).digest()
