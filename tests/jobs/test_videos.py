import json
import re
import subprocess
from pathlib import Path

import av
import pytest
from clips import held, scene, scenes, write_clip, write_gif, write_sound
from programs import program

import veilcap
from veilcap.jobs.webvtt import Cue, record_of, to_webvtt
from veilcap.media.video import Video
from veilcap.serving.library.originals import OpenOriginals


@pytest.fixture
def videos(tmp_path, monkeypatch):
    """A working folder with a photo and two videos under `clips`."""
    monkeypatch.chdir(tmp_path)
    Path("clips/trip").mkdir(parents=True)
    scene(9).save("clips/a.png")
    write_clip("clips/b.mp4", scenes(2, 4, 2))
    write_clip("clips/trip/c.mov", scenes(1, first=5))


@pytest.fixture
def scans(monkeypatch):
    made, scan = [], Video.scan
    monkeypatch.setattr(Video, "scan", lambda video: made.append(video) or scan(video))
    return made


def cues(path):
    """As FFmpeg reads them."""
    with av.open(str(path), format="webvtt") as container:
        packets = [x for x in container.demux() if x.size]
        return [(x.pts / 1000, (x.pts + x.duration) / 1000, bytes(x).decode()) for x in packets]


def test_a_video_has_one_caption_that_of_its_most_typical_frame(caption, videos, photo_run):
    result = caption("clips", "--format", "jsonl")
    records = [json.loads(line) for line in result.out.splitlines()]
    assert [record["file"] for record in records] == ["a.png", "b.mp4", "trip/c.mov"]
    assert (result.code, "pages" in result.err) == (0, False)
    write_clip("one.mp4", held((scene(1), 1)))
    alone, as_bytes = veilcap.load(photo_run).caption(["one.mp4", Path("clips/b.mp4").read_bytes()])
    assert records[1]["caption"] == alone.caption == as_bytes.caption


def test_videos_can_be_left_out(caption, videos, photo_run):
    assert [line.split("\t")[0] for line in caption("clips", "--no-videos").out.splitlines()] == [
        "a.png"
    ]
    assert len(veilcap.load(photo_run).caption("clips", videos=False)) == 1
    assert "all of them are videos" in caption("clips/trip", "--no-videos").err


def test_without_videos_a_long_gif_is_a_photo(caption, videos, photo_run, scans):
    write_gif("clips/d.gif")
    assert "d.gif" in caption("clips", "--no-videos").out
    assert veilcap.load(photo_run).caption("clips/d.gif", videos=False)[0].caption
    assert "Leave out --no-videos" in caption("clips", "--no-videos", "--format", "vtt").err
    assert not scans
    caption("clips/d.gif")
    assert len(scans) == 1


def test_resuming_scans_only_what_is_new(caption, videos, scans):
    assert caption("clips", "-o", "out.txt", "--resume").code == 0
    write_clip("clips/d.mp4", scenes(1))
    assert caption("clips", "-o", "out.txt", "--resume").code == 0
    assert (len(scans), len(Path("out.txt").read_text().splitlines())) == (3, 4)


def test_a_videos_sidecar_repeats_its_own_words(caption, videos):
    words = ["-XMP-dc:Subject=ferry", "-XMP-dc:Title=Crossing", "-overwrite_original"]
    subprocess.run(
        [program("exiftool"), "-q", *words, "clips/b.mp4", "clips/trip/c.mov"], check=True
    )
    assert caption("clips", "--format", "xmp", "--keep-uncertain").code == 0
    for name in ("clips/b.mp4.xmp", "clips/trip/c.mov.xmp"):
        text = Path(name).read_text()
        assert all(word in text for word in ("AltTextAccessibility", "ferry", "Crossing"))
    assert (
        "3 already done" in caption("clips", "--format", "xmp", "--keep-uncertain", "--resume").out
    )


def test_a_track_has_a_cue_for_each_shot_from_one_scan(caption, videos, scans):
    write_sound("clips/sound.mp4")
    result = caption("clips", "--format", "vtt", "-o", "out")
    assert (result.code, "sound.mp4: has no picture" in result.err) == (1, True)
    assert "Wrote 2 tracks" in result.out
    assert sorted(x.as_posix() for x in Path("out").rglob("*.*")) == [
        "out/b.mp4.vtt",
        "out/trip/c.mov.vtt",
    ]
    assert len(scans) == 3
    found = cues("out/b.mp4.vtt")
    assert [(start, end) for start, end, _ in found] == [(0, 2), (2, 6), (6, 8)]
    assert caption("clips/b.mp4").out == f"b.mp4\t{found[1][2]}\n"
    assert "Pass -o" in caption("clips", "--format", "vtt").err
    assert "none of the inputs" in caption("clips/a.png", "--format", "vtt", "-o", "out").err


def test_a_track_is_renewed_only_if_it_is_ours_and_its_video_has_changed(
    caption, videos, empty_cache
):
    command = "clips", "--format", "vtt", "-o", "out"
    caption(*command)
    assert "already exists" in caption(*command).err
    edited = Path("out/trip/c.mov.vtt")
    edited.write_text(words := edited.read_text() + "and Ada waves\n")
    assert "2 already done" in caption(*command, "--resume").out
    write_clip("clips/b.mp4", scenes(2, 2))
    write_clip("clips/trip/c.mov", scenes(2, 2))
    assert caption(*command, "--resume").code == 0
    assert (len(cues("out/b.mp4.vtt")), edited.read_text()) == (2, words)
    assert "other settings" in caption(*command, "--resume", "--beam", "7").err


def test_a_track_of_version_1_is_known_as_ours():
    data = (Path(__file__).parents[1] / "fixtures/track-v1/clip.mp4.vtt").read_bytes()
    assert record_of(data.replace(b"\r\n", b"\n"))["settings"] == {"model": "fast-2"}


def test_a_caption_stays_text_in_a_track(tmp_path):
    text = "<b>R&D</b> --> x\n\n00:09.000 --> 00:10.000\nNOTE"
    data = to_webvtt([Cue(3661.5, 3661.5, text, uncertain=True)], {"model": "a --> b"})
    (tmp_path / "a.vtt").write_bytes(data)
    [(start, end, written)] = cues(tmp_path / "a.vtt")
    assert (start, end) == (3661.5, 3661.501)
    assert written.startswith("&lt;b&gt;R&amp;D&lt;/b&gt; --&gt; x 00:09")
    assert len(re.findall(b"-->", data)) == 1
    assert record_of(data)["model"] == "a --> b"


@pytest.mark.parametrize("layout", [(), ("--visible-names",)])
def test_a_vaults_videos_give_the_plain_ones_tracks(cli, caption, videos, age_key, layout):
    cli("encrypt", "clips", "--key", age_key, "-o", "vault", *layout)
    caption("clips", "--format", "vtt", "-o", "plain")
    assert caption("vault", "--key", age_key, "--format", "vtt", "-o", "out").code == 0
    assert cues("out/b.mp4.vtt") == cues("plain/b.mp4.vtt")
    assert Path("out/b.mp4.vtt").stat().st_mode & 0o777 == 0o600


def test_a_sealed_video_is_captioned_in_a_bucket(cli, caption, bucket, videos, age_key):
    cli("encrypt", "clips", "--key", age_key, "-o", f"{bucket}/vault")
    caption("clips", "--format", "vtt", "-o", "plain")
    assert caption(f"{bucket}/vault", "--key", age_key, "--format", "vtt", "-o", "out").code == 0
    assert cues("out/b.mp4.vtt") == cues("plain/b.mp4.vtt")


def test_ranges_of_a_sealed_video_come_from_a_bucket(
    cli, bucket, videos, age_key, photo_run, as_default
):
    cli("encrypt", "clips", "--key", age_key, "-o", f"{bucket}/vault")
    options = "--key", age_key, "--model", photo_run, "--no-ocr"
    assert cli("index", f"{bucket}/vault", *options, "-o", "x.db").code == 0
    data = Path("clips/b.mp4").read_bytes()
    with veilcap.Index.open("x.db", age_key) as index:
        [video] = [hit for hit in index.browse()[0] if hit.file == "b.mp4"]
        originals, frame = OpenOriginals(index), index.parts(video.id)[-1]
        for start, count in ((0, 2), (100, 900), (len(data) - 7, 7)):
            original = originals.open(frame.id, afresh=False)
            assert original.read(start, count) == data[start : start + count]
        assert (original.media_type, original.is_secret) == ("video/mp4", True)
