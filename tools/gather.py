"""Lay out what the bundled students learn from.

    python tools/gather.py PICTURES --not-in COCO... --sentences image_coco.txt -o FOLDER

FOLDER gets `labelled/`, with links to the pictures that the files in labels/ have captions for;
`more/`, with links to the next ones; `groceries/`, which no bundled model learns from; and
`sentences.txt`. Those are COCO training captions, from data/image_coco.txt of hamance/Texygen at
3b5b6bda, less any that a scored photo has too. `names.txt` has those, and two more
sentences for each thing in the keywords' vocabulary, so that a student learns its name.
"""

import argparse
import json
import re
from pathlib import Path

from public_sets import GROCERIES, coco_id, in_order

from veilcap.datasets import read_dataset
from veilcap.models.keywords.terms import built_in_terms
from veilcap.text.tokenizer import tokenize

# The broader keywords of the terms that name a thing which can be counted.
THINGS = """animal, insect, flower, fruit, vegetable, furniture, appliance, kitchenware, tableware,
container, lighting, hat, bag, electronics, tool, stationery, weapon, toy, musical instrument, ball,
sports equipment, vehicle, aircraft, boat, ship"""


def naming_sentences():
    things = set(re.split(r",\s", THINGS))
    for term in built_in_terms():
        if term.keyword and things.intersection(term.broader) and "person" not in term.broader:
            article = (
                "" if term.keyword.endswith("s") else "an" if term.keyword[0] in "aeio" else "a"
            )
            name = f"{article} {term.keyword}".strip()
            yield f"a close up of {name}."
            yield f"a photo of {name}."


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pictures", type=Path)
    parser.add_argument("--not-in", type=Path, nargs="+", required=True, help="kept for scoring")
    parser.add_argument("--sentences", type=Path, required=True)
    parser.add_argument("--labels", type=Path, default=Path("labels"), help="a folder of them")
    parser.add_argument("--more", type=int, default=3000)
    parser.add_argument("-o", "--output", type=Path, required=True)
    args = parser.parse_args()

    pictures = in_order(args.pictures, *args.not_in)
    labels = (json.loads(line) for file in args.labels.glob("*.jsonl") for line in file.open())
    labelled = {(x["source"], x["path"]) for x in labels}
    parts = {
        "labelled": [file for key, file in pictures.items() if key in labelled],
        "more": [file for key, file in pictures.items() if key not in labelled][: args.more],
        "groceries": GROCERIES.training(args.pictures),
    }
    for part, files in parts.items():
        for file in files:
            link = args.output / part / file.relative_to(args.pictures)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(file.resolve())
    scored = {int(id) for x in args.not_in for file in x.rglob("*.jpg") if (id := coco_id(file))}
    lines = [line.split(maxsplit=1) for line in args.sentences.read_text().splitlines()]
    sets = (read_dataset(folder, need_photos=False).examples for folder in args.not_in)
    theirs = {tuple(tokenize(text)) for examples in sets for x in examples for text in x.captions}
    kept = [
        text for id, text in lines if int(id) not in scored and tuple(tokenize(text)) not in theirs
    ]
    (args.output / "sentences.txt").write_text("\n".join(kept) + "\n")
    (args.output / "names.txt").write_text("\n".join([*kept, *naming_sentences()]) + "\n")
    print({part: len(files) for part, files in parts.items()}, f"{len(kept)} of {len(lines)} lines")


if __name__ == "__main__":
    main()
