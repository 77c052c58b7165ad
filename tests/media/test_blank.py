import re

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from veilcap.media.blank import describe_blank
from veilcap.media.decoding import as_pixels, encode_picture

Y, X = np.mgrid[-1:1:1200j, -1:1:900j]
SIZES = [192, 224, 512, None]


def shot(level, grain=0.0, tint=(0, 0, 0)):
    """Through a sensor and a JPEG file."""
    noise = np.random.default_rng(0).normal(0, grain, (*X.shape, 3))
    pixels = (np.broadcast_to(level, X.shape)[..., None] + noise + tint).clip(0, 255)
    return encode_picture(pixels.astype(np.uint8), "JPEG")


def page(draw):
    image = Image.new("L", X.shape[::-1], 244)
    draw(ImageDraw.Draw(image))
    return shot(np.asarray(image), grain=2)


BLANK = {
    "lens cap": (lambda: shot(8, grain=12), "black"),
    "fog": (lambda: shot(185 - 25 * Y - 12 * X**2, grain=3), "grey"),
    "vignette": (lambda: shot(235 - 30 * (X**2 + Y**2), grain=3), "(white|grey)"),
    "clear sky": (lambda: shot(140 + 25 * Y, grain=2, tint=(-50, 0, 70)), "blue"),
    "dusty scan": (lambda: page(lambda pen: pen.point([(99, 99), (400, 700)], 60)), "white"),
    "scan's edge": (lambda: page(lambda pen: pen.rectangle((0, 0, 14, 1200), 40)), "white"),
}
NOT_BLANK = {
    "one word": lambda: page(lambda x: x.text((99, 99), "Paid", 0, ImageFont.load_default(15))),
    "heading": lambda: page(lambda x: x.text((99, 4), "Notice", 0, ImageFont.load_default(24))),
    "pencil": lambda: page(lambda pen: pen.ellipse((200, 300, 700, 800), outline=190, width=3)),
    "moon": lambda: shot(5 + 200 * (X**2 + Y**2 < 0.02**2), grain=4),
    "dim room": lambda: shot(6 + 16 * ((abs(X) < 0.3) & (Y > 0)), grain=4),
    "horizon": lambda: shot(150 + 20 * (Y > 0.2), grain=2),
    "static": lambda: shot(
        128 + 90 * np.random.default_rng(1).normal(size=(100, 75)).repeat(12, 0).repeat(12, 1)
    ),
}


@pytest.mark.parametrize("name", BLANK)
def test_a_featureless_picture_is_called_blank(name):
    make, colour = BLANK[name]
    photo = make()
    for size in SIZES:
        assert re.fullmatch(f"A blank {colour} picture", describe_blank(as_pixels(photo, size)))


@pytest.mark.parametrize("name", NOT_BLANK)
def test_a_small_or_faint_subject_is_not(name):
    photo = NOT_BLANK[name]()
    assert [describe_blank(as_pixels(photo, size)) for size in SIZES] == [None] * len(SIZES)


def test_a_fine_pattern_is_not():
    board = (np.indices((512, 512)).sum(0) % 2 * 255).astype(np.uint8)
    assert describe_blank(np.dstack([board] * 3)) is None


def test_no_real_photo_is_blank(real_data):
    photos = sorted(real_data.glob("data/flickr8k/Flicker8k_Dataset/*.jpg"))[::8]
    assert len(photos) == 1000
    assert [photo.name for photo in photos if describe_blank(as_pixels(photo))] == []
