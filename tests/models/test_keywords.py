"""Vocabularies, and the choice among their terms, with the real SigLIP 2."""

from pathlib import Path

import numpy as np
import pytest

from veilcap.base.errors import VeilcapError
from veilcap.media.decoding import as_pixels
from veilcap.models.keywords import embeddings
from veilcap.models.keywords.terms import MAX_TERMS, built_in_terms, read_terms
from veilcap.models.keywords.vocabulary import Vocabulary
from veilcap.models.siglip.embedder import Embedder, LoadedEmbedder

PHOTOS = Path(__file__).parents[2] / "examples" / "photos"
RUNTIME = ("cpu", "onnx", "int8")


@pytest.fixture(scope="module")
def model():
    return Embedder.bundled().load(*RUNTIME)


@pytest.fixture(scope="module")
def pictures(model):
    files = sorted(PHOTOS.iterdir())
    found = model.embed_images([as_pixels(file, 224) for file in files])
    return {file.stem: row for file, row in zip(files, found, strict=True)}


@pytest.fixture
def keywords(model, pictures, monkeypatch):
    monkeypatch.setattr(Embedder, "load", lambda *_: model)

    def choose(*terms):
        chooser = Vocabulary(terms or None, Embedder.bundled(), RUNTIME).chooser
        return {name: chooser.choose(embedding) for name, embedding in pictures.items()}

    return choose


def test_the_bundled_embeddings_are_those_of_the_terms(model, monkeypatch):
    monkeypatch.setattr(
        embeddings, "embed_terms", lambda *_: pytest.fail("run tools/keyword_embeddings.py")
    )
    bundled = embeddings.built_in_embeddings(Embedder.bundled(), RUNTIME)
    texts = [term.text for term in built_in_terms()]
    assert len(set(texts)) == len(texts) == len(bundled) > 2000
    fresh = model.embed_texts(texts[::250])
    assert list((fresh @ bundled.T).argmax(axis=1)) == list(range(0, len(texts), 250))
    assert (fresh * bundled[::250]).sum(axis=1).min() > 0.98


def test_built_in_keywords_name_the_subject_and_what_it_is_a_kind_of(keywords):
    found = keywords()
    for name in ("astronaut", "cat", "coffee", "receipt", "rocket"):
        assert name in found[name]
        assert len(set(found[name])) == len(found[name]) <= 10
    assert "animal" in found["cat"]
    assert "document" in found["receipt"]
    assert "animal" not in found["coffee"]


def test_a_second_name_follows_its_keyword_and_is_never_given_alone():
    chooser = Vocabulary(None, Embedder.bundled(), RUNTIME).chooser
    texts = [term.text for term in chooser.terms]
    found = chooser.choose(chooser.embeddings[texts.index("sofa")])
    assert found.index("sofa") < found.index("couch")
    assert "couch" not in chooser.choose(chooser.embeddings[texts.index("wardrobe")])


def test_no_built_in_keyword_is_sensitive(keywords):
    terms = built_in_terms()
    sensitive = [term for term in terms if term.is_sensitive]
    given = {keyword for term in terms for keyword in (*term.keywords, term.synonym)}
    assert given.isdisjoint(term.text for term in sensitive)
    assert {(term.keyword, term.broader) for term in sensitive} == {(None, ()), (None, ("person",))}


def test_a_sensitive_term_that_fits_best_does_not_cost_a_picture_its_keywords():
    chooser = Vocabulary(None, Embedder.bundled(), RUNTIME).chooser
    texts = [term.text for term in chooser.terms]
    for text in ("asian", "muslim", "black person"):
        assert "person" in chooser.choose(chooser.embeddings[texts.index(text)])


def test_own_terms_are_given_as_spelled_and_only_where_they_fit(keywords):
    found = keywords("Katze", "Kaffee", "Fahrrad", "Strand", "Document")
    assert (found["cat"], found["coffee"]) == (["Katze"], ["Kaffee"])
    assert (found["receipt"], found["rocket"]) == (["Document"], [])


def test_own_terms_that_would_guess_at_a_person_are_left_out(keywords, caplog):
    guesses = ["white woman", "Christian", "schwanger", "musulmane", "инвалид", "黑人", "leukemia"]
    found = keywords("astronaut", "black cat", "Chinese food", "église", *guesses)
    assert found["astronaut"] == ["astronaut"]
    assert caplog.messages[-1].rpartition(": ")[2].split("; ") == sorted(guesses)
    with pytest.raises(VeilcapError, match="none can be given"):
        keywords("Jewish", "pregnant")


@pytest.mark.parametrize(
    ("harmless", "guesses"),
    [
        (
            ["Sommer", "guerra", "война", "история", "مدرسة", "戦争", "历史", "여름"],
            ["Jüdinnen", "gitana", "цыгане", "يهود", "ユダヤ教徒"],
        ),
        (
            ["bride", "old woman", "businessman", "Asian elephant", "Arbeiter"],
            ["Indian bride", "Black family", "disabled athlete", "Hispanic chef"],
        ),
    ],
    ids=["other languages", "people with an attribute"],
)
def test_only_the_guesses_among_similar_terms_are_left_out(keywords, caplog, harmless, guesses):
    keywords(*harmless, *guesses)
    assert caplog.messages[-1].rpartition(": ")[2].split("; ") == sorted(guesses)


def test_the_cache_hides_terms_and_an_edit_embeds_few_again(empty_cache, monkeypatch):
    asked = []

    def embed(self, texts):
        asked.extend(texts)
        return np.array([[int(text.split()[1]), 1000, 7, 7] for text in texts], np.float32)

    monkeypatch.setattr(LoadedEmbedder, "embed_texts", embed)
    terms = [f"secret {number}" for number in range(1000)]
    first = embeddings.embed_terms(terms, Embedder.bundled(), RUNTIME)
    assert np.allclose(first[:, 0] / first[:, 1], np.arange(1000) / 1000)
    files = list((empty_cache / "vocabularies").iterdir())
    plain = np.array([1000, 7, 7], "<f2").tobytes()
    assert not any(word in file.read_bytes() for file in files for word in (b"secret", plain))

    asked.clear()
    files[0].write_bytes(b"damaged")
    again = embeddings.embed_terms(["secret 2000", *terms], Embedder.bundled(), RUNTIME)
    assert np.array_equal(again[1:], first)
    assert 32 < len(asked) < 300


@pytest.mark.parametrize(
    "data",
    [
        "dog\nCafé\nParis, France".encode(),
        "\ufeffdog \r\n\r\n  Cafe\u0301\r\nDOG\r\nParis,\xa0France\r\n".encode(),
        'dog,,\n"Café",,\n,,\n"Paris, France",,\n'.encode("utf-16"),
        "# mine\n[ANIMALS]\n\tdog\n\t\t{hound}\n---\nCafé\nParis, France\n".encode(),
    ],
)
def test_a_list_is_read_however_it_was_saved(tmp_path, data):
    (tmp_path / "terms.txt").write_bytes(data)
    assert read_terms(tmp_path / "terms.txt") == ("dog", "Café", "Paris, France")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\n \n", "holds no terms"),
        (b"dog, cat", "with commas"),
        (b"dog\ncat;Katze", "line 2: seems to hold several"),
        (b"dog\ncat\tKatze", "line 2: seems to hold several"),
        (b"dog\ncaf\xe9", "line 2: not utf-8"),
        (b"d\0o\0g", "line 1: is not plain text"),
        (b"a" * 101, "at most 100"),
        pytest.param(b"\n".join(b"%d" % x for x in range(MAX_TERMS + 1)), "limit", id="many"),
    ],
)
def test_a_bad_list_is_refused_with_its_cause(tmp_path, data, cause):
    (tmp_path / "terms.txt").write_bytes(data)
    with pytest.raises(VeilcapError, match=rf"terms\.txt.*{cause}"):
        read_terms(tmp_path / "terms.txt")
