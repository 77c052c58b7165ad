import random
import re
from contextlib import suppress
from fractions import Fraction

import av
import numpy as np
import pytest
from clips import (
    BLACK,
    ONE_KEY_FRAME,
    SIZE,
    difference,
    held,
    scene,
    scenes,
    write_clip,
    write_sound,
)
from PIL import Image, ImageDraw, ImageFilter

from veilcap.base.errors import FatalError, FormatError
from veilcap.media.decoding import to_pixels
from veilcap.media.video import Video, choosing, endings, is_video, track
from veilcap.media.video.outline import Outline
from veilcap.storage.sources import DecodedSource, Source


def source_of(path):
    return Source(path.name, path)


def video_of(path):
    return Video(source_of(path))


def pixels_at(video, time):
    opened = video.frame_at(time)
    return to_pixels(opened.decode(opened.size), None)


def starts(outline):
    return [shot.start for shot in outline.shots]


@pytest.fixture
def decoded(monkeypatch):
    """The packets that a decoder was given."""
    packets, decode = [], track.Track.decode
    monkeypatch.setattr(track.Track, "decode", lambda x, p: packets.append(p) or decode(x, p))
    return packets


KINDS = {
    "one key frame.mp4": ("libx264", ONE_KEY_FRAME, {}),
    "a key frame each second.mov": ("libx264", {"x264-params": "keyint=25:scenecut=0"}, {}),
    "open groups.mp4": ("libx264", {"x264-params": "keyint=24:scenecut=0:open-gop=1"}, {}),
    "refreshed in strips.mp4": ("libx264", {"x264-params": "keyint=25:intra-refresh=1"}, {}),
    "only key frames.mov": ("libx264", {"g": "1"}, {}),
    "hevc.mp4": ("libx265", {"x265-params": "keyint=24:scenecut=0:log-level=none:pools=1"}, {}),
    "vp9.webm": ("libvpx-vp9", {"deadline": "realtime"}, {}),
    "h264.mkv": ("libx264", {}, {}),
    "h264.avi": ("libx264", {}, {}),
    "h264.flv": ("libx264", {}, {}),
    "camcorder.mts": ("libx264", {"g": "40"}, {}),
    "mpeg2.mpg": ("mpeg2video", {}, {}),
    "motion jpeg.avi": ("mjpeg", {}, {"pix_fmt": "yuvj420p"}),
    "windows.wmv": ("wmv2", {}, {}),
}


@pytest.mark.parametrize("name", KINDS)
def test_each_shot_is_found_and_its_frame_shows_it(tmp_path, name):
    codec, options, settings = KINDS[name]
    frames = scenes(3.4, 2, 2, 4.2, 2)
    video = video_of(write_clip(tmp_path / name, frames, codec, options, **settings))
    outline = video.scan()
    assert starts(outline) == pytest.approx([0, 3.4, 5.4, 7.4, 11.6], abs=0.3)
    assert outline.shots[-1].end == pytest.approx(13.6, abs=0.2)
    assert (len(outline.times), outline.damage) == (5, None)
    assert outline.shots[3].page == 1  # the longest is the most typical
    for number in (2, 3, 4, 0, 1):  # onwards, and back
        shot = outline.shots[number]
        assert shot.start <= outline.time_of(shot.page) < shot.end
        assert difference(pixels_at(video, outline.time_of(shot.page)), scene(number)) < 15
    assert Outline.from_json(outline.to_json()) == outline


@pytest.mark.parametrize("rate", [Fraction(1, 2), 1, 240])
def test_times_are_seconds_at_any_frame_rate(tmp_path, rate):
    frames = held(*((scene(number), 2) for number in range(4)), rate=rate)
    outline = video_of(
        write_clip(tmp_path / "a.mp4", frames, "libx264", ONE_KEY_FRAME, rate=rate)
    ).scan()
    assert starts(outline) == pytest.approx([0, 2, 4, 6], abs=0.1)


def test_black_blurred_and_repeated_frames_are_skipped(tmp_path):
    blurred = scene(7).filter(ImageFilter.GaussianBlur(5))
    frames = held((BLACK, 2), (scene(0), 2), (blurred, 2), (scene(1), 3), (scene(0), 2), (BLACK, 1))
    outline = video_of(write_clip(tmp_path / "a.mp4", frames)).scan()
    assert starts(outline) == pytest.approx([2, 6, 9], abs=0.1)
    assert [shot.page for shot in outline.shots] == [1, 2, 1]  # scene 0 is shown for longer in all
    assert len(outline.times) == 2


def test_brief_shots_that_follow_each_other_are_told_apart(tmp_path):
    path = write_clip(tmp_path / "a.mp4", scenes(3, *[1] * 6))
    assert [round(start) for start in starts(video_of(path).scan())] == [0, 3, 4, 5, 6, 7, 8]


def test_a_pan_is_one_shot_with_several_frames(tmp_path):
    wide = scene(0, (SIZE[0] * 4, SIZE[1]))
    frames = [wide.crop((x, 0, x + SIZE[0], SIZE[1])) for x in range(0, SIZE[0] * 3, 2)]
    outline = video_of(write_clip(tmp_path / "a.mp4", frames)).scan()
    assert len(outline.shots) == 1
    assert 3 <= len(outline.times) <= 6
    assert {outline.describing_page(page) for page in range(1, len(outline.times) + 1)} == {1}


def test_dissolves_divide_shots_too(tmp_path):
    frames = []
    for number in range(3):
        frames += held((scene(number), 2.5))
        frames += [Image.blend(scene(number), scene(number + 1), x / 25) for x in range(25)]
    video = video_of(write_clip(tmp_path / "a.mp4", frames + held((scene(3), 2.5))))
    outline = video.scan()
    assert len(outline.shots) == 4
    for number, shot in enumerate(outline.shots):
        assert difference(pixels_at(video, outline.time_of(shot.page)), scene(number)) < 15


def test_slides_that_differ_only_in_their_words_are_shots(tmp_path):
    def slide(words):
        image = Image.new("RGB", (640, 360), "white")
        ImageDraw.Draw(image).text((60, 150), words, "black", font_size=36)
        return image, 2

    frames = held(slide("Agenda for Monday"), slide("Agenda for Tuesday"), slide("Questions"))
    outline = video_of(write_clip(tmp_path / "a.mp4", frames, options=ONE_KEY_FRAME)).scan()
    assert starts(outline) == pytest.approx([0, 2, 4], abs=0.1)
    assert len(outline.times) == 3


def test_a_still_video_is_hardly_decoded_and_its_one_brief_shot_is_found(tmp_path, decoded):
    still, other = scene(0).resize((640, 360)), scene(1).resize((640, 360))
    frames = held((still, 43), (other, 2), (still, 35))
    options = {"x264-params": "keyint=250:scenecut=0", "preset": "ultrafast", "qp": "24"}
    outline = video_of(write_clip(tmp_path / "a.mp4", frames, options=options)).scan()
    assert starts(outline) == pytest.approx([0, 43, 45], abs=0.1)
    assert len(outline.times) == 2
    assert len(decoded) < len(frames) / 5


def test_frames_in_order_are_decoded_in_one_pass(tmp_path, decoded):
    frames = scenes(*[1] * 12)
    video = video_of(write_clip(tmp_path / "a.mp4", frames, options=ONE_KEY_FRAME))
    for second in range(12):
        assert difference(pixels_at(video, second + 0.48), scene(second)) < 12
    assert len(decoded) <= len(frames)


@pytest.mark.parametrize("frames", [[scene(0)], scenes(0.3), held((BLACK, 2))])
def test_a_very_short_or_black_clip_has_one_frame(tmp_path, frames):
    video = video_of(write_clip(tmp_path / "a.mp4", frames))
    [time] = video.scan().times
    assert difference(pixels_at(video, time), frames[0]) < 12


@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
@pytest.mark.parametrize("mirrored", [False, True])
def test_a_turned_video_is_upright(tmp_path, degrees, mirrored):
    shown = scene(0).rotate(degrees, expand=True)
    shown = shown.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if mirrored else shown
    pixels = pixels_at(
        video_of(write_clip(tmp_path / "a.mp4", [scene(0)], turn=(degrees, mirrored))), 0
    )
    assert pixels.shape[1::-1] == shown.size
    assert difference(pixels, shown) < 12


@pytest.mark.parametrize(("transfer", "white"), [(16, 0.58), (18, 0.75)], ids=["PQ", "HLG"])
def test_hdr_is_mapped_so_that_white_is_not_grey(tmp_path, transfer, white):
    paper = Image.new("RGB", SIZE, (round(255 * white),) * 3)
    settings = {"pix_fmt": "yuv420p10le", "color_primaries": 9, "color_trc": transfer}
    pixels = pixels_at(video_of(write_clip(tmp_path / "a.mp4", [paper], **settings)), 0)
    assert 225 < pixels.mean() < 250


def test_pixels_are_made_square(tmp_path):
    path = write_clip(tmp_path / "a.mp4", [scene(0)], sample_aspect_ratio=Fraction(3, 2))
    assert pixels_at(video_of(path), 0).shape == (108, 288, 3)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_cut_video_gives_its_beginning_and_says_so(tmp_path, name):
    muxer = {"movflags": "faststart"} if name == "a.mp4" else {}
    path = write_clip(tmp_path / name, scenes(*[2] * 10), muxer=muxer)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    outline = video_of(path).scan()
    assert 3 <= len(outline.shots) < 10
    assert "is cut short" in outline.damage


@pytest.mark.parametrize("name", ["a.mkv", "a.avi", "a.mts", "a.m2ts", "a.flv"])
def test_a_video_that_lacks_only_its_last_bytes_says_so_too(tmp_path, name):
    path = write_clip(tmp_path / name, scenes(1, 1))
    assert video_of(path).scan().damage is None
    path.write_bytes(path.read_bytes()[:-100])
    assert "is cut short" in video_of(path).scan().damage


class Pipe:
    """Nothing can be written into it afterwards, so a video in it states no length."""

    def __init__(self):
        self.data = b""

    def write(self, data):
        self.data += data


def live_recording(format, codec="libx264", sound_codec="aac", **muxer):
    with av.open(pipe := Pipe(), "w", format, options=muxer) as container:
        picture = container.add_stream(codec, 25, {"g": "10"}, width=SIZE[0], height=SIZE[1])
        sound = container.add_stream(sound_codec, 44100, layout="mono")
        noise = np.random.default_rng(0).random((1, 1764), np.float32)
        for number, image in enumerate(scenes(0.6, 0.6)):
            frame = av.VideoFrame.from_image(image)
            samples = av.AudioFrame.from_ndarray(noise, "fltp", "mono")
            frame.pts, samples.pts, samples.sample_rate = number, number * 1764, 44100
            container.mux(picture.encode(frame) + sound.encode(samples))
        container.mux(picture.encode() + sound.encode())
    return pipe.data


def browser_recording():
    """Browsers state no size for a cluster either. All ones mean that it is unknown."""

    def unknown(match):
        width = len(match[2])
        return match[1] + (2 ** (7 * width + 1) - 1).to_bytes(width)

    cluster = rb"(?s)(\x1f\x43\xb6\x75)([\x80-\xff]|[\x40-\x7f].|[\x20-\x3f]..)"
    data, count = re.subn(cluster, unknown, live_recording("matroska", live="1"))
    assert count > 1
    return data


LIVE_RECORDINGS = {
    "Matroska": lambda: live_recording("matroska", live="1"),
    "a browser's Matroska": browser_recording,
    "MP4": lambda: live_recording("mp4", movflags="frag_keyframe+empty_moov"),
    "FLV": lambda: live_recording("flv"),
    "MPEG-1": lambda: live_recording("mpeg", "mpeg1video", "mp2"),
    "MPEG-2": lambda: live_recording("vob", "mpeg2video", "mp2"),
}


def damage_of(data):
    return Video(Source.holding("a", data)).scan().damage


@pytest.mark.parametrize("kind", LIVE_RECORDINGS)
@pytest.mark.parametrize("piece_bytes", [2**11, 2**18])
def test_a_live_recording_is_called_cut_only_if_it_is(kind, piece_bytes, monkeypatch):
    monkeypatch.setattr(endings, "_PIECE_BYTES", piece_bytes)
    whole = LIVE_RECORDINGS[kind]()
    assert damage_of(whole) is None
    for length in (len(whole) * 2 // 3, len(whole) * 9 // 10, len(whole) - 1):
        assert "is cut short" in damage_of(whole[:length])


def test_a_whole_avi_file_from_a_pipe_is_not_called_cut():
    assert damage_of(live_recording("avi", "mpeg4", "mp2")) is None


def box(kind, content):
    return (8 + len(content)).to_bytes(4) + kind + content


def with_reference(boxes, entry):
    """The same QuickTime boxes, with `entry` saying where the frames are, and without them."""
    result = b""
    while boxes:
        size, kind = int.from_bytes(boxes[:4]), boxes[4:8]
        content, boxes = boxes[8:size], boxes[size:]
        if kind in (b"moov", b"trak", b"mdia", b"minf", b"dinf"):
            content = with_reference(content, entry)
        elif kind == b"dref":
            content = content[:8] + entry
        elif kind == b"mdat":
            content = bytes(len(content))
        result += box(kind, content)
    return result


def alias_to(name):
    """A Mac's alias record, for a file in the same folder."""
    path = f"disk:folder:{name}".encode().ljust(32, b"\0")
    volume, file = b"\4disk".ljust(28, b"\0"), (bytes([len(name)]) + name.encode()).ljust(64, b"\0")
    record = bytes(10) + volume + bytes(12) + file + bytes(16) + b"\0\1\0\1" + bytes(16)
    return box(b"alis", bytes(4) + record + b"\0\2\0\x20" + path + b"\xff\xff\0\0")


def test_a_movie_that_refers_to_another_file_is_not_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    other = write_clip(tmp_path / "other.mov", scenes(1))
    path = tmp_path / "a.mov"
    path.write_bytes(with_reference(other.read_bytes(), alias_to(other.name)))
    with av.open(str(path), options={"enable_drefs": "1"}) as willing:  # so the reference works
        assert difference(next(willing.decode()).to_ndarray(format="rgb24"), scene(0)) < 10
    with pytest.raises(FormatError, match=r"a\.mov: .* refers to other files"):
        video_of(path).scan()


def test_a_video_that_has_lost_its_index_fails_with_the_cause(tmp_path):
    path = write_clip(tmp_path / "a.mp4", scenes(2, 2))
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(FormatError, match=r"a\.mp4: .*cut off before the index at its end"):
        video_of(path).scan()


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.mts"])
def test_random_damage_gives_frames_or_an_error_of_ours(tmp_path, name, capfd):
    whole = write_clip(tmp_path / name, scenes(2, 2, 2)).read_bytes()
    draws, damaged = random.Random(0), 0
    for _ in range(25):
        data = bytearray(whole)
        start = draws.randrange(16, len(data) - 200)
        data[start : start + 200] = draws.randbytes(200)
        with suppress(FormatError):
            video = Video(Source.holding(name, bytes(data)))
            outline = video.scan()
            damaged += outline.damage is not None
            assert all(pixels_at(video, time).any() for time in outline.times)
    assert damaged >= 5
    assert capfd.readouterr().err == ""


def test_sound_alone_has_no_picture(tmp_path):
    with pytest.raises(FormatError, match=r"a\.mp4: has no picture"):
        video_of(write_sound(tmp_path / "a.mp4")).scan()


def test_a_store_that_fails_is_not_taken_for_a_damaged_video(tmp_path):
    data = write_clip(tmp_path / "a.mkv", scenes(2)).read_bytes()

    def read(start, count):
        if count > 4096:
            raise FatalError("the store is down")
        return data[start : start + count]

    source = DecodedSource("a.mkv", tmp_path, decoded_length=2**20, decode_range=read)
    with pytest.raises(FatalError, match="the store is down"):
        Video(source).scan()


@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile other.mts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{folder}/other.mts\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_is_never_followed(tmp_path, monkeypatch, text):
    monkeypatch.chdir(tmp_path)
    write_clip(tmp_path / "other.mts", scenes(2))
    (path := tmp_path / "a.mp4").write_text(text.format(folder=tmp_path))
    assert not is_video(source_of(path))
    with pytest.raises(FormatError, match="in no video format"):
        video_of(path).scan()


def test_frames_past_the_limits_are_refused(tmp_path, monkeypatch, decoded):
    path = write_clip(tmp_path / "a.mp4", frames := scenes(*[1] * 30))
    monkeypatch.setattr(choosing, "MAX_FRAMES", 3)
    with pytest.raises(FormatError, match="more different frames than the limit of 3"):
        video_of(path).scan()
    assert len(decoded) < len(frames) / 2
    monkeypatch.setattr(track, "MAX_FRAME_PIXELS", 10_000)
    with pytest.raises(FormatError, match="past the limit of 10,000 pixels"):
        video_of(path).scan()


@pytest.mark.parametrize(("milliseconds", "expected"), [(500, False), (2000, True)])
def test_only_a_long_gif_is_a_video(tmp_path, milliseconds, expected):
    path = tmp_path / "a.gif"
    scene(0).save(path, save_all=True, append_images=[scene(1), scene(2)], duration=milliseconds)
    assert is_video(source_of(path)) == expected
    if expected:
        video = video_of(path)
        outline = video.scan()
        assert starts(outline) == [0, 2, 4]
        for number in (1, 2, 0):
            time = outline.time_of(outline.shots[number].page)
            assert difference(pixels_at(video, time), scene(number)) < 2


def test_an_avif_photo_is_no_video(tmp_path):
    scene(0).save(tmp_path / "a.avif")
    assert not is_video(source_of(tmp_path / "a.avif"))
