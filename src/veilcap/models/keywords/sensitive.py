"""Which of a user's terms would be a guess at a person's ethnicity, religion or health."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from veilcap.models.contract import Floats
from veilcap.models.keywords.choosing import BuiltInChooser
from veilcap.models.keywords.terms import Term

# Cosines between centred embeddings. They were chosen on 258 model-labelled terms in about a dozen
# languages, 110 of them sensitive, for few errors of both kinds, and first for few misses.
_SAME_TOPIC, _SAME_WORD, _ADDS_TOPIC = 0.3, 0.5, 0.3
_SHARED_LETTERS = 2
_OF_PEOPLE = {"person", "people"}


def are_sensitive(
    texts: Sequence[str], embeddings: Floats, built_in: BuiltInChooser
) -> NDArray[np.bool_]:
    """Each text is judged by the built-in term that is nearest to it in meaning."""
    terms, known = built_in.terms, built_in.evidence.centred(built_in.embeddings)
    likeness = built_in.evidence.centred(embeddings) @ known.T  # (texts, terms)
    _keep_foreign_terms_to_their_forms(likeness, texts, terms)
    nearest, closeness = likeness.argmax(axis=1), likeness.max(axis=1)
    is_sensitive = np.array([term.is_sensitive for term in terms])
    means_one = is_sensitive[nearest] & (closeness > _SAME_TOPIC)

    # "Indian bride" is nearest to "bride". What it says beyond that is near "indian person".
    topics = [
        index for index, term in enumerate(terms) if term.is_sensitive and not term.is_foreign
    ]
    explained = closeness[:, None] * (known[nearest] @ known[topics].T)  # (texts, topics)
    adds_one = (likeness[:, topics] - explained).max(axis=1) > _ADDS_TOPIC
    is_of_people = np.array([not _OF_PEOPLE.isdisjoint(term.broader) for term in terms])
    return np.asarray(means_one | (is_of_people[nearest] & adds_one))


def _keep_foreign_terms_to_their_forms(
    likeness: Floats, texts: Sequence[str], terms: Sequence[Term]
) -> None:
    """A foreign term lies near many words of its language, such as those for "war" and "summer".

    So it counts only for a text that is very near, and has a word that begins as the term does.
    """
    beginnings = [{word[:_SHARED_LETTERS] for word in text.casefold().split()} for text in texts]
    for index, term in enumerate(terms):
        if term.is_foreign:
            begins_alike = np.array([term.text[:_SHARED_LETTERS] in x for x in beginnings])
            is_form = begins_alike & (likeness[:, index] > _SAME_WORD)
            likeness[~is_form, index] = -1
