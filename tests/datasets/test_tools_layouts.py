"""Data sets as other tools write them."""

import io
import json
import re

import pytest
from PIL import Image

from veilcap.base.errors import VeilcapError
from veilcap.datasets import ReadOptions, read_dataset
from veilcap.datasets.survey import survey_dataset

TEXTS = ["A brown dog runs", "Two children ride bicycles", "A woman climbs a rock"]


def photo(number):
    Image.new("RGB", (8, 8), (80 * number, 0, 0)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@pytest.fixture
def put(tmp_path):
    def put(pattern, content=photo):
        for number in range(len(TEXTS)):
            (path := tmp_path / pattern.format(number)).parent.mkdir(exist_ok=True)
            value = content(number) if callable(content) else content
            text = value if isinstance(value, bytes | str) else json.dumps(value)
            path.write_bytes(text if isinstance(text, bytes) else text.encode())

    return put


def read(folder, **options):
    """The captions of each photo, in the photos' order, and the notices."""
    dataset = read_dataset(folder, options=ReadOptions(**options))
    assert not dataset.problems
    captions = {example.source.read(): example.captions for example in dataset.examples}
    assert len(dataset.examples) == len(TEXTS)
    return [text for n in range(len(TEXTS)) for text in captions[photo(n)]], str(dataset.notices)


@pytest.mark.parametrize("with_text", [True, False])
def test_img2dataset(put, tmp_path, with_text):
    put("00000/{:09}.jpg")
    put("00000/{:09}.json", lambda n: {"caption": TEXTS[n], "url": f"https://x.invalid/p{n}.jpg"})
    put("00000.parquet", b"PAR1")
    put("00000_stats.json", {"count": 3, "status_dict": {"success": 3}})
    if with_text:
        put("00000/{:09}.txt", TEXTS.__getitem__)
    assert read(tmp_path)[0] == TEXTS


def test_kohya(put, tmp_path):
    put("img_{}.png")
    put("meta.json", {f"img_{n}": {"caption": x, "tags": "a, b"} for n, x in enumerate(TEXTS)})
    assert read(tmp_path)[0] == TEXTS
    assert read(tmp_path, caption_column="tags")[0] == ["a, b"] * 3


def test_tags_beside_captions_stay_apart(put, tmp_path):
    put("{}.png"), put("{}.caption", TEXTS.__getitem__), put("{}.txt", "a, b")
    captions, notices = read(tmp_path)
    assert captions == TEXTS
    one, both = re.findall(r"caption_column=([\w,]+)", notices)
    assert read(tmp_path, caption_column=one)[0] == ["a, b"] * 3
    assert len(read(tmp_path, caption_column=both)[0]) == 6


def llava(name, text):
    turns = [{"from": "human", "value": "<image>\nSay what it is."}, {"from": "gpt", "value": text}]
    return {"id": "7", "image": name, "conversations": turns * 2}


def listed_apart(name, text):
    turns = [{"role": "user", "content": "Say what it is."}, {"role": "assistant", "content": text}]
    return {"messages": turns, "images": [name]}


def in_parts(name, text):
    asked = [{"type": "image_url", "image_url": {"url": name}}, {"type": "text", "text": "What?"}]
    said = [{"type": "text", "text": text}]
    return {
        "messages": [{"role": "user", "content": asked}, {"role": "assistant", "content": said}]
    }


def nested(name, text):
    return {"photo": {"file": name}, "about": {"words": text}}


def by_url_and_id(name, text):
    return {"image_id": name[:-4], "url": f"https://x.invalid/{len(text)}.jpg", "caption": text}


@pytest.mark.parametrize("record", [llava, listed_apart, in_parts, nested, by_url_and_id])
def test_records(put, tmp_path, record):
    put("p{}.png")
    put("a.jsonl", "\n".join(json.dumps(record(f"p{n}.png", x)) for n, x in enumerate(TEXTS)))
    captions, notices = read(tmp_path)
    assert (captions, "only the first answer" in notices) == (TEXTS, record is llava)


@pytest.mark.parametrize("pattern", ["{:012}.jpg", "val/COCO_val2014_{:012}.jpg"])
def test_a_coco_photo_goes_by_its_number(put, tmp_path, pattern):
    put(pattern)
    put("a.json", [{"image_id": n, "caption": x} for n, x in enumerate(TEXTS)])
    assert read(tmp_path)[0] == TEXTS


def test_a_bare_name_means_the_photo_and_not_its_raw(put, tmp_path):
    put("p{}.jpg"), put("p{}.NEF", b"")
    put("a.csv", "image,caption\n" + "".join(f"p{n},{x}\n" for n, x in enumerate(TEXTS)))
    assert [x.source.name for x in read_dataset(tmp_path).examples] == [
        "p0.jpg",
        "p1.jpg",
        "p2.jpg",
    ]


def test_vizwiz_flags(put, tmp_path):
    put("{}.png")
    images = [{"id": n, "file_name": f"{n}.png"} for n in range(3)]
    rows = [{"image_id": n, "caption": x, "is_rejected": False} for n, x in enumerate(TEXTS)]
    rows += [{"image_id": 0, "caption": "No", x: True} for x in ("is_rejected", "is_precanned")]
    put("a.json", {"images": images, "annotations": rows})
    captions, notices = read(tmp_path)
    assert (captions, "2 captions are marked" in notices) == (TEXTS, True)


def write_parquet(path, rows):
    arrow = pytest.importorskip("pyarrow")
    path.parent.mkdir(exist_ok=True)
    pytest.importorskip("pyarrow.parquet").write_table(arrow.Table.from_pylist(rows), path, 2)


@pytest.mark.parametrize("name", [None, "image.png"])
def test_parquet_with_photos_within(tmp_path, name):
    rows = [{"image": {"bytes": photo(n), "path": name}, "text": x} for n, x in enumerate(TEXTS)]
    write_parquet(tmp_path / "data/train-00000-of-00001.parquet", [rows[0], rows[1], rows[1]])
    write_parquet(tmp_path / "data/validation-00000-of-00001.parquet", rows[2:])
    assert read(tmp_path)[0] == [*TEXTS[:2], *TEXTS[1:]]
    found = survey_dataset(tmp_path)
    assert not found.has_failures
    assert found.dataset.split("dev")[0].captions == (TEXTS[2],)


def test_parquet_beside_photos_and_with_two_for_a_row(put, tmp_path):
    put("{}.png")
    table = tmp_path / "metadata.parquet"
    write_parquet(table, [{"file_name": f"{n}.png", "text": x} for n, x in enumerate(TEXTS)])
    assert read(tmp_path)[0] == TEXTS
    write_parquet(table, [{"a": photo(n), "b": photo(0), "text": x} for n, x in enumerate(TEXTS)])
    with pytest.raises(VeilcapError, match="'image_column=a'"):
        read(table)
    assert read(table, image_column="a")[0] == TEXTS
    table.write_bytes(table.read_bytes()[:-9])
    with pytest.raises(VeilcapError, match=r"metadata\.parquet: not a readable"):
        read(table)


def test_other_files_among_the_photos_change_nothing(put, tmp_path):
    put("p{}.jpg"), put("p{}.CR2", b""), put("captions.pdf", b"")
    put("p{}.jpg.json", {"title": "From a downloader", "description": "Its own words"})
    put(
        "captions.txt",
        "image,caption,message\n" + "".join(f"p{n}.jpg,{x},a b\n" for n, x in enumerate(TEXTS)),
    )
    assert read(tmp_path)[0] == TEXTS
    (tmp_path / "captions.txt").unlink()
    put("p{}.txt", TEXTS.__getitem__)
    assert read(tmp_path)[0] == TEXTS


def test_no_caption_goes_to_another_photo(put, tmp_path):
    put("coco/{:012}.jpg")
    put("a.json", [{"image": "vg/1.jpg", "caption": "Not here"}, {"image": "2", "caption": "Here"}])
    assert [x.captions for x in read_dataset(tmp_path).examples] == [("Here",)]
    rows = [
        {"image": {"bytes": x, "path": "a.png"}, "md5": b"1", "text": str(x is None)}
        for x in (photo(0), None)
    ]
    write_parquet(tmp_path / "set/train.parquet", rows)
    write_parquet(tmp_path / "set/test.parquet", [{"image": photo(1)}])
    dataset = read_dataset(tmp_path / "set")
    assert [x.captions for x in dataset.examples] == [("False",)]
    assert "row 2: it holds no photo" in dataset.problems[0].message
