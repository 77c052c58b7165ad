"""Documents are opened once, and steps share what is decoded."""

import io
import json
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, JpegImagePlugin

import veilcap
from veilcap.ciphers import INPUT_SUFFIXES, load_key
from veilcap.documents.document import Document
from veilcap.documents.finding import as_items
from veilcap.index.database import Database
from veilcap.jobs.contract import Policy
from veilcap.jobs.index_steps import Indexing
from veilcap.jobs.indexing import IndexJob
from veilcap.media.decoding import Within
from veilcap.media.formats import pdf
from veilcap.media.ocr import PageText, TextReader
from veilcap.models.siglip.embedder import LoadedEmbedder
from veilcap.steps.batching import batch_sizes
from veilcap.steps.contract import Step
from veilcap.steps.pipeline import InputPipeline
from veilcap.steps.runner import Runner
from veilcap.steps.thumbnail import ThumbnailStep
from veilcap.storage.finding import find_sources

CAT = Path(__file__).parents[2] / "examples" / "photos" / "cat.jpg"


class ShapeStep(Step):
    """All that a new step takes. It also uses another step's result."""

    name, identity, uses = "shape", "1", ("embedding",)

    def prepare(self, part):
        height, width, _ = part.pixels(Within(64)).shape
        return "wide" if width > height else "tall"

    def run(self, batch):
        return [[shape, results["embedding"] is not None] for shape, results in batch]


@pytest.fixture
def folder(tmp_path, monkeypatch, as_default):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(TextReader, "__init__", lambda *_: None)
    monkeypatch.setattr(TextReader, "__call__", lambda *_: PageText())
    Path("photos").mkdir()
    return Path("photos")


def counted(monkeypatch, owner, method, weight=lambda *_: 1):
    calls, real = Counter(), getattr(owner, method)

    def counting(*arguments, **options):
        calls[method] += weight(*arguments)
        return real(*arguments, **options)

    monkeypatch.setattr(owner, method, counting)
    return calls


def test_a_new_step_is_stored_and_made_again_when_it_changes(folder, monkeypatch):
    Image.open(CAT).resize((90, 60)).save(folder / "a.png")
    Image.new("RGB", (60, 90)).save(folder / "blank.png")

    def index(*steps):
        job = IndexJob(find_sources([folder], INPUT_SUFFIXES), Path("x.db"), Policy())
        return job.run(Indexing(further_steps=steps)).written

    assert index() == 2
    embedded = counted(monkeypatch, LoadedEmbedder, "embed_images")
    assert [index(ShapeStep()), index(ShapeStep())] == [2, 0]
    monkeypatch.setattr(ShapeStep, "identity", "2")
    assert (index(ShapeStep()), embedded.total()) == (2, 0)
    with closing(Database(Path("x.db"), None)) as database:
        stored = database.rows("SELECT value FROM results WHERE step = 'shape' ORDER BY picture")
    assert [json.loads(value) for (value,) in stored] == [["wide", True], ["tall", False]]


@pytest.mark.parametrize("size", [(640, 480), (3264, 2448), (4032, 3024)])
def test_an_index_decodes_a_photo_twice_and_embeds_it_once(folder, monkeypatch, size):
    Image.open(CAT).resize(size).save(folder / "a.jpg")
    said = veilcap.load().caption(folder)[0]
    decoded = counted(monkeypatch, JpegImagePlugin.JpegImageFile, "load", lambda x: bool(x.tile))
    embedded = counted(monkeypatch, LoadedEmbedder, "embed_images", lambda _, batch: len(batch))
    veilcap.build_index(folder, "x.db")
    assert (decoded.total(), embedded.total()) == (2, 1)
    with veilcap.Index.open("x.db") as index:
        [hit], _ = index.browse()
        assert (hit.caption, hit.confidence) == (said.caption, said.confidence)
        assert index.original(hit.id) == (folder / "a.jpg").read_bytes()


def test_a_document_is_parsed_as_often_however_many_pages_it_has(folder, monkeypatch, age_key):
    parsed, counts = counted(monkeypatch, pdf._Pdf, "__init__"), []
    for pages in (2, 12):
        first, *rest = [Image.new("L", (64, 64), 20 * page) for page in range(pages)]
        first.save(folder / f"{pages}.pdf", save_all=True, append_images=rest)
        veilcap.encrypt_files(folder / f"{pages}.pdf", f"vault{pages}", key=age_key)
        parsed.clear()
        assert veilcap.build_index(f"vault{pages}", f"{pages}.db", key=age_key).written == 1
        with veilcap.Index.open(f"{pages}.db", age_key) as index:
            assert index.browse()[1] == pages
        counts.append(parsed.total())
    assert counts == [3, 3]  # its first page tells how many follow; then there are two passes


@pytest.mark.parametrize("size", [(640, 480), (1024, 768), (3000, 2000)])
def test_the_way_in_changes_no_pixel(size):
    Image.open(CAT).resize(size).save(file := io.BytesIO(), "JPEG")
    ways = [file.getvalue(), Image.open(file)]
    if size != (3000, 2000):  # a larger file is decoded reduced, and an array cannot be
        ways += [Image.open(io.BytesIO(ways[0])).convert("RGB"), np.asarray(Image.open(file))]
    first, *others = (Document("a", way).part().pixels(160) for way in ways)
    assert all(np.array_equal(first, other) for other in others)


def test_what_a_key_has_opened_is_marked_as_secret(folder, age_key):
    Path("cat.jpg.age").write_bytes(veilcap.encrypt(CAT, load_key(age_key)))
    runner = Runner([ThumbnailStep()], InputPipeline.load(age_key))
    plain, sealed = runner.run(as_items([CAT, "cat.jpg.age"]))
    assert (plain.is_secret, sealed.is_secret) == (False, True)
    assert (plain.content, plain.results) == (sealed.content, sealed.results)


@pytest.mark.parametrize(
    ("count", "most", "workers", "sizes"),
    [
        (50, 8, 2, [8, 8, 8, 8, 8, 5, 3, 2]),
        (2, 8, 2, [1, 1]),
        (10, 32, 4, [3, 3, 3, 1]),
        (9, 8, 1, [8, 1]),
        (0, 8, 2, []),
    ],
)
def test_batches_shrink_towards_the_end(count, most, workers, sizes):
    assert list(batch_sizes(count, most, workers)) == sizes
