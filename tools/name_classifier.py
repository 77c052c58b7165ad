"""Fit the classifier by which search and quoting tell a person's name from other words.

    python tools/name_classifier.py

It is a logistic regression on the words' embedding. Run this again when the search model changes.
"""

import random
import tomllib
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from scipy.optimize import minimize
from scipy.special import expit

from veilcap.base.threads import chunks
from veilcap.models.person_names import NAME_CLASSIFIER
from veilcap.models.siglip.embedder import Embedder

WHOLE_NAMES, SINGLE_NAMES, TITLED_NAMES = 150, 70, 24
PENALTY = 0.003  # on the squared weights. The embeddings of short texts lie close together


def examples():
    """The names, and the other queries."""
    stored = tomllib.loads(Path(__file__).with_name("name_examples.toml").read_text("utf-8"))
    lists = {name: [x.strip() for x in text.split(",")] for name, text in stored.items()}
    draw, given, family = random.Random(0), lists["given"], lists["family"]
    names = [f"{draw.choice(given)} {draw.choice(family)}" for _ in range(WHOLE_NAMES)]
    names += draw.sample(given, SINGLE_NAMES)
    names += [f"{draw.choice(lists['titles'])} {x}" for x in draw.sample(given, TITLED_NAMES)]
    names += [x for x in draw.sample(family, SINGLE_NAMES // 2) if len(x) > 5]  # not Fox or Stone
    return names + lists["other_scripts"], lists["others"]


def fit(embeddings, is_name, penalty=PENALTY):
    """Returns the weights, and the bias after them."""
    inputs = np.pad(embeddings.astype(np.float64), ((0, 0), (0, 1)), constant_values=1)

    def loss(weights):
        logits = inputs @ weights
        value = (np.logaddexp(0, logits) - is_name * logits).sum() + penalty * weights @ weights
        return value, inputs.T @ (expit(logits) - is_name) + 2 * penalty * weights

    return minimize(loss, np.zeros(inputs.shape[1]), jac=True, method="L-BFGS-B").x


def main():
    names, others = examples()
    embedder = Embedder.bundled()
    loaded = embedder.load("cpu")
    embeddings = np.concatenate([loaded.embed_texts(x) for x in chunks(names + others, 8)])
    weights = fit(embeddings, np.arange(len(embeddings)) < len(names))
    save_file({embedder.embedding_space: weights.astype(np.float32)}, NAME_CLASSIFIER)


if __name__ == "__main__":
    main()
