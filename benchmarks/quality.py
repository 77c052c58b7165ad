"""What a model card states beside the scores: how captions read, and what confidence means.

python benchmarks/quality.py MODEL DATA [--split dev] [--precision fp32]
"""

import argparse
from itertools import pairwise

import numpy as np
from scipy.stats import spearmanr

from veilcap.cli.tables import print_scores
from veilcap.datasets import ReadOptions, read_dataset
from veilcap.evaluation.evaluate import evaluate_split
from veilcap.models.names import open_model
from veilcap.steps.caption import CaptionRunner
from veilcap.steps.config import CaptionConfig
from veilcap.training.scenes import function_words

# Function words that can close an English sentence. Any other counts as a broken ending.
CAN_END = """it them him her up down out off outside inside together nearby away
background foreground picture pictures photo photograph image other another something someone
area side back top around by view shot look looks over past one behind middle all"""


def has_loop(words):
    """A word twice in a row, or any three words twice."""
    triples = list(zip(words, words[1:], words[2:], strict=False))
    return len(set(triples)) < len(triples) or any(a == b for a, b in pairwise(words))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--split", default="test", help="or all")
    parser.add_argument("--precision", default="auto")
    args = parser.parse_args()
    runner = CaptionRunner(CaptionConfig(open_model(args.model), precision=args.precision))
    options = ReadOptions(split="test" if args.split == "all" else None)
    found = evaluate_split(runner, read_dataset(args.data, options=options), split=args.split)
    print_scores({f"{args.model}, {runner.engine.runtime.precision}": found.scores}, intervals=True)

    captions, broken = [x.lower().split() for x in found.captions.values()], function_words()
    broken -= set(CAN_END.split())
    print(f"With <unk>: {sum('<unk>' in words for words in captions)}")
    print(f"With a loop: {sum(map(has_loop, captions))}")
    print(f"With a broken ending: {sum(words[-1] in broken for words in captions)}")

    ids = sorted(found.confidences, key=found.confidences.get)
    pairs = np.array([(found.confidences[x], found.scores.per_image[x]["CIDEr"]) for x in ids])
    for fifth in np.array_split(pairs, 5):
        low, high, cider = fifth[0, 0], fifth[-1, 0], 100 * fifth[:, 1].mean()
        print(f"Confidence {low:.2f} to {high:.2f}: CIDEr-D {cider:.1f}")
    print(f"Rank correlation: {spearmanr(pairs).statistic:.2f}")


if __name__ == "__main__":
    main()
