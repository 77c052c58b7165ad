"""Pictures whose stored pixels are not what a viewer shows: HDR, faxes and animations."""

import base64
import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from veilcap.media.decoding import Within, read_photo
from veilcap.media.tone_mapping import BT_2020, HLG, PQ, tone_map

# None is brighter than the knee, so tone mapping must give them back as they are.
COLOURS = np.array([[(200, 40, 40), (40, 180, 40)], [(40, 40, 200), (120, 120, 120)]], np.uint8)
PICTURE = COLOURS.repeat(32, axis=0).repeat(32, axis=1)
TO_2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
# `coded(transfer)` through `cjxl -d 0 -x color_space=RGB_D65_202_Rel_PeQ` (or `_HLG`). The binding
# cannot write such a file.
JXL = {
    PQ: (
        "AAAADEpYTCANCocKAAAAFGZ0eXBqeGwgAAAAAGp4bCAAAAAJanhsbAoAAABganhsY/8KTwT8AOTRIw4HAAAAgAgC"
        "AQAMAUs4aZjKg/crKJgAcP64H4PF7r73CwQBEIBuAHD3bWFxwADvPuqEisEIAA+GzxQFeOc9eC0BLWlmYPSs+g4U"
        "OC3weQA="
    ),
    HLG: (
        "AAAADEpYTCANCocKAAAAFGZ0eXBqeGwgAAAAAGp4bCAAAAAJanhsbAoAAABfanhsY/8KTwT8AOQZCPQYAAAAAAII"
        "AgEABAFLOGmYyoP3K0iYBCPOH/djsNpf271AEADgIWLskHqvLgU7vPagR1qtAiDHYfr3XRtL7hxwJFQaBtdabAoO"
        "KRmuEA=="
    ),
}


def saved(image, kind, **settings):
    image.save(file := io.BytesIO(), kind, **settings)
    return file.getvalue()


def coded(transfer):
    """PICTURE in BT.2100, with white at 203 nits."""
    nits = 203 * ((PICTURE / 255 + 0.055) / 1.055) ** 2.4 @ TO_2020.T
    if transfer == PQ:
        power = (nits / 10_000) ** (2610 / 16384)
        return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    luminance = (nits @ [0.2627, 0.6780, 0.0593])[..., None] / 1000
    scene = nits / 1000 * luminance ** (-0.2 / 1.2)
    bright = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), bright)


def as_png(values, transfer):
    data = saved(Image.fromarray(np.rint(values * 255).astype(np.uint8)), "PNG")
    chunk = b"cICP" + bytes([BT_2020, transfer, 0, 1])
    return data[:33] + struct.pack(">I8sI", 4, chunk, zlib.crc32(chunk)) + data[33:]


def as_avif(values, transfer):
    data = saved(Image.fromarray(np.rint(values * 255).astype(np.uint8)), "AVIF", quality=100)
    at = data.index(b"colrnclx") + 8
    return data[:at] + struct.pack(">HH", BT_2020, transfer) + data[at + 4 :]


def as_heic(values, transfer):
    samples = (values * 65535).astype("<u2").tobytes()
    heif = pytest.importorskip("pillow_heif").from_bytes("RGB;16", (64, 64), samples)
    colours = {"color_primaries": BT_2020, "transfer_characteristics": transfer}
    heif.save(file := io.BytesIO(), quality=95, matrix_coefficients=9, **colours)
    return file.getvalue()


def as_jxl(_, transfer):
    pytest.importorskip("imagecodecs")
    return base64.b64decode(JXL[transfer])


@pytest.mark.parametrize("transfer", [PQ, HLG])
def test_tone_mapping_keeps_what_a_plain_screen_can_show(transfer):
    for values in (coded(transfer), np.rint(coded(transfer) * 65535).astype(np.uint16)):
        np.testing.assert_allclose(tone_map(values, BT_2020, transfer), PICTURE, atol=1)


@pytest.mark.parametrize(("transfer", "white"), [(PQ, 0.58), (HLG, 0.75)])
def test_highlights_stay_apart_from_white(transfer, white):
    greys = np.array([[0, white, white + 0.08, 1]])[..., None].repeat(3, axis=2)
    black, paper, lamp, sun = tone_map(greys, BT_2020, transfer)[0, :, 1]
    assert black == 0
    assert 225 < paper < lamp < sun


@pytest.mark.parametrize("transfer", [PQ, HLG])
@pytest.mark.parametrize("encode", [as_png, as_avif, as_heic, as_jxl])
def test_an_hdr_file_has_its_true_colours(encode, transfer):
    pixels = read_photo(encode(coded(transfer), transfer), "a", 32)
    np.testing.assert_allclose(pixels[8::16, 8::16], COLOURS, atol=16)


@pytest.mark.parametrize(
    ("kind", "mode", "settings", "shape"),
    [
        ("TIFF", "1", {"dpi": (204, 102), "compression": "group3"}, (200, 160)),
        ("TIFF", "1", {"dpi": (204, 408)}, (100, 320)),
        ("TIFF", "1", {"dpi": (204, 102), "tiffinfo": {274: 6}}, (160, 200)),
        ("TIFF", "1", {"resolution_unit": 3, "x_resolution": 80, "y_resolution": 40}, (200, 160)),
        ("PNG", "1", {"dpi": (204, 102)}, (200, 160)),
        ("JPEG", "L", {"dpi": (204, 102)}, (200, 160)),
        ("JPEG", "RGB", {"dpi": (96, 72)}, (100, 160)),
        ("TIFF", "L", {"dpi": (300, 1)}, (100, 160)),
    ],
)
def test_a_fax_has_its_true_shape(kind, mode, settings, shape):
    data = saved(Image.new(mode, (160, 100)), kind, **settings)
    assert read_photo(data, "a", Within(1000)).shape[:2] == shape
    assert read_photo(data, "a").size == 160 * 100 * 3  # regions are given in stored pixels


@pytest.mark.parametrize("kind", ["GIF", "WEBP", "PNG"])
@pytest.mark.parametrize("ground", ["white", "black", (0, 0, 0, 0)])
def test_an_animation_that_fades_in_and_out_gives_its_clearest_frame(kind, ground):
    shown, empty = Image.fromarray(PICTURE).convert("RGBA"), Image.new("RGBA", (64, 64), ground)
    frames = [Image.blend(empty, shown, share) for share in (0, 0.1, 0.5, 1, 0.5, 0)]
    data = saved(frames[0], kind, save_all=True, append_images=frames[1:], lossless=True)
    np.testing.assert_allclose(read_photo(data, "a")[16::32, 16::32], COLOURS, atol=4)
