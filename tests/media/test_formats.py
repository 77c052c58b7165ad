"""Files as cameras, scanners and editors really write them."""

import io
import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageDraw, PngImagePlugin

from veilcap.base import extras
from veilcap.base.errors import FormatError
from veilcap.media.decoding import Within, read_extent, read_photo
from veilcap.media.metadata import read_metadata
from veilcap.storage.sources import Source

QUARTERS = np.array([[(220, 40, 40), (40, 200, 40)], [(40, 40, 220), (230, 230, 40)]], np.uint8)
PICTURE = QUARTERS.repeat(48, axis=0).repeat(64, axis=1)
GREY = PICTURE[..., :1]
NOISE = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
TURNED = Image.Exif()
TURNED[ExifTags.Base.Orientation] = 6
TRAILER = b"\0\0\x01\x0aImage_UTC_Data" + np.random.default_rng(1).bytes(9000) + b"SEFT"


def saved(pixels, kind, **settings):
    Image.fromarray(pixels).save(file := io.BytesIO(), kind, **settings)
    return file.getvalue()


def tiff(values, **settings):
    tifffile.imwrite(file := io.BytesIO(), values, **settings)
    return file.getvalue()


def chunk(kind, content, flaw=0):
    checksum = struct.pack(">I", zlib.crc32(kind + content) ^ flaw)
    return struct.pack(">I", len(content)) + kind + content + checksum


def assert_shows(pixels, expected=QUARTERS, atol=8):
    height, width, _ = pixels.shape
    centres = pixels[height // 4 :: height // 2, width // 4 :: width // 2]
    np.testing.assert_allclose(centres, np.broadcast_to(expected, (2, 2, 3)), atol=atol)


@pytest.mark.parametrize("at", [33, -12], ids=["before the pixels", "after them"])
@pytest.mark.parametrize(
    "flawed",
    [
        b"",
        chunk(b"tEXt", b"Comment\0a", flaw=1),
        chunk(b"iCCP", b"x\0\7junk"),
        chunk(b"pHYs", b"\0"),
        chunk(b"zTXt", b"Raw\0\0" + zlib.compress(bytes(PngImagePlugin.MAX_TEXT_CHUNK + 9))),
    ],
    ids=["sound", "checksum", "profile", "short", "huge"],
)
def test_a_png_needs_only_its_pixels_and_is_still_turned(flawed, at):
    data = saved(np.rot90(PICTURE), "PNG")
    data = data[:at] + flawed + chunk(b"eXIf", TURNED.tobytes()[6:]) + data[at:]
    np.testing.assert_array_equal(read_photo(data, "a"), PICTURE)


@pytest.mark.parametrize("settings", [{}, {"progressive": True}, {"restart_marker_blocks": 2}])
def test_a_jpeg_needs_its_whole_scan_but_no_end_marker(settings):
    data = saved(NOISE, "JPEG", exif=TURNED, **settings)
    flawed = data[:2] + b"\xff\xe2\0\x0eICC_PROFILE\0\xff\xe0\0\x07JFIF\0" + data[2:]
    for whole in (data[:-2], data[:-2] + TRAILER, data + TRAILER + bytes(99), flawed):
        np.testing.assert_array_equal(read_photo(whole, "a"), read_photo(data, "a"))
    markers = [at for at in range(len(data) - 9) if data[at] == 255 and data[at + 1]]
    for end in [*range(20, len(data) - 9, 61), *markers]:
        for cut in (data[:end], data[:end].ljust(9000, b"\0")):
            with pytest.raises(FormatError):
                read_photo(cut, "a")


def test_a_webp_may_lose_the_end_of_its_metadata_but_no_pixel():
    data = saved(PICTURE, "WEBP", lossless=True, xmp=b"x" * 99)
    np.testing.assert_array_equal(read_photo(data[:-50], "a"), PICTURE)
    with pytest.raises(FormatError):
        read_photo(data[:-120], "a")


@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize("compression", [None, "lzw"])
@pytest.mark.parametrize(
    ("values", "settings"),
    [
        (65535 - GREY[..., 0].astype("u2") * 257, {"photometric": "miniswhite"}),
        (255 - GREY[..., 0], {"photometric": "miniswhite"}),
        (GREY[..., 0] / 255, {}),
        (np.dstack([GREY, GREY * 0 + 255]).astype("u2") * 257, {"extrasamples": ["unassalpha"]}),
        ((PICTURE / 255).astype("f4"), {"photometric": "rgb"}),
        (
            (PICTURE / 255).astype("f2").transpose(2, 0, 1),
            {"photometric": "rgb", "planarconfig": 2},
        ),
        (PICTURE.astype("u2") * 257, {"photometric": "rgb", "bigtiff": True}),
        (PICTURE.astype("u2").transpose(2, 0, 1) * 257, {"photometric": "rgb", "planarconfig": 2}),
        ((GREY[..., 0] / 255).astype("f4") + np.eye(96, 128, 99, "f4"), {}),
    ],
)
def test_deep_tiffs(values, settings, byteorder, compression):
    pytest.importorskip("imagecodecs")
    data = tiff(values, byteorder=byteorder, compression=compression, **settings)
    colour = settings.get("photometric") == "rgb"
    assert_shows(read_photo(data, "a"), QUARTERS if colour else QUARTERS[..., :1], atol=1)
    with pytest.raises(FormatError):
        read_photo(data[:-40], "a")


def test_white_marks_on_nothing_are_laid_on_black():
    logo = Image.new("RGBA", (99, 60))
    ImageDraw.Draw(logo).text((5, 9), "OPEN", "white", font_size=30)
    pixels = read_photo(saved(np.asarray(logo), "PNG"), "a")
    np.testing.assert_array_equal(pixels[..., 0], logo.getchannel("A"))


def test_a_tiffs_thumbnails_are_no_pages():
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        writer.write(NOISE, subfiletype=1, subifds=1)
        for page in (PICTURE, 255 - PICTURE):
            writer.write(page)
    assert read_extent(Source.holding("a", file.getvalue())) == (96, 128, 2)
    for number, page in enumerate((PICTURE, 255 - PICTURE), 1):
        np.testing.assert_array_equal(read_photo(file.getvalue(), "a", page=number), page)


def dng():
    """Stored on its side. Its preview is the negative, so that a test can tell which was read."""
    sensor = np.rot90(PICTURE).repeat(4, 0).repeat(4, 1).astype("u2") * 257
    mosaic = sensor[..., 1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = sensor[::2, ::2, 0], sensor[1::2, 1::2, 2]
    about = [(50706, "B", 4, (1, 4, 0, 0)), (274, "H", 1, 6), (271, "s", 0, "Maker")]
    pattern = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        writer.write(255 - np.rot90(PICTURE), subfiletype=1, subifds=1, extratags=about)
        writer.write(mosaic, photometric="cfa", extratags=pattern)
    return file.getvalue()


def test_raw_gives_its_preview_only_where_that_is_large_enough():
    pytest.importorskip("rawpy")
    assert_shows(read_photo(dng(), "a", 32), 255 - QUARTERS)
    developed = read_photo(dng(), "a")
    assert developed.shape == (384, 512, 3)
    assert_shows(255 * (developed > 180), 255 * (QUARTERS > 180))


@pytest.mark.parametrize("shape", [(96, 128), (95, 1031), (40, 56)])
@pytest.mark.parametrize("container", [False, True])
def test_jpeg_xl(shape, container):
    encode = pytest.importorskip("imagecodecs").jpegxl_encode
    pixels = np.asarray(Image.fromarray(PICTURE).resize(shape[::-1]))
    data = encode(pixels.astype("u2") * 257, lossless=True, usecontainer=container, effort=1)
    assert read_extent(Source.holding("a", data)) == (*shape, 1)
    np.testing.assert_array_equal(read_photo(data, "a"), pixels)
    with pytest.raises(FormatError):
        read_photo(data[:-40], "a")
    if container:
        (exif := Image.Exif()).get_ifd(ExifTags.IFD.Exif)[36867] = "2024:05:17 14:03:00"
        box = b"Exif\0\0\0\0" + exif.tobytes()[6:]
        dated = data[:32] + struct.pack(">I", len(box) + 4) + box + data[32:]
        assert read_metadata(Source.holding("a", dated)).taken == "2024-05-17T14:03:00"


@pytest.mark.parametrize("bits", [4, 10, 12])
@pytest.mark.parametrize("frames", [1, 2])
def test_jpeg_xl_of_any_depth(bits, frames):
    values = np.rint(PICTURE / 255 * (2**bits - 1)).astype("u2" if bits > 8 else "u1")
    encode = pytest.importorskip("imagecodecs").jpegxl_encode
    data = encode(np.squeeze([values] * frames), lossless=True, bitspersample=bits, effort=1)
    assert_shows(read_photo(data, "a"))


def test_a_document_that_is_cut_short_lacks_a_page_aloud():
    more = {"save_all": True, "append_images": [Image.fromarray(NOISE)] * 3}
    data = saved(NOISE, "TIFF", compression="tiff_lzw", **more)
    cut = data[: len(data) * 5 // 8]
    assert [read_extent(Source.holding("a", x)).pages for x in (data, cut)] == [4, 3]
    with pytest.raises(FormatError, match="cut short"):
        read_photo(cut, "a", page=3)


def test_a_pdf_is_drawn_page_by_page():
    pytest.importorskip("pypdfium2")
    data = saved(PICTURE, "PDF", save_all=True, append_images=[Image.fromarray(255 - PICTURE)])
    assert read_extent(Source.holding("a", data)).pages == 2
    assert_shows(read_photo(data, "a", Within(200)))
    assert_shows(read_photo(data, "a", 64, page=2), 255 - QUARTERS)


@pytest.mark.parametrize(
    "data",
    [
        b"\0\0\0\x18ftypheic" + bytes(40),
        dng(),
        b"\0\0\0\x18ftypcrx " + bytes(40),
        b"\xff\x0a" + bytes(40),
        b"%PDF-1.7\n",
    ],
    ids=["heic", "dng", "cr3", "jxl", "pdf"],
)
def test_a_missing_extra_is_named(monkeypatch, data):
    monkeypatch.setattr(extras, "find_spec", lambda _: None)
    with pytest.raises(FormatError, match=r"^a: .* run pip install '\.\[formats\]'"):
        read_photo(data, "a")


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_turned_pdf_page_has_the_same_pixels_turned(degrees):
    import pypdfium2

    Image.effect_noise((301, 203), 90).save(stored := io.BytesIO(), "PDF")
    document = pypdfium2.PdfDocument(stored.getvalue())
    document[0].set_rotation(degrees)
    document.save(turned := io.BytesIO())
    upright, shown = (read_photo(file.getvalue(), "") for file in (stored, turned))
    assert np.array_equal(np.rot90(upright, -degrees // 90), shown)
