"""`veilcap.Index`: searching, browsing and correcting."""

import json
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from veilcap.base.errors import VeilcapError
from veilcap.base.files import StrPath
from veilcap.documents.document import Document, at_page
from veilcap.documents.finding import Inputs, as_items
from veilcap.index.corrections import ConflictError as ConflictError
from veilcap.index.corrections import Corrected, Corrections, Version
from veilcap.index.database import Database
from veilcap.index.entries import COLUMNS, FILES, WITH_CORRECTIONS, Filter, Hit, from_blob
from veilcap.index.vectors import Floats, Vectors, unpack
from veilcap.index.words import Matches, match_words
from veilcap.media.decoding import Within, encode_picture
from veilcap.models.siglip.embedder import Embedder, LoadedEmbedder
from veilcap.steps.embedding import EmbeddingStep
from veilcap.steps.pipeline import GivenKey, InputPipeline
from veilcap.steps.runner import Runner
from veilcap.storage.sources import Source
from veilcap.vault.locating import VaultLocator

# The least cosines of a hit, with words and with a picture. See benchmarks/search_quality.py.
FITS, ALIKE = 0.085, 0.6
_RIVAL = 0.03  # if the best picture fits, so do those this close to it
_LARGE = Within(1600)
_LOOKED_UP = 256  # pictures at once


class UnknownPictureError(VeilcapError):
    """The index has no picture of that id."""


class Counts(NamedTuple):
    files: int
    captioned: int
    uncertain: int
    edited: int


class Index:
    """What `veilcap index` wrote. Threads may share it, and it sees what is added meanwhile."""

    def __init__(self, database: Database, pipeline: InputPipeline, embedder: Embedder) -> None:
        require_same_space(database, embedder)
        self.database, self._pipeline, self._embedder = database, pipeline, embedder
        self._vectors, self._loading = Vectors(database), threading.Lock()
        self._locator = VaultLocator(pipeline.key)
        self._loaded_embedder: LoadedEmbedder | None = None

    @classmethod
    def open(
        cls, path: StrPath, key: GivenKey = None, *, encoder_data: StrPath | None = None
    ) -> Self:
        pipeline = InputPipeline.load(key)
        return cls(Database(Path(path), pipeline.key), pipeline, Embedder.bundled(encoder_data))

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def search(
        self,
        query: str | None = None,
        limit: int = 20,
        *,
        like: Inputs | int | None = None,
        after: str | date | None = None,
        before: str | date | None = None,
        folder: StrPath | None = None,
        uncertain: bool = False,
    ) -> list[Hit]:
        """The files that fit, best first; none if nothing does.

        Give words, or `like`: a picture, or a hit's `id`. `after` and `before` count in whole,
        and may be a year, a month or a day.
        """
        where = Filter(after, before, folder, uncertain).as_sql()
        query = (query or "").encode(errors="replace").decode().strip()
        if bool(query) == (like is not None):
            raise VeilcapError(
                "Search for words, or for what is --like a picture: give one of them."
            )
        if limit < 1:
            raise VeilcapError("--limit: must be at least 1")
        if like is None:
            with self.database.reading() as connection:
                matches = match_words(connection, query)
            ranked = self._rank(self._loaded().embed_texts([query])[0], FITS, matches)
        else:
            found = self._rank(self._embedding_of(like), ALIKE, Matches({}, set()))
            ranked = (x for x in found if not (isinstance(like, int) and x[0] == like))
        return list(islice(self._files_of(ranked, *where), limit))

    def browse(
        self, offset: int = 0, limit: int | None = None, only: Filter | None = None
    ) -> tuple[list[Hit], int]:
        """Some files, the latest taken first; and how many pass the filter."""
        where, values = (only or Filter()).as_sql()
        [(total,)] = self.database.rows(f"SELECT count(*) FROM {FILES} WHERE {where}", *values)
        # CROSS makes SQLite go through the pictures in the order of its index.
        in_order = f"pictures CROSS JOIN files ON id = picture {WITH_CORRECTIONS}"
        query = f"SELECT {COLUMNS} FROM {in_order} WHERE {where} ORDER BY taken DESC, id"
        window = -1 if limit is None else limit, offset
        rows = self.database.rows(f"{query} LIMIT ? OFFSET ?", *values, *window)
        return list(map(Hit.of, rows)), total

    def count(self) -> Counts:
        [row] = self.database.rows(
            "SELECT count(*), count(coalesce(correction, caption)), "
            "count(*) FILTER (WHERE uncertain AND correction IS NULL), "
            f"count(correction) FROM {FILES}"
        )
        return Counts(*row)

    def entry(self, id: int) -> Hit:
        return Hit.of(self._about(id, f"SELECT {COLUMNS} FROM {FILES} WHERE id = ?")[0])

    def thumbnail(self, id: int) -> bytes:
        """A JPEG file."""
        return bytes(self._about(id, "SELECT jpeg FROM thumbnails WHERE picture = ?")[0][0])

    def picture(self, id: int) -> bytes:
        """A larger JPEG file; or the thumbnail, if no file with that content is within reach."""
        with suppress(VeilcapError):
            document, page = self._document(id)
            return encode_picture(document.part(page).pixels(_LARGE), "JPEG")
        return self.thumbnail(id)

    def original(self, id: int) -> bytes:
        """The whole file that holds the picture, byte for byte, and decrypted if age sealed it."""
        return self._document(id)[0].plain().read()

    def correct(
        self,
        captions: Mapping[int, str | None],
        *,
        expected: Mapping[int, str | None] | None = None,
    ) -> None:
        """Store people's captions, by id: all of them or none. None gives the model's back.

        `expected` has, by id, the correction that the caller last saw, or None if it saw none.
        If there is another by now, `ConflictError` is raised.
        """

        def by_lineage(texts: Mapping[int, str | None]) -> dict[int, str | None]:
            return {self._lineage_of(id): text for id, text in texts.items()}

        with self.database.writing():  # so that no job drops a picture in between
            Corrections(self.database).store(by_lineage(captions), by_lineage(expected or {}))

    def history(self, id: int) -> list[Version]:
        """The picture's earlier corrections, newest first."""
        return Corrections(self.database).history(self._lineage_of(id))

    def corrections(self) -> list[Corrected]:
        """Every file that was ever corrected, and the corrections whose files are gone."""
        return Corrections(self.database).all()

    def _document(self, id: int) -> tuple[Document, int]:
        """A file that still holds the picture, and its page there."""
        with suppress(VeilcapError):
            return self._find_document(id)
        self._locator = VaultLocator(self._pipeline.key)  # a vault may have changed meanwhile
        return self._find_document(id)

    def _find_document(self, id: int) -> tuple[Document, int]:
        query = f"SELECT name, location, content, page FROM {FILES} WHERE id = ?"
        for name, location, content, page in self._about(id, query):
            try:
                source = Source(from_blob(name), self._locator.locate(from_blob(location)))
                document = Document(source.name, source, self._pipeline.key)
                if at_page(document.content_hash(), page) == content:
                    return document, page
                cause = f"{from_blob(name)}: has changed since it was indexed"
            except VeilcapError as error:
                cause = str(error)
        raise VeilcapError(cause)

    def _about(self, id: int, query: str) -> list[tuple[Any, ...]]:
        if not (0 < id < 2**63 and (rows := self.database.rows(query, id))):
            raise UnknownPictureError(f"the index has no picture {id}")
        return rows

    def _lineage_of(self, id: int) -> int:
        return int(self._about(id, f"SELECT lineage FROM {FILES} WHERE id = ?")[0][0])

    def _loaded(self) -> LoadedEmbedder:
        with self._loading:
            self._loaded_embedder = self._loaded_embedder or self._embedder.load("cpu")
            return self._loaded_embedder

    def _embedding_of(self, like: Inputs | int) -> Floats | None:
        if isinstance(like, int):
            self.entry(like)
            rows = self.database.rows("SELECT vector FROM embeddings WHERE picture = ?", like)
            return unpack(rows[0][0]) if rows else None
        if len(items := as_items(like, self._pipeline.key)) != 1:
            raise VeilcapError(f"--like takes one picture, and got {len(items):,}")
        step = EmbeddingStep(self._embedder, loaded=self._loaded())
        [outcome] = Runner([step], self._pipeline).run(items)
        if outcome.error:
            raise outcome.error
        embedding: Floats | None = outcome.results[step.name]
        return embedding

    def _rank(
        self, embedding: Floats | None, least: float, matches: Matches
    ) -> Iterator[tuple[int, float]]:
        """The pictures that fit, with their scores."""
        if embedding is None:  # of a blank picture
            return iter(())
        pictures, cosines = self._vectors.cosines(embedding)
        # A blank picture has no embedding, but may have words.
        matched = np.fromiter(matches.gains, np.int64)
        places, known = np.searchsorted(pictures, matched), np.isin(matched, pictures)
        places[~known] = len(pictures) + np.arange((~known).sum())
        pictures = np.concatenate([pictures, matched[~known]])
        scores = np.pad(cosines, (0, len(pictures) - len(cosines)))
        best = scores.max(initial=0)
        fits = scores >= (min(least, best - _RIVAL) if best >= least else least)
        fits[places] |= np.isin(matched, list(matches.sure))
        scores[places] += np.fromiter(matches.gains.values(), np.float32)
        order = np.argsort(-scores[fits], kind="stable")
        return zip(pictures[fits][order].tolist(), scores[fits][order].tolist(), strict=True)

    def _files_of(
        self, ranked: Iterator[tuple[int, float]], where: str, values: list[object]
    ) -> Iterator[Hit]:
        query = f"SELECT {COLUMNS} FROM {FILES} WHERE id IN (SELECT value FROM json_each(?))"
        while scores := dict(islice(ranked, _LOOKED_UP)):
            rows = self.database.rows(f"{query} AND {where}", json.dumps(list(scores)), *values)
            for row in sorted(rows, key=lambda row: (-scores[row[1]], row[0])):
                yield Hit.of(row, round(scores[row[1]], 4))


def require_same_space(database: Database, embedder: Embedder) -> None:
    if database.fact("space") not in (None, embedder.embedding_space):
        raise VeilcapError(f"{database.path}: its embeddings are of another model than SigLIP 2")
