"""From `--keywords` and `--vocabulary` to what chooses a picture's keywords."""

import hashlib
import json
import logging
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING

from veilcap.base.errors import FatalError
from veilcap.base.files import StrPath
from veilcap.models.keywords.choosing import (
    VERSION,
    WEIGHTS_FILE,
    BuiltInChooser,
    Chooser,
    OwnChooser,
)
from veilcap.models.keywords.embeddings import built_in_embeddings, embed_terms
from veilcap.models.keywords.sensitive import are_sensitive
from veilcap.models.keywords.terms import built_in_terms, read_terms

if TYPE_CHECKING:  # the light client has no models
    from veilcap.models.siglip.embedder import Embedder, LoadedEmbedder

log = logging.getLogger(__name__)

BUILT_IN = "built-in"  # as the name of a vocabulary


@dataclass(frozen=True, repr=False)
class Vocabulary:
    """Quick to make, since nothing is embedded until its `chooser` is used."""

    own_terms: tuple[str, ...] | None  # None for the built-in vocabulary
    embedder: "Embedder"
    runtime: tuple[str, str, str] = ("auto", "auto", "auto")

    @cached_property
    def identity(self) -> str:
        """Changes whenever a picture's keywords could. Outputs store it, so it is a hash."""
        own = sorted(self.own_terms or ())
        weights = hashlib.sha256(WEIGHTS_FILE.read_bytes()).hexdigest()
        parts = VERSION, weights, self.embedder.embedding_space, built_in_terms(), own
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:12]

    @cached_property
    def loaded_embedder(self) -> "LoadedEmbedder":
        """For the pictures, if the caption model does not embed them."""
        return self.embedder.load(*self.runtime)

    @cached_property
    def chooser(self) -> Chooser:
        embeddings = built_in_embeddings(self.embedder, self.runtime)
        built_in = BuiltInChooser(built_in_terms(), embeddings)
        if self.own_terms is None:
            return built_in
        terms = sorted(self.own_terms)
        embeddings = embed_terms(terms, self.embedder, self.runtime)
        is_sensitive = are_sensitive(terms, embeddings, built_in)
        reason = "could be a guess at a person's ethnicity, religion or health"
        if is_sensitive.all():
            raise FatalError(f"--vocabulary: each of its terms {reason}, so none can be given")
        if is_sensitive.any():
            left_out = "; ".join(compress(terms, is_sensitive))
            log.warning(f"warning: these terms are never given, since each {reason}: {left_out}")
        return OwnChooser(list(compress(terms, ~is_sensitive)), embeddings[~is_sensitive], built_in)


def open_vocabulary(
    name: StrPath | None,
    encoder_data: StrPath | None = None,
    runtime: tuple[str, str, str] = ("auto", "auto", "auto"),
) -> Vocabulary:
    """`name` is a file with one term on each line. "built-in" and None mean the built-in one."""
    from veilcap.models.siglip.embedder import Embedder

    terms = None if name is None or name == BUILT_IN else read_terms(Path(name))
    return Vocabulary(terms, Embedder.bundled(encoder_data), runtime)
