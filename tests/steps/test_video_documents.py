import hashlib
import logging
import random
import subprocess

import pytest
from clips import difference, held, scene, scenes, write_clip, write_gif, write_sound
from hypothesis import given
from hypothesis import strategies as st
from programs import program

import veilcap
from veilcap.ciphers.age.sealed import seal
from veilcap.documents import gathering
from veilcap.documents.document import Document
from veilcap.documents.finding import Item, as_items
from veilcap.media.metadata import OwnWords
from veilcap.media.video import containers
from veilcap.steps.pipeline import InputPipeline
from veilcap.steps.reporting import reported
from veilcap.steps.runner import Runner
from veilcap.steps.thumbnail import ThumbnailStep
from veilcap.storage import digests
from veilcap.storage.sources import Source

APPLE = {"movflags": "use_metadata_tags"}


@pytest.fixture
def reads(monkeypatch):
    """The size of each read of a file on the disk."""
    sizes, read_range = [], Source.read_range

    def noting(source, start, count):
        sizes.append(len(data := read_range(source, start, count)))
        return data

    monkeypatch.setattr(Source, "read_range", noting)
    return sizes


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Sealed, and several times as large as a piece that is read."""
    path = tmp_path_factory.mktemp("large") / "a.mov"
    frames = [image.resize((640, 360)) for image in scenes(3, 5, 3)]
    write_clip(path, frames, options={"g": "1", "qp": "4", "preset": "ultrafast"})
    key, sealed = veilcap.AgeKey.generate(), path.with_suffix(".mov.age")
    sealed.write_bytes(b"".join(seal(Source(path.name, path), key.public_keys)))
    return path, sealed, key


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def test_a_sealed_video_is_scanned_and_hashed_in_one_reading_and_in_pieces(large, reads):
    plain, sealed, key = large
    document, size = Document("a", sealed, key), sealed.stat().st_size
    assert document.pages() == 3
    assert (document.content_hash(), document.stored_hash()) == (sha256(plain), sha256(sealed))
    assert document.is_secret
    assert sum(reads) < 1.6 * size
    assert difference(document.part().pixels(None), scene(1)) < 12
    assert max(reads) < size / 4


def test_a_later_pass_reads_only_its_frame(large, reads):
    _, sealed, key = large
    runner, source = Runner([ThumbnailStep()], InputPipeline(key=key)), Source("a", sealed)
    [first] = runner.run([Item("a", source)])
    reads.clear()
    [later] = runner.run([Item("a#page=3", source, 3, scan=first.scan)])
    assert later.content == f"{first.content}#page=3"
    assert sum(reads) < sealed.stat().st_size / 2


def test_an_earlier_scan_does_not_count_for_a_changed_file(tmp_path):
    path = write_clip(tmp_path / "a.mp4", scenes(2, 3))
    scan = Document("a", path).scan()
    write_clip(path, scenes(2, 2, 3, first=5))
    document = Document("a", path, scan=scan)
    assert (document.pages(), document.content_hash()) == (3, sha256(path))


@given(st.lists(st.tuples(st.integers(0, 5000), st.integers(0, 900)), max_size=12))
def test_a_running_digest_is_right_however_the_file_is_read(ranges):
    data = random.Random(0).randbytes(5000)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(digests, "_MOST_SKIPPED", 700)
        running = digests.RunningDigest(Source.holding("a", data))
        for start, count in ranges:
            assert running.source.read_range(start, count) == data[start : start + count]
        assert running.finish() == hashlib.sha256(data).hexdigest()


def test_an_altered_sealed_video_is_refused_and_not_taken_for_a_damaged_one(large, tmp_path):
    data = bytearray(large[1].read_bytes())
    data[len(data) // 2] ^= 1
    (path := tmp_path / "a.mov.age").write_bytes(data)
    with pytest.raises(veilcap.VeilcapError, match="altered"):
        Document("a.mov.age", path, large[2]).pages()


def test_bad_videos_fail_alone_and_a_cut_one_says_so(tmp_path, caplog):
    cut = write_clip(tmp_path / "cut.mkv", scenes(*[2] * 6))
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 2])
    write_sound(tmp_path / "sound.mp4")
    (tmp_path / "empty.mov").touch()
    write_clip(tmp_path / "whole.mp4", scenes(2, 2))
    outcomes = Runner([ThumbnailStep()], InputPipeline()).run(as_items(tmp_path))
    failed = [outcome.name for outcome in reported(outcomes, 4, False) if outcome.error]
    assert failed == ["empty.mov", "sound.mp4"]
    [warning] = [x.message for x in caplog.records if x.levelno == logging.WARNING]
    assert warning.startswith("warning: cut.mkv: is cut short: it ends after")


def test_the_container_gives_the_date_the_place_and_words(tmp_path):
    tags = {"location.ISO6709": "+48.8584+002.2945/", "creationdate": "2023-05-09T12:41:46+0200"}
    tags |= {"title": "Łódź", "description": "Our last day", "keywords": "ferry, dusk"}
    tags = {f"com.apple.quicktime.{name}": text for name, text in tags.items()}
    tags["creation_time"] = "2024-01-01T00:00:00Z"  # when it was exported
    document = Document("a", write_clip(tmp_path / "a.mov", scenes(1), tags=tags, muxer=APPLE))
    found = document.metadata()
    assert (found.taken, found.title) == ("2023-05-09T12:41:46", "Łódź")
    assert (found.description, found.keywords) == ("Our last day", ("ferry", "dusk"))
    assert found.place.endswith("France")
    assert document.own_words().has_description


def test_a_universal_time_becomes_that_of_the_place(tmp_path):
    tags = {"creation_time": "2023-05-09T22:30:00Z", "location": "+35.6895+139.6917/"}
    path = write_clip(tmp_path / "a.mp4", scenes(1), tags=tags)
    assert Document("a", path).metadata().taken == "2023-05-10T07:30:00"


@pytest.mark.parametrize("is_sealed", [False, True])
def test_a_live_photos_video_is_left_out_but_no_other_namesake(tmp_path, age_key, is_sealed):
    folder, key = tmp_path / "photos", None
    (folder / "other").mkdir(parents=True)
    for number in range(1, 6):  # a still is larger than its video, and shows a little more
        scene(0).resize((768, 432)).save(folder / f"IMG_{number}.JPG")
    live = held((scene(0).crop((6, 3, 186, 105)), 3))
    identified = {"com.apple.quicktime.content.identifier": "A1"}
    write_clip(folder / "IMG_1.MOV", live)
    write_clip(folder / "IMG_2.MOV", scenes(6))
    write_clip(folder / "IMG_3.MOV", scenes(6), tags=identified, muxer=APPLE)
    write_clip(folder / "IMG_4.MOV", scenes(3, first=1))
    write_clip(folder / "IMG_5.MOV", held((scene(0).rotate(90, expand=True), 3)), turn=(-90, False))
    write_clip(folder / "other/IMG_1.MOV", live)
    assert len(as_items(folder / "IMG_1.MOV")) == 1
    if is_sealed:
        veilcap.encrypt_files(folder, folder := tmp_path / "vault", key=age_key)
        key = veilcap.AgeKey.load(age_key)
    videos = [x.name.removesuffix(".age") for x in as_items(folder, key) if "MOV" in x.name]
    assert videos == ["IMG_2.MOV", "IMG_4.MOV", "other/IMG_1.MOV"]
    assert len(as_items(folder, key, videos=False)) == 5


def test_a_long_gif_keeps_its_own_words(tmp_path):
    write_gif(path := tmp_path / "a.gif")
    words = ["-XMP-dc:Description=Ana at the fair", "-overwrite_original"]
    subprocess.run([program("exiftool"), "-q", *words, path], check=True)
    document = Document("a.gif", path)
    assert document.pages() == 3
    assert document.metadata().description == "Ana at the fair"
    assert document.own_words() == Document("a.gif", path, videos=False).own_words() != OwnWords()


def test_without_pyav_videos_are_passed_over_with_one_piece_of_advice(
    tmp_path, monkeypatch, caplog
):
    scene(0).save(tmp_path / "a.jpg")
    for name in ("b.mp4", "c.mp4"):
        write_clip(tmp_path / name, scenes(1))
    monkeypatch.setattr(containers, "find_spec", lambda name: None)
    monkeypatch.setattr("veilcap.base.extras.find_spec", lambda name: None)
    caplog.set_level(logging.INFO, "veilcap")
    assert [x.name for x in gathering.gather_documents([tmp_path], None, None)] == ["a.jpg"]
    assert caplog.text.count("pip install '.[video]'") == 1
    [outcome] = Runner([ThumbnailStep()], InputPipeline()).run(as_items(tmp_path / "b.mp4"))
    assert "b.mp4: is a video" in str(outcome.error)
    assert "[video]" in str(outcome.error)
