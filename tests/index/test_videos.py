import csv
import os
import shutil
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from clips import SIZE, difference, scene, scenes, write_clip, write_gif
from PIL import Image

import veilcap
from veilcap.media.video import Video
from veilcap.storage.sources import Source


@pytest.fixture
def clip(photos):
    """A still shot, a pan, and a long still shot."""
    wide = scene(1, (SIZE[0] * 3, SIZE[1]))
    pan = [wide.crop((x, 0, x + SIZE[0], SIZE[1])) for x in range(0, 350, 2)]
    frames = scenes(2) + pan + scenes(8, first=2)
    tags = {"creation_time": "2023-05-09T10:00:00Z", "title": "Harbour regatta"}
    return write_clip(Path("photos/clip.mp4"), frames, tags=tags)


@pytest.fixture
def readings(monkeypatch):
    """Each time that the whole of the video is read."""
    made, scan, digest = [], Video.scan, Source.digest

    def hashing(source):
        made.extend(["hash"] * ("clip" in source.name))
        return digest(source)

    monkeypatch.setattr(Video, "scan", lambda video: made.append("scan") or scan(video))
    monkeypatch.setattr(Source, "digest", hashing)
    return made


def frames_of(index, name="clip.mp4"):
    [video] = [hit for hit in index.browse()[0] if hit.file == name]
    return index.parts(video.id)


def test_every_frame_is_embedded_and_one_of_each_shot_is_captioned(index, clip, readings, held):
    assert "Indexed 5 files" in index().out
    assert "5 already done" in index().out
    with veilcap.Index.open("x.db") as opened:
        frames = frames_of(opened)
        assert len(frames) > 3
        assert [hit.time for hit in frames] == sorted(hit.time for hit in frames)
        assert sum(hit.caption is not None for hit in frames) == 3
        assert len(opened.database.rows("SELECT 1 FROM embeddings")) == 4 + len(frames)
        assert opened.count()[:2] == (5, 5)
        for hit, shown in ((frames[0], scene(0)), (frames[-1], scene(2))):
            assert difference(np.asarray(Image.open(BytesIO(opened.picture(hit.id)))), shown) < 15
    assert sum(name.startswith("clip.mp4") for name in held()) == 3
    assert readings == ["scan"]


def test_a_hit_names_the_video_once_with_its_time_and_its_shots_caption(index, clip):
    index()
    with veilcap.Index.open("x.db") as opened:
        frames = frames_of(opened)
        passing = next(hit for hit in frames if hit.caption is None)
        [shot] = [hit for hit in frames if hit.caption and 2 <= hit.time < 9]
        hits = opened.search(like=opened.picture(passing.id))
        [hit] = [hit for hit in hits if "clip" in hit.file]
        assert (hit.file, hit.time, hit.caption) == ("clip.mp4", passing.time, shot.caption)
        [hit] = opened.search("regatta")
        assert (hit.file, hit.taken[:10]) == ("clip.mp4", "2023-05-09")


def test_words_are_found_in_their_shot_and_not_across_shots(cli, index, clip, correct):
    index()
    correct({"clip.mp4": "A heron", "clip.mp4#t=0": "A bicycle"})
    assert cli("search", "x.db", "heron").out == "clip.mp4\tA heron\tat 0:00:09, words: A heron\n"
    assert cli("search", "x.db", "heron bicycle").out == ""
    assert "at 0:00:00" in cli("search", "x.db", "regatta bicycle").out


def test_a_copied_moved_or_touched_video_is_not_scanned_again(index, clip, readings):
    index()
    shutil.copy(clip, "photos/copy.mp4")
    os.utime(clip, (0, 0))
    index()
    Path("photos/copy.mp4").rename("photos/trip/moved.mp4")
    index("--prune")
    assert readings.count("scan") == 1
    readings.clear()
    with veilcap.Index.open("x.db") as opened:
        times = [hit.time for hit in frames_of(opened)]
        query = "SELECT time FROM files WHERE instr(name, CAST('moved' AS BLOB)) ORDER BY time"
        assert [time for (time,) in opened.database.rows(query)] == times
        assert all(opened.picture(hit.id) != opened.thumbnail(hit.id) for hit in frames_of(opened))
        assert opened.count().files == 6
    assert readings == []


def test_a_changed_video_loses_its_old_frames_and_a_forgotten_one_all(index, clip, held):
    index()
    write_clip(clip, scenes(2, 3, first=7))
    index()
    with veilcap.Index.open("x.db") as opened:
        assert [round(hit.time) for hit in frames_of(opened)] == [0, 2]
    assert "1 dropped" in index("--no-videos", "--forget", "clip.mp4").out
    assert len(held()) == 4


def test_corrections_reach_tracks_and_sidecars(cli, index, clip, correct):
    index()
    assert cli("publish", "x.db", "--format", "vtt", "-o", "out").code == 0
    assert correct({"clip.mp4": "The <last> lap", "clip.mp4#t=0": "The start"}).code == 0
    assert cli("publish", "x.db", "--format", "vtt", "-o", "out", "--resume").code == 0
    track = Path("out/clip.mp4.vtt").read_text()
    assert "00:00:00.000 --> 00:00:02.000\nThe start\n" in track
    assert track.endswith("00:00:17.000\nThe &lt;last&gt; lap\n")
    cli("publish", "x.db", "--format", "xmp")
    assert "The &lt;last&gt; lap" in Path("photos/clip.mp4.xmp").read_text()

    Path("x.db").unlink()  # the track now has the only copy of the first shot's correction
    index()
    cli("publish", "x.db", "--format", "vtt", "-o", "out", "--resume")
    assert Path("out/clip.mp4.vtt").read_text() == track


def test_a_vaults_video_is_indexed_and_shown(cli, index, clip, age_key, readings):
    cli("encrypt", "photos", "--key", age_key, "-o", "vault")
    readings.clear()
    assert index("vault", "--key", age_key).code == 0
    with veilcap.Index.open("x.db", age_key) as opened:
        picture = opened.picture(frames_of(opened)[0].id)
    assert difference(np.asarray(Image.open(BytesIO(picture))), scene(0)) < 15
    assert readings == ["scan"]


def test_exports_name_later_shots_by_their_times_and_in_order(cli, index, held):
    write_clip("photos/clip.mp4", scenes(3, *[1] * 11))
    index()
    records = [record for name, record in held().items() if name.startswith("clip")]
    assert records[0]["file"] == "clip.mp4"
    assert [int(record["time"]) for record in records] == [0, *range(3, 14)]
    assert all(x["file"] == f"clip.mp4#t={x['time']:g}" for x in records[1:])
    assert "time" not in held()["a.png"]
    rows = list(csv.DictReader(cli("publish", "x.db", "--format", "csv").out.splitlines()))
    assert [float(row["time"]) for row in rows if row["time"]] == [x["time"] for x in records]


@pytest.mark.parametrize("layout", ["text", "csv", "jsonl", "coco"])
def test_an_export_of_nothing_but_videos_can_be_corrected(cli, index, clip, layout):
    index(clip)
    lines = cli("publish", "x.db", "--format", layout).out.splitlines()
    with veilcap.Index.open("x.db") as opened:
        before = frames_of(opened)[0].caption
    edited = [x.replace(before, "The start of it") if "#t=0" in x else x for x in lines]
    Path("edited.txt").write_text("\n".join(edited))
    assert cli("correct", "x.db", "edited.txt").code == 0
    assert cli("corrections", "x.db").out == "clip.mp4#t=0\tThe start of it\tcurrent\n"


def test_a_correction_of_any_frame_reaches_the_track(cli, index, clip):
    def track():
        cli("publish", "x.db", "--format", "vtt", "-o", "out", "--resume")
        return Path("out/clip.mp4.vtt").read_text()

    index()
    with veilcap.Index.open("x.db") as opened:
        first, *_, last = (hit for hit in frames_of(opened) if 2 <= hit.time < 9)
        passing, other = (last, first) if first.caption else (first, last)
        opened.correct({passing.id: "A quay"})
        assert "A quay" in track()
        assert track().count("-->") == 3
        opened.correct({other.id: "A crane"})
        assert all(text in track() for text in ("A quay", "A crane"))
        assert track().count("-->") == 4


def test_corrections_stay_with_their_shots_when_a_video_is_edited(index):
    write_clip("photos/clip.mp4", scenes(2, 2, 4))
    index()
    with veilcap.Index.open("x.db") as opened:
        opened.correct({hit.id: f"Scene {x}" for x, hit in enumerate(frames_of(opened))})
        write_clip("photos/clip.mp4", scenes(2, 2, 4), tags={"title": "Named later"})
        index()
        assert [hit.caption for hit in frames_of(opened)] == ["Scene 0", "Scene 1", "Scene 2"]

        write_clip("photos/clip.mp4", scenes(4, 2, first=1))  # every frame has another number now
        index()
        for number, hit in enumerate(frames_of(opened), 1):
            assert not hit.edited or hit.caption == f"Scene {number}"
        assert {x.caption for x in opened.corrections()} == {"Scene 0", "Scene 1", "Scene 2"}


def test_without_videos_a_long_gif_is_indexed_and_shown_as_a_photo(index, clip, readings):
    index()
    write_gif("photos/d.gif")
    assert index("--no-videos").code == 0
    with veilcap.Index.open("x.db") as opened:
        [hit] = frames_of(opened, "d.gif")
        assert hit.time is None
        assert opened.picture(hit.id) != opened.thumbnail(hit.id)
        assert len(frames_of(opened)) > 3
    assert readings == ["scan"]


def test_a_live_photo_is_one_hit_and_is_exported_whole(cli, index, age_key):
    for name in ("live", "other"):
        scene(0).save(f"photos/trip/{name}.jpg")
    video = write_clip(Path("photos/trip/live.mov"), scenes(3))
    write_clip("photos/trip/other.mov", scenes(3, first=1))
    cli("encrypt", "photos", "--key", age_key, "-o", "vault")
    index("vault", "--key", age_key)
    found = cli("search", "x.db", "--key", age_key, '"live"', "--export", "out")
    assert len(found.out.splitlines()) == 1
    assert Path("out/trip/live.mov").read_bytes() == video.read_bytes()
    cli("search", "x.db", "--key", age_key, '"other.jpg"', "--export", "out")
    assert {x.name for x in Path("out/trip").iterdir()} == {"live.jpg", "live.mov", "other.jpg"}
