"""Small videos for tests, made of drawn scenes."""

import random
from fractions import Fraction

import av
import numpy as np
from PIL import Image, ImageDraw

SIZE = 192, 108
RATE = 25
BLACK = Image.new("RGB", SIZE)
# No key frame but the first, so that every cut lies between key frames.
ONE_KEY_FRAME = {"x264-params": "keyint=infinite:scenecut=0"}


def scene(seed, size=SIZE):
    """Coloured boxes. No two scenes are alike."""
    draws = random.Random(seed)

    def colour():
        return tuple(draws.randrange(256) for _ in range(3))

    image = Image.new("RGB", size, colour())
    for _ in range(30 * size[0] // SIZE[0]):
        x, y = draws.randrange(-20, size[0]), draws.randrange(-20, size[1])
        box = x, y, x + draws.randrange(8, 70), y + draws.randrange(8, 50)
        ImageDraw.Draw(image).rectangle(box, colour())
    return image


def held(*shots, rate=RATE):
    """The frames of pictures that each stay for some seconds."""
    return [image for image, seconds in shots for _ in range(round(seconds * rate))]


def scenes(*seconds, first=0):
    """Shots of those lengths, which show `scene(first)`, `scene(first + 1)` and so on."""
    return held(*((scene(first + number), x) for number, x in enumerate(seconds)))


def write_clip(
    path, frames, codec="libx264", options=None, *, rate=RATE, tags=None, muxer=None, **settings
):
    """`settings` are the stream's. `turn` among them is (degrees anticlockwise, mirrored)."""
    with av.open(str(path), "w", options=muxer or {}) as container:
        container.metadata.update(tags or {})
        quick = {"preset": "veryfast"} if codec.startswith("libx26") else {}
        stream = container.add_stream(codec, Fraction(rate), quick | (options or {}))
        stream.width, stream.height = frames[0].size
        if turn := settings.pop("turn", None):
            stream.set_display_rotation(*turn)
        for name, value in settings.items():
            setattr(stream.codec_context, name, value)
        for image in frames:
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())
    return path


def write_gif(path):
    """Three scenes, and long enough to be a video. The second is the most typical one."""
    scene(0).save(
        path, save_all=True, append_images=[scene(1), scene(2)], duration=[1000, 4000, 1000]
    )
    return path


def write_sound(path):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("aac", 8000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.float32), "fltp", "mono")
        frame.sample_rate = 8000
        container.mux(stream.encode(frame) + stream.encode())
    return path


def difference(pixels, image):
    """The mean, in levels of 255, once both have one size."""
    other = np.asarray(image.resize(pixels.shape[1::-1], Image.Resampling.BILINEAR))
    return np.abs(pixels.astype(int) - other).mean()
