import io
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageCms

from veilcap.base.errors import FormatError, VeilcapError
from veilcap.media.decoding import as_pixels, read_extent, read_photo
from veilcap.storage.sources import Source

# Four flat quarters, so that every turn and mirror differs and lossy formats stay close.
QUARTERS = np.array([[(220, 40, 40), (40, 200, 40)], [(40, 40, 220), (230, 230, 40)]], np.uint8)
PICTURE = QUARTERS.repeat(16, axis=0).repeat(32, axis=1)
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
# How a camera stores the upright picture under each EXIF orientation.
STORED = {
    1: PICTURE,
    2: PICTURE[:, ::-1],
    3: PICTURE[::-1, ::-1],
    4: PICTURE[::-1],
    5: PICTURE.swapaxes(0, 1),
    6: np.rot90(PICTURE),
    7: PICTURE[::-1, ::-1].swapaxes(0, 1),
    8: np.rot90(PICTURE, -1),
}


def saved(image, kind, **settings):
    file = io.BytesIO()
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(file, kind, **settings)
    return file.getvalue()


def oriented(orientation, kind):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return saved(STORED[orientation], kind, exif=exif.tobytes())


def assert_shows(pixels, quarters=QUARTERS):
    assert (pixels.shape, pixels.dtype) == (PICTURE.shape, np.uint8)
    np.testing.assert_allclose(pixels[8::16, 16::32], quarters, atol=8)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF", "TIFF"])
@pytest.mark.parametrize("orientation", STORED)
def test_photos_come_out_upright(tmp_path, kind, orientation):
    path = tmp_path / "wrong extension.GIF"
    path.write_bytes(oriented(orientation, kind))
    assert_shows(as_pixels(path))
    with Image.open(path) as image:
        assert_shows(as_pixels(image))


def test_heic_is_turned_once():
    pytest.importorskip("pillow_heif").register_heif_opener()
    assert_shows(read_photo(oriented(6, "HEIF"), "a.heic"))


@pytest.mark.parametrize(
    ("mode", "kind"), [("P", "PNG"), ("CMYK", "JPEG"), ("CMYK", "TIFF"), ("LAB", "TIFF")]
)
def test_other_colour_modes(mode, kind):
    image = Image.fromarray(PICTURE).convert(mode, palette=Image.Palette.ADAPTIVE)
    assert_shows(read_photo(saved(image, kind), "a"))


@pytest.mark.parametrize(
    ("kind", "dtype", "white"),
    [
        ("PNG", np.uint8, 255),
        ("PNG", np.uint16, 65535),
        ("TIFF", ">u2", 65535),
        ("PPM", np.uint16, 65535),
        ("TIFF", np.float32, 1),
    ],
)
def test_greyscale_of_any_depth_is_scaled(kind, dtype, white):
    levels = np.array([[0, 1, 100, 200]])
    pixels = read_photo(saved((levels * white / 255).astype(dtype), kind), "a")
    np.testing.assert_array_equal(pixels, np.dstack([levels] * 3))


def test_transparency_is_laid_on_white():
    rgba = np.array([[(0, 0, 0, 0), (0, 0, 0, 255), (0, 0, 0, 128)]], np.uint8)
    for array in (rgba, rgba[..., 2:]):
        assert read_photo(saved(array, "PNG"), "a")[0, :, 0].tolist() == [255, 0, 127]
    grey = np.array([[0, 50]], np.uint8)
    for image in (grey, Image.fromarray(grey).convert("P"), grey.astype(np.uint16) * 257):
        assert read_photo(saved(image, "PNG", transparency=0), "a")[0, :, 0].tolist() == [255, 50]


@pytest.mark.parametrize("kind", ["GIF", "WEBP", "PNG"])
def test_an_animation_gives_its_first_frame(kind):
    later = [Image.fromarray(255 - PICTURE)]
    assert_shows(read_photo(saved(PICTURE, kind, save_all=True, append_images=later), "a"))


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_an_embedded_profile_is_applied(mode):
    red_for_blue = SRGB.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ")
    red_for_blue = red_for_blue.replace(b"?XYZ", b"bXYZ")
    image = Image.fromarray(PICTURE).convert(mode, palette=Image.Palette.ADAPTIVE)
    pixels = read_photo(saved(image, "PNG", icc_profile=red_for_blue), "a")
    assert_shows(pixels, QUARTERS[..., ::-1])


@pytest.mark.parametrize(
    "metadata", [{}, {"icc_profile": SRGB}, {"icc_profile": b"junk"}, {"exif": b"Exif\0\0junk"}]
)
def test_an_ordinary_jpeg_keeps_its_exact_pixels(metadata):
    noise = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)
    expected = np.asarray(Image.open(io.BytesIO(saved(noise, "JPEG"))))
    data = saved(noise, "JPEG", **metadata)
    np.testing.assert_array_equal(read_photo(data, "a"), expected)
    np.testing.assert_array_equal(read_photo(data, "a", 16), as_pixels(expected, 16))


def png_claiming(width, height):
    data = saved(PICTURE, "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"<html>Not found</html>", "no format that veilcap reads"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "no format that veilcap reads"),
        (saved(PICTURE, "JPEG")[:-10], "truncated"),
        (png_claiming(15_000, 15_000), "limit.*220,000,000 pixels"),
        (png_claiming(90_000, 90_000), "limit.*220,000,000 pixels"),
    ],
    ids=["empty", "web page", "postscript", "truncated", "large", "huge"],
)
def test_a_bad_file_is_named_with_its_cause(data, cause):
    with pytest.raises(FormatError, match=rf"^a\.jpg: .*{cause}"):
        read_photo(data, "a.jpg")


def test_size_needs_only_the_header_even_inside_a_shard(tmp_path):
    data = png_claiming(16_320, 12_240)
    (tmp_path / "shard").write_bytes(bytes(512) + data)
    assert read_extent(Source("a", tmp_path / "shard", 512, len(data))) == (12_240, 16_320, 1)
    with pytest.raises(VeilcapError, match="gone: cannot be read"):
        read_extent(Source("gone", tmp_path / "gone"))


def test_arrays_are_checked():
    np.testing.assert_array_equal(as_pixels(PICTURE), PICTURE)
    assert as_pixels(PICTURE[..., :1], 8).shape == (8, 8, 3)
    for wrong in (PICTURE / 255, PICTURE.transpose(2, 0, 1), PICTURE[:0], [1, 2]):
        with pytest.raises(FormatError, match=r"expected|limit"):
            as_pixels(wrong)


@pytest.mark.filterwarnings("ignore")
@given(st.sampled_from(["JPEG", "PNG", "WEBP", "GIF"]), st.integers(10, 999), st.integers(0, 255))
def test_damage_gives_pixels_or_our_own_error(kind, position, value):
    data = bytearray(saved(PICTURE, kind))
    data[position % len(data)] = value
    try:
        pixels = read_photo(bytes(data), "a", 8)
    except FormatError:
        return
    assert pixels.shape == (8, 8, 3)
