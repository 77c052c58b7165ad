"""Pack a trained model into the package, with its matrices in 8 bits and its graphs beside them.

python tools/bundle.py RUN NAME [DOUBT_BELOW]

A released name such as default-1 never changes. Give a new model the next number, in ALIASES too.
"""

import sys
from itertools import product

from veilcap.base.files import refuse_existing
from veilcap.models.encoder_decoder.export import save_graphs
from veilcap.models.encoder_decoder.folder import BUNDLED, StoredModel, save_model

# Flickr's captions guess at ethnicity, religion and health, and a model would guess worse.
GUESSES = """african african-american american arab asian asians caucasian chinese ethnic hispanic
indian indians japanese korean latino mexican middle-eastern native oriental skinned dark-skinned
tribal amish buddhist christian hindu jewish muslim sikh disabled drunk fat handicapped injured
obese overweight pregnant sick"""
PEOPLE = """man men woman women person people lady ladies boy boys girl girls kid kids guy guys male
female child children family couple teenager toddler"""


def never_said(known: set[str]) -> list[str]:
    pairs = map(" ".join, product(("black", "brown", "white"), PEOPLE.split()))
    return [phrase for phrase in (*GUESSES.split(), *pairs) if known.issuperset(phrase.split())]


if __name__ == "__main__":
    run, name, *doubt_below = sys.argv[1:]
    refuse_existing(BUNDLED / name, overwrite=False)
    model = StoredModel(run).model
    least = float(doubt_below[0]) if doubt_below else None
    never = never_said(set(model.vocabulary.words))
    search = model.description.search.changed(never=never, doubt_below=least)
    model.description = model.description.model_copy(update={"search": search})
    save_model(model, BUNDLED / name, packed=True)
    save_graphs(StoredModel(BUNDLED / name))
