"""`veilcap.Index`: searching, browsing and correcting."""

import logging
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date
from functools import cached_property, lru_cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from veilcap.base.errors import VeilcapError
from veilcap.base.files import StrPath
from veilcap.base.threads import side_by_side
from veilcap.index.corrections import ConflictError as ConflictError
from veilcap.index.corrections import Corrected, Corrections, Version
from veilcap.index.database import Database
from veilcap.index.entries import (
    COLUMNS,
    FILES,
    NO_LATER_FRAME,
    WITH_CORRECTIONS,
    Filter,
    Hit,
    from_blob,
)
from veilcap.index.looks import Looks, with_rivals
from veilcap.index.originals import Originals
from veilcap.index.query import Kind, Term, as_name, parse, without_lead_in
from veilcap.index.ranking import NO_COSINES, Ranked, Ranking, each_once
from veilcap.index.vectors import Floats, Vectors, product_session, unpack
from veilcap.index.word_search import WordSearch
from veilcap.media.decoding import Within, encode_picture
from veilcap.models.siglip.embedder import Embedder, LoadedEmbedder
from veilcap.steps.pipeline import GivenKey, InputPipeline
from veilcap.storage.sources import Source

# What opens pictures is imported where it is used, so that a search for words starts sooner.
if TYPE_CHECKING:
    from veilcap.documents.finding import Inputs

log = logging.getLogger(__name__)

# The least cosines of a hit, with words and with a picture. See benchmarks/search_quality.py.
FITS, ALIKE = 0.085, 0.6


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
        self._looks = Looks(database, embedder)
        self.originals = Originals(database, pipeline.key)
        self._loaded_embedder: LoadedEmbedder | None = None
        # `undated` asks for the query that `search` has just had.
        self._embed_text = lru_cache(1)(self._embedding_of_text)

    @classmethod
    def open(
        cls, path: StrPath, key: GivenKey = None, *, encoder_data: StrPath | None = None
    ) -> Self:
        """Open a file that `build_index` wrote, with its `key` if it is encrypted."""
        pipeline = InputPipeline.load(key)
        return cls(Database(Path(path), pipeline.key), pipeline, Embedder.bundled(encoder_data))

    def close(self) -> None:
        """Close the index's file, as the end of a `with` block does."""
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def search(
        self,
        query: str | None = None,
        limit: int | None = 20,
        *,
        like: "Inputs | int | None" = None,
        after: str | date | None = None,
        before: str | date | None = None,
        folder: StrPath | None = None,
        uncertain: bool = False,
        sort: str = "best",
    ) -> list[Hit]:
        """The files that hold the query's words, and then those that only look like it.

        Give words, or `like`: a picture, or a hit's `id`. With neither, it lists the files that
        pass the filters, the latest taken first. `after` and `before` count in whole, and may be
        a year, a month or a day. `sort="date"` puts any hits in that order.
        """
        if limit is not None and limit < 1:
            raise VeilcapError("--limit: must be at least 1")
        if sort not in ("best", "date"):
            raise VeilcapError(f"--sort {sort}: choose best or date")
        where, values = self._condition(Filter(after, before, folder, uncertain))
        query = _as_text(query)
        if not query and like is None:
            return self._latest(where if uncertain else f"{where} AND page = 1", values, 0, limit)
        terms, ranking = self._terms(query), Ranking(self.database, where, values)
        found = self._find(ranking, query, terms, like)
        if sort == "date":
            found = iter(sorted(found, key=lambda x: x.hit.taken or "", reverse=True))
        return ranking.with_snippets(list(islice(found, limit)), terms)

    def undated(
        self,
        query: str | None = None,
        *,
        like: "Inputs | int | None" = None,
        after: str | date | None = None,
        before: str | date | None = None,
        folder: StrPath | None = None,
        uncertain: bool = False,
    ) -> int:
        """How many files that search leaves out only because they have no date."""
        if not (after or before):
            return 0
        where, values = self._condition(Filter(folder=folder, uncertain=uncertain))
        where += " AND files.taken IS NULL"
        query = _as_text(query)
        if not query and like is None:
            count = f"SELECT count(DISTINCT location) FROM {FILES} WHERE {where}"
            return int(self.database.rows(count, *values)[0][0])
        found = self._find(Ranking(self.database, where, values), query, self._terms(query), like)
        return len({ranked.hit.path for ranked in found})

    def browse(
        self, offset: int = 0, limit: int | None = None, only: Filter | None = None
    ) -> tuple[list[Hit], int]:
        """Some files and pages, the latest taken first; and how many pass the filter."""
        where, values = self._browsed(only)
        [(total,)] = self.database.rows(f"SELECT count(*) FROM {FILES} WHERE {where}", *values)
        return self._latest(where, values, offset, limit), total

    def months(self, only: Filter | None = None) -> dict[str | None, int]:
        """How many entries `browse` has for each month, such as "2024-05", the latest first.

        Those of which only the year is known count under "2024", and undated ones under None.
        """
        where, values = self._browsed(only)
        query = (
            f"SELECT substr(files.taken, 1, 7) AS month, count(*) FROM {FILES} WHERE {where} "
            "GROUP BY month ORDER BY month DESC"
        )
        return dict(self.database.rows(query, *values))

    def folders(self) -> dict[str, int]:
        """Each folder as results show it, in order, with the number of files in and below it."""
        names = self.database.rows("SELECT name FROM files WHERE page = 1")
        direct = Counter(name.rpartition(b"/")[0] for (name,) in names)
        counts: Counter[str] = Counter()
        for stored, count in direct.items():
            folder = from_blob(stored)
            while folder and not folder.endswith((":", "/")):  # up to a URL's scheme
                counts[folder] += count
                folder = folder.rpartition("/")[0]
        return dict(sorted(counts.items(), key=lambda x: x[0].casefold().split("/")))

    def count(self) -> Counts:
        [row] = self.database.rows(
            f"SELECT count(*) FILTER (WHERE {NO_LATER_FRAME}), "
            f"count(coalesce(correction, caption)) FILTER (WHERE {NO_LATER_FRAME}), "
            "count(*) FILTER (WHERE uncertain AND correction IS NULL), "
            f"count(correction) FROM {FILES}"
        )
        return Counts(*row)

    def entry(self, id: int) -> Hit:
        return Hit.of(self._about(id, f"SELECT {COLUMNS} FROM {FILES} WHERE id = ?")[0])

    def thumbnail(self, id: int) -> bytes:
        """A JPEG file."""
        return bytes(self._about(id, "SELECT jpeg FROM thumbnails WHERE picture = ?")[0][0])

    def picture(self, id: int, side: int = 1600) -> bytes:
        """A larger JPEG file; or the thumbnail, if no file with that content is within reach."""
        with suppress(VeilcapError):
            part = self.originals.part(self.entry(id).id)
            return encode_picture(part.pixels(Within(side)), "JPEG")
        return self.thumbnail(id)

    def original(self, id: int) -> bytes:
        """The whole file that holds the picture, byte for byte, and decrypted if age sealed it."""
        return self.open_original(id).read()

    def open_original(self, id: int) -> Source:
        """The same file, of which only what is asked for is read and decrypted."""
        return self.originals.holding(self.entry(id).id).plain

    def parts(self, id: int) -> list[Hit]:
        """All pages or frames of a file that holds the picture, in order."""
        place = self._about(id, "SELECT substr(place, 1, 32) FROM files WHERE picture = ?")[0][0]
        its_own = "place BETWEEN ?1 AND ?1 || '$'"
        query = f"SELECT {COLUMNS} FROM {FILES} WHERE {its_own} ORDER BY time, page"
        return list(map(Hit.of, self.database.rows(query, place)))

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

    def _embedding_of(self, like: "Inputs | int") -> Floats | None:
        from veilcap.documents.finding import as_items
        from veilcap.steps.embedding import EmbeddingStep
        from veilcap.steps.runner import Runner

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

    def _embedding_of_text(self, text: str) -> Floats:
        embedding: Floats = self._text_embedder.embed_texts([text])[0]
        return embedding

    @cached_property
    def _text_embedder(self) -> LoadedEmbedder:
        """The rest of what a first search needs is loaded while the model is."""
        embedder = self._loaded()
        side_by_side(partial(embedder.prepare, images=False), product_session, self._looks.prepare)
        return embedder

    def _condition(self, only: Filter) -> tuple[str, list[object]]:
        with self.database.reading() as connection:
            return only.as_sql(connection)

    def _browsed(self, only: Filter | None) -> tuple[str, list[object]]:
        """A video is listed once, unless uncertain captions are to be gone through."""
        where, values = self._condition(only or Filter())
        if not (only and only.uncertain):
            where += f" AND {NO_LATER_FRAME}"
        return where, values

    def _latest(
        self, where: str, values: list[object], offset: int, limit: int | None
    ) -> list[Hit]:
        # CROSS makes SQLite go through the files in the order of its index.
        in_order = f"files CROSS JOIN pictures ON id = picture {WITH_CORRECTIONS}"
        query = f"SELECT {COLUMNS} FROM {in_order} WHERE {where} ORDER BY files.taken DESC, picture"
        window = -1 if limit is None else limit, offset
        return list(map(Hit.of, self.database.rows(f"{query} LIMIT ? OFFSET ?", *values, *window)))

    def _terms(self, query: str) -> list[Term]:
        with self.database.reading() as connection:
            return WordSearch(connection).with_names(parse(query))

    def _find(
        self, ranking: Ranking, query: str, terms: list[Term], like: "Inputs | int | None"
    ) -> Iterator[Ranked]:
        if like is None:
            return each_once(self._find_text(ranking, query, terms))
        if query:
            raise VeilcapError("Search for words, or for what is --like a picture, but not both.")
        embedding = self._embedding_of(like)
        cosines = NO_COSINES if embedding is None else self._vectors.cosines(embedding)
        found = ranking.by_meaning([], cosines, with_rivals(cosines, ALIKE))
        return each_once(x for x in found if not (isinstance(like, int) and x.hit.id == like))

    def _find_text(self, ranking: Ranking, query: str, terms: list[Term]) -> Iterator[Ranked]:
        if terms and all(term.kind is not Kind.WORD for term in terms):  # it has no look
            return ranking.by_words(terms, NO_COSINES)
        with self._vectors.reading_new():  # the first query also loads the model
            embedding = self._embed_text(query)
        cosines = self._vectors.cosines(embedding)
        if self._looks.is_name(query, embedding):
            names = [as_name(x.text) if x.kind is Kind.WORD else x for x in terms]
            return ranking.by_words(names, cosines)
        least = self._looks.least_cosine(cosines, FITS)
        return chain(ranking.by_words(terms, cosines), ranking.by_meaning(terms, cosines, least))


def _as_text(query: str | None) -> str:
    return without_lead_in((query or "").encode(errors="replace").decode().strip())


def note_undated(count: int) -> None:
    if count:
        files = "1 file that has" if count == 1 else f"{count:,} files that have"
        log.warning(f"The date filter left out {files} no date.")


def require_same_space(database: Database, embedder: Embedder) -> None:
    if database.fact("space") not in (None, embedder.embedding_space):
        raise VeilcapError(f"{database.path}: its embeddings are of another model than SigLIP 2")
