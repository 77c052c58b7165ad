"""Fit the weights by which keywords are chosen, after a change to their features.

    python tools/keyword_weights.py PICTURES

It is a logistic regression on keyword_labels.jsonl, in which a model has marked the candidate
keywords of 200 dev pictures of benchmarks/keywords.py as right or wrong. It writes weights.npy, and
prints what each threshold would give on dev, with the right keywords cross-validated.
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np
from name_classifier import fit

from veilcap.models.keywords.choosing import WEIGHTS_FILE
from veilcap.models.keywords.embeddings import built_in_embeddings
from veilcap.models.keywords.evidence import MEASURES, Evidence
from veilcap.models.keywords.terms import built_in_terms
from veilcap.models.siglip.embedder import Embedder

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
from keywords import embeddings_of

LABELS = Path(__file__).with_name("keyword_labels.jsonl")
PENALTY = 0.3  # on the squared weights
MEASURE_SPREAD = 4  # the measures are scaled to this, so that the penalty falls on the meaning
FOLDS = 5


def examples(evidence, embeddings, labels):
    """The features of each labelled candidate, whether it is right, and its picture's number."""
    for picture, (embedding, label) in enumerate(zip(embeddings, labels, strict=True)):
        for keyword, row in evidence.features(embedding, evidence.cosines(embedding)).items():
            if keyword in label["right"] + label["wrong"]:
                yield row, keyword in label["right"], picture


def fit_scaled(features, is_right):
    """Returns weights for the features as they are, and the bias after them."""
    mean, scale = features.mean(axis=0), np.ones(features.shape[1])
    scale[:MEASURES] = MEASURE_SPREAD / features[:, :MEASURES].std(axis=0)
    *weights, bias = fit((features - mean) * scale, is_right, PENALTY)
    weights = scale * weights
    return np.append(weights, bias - weights @ mean)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pictures", type=Path)
    parser.add_argument("--work", type=Path, default=Path("runs/keywords"))
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)

    labels = [json.loads(line) for line in LABELS.read_text("utf-8").splitlines()]
    files = [args.pictures.resolve() / label["file"] for label in labels]
    embeddings = embeddings_of(files, args.work / "dev.npz")
    of_terms = built_in_embeddings(Embedder.bundled(), ("cpu", "onnx", "int8"))
    rows = examples(Evidence(built_in_terms(), of_terms), embeddings, labels)
    features, is_right, pictures = map(np.array, zip(*rows, strict=True))

    odds = np.zeros(len(features))
    for fold in range(FOLDS):
        held = pictures % FOLDS == fold
        weights = fit_scaled(features[~held], is_right[~held])
        odds[held] = features[held] @ weights[:-1] + weights[-1]
    print("| Log-odds above | Keywords a picture | Right, % |\n| ---: | ---: | ---: |")
    for threshold in (-0.4, -0.2, 0, 0.2, 0.4):
        given = is_right[odds > threshold]
        print(f"| {threshold} | {len(given) / len(labels):.1f} | {100 * given.mean():.1f} |")
    np.save(WEIGHTS_FILE, fit_scaled(features, is_right).astype(np.float32))


if __name__ == "__main__":
    main()
