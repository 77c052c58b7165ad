"""SigLIP 2, which puts pictures and sentences in one space."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from veilcap.media.decoding import Pixels, as_pixels, as_planes
from veilcap.models.smolvlm.networks import Floats, Towers
from veilcap.models.smolvlm.spec import Spec


class Matcher:
    """Embeddings have unit length, so their products are cosines."""

    def __init__(self, spec: Spec, networks: Towers, data: Path | None) -> None:
        from sentencepiece import SentencePieceProcessor

        self._spec, self._networks = spec, networks
        self._tokenizer = SentencePieceProcessor(str(spec.matcher.file("tokenizer.model", data)))

    def pictures(self, pictures: Sequence[Pixels]) -> Floats:
        return _unit(self._networks.embed_pictures(as_batch(pictures, self._spec.matcher_size)))

    def texts(self, texts: Sequence[str]) -> Floats:
        # It was trained on lower case, padded to the full length.
        tokenizer, length = self._tokenizer, self._spec.matcher_tokens
        tokens = np.full((len(texts), length), tokenizer.pad_id())
        for row, text in zip(tokens, texts, strict=True):
            ids = [*tokenizer.encode(text.lower())[: length - 1], tokenizer.eos_id()]
            row[: len(ids)] = ids
        return _unit(self._networks.embed_texts(tokens))


def as_batch(pictures: Sequence[Pixels], size: int) -> Floats:
    """(photos, 3, size, size) in -1 to 1."""
    return np.stack([as_planes(as_pixels(picture, size)) * 2 - 1 for picture in pictures])


def _unit(rows: Floats) -> Floats:
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True), np.float32)
