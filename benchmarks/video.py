"""Videos: how well a moment is found, and what choosing frames costs in time and memory.

    python benchmarks/video.py FLICKR8K CLIPS... [--only find|speed|sealed|memory]... [--split test]

FLICKR8K gives photos with captions. CLIPS are folders of real videos, which docs/video.md lists.
The videos that are made of them are kept under --work, but for the large ones, which need 4 GB for
a while. Exits 1 if a target is missed.
"""

import argparse
import itertools
import random
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import av
import numpy as np
from machine import describe_machine
from PIL import Image

import veilcap
from veilcap.ciphers.age.sealed import seal
from veilcap.datasets import read_dataset
from veilcap.documents.document import Document
from veilcap.media.decoding import Within
from veilcap.media.video import Video, containers, track
from veilcap.storage.sources import Source

RATE, SMALL, FULL_HD = 30, (640, 480), (1920, 1080)
SHOTS_IN_A_CLIP = 4
MB = 10**6


def encode(path, frames, size, **options):
    """Unless an earlier run has."""
    if not path.exists():
        unfinished = path.with_suffix(".partial")
        with av.open(str(unfinished), "w", format="mp4") as container:
            stream = container.add_stream("libx264", RATE, {"preset": "veryfast", **options})
            stream.width, stream.height = size
            for image in frames:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(np.asarray(image))))
            container.mux(stream.encode())
        unfinished.rename(path)
    return path


def repeat(original, path, seconds=None, size=None):
    """The same packets again and again, with no encoding, up to that length or size."""
    with av.open(str(original)) as source, av.open(str(path), "w") as container:
        packets = [x for x in source.demux(video=0) if x.size]
        coded = [(bytes(x), x.pts, x.dts, x.duration, x.is_keyframe) for x in packets]
        tick = packets[0].time_base
        period = packets[-1].dts + packets[-1].duration - packets[0].dts
        stream = container.add_stream_from_template(source.streams.video[0])
        rounds = seconds / (period * tick) if seconds else size / sum(x.size for x in packets)
        for shift in range(0, max(round(rounds), 1) * period, period):
            for data, pts, dts, duration, is_key in coded:
                packet = av.Packet(data)
                packet.pts, packet.dts, packet.duration = pts + shift, dts + shift, duration
                packet.time_base, packet.is_keyframe, packet.stream = tick, is_key, stream
                container.mux(packet)
    return path


def filmed(photo, seconds, size, draw, moves=True):
    """As a camera would see it that pans slowly over it and trembles."""
    image = Image.open(photo).convert("RGB")
    image = image.resize((round(size[0] * 1.12), round(size[1] * 1.12)), Image.Resampling.BICUBIC)
    pixels, count = np.asarray(image), round(seconds * RATE)
    room = np.subtract(image.size, size)
    start, end = ([draw.uniform(0.1, 0.9) for _ in range(2)] for _ in range(2))
    for shares in np.linspace(start, end, count):
        shake = np.array([draw.gauss(0, 0.015) for _ in range(2)])
        x, y = (np.clip(shares + shake, 0, 1) * room if moves else room / 2).astype(int)
        yield pixels[y : y + size[1], x : x + size[0]]


def with_grain(frames, size):
    grain = np.random.default_rng(0).integers(0, 7, (size[1] + 64, size[0], 1), np.uint8)
    for number, pixels in enumerate(frames):
        offset = number * 37 % 64
        yield np.minimum(pixels, 248) + grain[offset : offset + size[1]]


def replayed(clip, seconds, size):
    """A real clip's beginning, at our frame rate."""
    with av.open(str(clip)) as container:
        step = float(container.streams.video[0].average_rate) / RATE
        frames = itertools.islice(container.decode(video=0), round(seconds * RATE * step) + 1)
        images = [
            frame.to_ndarray(width=size[0], height=size[1], format="rgb24") for frame in frames
        ]
    return [images[min(int(x * step), len(images) - 1)] for x in range(round(seconds * RATE))]


def real_clips(args):
    files = (x for folder in args.clips for x in sorted(folder.rglob("*")))
    return [x for x in files if x.suffix.lower() in containers.SUFFIXES]


def photos(args):
    return [(example.source.path, example.captions) for example in args.examples]


def find(args):
    """Each clip joins photos and a piece of a real video. Half have no key frame at their cuts."""
    folder = args.work / f"joined-{args.split}"
    folder.mkdir(exist_ok=True)
    draw, chosen = random.Random(0), photos(args)[: args.photos]
    fillers = itertools.cycle(x for x in real_clips(args) if x.suffix == ".avi")
    places = {}  # each photo's clip, start and end
    for number in range(len(chosen) // SHOTS_IN_A_CLIP):
        name, pieces, start = f"clip-{number}.mp4", [], 0
        shots = [x for x, _ in chosen[number * SHOTS_IN_A_CLIP :][:SHOTS_IN_A_CLIP]]
        shots.insert(draw.randrange(SHOTS_IN_A_CLIP), filler := next(fillers))
        for shot in shots:
            seconds, moves = draw.choice([2, 2, 3, 4]), draw.random() < 0.7
            if shot is filler:
                pieces.append(
                    itertools.chain.from_iterable(map(replayed, [shot], [seconds], [SMALL]))
                )
            else:
                pieces.append(filmed(shot, seconds, SMALL, random.Random(shot.name), moves))
                places[shot] = name, start, start + seconds
            start += seconds
        options = {"x264-params": "scenecut=0"} if number % 2 else {}
        encode(folder / name, itertools.chain(*pieces), SMALL, **options)

    def indexed(inputs, name):
        path = args.work / f"{name}-{args.split}-{len(places)}.db"
        veilcap.build_index(inputs, path, model=args.model, ocr=False)
        return veilcap.Index.open(path)

    clips = indexed(sorted({folder / name for name, _, _ in places.values()}), "clips")
    stills = indexed(list(places), "stills")
    as_still, in_shot = [], []
    for photo, captions in chosen[: len(places)]:
        name, start, end = places[photo]
        for caption in captions[:3]:
            as_still.append(any(x.file == photo.name for x in stills.search(caption, 1)))
            hits = clips.search(caption, 1)
            in_shot.append(any(x.file == name and start <= x.time < end for x in hits))
    still = 100 * np.mean(as_still)
    yield f"{len(as_still)} captions find their photo first among {len(places)}, %", still, None
    yield (
        "They find its clip first, and within its shot, %",
        100 * np.mean(in_shot),
        (">=", still - 5),
    )


def phone_clip(args):
    """As phones write H.264: a key frame each second, and no B-frames."""
    frames = filmed(photos(args)[0][0], 4, FULL_HD, random.Random(0))
    options = {"x264-params": "keyint=30:scenecut=0:bframes=0:bitrate=17000"}
    return encode(args.work / "phone.mp4", with_grain(frames, FULL_HD), FULL_HD, **options)


def full_hd_clips(args):
    draw, chosen = random.Random(0), [photo for photo, _ in photos(args)[:3]]
    frames = itertools.chain(*(filmed(photo, 3, FULL_HD, draw) for photo in chosen))
    yield "edited, H.264", encode(args.work / "edited.mp4", frames, FULL_HD)
    yield "as from a phone, H.264", phone_clip(args)
    frames = filmed(chosen[0], 8, FULL_HD, draw, moves=False)
    yield "still, H.264", encode(args.work / "still.mp4", frames, FULL_HD)
    for clip in real_clips(args):
        if clip.name in ("pixel7_videoOnly_cleaned.mp4", "hdr10-video-with-sdr-container.mp4"):
            yield f"real, {'H.264' if 'pixel7' in clip.name else '10-bit HEVC'}", clip


def decode_all(path):
    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        stream.thread_type, stream.thread_count = "AUTO", track.THREADS
        for _ in container.decode(stream):
            pass


def least_seconds(args, *works):
    """Of each, in turns."""
    least = [np.inf] * len(works)
    for _, (number, work) in itertools.product(range(args.repeats), enumerate(works)):
        began = args.clock()
        work()
        least[number] = min(least[number], args.clock() - began)
    return least


def speed(args):
    for label, clip in full_hd_clips(args):
        path = repeat(clip, args.scratch / "long.mp4", seconds=args.seconds)
        theirs, ours = least_seconds(args, partial(decode_all, path), Video(Source("", path)).scan)
        yield f"Choosing frames against decoding all of 1080p: {label}", theirs / ours, (">=", 1)


def first_pass(path, key=None):
    """What `index` does with a video but run models: scan and hash it, and decode its frames."""
    document = Document(path.name, path, key)
    for page in range(1, document.pages() + 1):
        document.part(page).pixels(Within(768))


def sealed_copy(path, key):
    with (target := path.with_suffix(".mp4.age")).open("wb") as file:
        file.writelines(seal(Source(path.name, path), key.public_keys))
    return target


def sealed(args):
    key = veilcap.AgeKey.generate()
    plain = repeat(phone_clip(args), args.scratch / "plain.mp4", size=50 * MB)
    copy = sealed_copy(plain, key)
    times = least_seconds(args, lambda: first_pass(plain), lambda: first_pass(copy, key))
    yield (
        "A sealed video against the plain one, without the models",
        times[0] / times[1],
        (">=", 0.9),
    )


def memory(args):
    (key := veilcap.AgeKey.generate()).save(key_file := args.scratch / "key")
    peaks = []
    for size in (200 * MB, 2000 * MB):
        plain = repeat(phone_clip(args), args.scratch / "large.mp4", size=size)
        copy = sealed_copy(plain, key)
        plain.unlink()
        command = [sys.executable, __file__, "--first-pass", copy, key_file]
        peaks.append(int(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout) / 1024)
        copy.unlink()
        yield (
            f"Peak memory for a sealed video of {size // MB:,} MB, without the models, MiB",
            peaks[-1],
            None,
        )
    yield "The larger against the smaller", peaks[1] / peaks[0], ("<=", 1.2)


def print_peak(path, key_file):
    """In KiB. `ru_maxrss` would start from the parent's."""
    first_pass(Path(path), veilcap.AgeKey.load(key_file))
    print(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


def main():
    parts = {part.__name__: part for part in (find, speed, sealed, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flickr", type=Path)
    parser.add_argument("clips", type=Path, nargs="+")
    parser.add_argument("--only", action="append", choices=parts)
    parser.add_argument("--split", choices=["dev", "test"], default="dev")
    parser.add_argument("--photos", type=int, default=100)
    parser.add_argument("--model", default="fast")
    parser.add_argument("--seconds", type=int, default=8, help="of each video that is timed")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--cpu-time", action="store_true", help="on one thread, for a busy machine")
    parser.add_argument("--work", type=Path, default=Path("runs/video"))
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    args.examples = read_dataset(args.flickr).split(args.split)
    args.clock = time.process_time if args.cpu_time else time.perf_counter
    if args.cpu_time:
        track.THREADS = 1
    print(describe_machine())
    missed = False
    with tempfile.TemporaryDirectory(dir=args.work) as scratch:
        args.scratch = Path(scratch)
        for name in args.only or parts:
            for label, value, target in parts[name](args):
                is_met = not target or (
                    value >= target[1] if target[0] == ">=" else value <= target[1]
                )
                wanted = f" (target {target[0]} {target[1]:.2f})" if target else ""
                print(f"{label}: {value:.2f}{wanted}{'' if is_met else ' MISSED'}", flush=True)
                missed |= not is_met
    return int(missed)


if __name__ == "__main__":
    sys.exit(print_peak(*sys.argv[2:]) if sys.argv[1:2] == ["--first-pass"] else main())
