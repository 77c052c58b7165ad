"""The embeddings are read whole, however they lie in the index."""

from contextlib import closing

import numpy as np
import pytest

import veilcap
from veilcap.index import vectors
from veilcap.index.database import Database

QUERY = np.linspace(-1, 1, 12, dtype=np.float32)


@pytest.fixture(params=["plain", "encrypted", "in memory"])
def database(request, tmp_path, monkeypatch):
    for name, value in {"_BLOCK": 16, "_READ_AT_ONCE": 5, "_WIDENED_AT_ONCE": 3}.items():
        monkeypatch.setattr(vectors, name, value)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    key = veilcap.AgeKey.generate() if request.param == "encrypted" else None
    with closing(Database(tmp_path / "x.db", key, create=True)) as opened:
        if request.param != "in memory":
            opened.put_on_disk()
        yield opened


def embedding(picture):
    """With zeros, whose bytes would end a text."""
    values = np.random.default_rng(picture).standard_normal(12).clip(0)
    return values.astype(np.float16).astype(np.float32)


def add(database, pictures):
    with database.writing() as connection:
        for id in pictures:
            connection.execute("INSERT INTO pictures (id, content) VALUES (?1, ?1)", [id])
            packed = vectors.pack(embedding(id))
            connection.execute("INSERT INTO embeddings VALUES (?, ?)", [id, packed])


def check(cosines, pictures):
    assert cosines.pictures.tolist() == pictures
    np.testing.assert_allclose(cosines.values, [embedding(x) @ QUERY for x in pictures], atol=1e-5)


def test_gaps_and_later_additions(database):
    held, pictures = vectors.Vectors(database), []
    for added in ([], [*range(1, 40), *range(50, 200, 7)], [200], [201, 2**62], []):
        add(database, added)
        pictures += added
        check(held.cosines(QUERY), pictures)


def test_nothing_is_lost_if_the_query_fails(database):
    add(database, pictures := list(range(1, 60)))
    held = vectors.Vectors(database)
    with pytest.raises(KeyError), held.reading_new():
        raise KeyError
    check(held.cosines(QUERY), pictures)


@pytest.mark.parametrize("database", ["plain"], indirect=True)
def test_another_file_under_the_same_name_is_not_read(database):
    add(database, pictures := [1, 2, 3])
    database.path.rename(database.path.with_name("moved.db"))
    with closing(Database(database.path, None, create=True)) as other:
        other.put_on_disk()
    check(vectors.Vectors(database).cosines(QUERY), pictures)
