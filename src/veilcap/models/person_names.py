"""Whether a few words are a person's name, by a logistic regression on their embedding."""

from functools import cache
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from veilcap.models.contract import Floats

NAME_CLASSIFIER = Path(__file__).with_suffix(".safetensors")  # see tools/name_classifier.py


@cache
def name_weights(embedding_space: str) -> Floats | None:
    """With the bias last. None if the classifier was not fitted in that space."""
    return load_file(NAME_CLASSIFIER).get(embedding_space)


def name_log_odds(embeddings: Floats, embedding_space: str) -> Floats:
    """(..., width) → (...). Without weights, nothing is a name."""
    weights = name_weights(embedding_space)
    if weights is None:
        return np.full(embeddings.shape[:-1], -np.inf, np.float32)
    return np.asarray(embeddings @ weights[:-1] + weights[-1])
