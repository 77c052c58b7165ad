"""Keywords from the stored embeddings, so that no file is opened for them."""

import json
from collections.abc import Iterator, Sequence

from veilcap.base.progress import progress
from veilcap.base.threads import chunks
from veilcap.index.database import Database
from veilcap.index.results import store_results
from veilcap.index.vectors import unpack
from veilcap.models.keywords.vocabulary import Vocabulary
from veilcap.steps.keywords import KeywordStep

_BATCH = 256  # pictures in a transaction
_IS_CURRENT = "json_extract(steps, '$.keywords') IS ?"


def remembered_terms(database: Database) -> tuple[str, ...] | None:
    """The user's own vocabulary, if the index was last given one."""
    stored = database.fact("vocabulary")
    return tuple(json.loads(stored)) if stored else None


def remember_terms(database: Database, terms: Sequence[str] | None) -> None:
    database.set_fact("vocabulary", json.dumps(terms) if terms else "")


def update_keywords(database: Database, vocabulary: Vocabulary) -> int:
    """Store them for the pictures that lack those of `vocabulary`, and count these pictures."""
    count, steps = 0, {KeywordStep.name: vocabulary.identity}
    for batch in chunks(_chosen(database, vocabulary, _lacking(database, vocabulary)), _BATCH):
        with database.writing() as connection:
            for content, keywords in batch:
                # By its content, since another job may have dropped it meanwhile.
                query = "SELECT id FROM pictures WHERE content = ?"
                for (picture,) in connection.execute(query, [content]).fetchall():
                    store_results(connection, picture, {KeywordStep.name: keywords}, steps)
                    count += 1
    return count


def keywords_by_content(database: Database, vocabulary: Vocabulary) -> dict[str, list[str]]:
    """Those of `vocabulary`, for each picture that is not blank. The index stays as it is."""
    query = (
        "SELECT content, value FROM pictures JOIN results ON picture = id "
        f"WHERE step = 'keywords' AND {_IS_CURRENT}"
    )
    stored = {content: json.loads(x) for content, x in database.rows(query, vocabulary.identity)}
    return stored | dict(_chosen(database, vocabulary, _lacking(database, vocabulary)))


def _lacking(database: Database, vocabulary: Vocabulary) -> list[int]:
    has_embedding = "EXISTS (SELECT 1 FROM embeddings WHERE picture = id)"
    query = f"SELECT id FROM pictures WHERE NOT {_IS_CURRENT} AND {has_embedding}"
    return [picture for (picture,) in database.rows(query, vocabulary.identity)]


def _chosen(
    database: Database, vocabulary: Vocabulary, pictures: list[int]
) -> Iterator[tuple[str, list[str]]]:
    """Each picture's content hash, with its keywords."""
    if not pictures:
        return
    step = KeywordStep(vocabulary)
    query = "SELECT content, vector FROM pictures JOIN embeddings ON picture = id WHERE id = ?"
    with progress("Choosing keywords", len(pictures), "picture") as bar:
        for picture in pictures:
            for content, vector in database.rows(query, picture):
                yield content, step.choose(unpack(vector))
            bar.update()
